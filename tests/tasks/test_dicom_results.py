import shutil
import subprocess

import highdicom as hd
import numpy as np
import pydicom
import pytest

from common.shipped import STARTER
from common.tasks.breast.phantom import SCANNERS, draw_mammogram

from ..dicom_files import beating_heart, enhanced, export, mammogram, series, series_per_slice
from ..helpers import BREAST, CARDIAC, SHARED, needs_shared, rows, run, voxels

needs_validators = pytest.mark.skipif(
    not (shutil.which("dciodvfy") and shutil.which("dsrdump")), reason="dicom3tools and dcmtk are not installed"
)


def errors(path):
    report = subprocess.run(["dciodvfy", path], capture_output=True, text=True).stderr
    return [line for line in report.splitlines() if line.startswith("Error")]


def dumped(path):
    done = subprocess.run(["dsrdump", "+Pc", "+Pl", path], capture_output=True, text=True, check=True)
    assert "E: " not in done.stderr
    return done.stdout


def infer(bundle, model, source, output, **keys):
    run(bundle, "inference", dataset_dir=source, model_dir=model, output_dir=output, **keys)
    (row,) = rows(output / ("measurements.csv" if bundle == CARDIAC else "predictions.csv"))
    return row, output / row["patient"] / row["study"]


@needs_validators
@pytest.mark.parametrize("stored", [list, series_per_slice, enhanced])
def test_seg_and_sr_are_valid_and_hold_the_mask_and_the_numbers(segmenter, tmp_path, stored):
    images = stored(series(beating_heart()[0]))
    row, folder = infer(CARDIAC, segmenter, export(tmp_path / "in", images), tmp_path / "out")
    masks = voxels(folder / "cine_seg.nii.gz").T
    for phase in ("ED", "ES"):
        frame, path = int(row[f"{phase.lower()}_phase"]), folder / f"seg_{phase}.dcm"
        assert errors(path) == []
        segmentation = hd.seg.segread(path)
        if stored is enhanced:
            numbers = range(frame + 1, 41, 5)
            found = segmentation.get_pixels_by_source_frame(images[0].SOPInstanceUID, numbers, combine_segments=True)
        else:
            uids = [image.SOPInstanceUID for image in images[frame::5]]
            assert {uid for *_, uid in segmentation.get_source_image_uids()} == set(uids)
            found = segmentation.get_pixels_by_source_instance(uids, combine_segments=True)
        np.testing.assert_array_equal(found, masks[frame])
        assert "RESEARCH" in segmentation.SeriesDescription
    assert errors(folder / "sr.dcm") == []
    text = dumped(folder / "sr.dcm")
    assert f'(8811-2,LN,"Left ventricular ejection fraction by MR")="{float(row["lv_ef_percent"]):.1f}"' in text
    assert "UNVERIFIED" in text and "122447" in text
    numbers = [element for element in pydicom.dcmread(folder / "sr.dcm").iterall() if element.VR == "DS"]
    assert len(numbers) == 9 and all(len(str(element.value)) <= 16 for element in numbers)


@needs_validators
@needs_shared
def test_results_for_a_real_export_add_no_error_to_its_own(tmp_path):
    _, folder = infer(CARDIAC, STARTER, SHARED / "formats/sunnybrook", tmp_path, mirrors=1)
    results = list(folder.glob("*.dcm"))
    assert len(results) == 3
    # The source's own identifiers have leading zeros, and a reference has to repeat them.
    assert [
        error
        for path in results
        for error in errors(path)
        if "2.16.124.113543" not in error and "invalid data values" not in error
    ] == []
    assert "Imaging Measurement Report" in dumped(folder / "sr.dcm")


@needs_validators
def test_a_mammogram_study_gets_an_sr_with_its_density(classifier, tmp_path):
    views = [mammogram(draw_mammogram(SCANNERS["crisp"], 3, seed)) for seed in range(2)]
    row, folder = infer(BREAST, classifier, export(tmp_path / "in", views), tmp_path / "out")
    assert row["density"] == "D"
    assert errors(folder / "sr.dcm") == []
    assert '"Breast composition")=(129719003,SCT,"Extremely dense")' in dumped(folder / "sr.dcm")
    assert hd.sr.srread(folder / "sr.dcm").CurrentRequestedProcedureEvidenceSequence[0].StudyInstanceUID == row["study"]


@needs_shared
def test_real_mammograms_with_stripped_headers_get_a_grade_and_a_valid_sr(classifier, tmp_path):
    run(BREAST, "inference", dataset_dir=SHARED / "formats/rsna-dicom", model_dir=classifier, output_dir=tmp_path)
    assert [(row["images"], row["qc"]) for row in rows(tmp_path / "predictions.csv")] == [("1", "")] * 2
    assert [errors(report) for report in tmp_path.rglob("sr.dcm")] == [[], []]
