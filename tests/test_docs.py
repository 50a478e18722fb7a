"""Runs the commands that the docs show, on phantoms and with small networks."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import fire
import monai.bundle
import pytest
import yaml

from benchmarks import page as results_page
from common.experiment.plan import variants_of

from .helpers import (
    ANATOMY,
    BREAST,
    BUNDLES,
    CARDIAC,
    FORMAT_1,
    GENERATOR,
    SCHEDULES,
    SMALL,
    lineage,
    rows,
    same_tensors,
    tensors,
    voxels,
)

ROOT = BUNDLES.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *BUNDLES.glob("*/docs/README.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture
def follow(heart_sites, small_heart_sites, small_breast_sites, picture_sites, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hospitals = dict(zip(("hospital-a", "hospital-b", "hospital-c"), heart_sites, strict=True))
    for name, target in {
        "bundles": BUNDLES,
        "mammograms": small_breast_sites[0],
        "new-patients": small_heart_sites[0],
        "clinic-a": picture_sites[0],
        "clinic-b": picture_sites[1],
        **hospitals,
    }.items():
        Path(name).symlink_to(target)

    def followed(page):
        script = "".join(blocks(page, "sh")).replace("\\\n", "")
        for name, value in re.findall(r"^(\w+)=(.*)$", script, re.MULTILINE):
            script = script.replace(f"${name}", value)
        script = script.replace("$PWD", str(tmp_path))
        for line in re.findall(r"^continual-bundles (.*)$", script, re.MULTILINE):
            subprocess.run([Path(sys.executable).with_name("continual-bundles"), *shlex.split(line)], check=True)
        for line in re.findall(r"^python -m monai\.bundle (.*)$", script, re.MULTILINE):
            bundle = next((name for name in (GENERATOR, BREAST, ANATOMY) if f"/{name}" in line), CARDIAC)
            small = (
                {}
                if bundle == BREAST
                else {
                    **(SCHEDULES[bundle] if re.search("(train|experiment).json", line) else {}),
                    **(SMALL[bundle] if "from_scratch" in line else {}),
                    **({"train_overrides": SMALL[bundle], "mirrors": 1} if "experiment.json" in line else {}),
                    **({"mirrors": 1} if bundle == CARDIAC and re.search("(inference|evaluate).json", line) else {}),
                    **({"where": {"split": "test"}} if re.search("inference.json.*phantoms/", line) else {}),
                }
            )
            try:
                fire.Fire(monai.bundle, [*shlex.split(line), *(f"--{key}={value}" for key, value in small.items())])
            except RuntimeError as error:
                if getattr(error.__cause__, "exit_code", None) != 5:  # two test patients cannot settle a verdict
                    raise

    return followed


def test_three_hospitals(follow):
    follow(ROOT / "docs/three-hospitals.md")
    verdict = json.loads(Path("runs/verdict/verdict.json").read_text())
    assert [(site["site"], site["verdict"]) for site in verdict["sites"]] == [
        ("A", "inconclusive"),
        ("B", "inconclusive"),
    ]
    final = lineage(Path("runs/c/models"))
    assert [step["site"] for step in final["steps"]] == ["A", "B", "C"]
    assert [row["model"] for row in rows("runs/measured/measurements.csv")] == [final["hash"]] * 7


def test_the_tutorial(follow):
    follow(ROOT / "docs/tutorial.md")
    scores = json.loads(Path("runs/tutorial/check/scores.json").read_text())
    assert scores["baseline"]["model"] == lineage(Path("runs/tutorial/update/models"))["steps"][1]["parent"]
    assert scores["baseline"]["dice"] > 0.5 and len(rows("runs/tutorial/masks/measurements.csv")) == 4


def test_any_anatomy(follow):
    follow(ROOT / "docs/any-anatomy.md")
    scores = json.loads(Path("runs/still-orange/scores.json").read_text())
    assert scores["baseline"]["model"] == lineage(Path("runs/green/models"))["steps"][1]["parent"]
    assert "surface_dice_cup" in scores


def test_publishing(follow):
    shutil.copytree(FORMAT_1 / "cardiac", "runs/a/models")
    follow(ROOT / "docs/install.md")
    assert lineage(Path("downloads/heart-north/models")) == lineage(FORMAT_1 / "cardiac")


def test_pipelines(follow, heart_sites, breast_sites):
    left, right = (breast_sites[0] / row["image"] for row in rows(breast_sites[0] / "cases.csv")[:2])
    hearts = {f"heart_{phase}.nii.gz": heart_sites[0] / f"phantom00_{phase}.nii.gz" for phase in ("ED", "ES")}
    for name, target in {**hearts, "left.png": left, "right.png": right}.items():
        Path(name).symlink_to(target)
    exec(*blocks(page := ROOT / "docs/pipelines.md", "python"), names := {})
    assert (names["labels"] == voxels("heart_ED_seg.nii.gz")).all() and names["grade"].images == 2
    follow(page)
    assert Path("runs/onnx/model.onnx").is_file()


def test_the_starters_card_has_its_measured_scores():
    assert results_page.starter_table() in (BUNDLES / CARDIAC / "docs/README.md").read_text()
    assert results_page.density_starter_table() in (BUNDLES / BREAST / "docs/README.md").read_text()


def test_the_readme_has_the_measured_forgetting():
    assert results_page.headline_table() in (ROOT / "README.md").read_text()


def test_the_readme(follow):
    follow(ROOT / "README.md")
    assert len(list(Path("runs/segmented").glob("*_seg.nii.gz"))) == 6


@pytest.mark.parametrize(
    ("bundle", "result"),
    [
        (CARDIAC, "first/models/model.pt"),
        (GENERATOR, "painted/phantom00_ED_gt_A.nii.gz"),
        (BREAST, "density/models/model.pt"),
        (ANATOMY, "own-masks/phantom00_seg.png"),
    ],
)
def test_the_model_cards(follow, bundle, result):
    follow(BUNDLES / bundle / "docs/README.md")
    assert Path("runs", result).is_file()


@pytest.mark.slow
def test_a_method_from_a_file_outside_the_project(follow, monkeypatch):
    page = ROOT / "docs/new-method.md"
    Path("pull_back.py").write_text(*blocks(page, "python"))
    Path("mine.yaml").write_text(*blocks(page, "yaml"))
    monkeypatch.syspath_prepend(Path.cwd())
    follow(page)
    runs = json.loads(Path("runs/mine/results.json").read_text())["runs"]
    (first, plain), (same_first, pulled) = ([Path("runs/mine", s["model"]) for s in run["training"]] for run in runs)
    assert first == same_first and lineage(pulled)["steps"][1]["method"] == "pull_back"
    assert not same_tensors(tensors(plain), tensors(pulled))


def test_the_example_of_arms():
    (example,) = blocks(ROOT / "docs/experiments.md", "yaml")
    variants = variants_of(yaml.safe_load(example)["methods"], {})
    assert [variant.name for variant in variants] == ["finetune", "slow", "ewc, ewc_lambda=1", "ewc, ewc_lambda=100"]


def test_the_results_page_is_made_from_the_result_files():
    assert results_page.PAGE.read_text(encoding="utf-8") == results_page.text()


def test_the_python_example():
    (example,) = blocks(ROOT / "docs/experiments.md", "python")
    names = {}
    exec(example, names)
    assert names["metrics"].tl == pytest.approx(0.89)


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
            assert target.startswith("https:") or (page.parent / target).exists(), f"{page} links to {target}"
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)$", (page.parent / target).read_text().lower())
                assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles], (page, anchor)
