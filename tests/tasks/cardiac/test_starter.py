from common.folder.lineage import read_lineage
from common.folder.model_folder import ModelFolder
from common.shipped import CARDIAC, DENSITY_STARTER, STARTER

from ...helpers import train


def test_the_starter_is_small_and_knows_only_acdc():
    (step,) = ModelFolder(STARTER).lineage.steps
    assert (step.site, step.counts["train"].patients, step.license) == ("acdc", 45, "CC BY-NC-SA 4.0")
    assert sum(file.stat().st_size for file in STARTER.iterdir()) < 10e6


def test_its_descendants_carry_its_licence(small_heart_sites, tmp_path):
    child = train(CARDIAC, small_heart_sites[0], tmp_path / "child", STARTER, license="Ours, for research")
    assert read_lineage(child / "lineage.json").licenses == ["CC BY-NC-SA 4.0", "Ours, for research"]
    assert "CC BY-NC-SA 4.0" in (tmp_path / "child/report.html").read_text()


def test_the_density_starter_is_small_and_states_its_terms():
    lineage = ModelFolder(DENSITY_STARTER).lineage
    assert [(step.site, step.counts["train"].patients) for step in lineage.steps] == [
        ("rsna-49", 202),
        ("cdd-cesm", 83),
    ]
    assert "non-commercial" in lineage.licenses[0] and not any(step.membership.leaks for step in lineage.steps)
    assert sum(file.stat().st_size for file in DENSITY_STARTER.iterdir()) < 2e6
