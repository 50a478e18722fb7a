"""The truth that is trained on: where a contour lies, what it is of, and who drew it."""

import contourpy
import highdicom as hd
import numpy as np
import pytest
from pydicom.sr.coding import Code

from common.errors import InputError
from common.io.dicom_results import _MAY_BE_EMPTY
from common.io.dicom_stacks.outlines import filled
from common.tasks.cardiac.reading.structure_names import StructureNames

from ...dicom_files import beating_heart, export, item, series
from ...helpers import CARDIAC, rows, run, voxels

IMAGES, LABELS = beating_heart()


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("lv", ["LV", "LV endo curve", "LVendo", "Left ventricle", "lv_blood_pool", "saendocardialContour", "LV ED 2"]),
        ("myo", ["LV wall", "Myocardium", "LVM", "Left Ventricle Myocardium", "myo_ES"]),
        ("epi", ["LV Epicardium", "epi", "saepicardialContour"]),
        ("rv", ["RV", "RV cavity", "Right ventricular endocardium", "sarvendocardialContour", "Heart_Ventricle_R"]),
        ("", ["LVOT", "Left lung", "RV insertion point", "RV wall", "RV epi", "Left atrium", "LA endo", "Pelvis"]),
        (
            "",
            ["LV scar", "Myocardial infarct", "LV papillary", "Valve", "curve", "Heart", "Wall", "Right", "LV+RV", ""],
        ),
    ],
)
def test_a_name_counts_only_if_all_of_it_is_understood(kind, names):
    assert {name: StructureNames().kind(name) for name in names} == dict.fromkeys(names, kind)


@pytest.mark.parametrize(
    ("name", "code", "kind"),
    [
        ("Segment_1", "Left ventricle", "lv"),
        ("VD", "Right ventricle", "rv"),
        ("LV", "Left Ventricle Myocardium", "myo"),
        ("Cavity", "Right ventricle", "rv"),
        ("Wall", "Left ventricle", "myo"),
        ("LVOT", "Left ventricle", ""),
        ("RV wall", "Right ventricle", ""),
        ("Papillary muscle", "Myocardium", ""),
    ],
)
def test_a_code_counts_where_the_name_says_nothing_else(name, code, kind):
    assert StructureNames().kind(name, code) == kind


@pytest.mark.parametrize("level", [0.5, 1 - 1e-9])
@pytest.mark.parametrize("value", [1, 2, 3])
def test_outlines_between_pixels_and_through_edge_pixels_give_their_mask_back(level, value):
    mask = LABELS[2, 1] == value
    outlines = contourpy.contour_generator(z=mask.astype(float)).lines(level)
    np.testing.assert_array_equal(filled(outlines, mask.shape), mask)


def drawn(images, frame, algorithm="MANUAL"):
    sources = images[frame::5]
    for source in sources:
        source.update({keyword: "" for keyword in _MAY_BE_EMPTY if keyword not in source})
    codes = Code("91723000", "SCT", "Anatomical Structure"), Code("87878005", "SCT", "Left ventricle")
    made_by = hd.AlgorithmIdentificationSequence("other", codes[0], "1") if algorithm != "MANUAL" else None
    segments = [hd.seg.SegmentDescription(1, "LV", *codes, algorithm, made_by)]
    identity = hd.UID(), 300, hd.UID(), 1, "Maker", "Model", "1", "1"
    return hd.seg.Segmentation(sources, (LABELS[frame] == 1).astype(np.uint8), "BINARY", segments, *identity)


def references(images):
    return [item(ReferencedSOPClassUID=one.SOPClassUID, ReferencedSOPInstanceUID=one.SOPInstanceUID) for one in images]


def relisted(file, place, images):
    for frame in file.PerFrameFunctionalGroupsSequence:
        del frame.DerivationImageSequence
    del file.SourceImageSequence, file.ReferencedSeriesSequence
    derivation = [item(SourceImageSequence=references(images))]
    if place == "shared":
        file.SharedFunctionalGroupsSequence[0].DerivationImageSequence = derivation
    for frame in file.PerFrameFunctionalGroupsSequence if place == "every frame" else ():
        frame.DerivationImageSequence = derivation
    if place == "top":
        file.SourceImageSequence = references(images)
    if place == "series":
        file.ReferencedSeriesSequence = [item(ReferencedInstanceSequence=references(images))]
    return file


def prepared(folder, datasets):
    run(CARDIAC, "prepare", dataset_dir=export(folder / "in", datasets), output_dir=folder / "site")
    return rows(folder / "site/cases.csv")


@pytest.mark.parametrize("place", ["shared", "every frame", "top", "series"])
def test_a_seg_is_placed_by_its_geometry_wherever_it_lists_its_images(tmp_path, place):
    images = series(IMAGES)
    (row,) = prepared(tmp_path, [*images, relisted(drawn(images, 2), place, images[2::5])])
    assert (row["frame"], row["draft"]) == ("2", "")
    np.testing.assert_array_equal(voxels(tmp_path / "site" / row["label"]).T, LABELS[2] == 1)


@pytest.mark.parametrize("place", ["series", "nowhere"])
def test_a_seg_that_does_not_tell_its_phase_says_so(tmp_path, place):
    images = series(IMAGES)
    with pytest.raises(InputError, match="the phase of its contours is unknown"):
        prepared(tmp_path, [*images, relisted(drawn(images, 2), place, images)])


def test_automatic_segments_are_drafts_and_yield_to_a_readers(tmp_path):
    images = series(IMAGES)
    automatic = [drawn(images, frame, "AUTOMATIC") for frame in (2, 4)]
    assert [row["draft"][:7] for row in prepared(tmp_path / "alone", [*images, *automatic])] == ["sha256:"] * 2
    (row,) = prepared(tmp_path / "both", [*images, *automatic, drawn(images, 4, "SEMIAUTOMATIC")])
    assert (row["frame"], row["draft"]) == ("4", "")
