from common.shipped import CARDIAC, STARTER
from common.state.folder import ModelFolder
from common.state.lineage import Lineage

from .helpers import train


def test_the_starter_is_small_and_knows_only_acdc():
    (step,) = ModelFolder(STARTER).lineage.steps
    assert (step["site"], step["counts"]["train"]["patients"], step["license"]) == ("acdc", 45, "CC BY-NC-SA 4.0")
    assert sum(file.stat().st_size for file in STARTER.iterdir()) < 10e6


def test_its_descendants_carry_its_licence(heart_sites, tmp_path):
    child = train(CARDIAC, heart_sites[0], tmp_path / "child", STARTER, license="Ours, for research")
    assert Lineage.read(child / "lineage.json").licenses == ["CC BY-NC-SA 4.0", "Ours, for research"]
    assert "CC BY-NC-SA 4.0" in (tmp_path / "child/report.html").read_text()
