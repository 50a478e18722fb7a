from common.folder.lineage import read_lineage
from common.folder.model_folder import ModelFolder
from common.shipped import CARDIAC, DENSITY_STARTER, STARTER, STARTER_GENERATOR

from ...helpers import train


def test_the_starter_is_small_and_knows_only_acdc():
    steps = [step for folder in (STARTER, STARTER_GENERATOR) for step in ModelFolder(folder).lineage.steps]
    assert [step.trained for step in steps] == ["segmenter", "generator", "generator"]
    assert {(s.site, s.counts["train"].patients, s.license) for s in steps} == {("acdc", 45, "CC BY-NC-SA 4.0")}
    assert steps[1].audit == steps[2].audit and not steps[1].audit.copies
    assert steps[1].files["generator.pt"] == steps[2].files["model.pt"]
    assert sum(file.stat().st_size for file in STARTER.iterdir()) < 10e6


def test_the_papers_method_continues_it_and_the_licence_is_carried(small_heart_sites, tmp_path):
    keys = {"method": "paper", "site_name": "ours", "license": "Ours, for research"}
    child = train(CARDIAC, small_heart_sites[0], tmp_path / "child", STARTER, **keys)
    assert list(read_lineage(child / "lineage.json").styles) == ["acdc", "ours"]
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
