"""No workflow changes a file that it did not write, and none leaves a stale result."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest

from common.api import Segmenter
from common.errors import IncompleteBatch, InputError
from common.io.results import RECORD, write_result
from common.tasks.breast.phantom import SCANNERS, draw_mammogram

from ..dicom_files import beating_heart, export, mammogram, series
from ..helpers import BREAST, CARDIAC, FORMAT_1, GENERATOR, SCHEDULES, SMALL, change_volume, contents, rows, run, train

IMAGES, _ = beating_heart()


def results(folder):
    return {path: content for path, content in contents(folder).items() if not path.name.startswith(".")}


@pytest.fixture
def infer(segmenter):
    def inferred(source, output, **keys):
        run(CARDIAC, "inference", dataset_dir=source, model_dir=segmenter, output_dir=output, mirrors=1, **keys)
        return rows(output / "measurements.csv")

    return inferred


@pytest.fixture
def image(heart_sites, tmp_path):
    (tmp_path / "own").mkdir()
    return shutil.copy(heart_sites[0] / "phantom00_ED.nii.gz", tmp_path / "own/p1.nii.gz")


def test_a_result_is_replaced_only_while_it_is_as_it_was_written(tmp_path):
    write_result(path := tmp_path / "a/table.csv", b"first")
    write_result(path, b"second")
    shutil.copytree(tmp_path / "a", tmp_path / "moved")
    write_result(tmp_path / "moved/table.csv", b"third")
    path.write_bytes(b"edited")
    with pytest.raises(InputError, match=r"table\.csv was made or changed"):
        write_result(path, b"fourth")
    assert results(tmp_path / "a") == {path.relative_to(tmp_path / "a"): b"edited"}
    assert len(list((tmp_path / "a").iterdir())) == 2


def test_a_record_that_was_cut_short_costs_no_later_entry(tmp_path):
    (tmp_path / RECORD).write_text('{"file": "table.csv", "sha')
    for content in (b"first", b"second"):
        write_result(tmp_path / "table.csv", content)
    assert (tmp_path / "table.csv").read_bytes() == b"second"


def test_a_drawn_mask_beside_the_image_stays(infer, image):
    (drawn := image.with_name("p1_seg.nii.gz")).write_bytes(b"drawn")
    for _ in range(2):
        assert infer(image, image.parent)[0]["mask"] == "p1-2_seg.nii.gz"
    assert drawn.read_bytes() == b"drawn"


def test_a_corrected_mask_and_an_edited_table_stay(infer, image, tmp_path):
    infer(image, output := tmp_path / "out")
    change_volume(output / "p1_seg.nii.gz", np.zeros_like)
    corrected = (output / "p1_seg.nii.gz").read_bytes()
    assert infer(image, output)[0]["mask"] == "p1-2_seg.nii.gz"
    with (output / "measurements.csv").open("a") as table:
        table.write("checked\n")
    before = results(output)
    with pytest.raises(InputError, match=r"measurements\.csv was made or changed"):
        infer(image, output)
    assert results(output) == before and (output / "p1_seg.nii.gz").read_bytes() == corrected


def test_a_corrected_cine_keeps_its_image_and_loses_its_stale_report(infer, tmp_path):
    (first,) = infer(source := export(tmp_path / "in", series(IMAGES)), output := tmp_path / "out")
    change_volume(output / first["mask"], np.zeros_like)
    (second,) = infer(source, output)
    assert {path.name for path in (output / first["mask"]).parent.iterdir()} == {"cine.nii.gz", "cine_seg.nii.gz"}
    assert (output / second["mask"]).with_name("sr.dcm").is_file()


@pytest.mark.parametrize("damaged", [slice(3, 4), slice(None)])
def test_a_study_that_now_fails_leaves_no_old_results_and_other_inputs_keep_theirs(infer, image, tmp_path, damaged):
    infer(image, output := tmp_path / "out")
    infer(source := export(tmp_path / "in", series(IMAGES)), output)
    assert len(list(output.rglob("*.dcm"))) == 3
    for path in sorted(source.rglob("IM*"))[damaged]:
        path.write_bytes(path.read_bytes()[: -100 if damaged.start else 140])
    with pytest.raises(InputError, match="failed"):
        infer(source, output)
    left = {path.as_posix() for path in results(output)} - {"measurements.csv", "volume_curves.csv", "report.html"}
    assert left == {"p1_seg.nii.gz", "patients/p1.html"}


def test_a_breast_study_that_now_fails_loses_its_report(classifier, tmp_path):
    picture = draw_mammogram(SCANNERS["crisp"], 1, 0)
    keys = {"dataset_dir": tmp_path / "in", "model_dir": classifier, "output_dir": tmp_path / "out"}
    export(tmp_path / "in", [mammogram(picture, patient=name) for name in "ab"])
    run(BREAST, "inference", **keys)
    export(tmp_path / "in", [mammogram(picture, patient="a"), mammogram(0 * picture, patient="b")])
    with pytest.raises(IncompleteBatch):
        run(BREAST, "inference", **keys)
    assert [path.parts[-3] for path in (tmp_path / "out").rglob("sr.dcm")] == ["a"]


def test_earlier_results_inside_the_input_are_no_patients(infer, tmp_path):
    infer(source := export(tmp_path / "in", series(IMAGES)), source / "results")
    run(CARDIAC, "prepare", dataset_dir=source, output_dir=source / "site", mirrors=1)
    shutil.copytree(source / "results", source / "copy", ignore=shutil.ignore_patterns(".*"))
    assert [row["patient"] for row in infer(source, tmp_path / "again")] == ["P1"]


@pytest.mark.parametrize("workflow", ["train", "evaluate", "check", "experiment"])
def test_the_input_folder_is_no_output_folder(heart_sites, workflow):
    site, before = heart_sites[0], contents(heart_sites[0])
    keys = {"train": {"from_scratch": True}, "experiment": {"sites": [str(site)]}}.get(workflow, {})
    with pytest.raises(InputError, match="is the input folder"):
        run(CARDIAC, workflow, output_dir=site, **({} if "sites" in keys else {"dataset_dir": site}), **keys)
    assert contents(site) == before


def test_the_api_saves_over_its_own_mask_alone(image):
    mask = Segmenter(mirrors=1).segment(image)
    for _ in range(2):
        mask.save(path := image.with_name("mask.nii.gz"))
    change_volume(path, np.zeros_like)
    with pytest.raises(InputError, match="never overwritten"):
        mask.save(path)
    assert not np.asarray(nib.load(path).dataobj).any()


def verdict_keys(site, folder):
    new = train(BREAST, site, folder / "new", FORMAT_1 / "breast", method="finetune", site_name="B")
    keys = {"dataset_dir": site, "baseline_dir": FORMAT_1 / "breast", "site_name": "B"}
    run(BREAST, "evaluate", model_dir=new, output_dir=folder / "scores", **keys)
    return {"model_dir": new, "scores": folder / "scores"}


@pytest.mark.parametrize(
    ("bundle", "workflow"),
    [
        *((BREAST, name) for name in ("train", "evaluate", "inference", "check", "experiment", "accept", "pack")),
        *((CARDIAC, name) for name in ("inference", "prepare")),
        *((GENERATOR, name) for name in ("inference", "evaluate")),
    ],
)
def test_no_workflow_changes_a_file_that_it_did_not_write(
    small_heart_sites, small_breast_sites, tmp_path, bundle, workflow
):
    """Any of a run's own file names may turn out to be a person's file: edited, or there from the start."""
    site = (small_breast_sites if bundle == BREAST else small_heart_sites)[0]
    model = FORMAT_1 / ("breast" if bundle == BREAST else "cardiac")
    if bundle == CARDIAC:
        site, model = export(tmp_path / "in", series(IMAGES)), None
    elif (bundle, workflow) == (GENERATOR, "inference"):
        site = site / "phantom00_ED_gt.nii.gz"
    keys = {
        "train": lambda: {"dataset_dir": site, "from_scratch": True, **SMALL[BREAST], **SCHEDULES[BREAST]},
        "check": lambda: {"dataset_dir": site},
        "experiment": lambda: {
            "sites": [str(site)],
            "methods": ["finetune"],
            "train_overrides": SMALL[BREAST],
            **SCHEDULES[BREAST],
        },
        "accept": lambda: verdict_keys(site, tmp_path),
        "pack": lambda: {"model_dir": model},
    }.get(workflow, lambda: {"dataset_dir": site, **({"model_dir": model} if model else {"mirrors": 1})})()

    def attempt(output):
        try:
            run(bundle, workflow, output_dir=output, **keys)
        except InputError as error:
            return str(error)

    inputs = contents(site) if site.is_dir() else {}
    attempt(tmp_path / "out")
    names, random = sorted(results(tmp_path / "out")), np.random.default_rng(0)
    assert names
    for output in (tmp_path / "out", tmp_path / "fresh"):
        own = [output / names[index] for index in random.permutation(len(names))[:2]]
        for path in own:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps("mine"))
        attempt(output)
        assert all(path.read_text() == '"mine"' for path in own)
    assert not inputs or contents(site) == inputs
