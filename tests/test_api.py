import shutil

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from common.api import DensityGrader, InputError, Segmenter
from common.shipped import BREAST, CARDIAC

from .helpers import FORMAT_1, SHARED, lineage, needs_shared, rows, run, voxels


@pytest.fixture(scope="module")
def starter():
    return Segmenter()


@pytest.fixture(scope="module")
def grader():
    return DensityGrader(FORMAT_1 / "breast")


def test_files_and_arrays_give_the_masks_and_figures_of_inference(starter, heart_sites, tmp_path):
    files = [shutil.copy(heart_sites[0] / f"phantom00_{phase}.nii.gz", tmp_path) for phase in ("ED", "ES")]
    run(CARDIAC, "inference", dataset_dir=tmp_path, output_dir=tmp_path / "out")
    expected, (row,) = voxels(tmp_path / "out/phantom00_ED_seg.nii.gz"), rows(tmp_path / "out/measurements.csv")
    assert set(np.unique(expected)) == {0, 1, 2, 3} and row["model"] == starter.model_hash

    starter.segment(files[0]).save(tmp_path / "mask.nii.gz")
    assert np.array_equal(voxels(tmp_path / "mask.nii.gz"), expected)
    spacing, arrays = nib.load(files[0]).header.get_zooms(), [voxels(file) for file in files]
    slices_first = starter.segment(arrays[0].transpose(2, 0, 1), spacing=np.roll(spacing, 1))
    assert np.array_equal(slices_first.labels, expected.transpose(2, 0, 1))
    pair = starter.measure(*files)
    assert pair.function.lv_ef_percent == pytest.approx(float(row["lv_ef_percent"]), abs=1e-4)
    cine = starter.measure(np.stack(arrays[::-1], axis=-1), spacing=spacing)
    assert (cine.ed_phase, cine.es_phase) == (1, 0)
    assert cine.function.lv_ef_percent == pytest.approx(pair.function.lv_ef_percent, abs=3)


def test_files_and_arrays_give_the_grade_of_inference(grader, breast_sites, tmp_path):
    table = rows(breast_sites[0] / "cases.csv")
    patient = table[0]["patient"]
    keys = {"dataset_dir": breast_sites[0], "where": {"patient": patient}, "model_dir": FORMAT_1 / "breast"}
    run(BREAST, "inference", output_dir=tmp_path, **keys)
    (row,) = rows(tmp_path / "predictions.csv")
    files = [breast_sites[0] / each["image"] for each in table if each["patient"] == patient]
    for views in (files, [np.asarray(Image.open(file)) for file in files]):
        grade = grader.grade(*views)
        assert (grade.density, grade.images) == (row["density"], int(row["images"]))
        assert grade.probabilities["B"] == pytest.approx(float(row["p_b"]), abs=1e-5)
    assert grader.model_hash == lineage(FORMAT_1 / "breast")["hash"]


def test_bad_input_is_named(starter, grader, heart_sites, breast_sites, tmp_path):
    volume = heart_sites[0] / "phantom00_ED.nii.gz"
    (tmp_path / "cut.nii.gz").write_bytes(volume.read_bytes()[:5000])
    refusals = {
        "holds a classifier, not a segmenter": lambda: Segmenter(FORMAT_1 / "breast"),
        "mirrors is 0": lambda: Segmenter(mirrors=0),
        "spacing is None": lambda: starter.segment(voxels(volume)),
        "has a spacing of its own": lambda: starter.segment(volume, spacing=(1, 1, 8)),
        "Give a 3-D volume": lambda: starter.segment(np.eye(64), spacing=(1, 1, 8)),
        "cut.nii.gz cannot be read": lambda: starter.segment(tmp_path / "cut.nii.gz"),
        "one study at a time": lambda: starter.measure(heart_sites[0]),
        "is the image itself": lambda: starter.segment(volume).save(volume),
        "not known to be one study": lambda: grader.grade(breast_sites[0]),
        "array 1 is blank": lambda: grader.grade(np.zeros((64, 64), np.uint8)),
        "Give grey levels": lambda: grader.grade(np.zeros((64, 64, 3))),
        "no standard view": grader.grade,
    }
    for message, call in refusals.items():
        with pytest.raises(InputError, match=message):
            call()


@needs_shared
def test_a_dicom_study_is_measured():
    export = SHARED / "formats/sunnybrook/SCD0000301/dicom"
    assert Segmenter(mirrors=1).measure(export).function.lv_ef_percent == pytest.approx(21.8, abs=6)
