"""What people have, read to the same voxels and classes; and bad input, refused before training."""

import json
import shutil
import unicodedata

import itk
import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from common.errors import InputError
from common.tasks.anatomy.phantom import draw_balls, draw_disc, write_site
from common.tasks.anatomy.plan import Plan
from common.tasks.anatomy.planning.budget import Budget
from common.tasks.anatomy.planning.planner import first_plan, site_classes
from common.tasks.anatomy.reading.datasets import AnatomySite
from common.tasks.anatomy.reading.images import open_source
from common.tasks.anatomy.reading.labelled import LabelledScans
from common.tasks.anatomy.task import Anatomy

from ...dicom_files import AXIAL, export, series
from ...helpers import ANATOMY, SHARED, needs_shared, rows, run, write_rows
from ..cardiac.test_ordinary_files import slicer_file

PICTURE, MASK = draw_disc(np.random.default_rng(0))
VOLUME, LABEL = (array[:, 2:, 4:] for array in draw_balls(np.random.default_rng(0)))
AFFINE = np.array([[0, -0.8, 0, 5], [0.9, 0, 0, -3], [0, 0, 1.1, 7], [0, 0, 0, 1]])
VOLUMES = Plan(volumes=True)


def planned(folder, budget=None, **keys):
    site = AnatomySite(folder, Anatomy.columns, **keys)
    classes = site_classes(site)
    return classes, Plan(**first_plan(site, classes, {}, budget or Budget()).fields)


def scans(folder, first=None, **keys):
    classes, plan = first or planned(folder, **keys)
    return list(LabelledScans(AnatomySite(folder, Anatomy.columns, **keys), "all", plan, classes=list(classes)))


def one_case(folder, image, label, image_name="a.png", label_name="a_gt.png", **saving):
    folder.mkdir(exist_ok=True)
    for content, name, options in ((image, image_name, {}), (label, label_name, saving)):
        if name.endswith(".nii.gz"):
            nib.save(
                content if isinstance(content, nib.Nifti1Image) else nib.Nifti1Image(content, AFFINE), folder / name
            )
        else:
            (content if isinstance(content, Image.Image) else Image.fromarray(content)).save(folder / name, **options)
    write_rows(folder / "cases.csv", [{"patient": "a", "split": "train", "image": image_name, "label": label_name}])
    return folder


def in_palette(mask, colours):
    (picture := Image.fromarray(mask)).putpalette(colours)
    return picture


@pytest.mark.parametrize(
    ("stored", "values"),
    [
        (MASK, [0, 1, 2]),
        (np.array([0, 128, 255], np.uint8)[MASK], [0, 128, 255]),
        (np.array([0, 500, 820], np.uint16)[MASK], [0, 500, 820]),
        (np.dstack([100 * MASK] * 3), [0, 100, 200]),
        (in_palette(MASK, [0, 0, 0, 255, 0, 0, 0, 255, 0]), [0, 1, 2]),
        (in_palette(2 - MASK, [200] * 3 + [100] * 3 + [0] * 3), [0, 100, 200]),
    ],
)
def test_a_mask_with_any_values(tmp_path, stored, values):
    classes, plan = planned(one_case(tmp_path, PICTURE, stored))
    assert list(classes.values()) == plan.label_values == values
    np.testing.assert_array_equal(scans(tmp_path)[0].label[0], MASK)


def test_a_white_background(tmp_path):
    assert list(planned(one_case(tmp_path, PICTURE, np.array([255, 128, 0], np.uint8)[MASK]))[0].values()) == [
        255,
        0,
        128,
    ]
    np.testing.assert_array_equal(scans(tmp_path)[0].label[0] == 0, MASK == 0)


@pytest.mark.parametrize(
    ("name", "stored", "channels"),
    [
        ("a.tif", PICTURE, 3),
        ("a.JPG", PICTURE, 3),
        ("a.png", np.dstack([PICTURE, np.full_like(MASK, 255)]), 3),
        ("a.png", np.dstack([PICTURE[..., 0]] * 3), 1),
        ("a.tiff", PICTURE[..., 0].astype(np.uint16) * 200, 1),
    ],
)
def test_pictures_in_grey_and_colour(tmp_path, name, stored, channels):
    (scan,) = scans(one_case(tmp_path, stored, MASK, name))
    assert (
        len(scan.source.read()) == channels
        and np.corrcoef(scan.source.read()[0].ravel(), PICTURE[..., 0].ravel())[0, 1] > 0.97
    )


def test_every_volume_format_gives_the_same_voxels(tmp_path):
    nib.save(nib.Nifti1Image(VOLUME, AFFINE), tmp_path / "a.nii")
    usual = open_source([tmp_path / "a.nii"], VOLUMES)
    nib.save(nib.as_closest_canonical(nib.load(tmp_path / "a.nii")), tmp_path / "b.nii.gz")
    for name in ("a.nrrd", "a.mha"):
        itk.imwrite(itk.imread(tmp_path / "a.nii"), tmp_path / name)
    geometry = {"orientation": [0, -1, 0, 1, 0, 0], "pixel_mm": (0.8, 0.9), "depths": 1.1 * np.arange(20)}
    export(tmp_path / "series", series(VOLUME.T[None].astype(np.uint16), **geometry))
    for name in ("b.nii.gz", "a.nrrd", "a.mha", "series"):
        source = open_source([tmp_path / name], VOLUMES)
        np.testing.assert_array_equal(source.read(), usual.read())
        assert source.spacing == pytest.approx((1.1, 0.9, 0.8), abs=1e-4)
    np.testing.assert_array_equal(usual.as_stored(usual.read()[0]), VOLUME)


def test_a_label_map_in_another_axis_order_fits_and_a_moved_one_does_not(tmp_path):
    names = "a.nii.gz", "a_gt.nii.gz"
    (usual,) = scans(one_case(tmp_path, VOLUME, LABEL, *names))
    (turned,) = scans(one_case(tmp_path, VOLUME, nib.as_closest_canonical(nib.Nifti1Image(LABEL, AFFINE)), *names))
    np.testing.assert_array_equal(turned.label, usual.label)
    with pytest.raises(InputError, match="different grids"):
        scans(one_case(tmp_path, VOLUME, nib.Nifti1Image(LABEL, AFFINE * [-1, 1, 1, 1]), *names))


@pytest.mark.parametrize("layout", ["decathlon", "nnunet", "columns"])
def test_several_channels_as_they_are_delivered(tmp_path, layout):
    def save(array, name):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        nib.save(nib.Nifti1Image(array, AFFINE), tmp_path / name)

    names = [f"case_{number:04}" for number in range(4)]
    for name in names:
        save(LABEL, f"labelsTr/{name}.nii.gz")
        if layout == "decathlon":
            save(np.stack([VOLUME, 1000 - VOLUME], -1), f"imagesTr/{name}.nii.gz")
            (tmp_path / f"imagesTr/._{name}.nii.gz").write_text("from a Mac")
        else:
            save(VOLUME, f"imagesTr/{name}_0000.nii.gz")
            save(1000 - VOLUME, f"imagesTr/{name}_0001.nii.gz")
    save(VOLUME, "imagesTs/unlabelled_0000.nii.gz")
    about = {"labels": {"0": "Background", "1": "PZ", "2": "$TZ"}, "modality": {"0": "T2", "1": "ADC"}, "training": []}
    if layout != "decathlon":
        about = {
            "labels": {"background": 0, "PZ": 1, "TZ": [2], "gland": [1, 2]},
            "channel_names": {"0": "T2", "1": "ADC"},
        }
    (tmp_path / "dataset.json").write_text(json.dumps(about))
    if layout == "columns":
        files = {
            "image": "imagesTr/{}_0000.nii.gz",
            "Image 2": "imagesTr/{}_0001.nii.gz",
            "label": "labelsTr/{}.nii.gz",
        }
        write_rows(
            tmp_path / "cases.csv", [{"patient": n, **{k: v.format(n) for k, v in files.items()}} for n in names]
        )
    assert planned(tmp_path)[0] == {"background": 0, "PZ": 1, "TZ": 2}
    found = scans(tmp_path)
    assert [scan.case.patient for scan in found] == names and (found[0].source.read().sum(0) == 1000).all()
    np.testing.assert_array_equal(found[0].source.as_stored(found[0].label.numpy()), LABEL)


def test_a_later_site_may_number_the_classes_otherwise(tmp_path):
    first = planned(one_case(tmp_path / "a", PICTURE, MASK), classes={"rim": 1, "cup": 2})
    later = one_case(tmp_path / "b", PICTURE, np.array([0, 9, 4], np.uint8)[MASK])
    np.testing.assert_array_equal(scans(later, first, classes={"Cup": 4, "RIM": 9})[0].label[0], MASK)
    binary = planned(one_case(tmp_path / "c", PICTURE, np.uint8(MASK > 0)))
    np.testing.assert_array_equal(scans(one_case(tmp_path / "d", PICTURE, MASK > 0), binary)[0].label[0], MASK > 0)
    np.testing.assert_array_equal(
        scans(one_case(tmp_path / "d", PICTURE, 255 * np.uint8(MASK > 0)), binary)[0].label[0], MASK > 0
    )


def blended(factor):
    disc = Image.fromarray(255 * np.uint8(draw_disc(np.random.default_rng(0), side=64 * factor)[1] > 0))
    return disc.resize((64, 64), Image.Resampling.BOX)


def from_jpeg(folder):
    Image.fromarray(255 * np.uint8(MASK > 0)).save(folder / "lossy.jpg")
    return Image.open(folder / "lossy.jpg")


BAD_MASKS = {
    "anti-aliased": (lambda _: blended(8), "a_gt.png", "anti-aliasing"),
    "halved": (lambda _: blended(2), "a_gt.png", "anti-aliasing"),
    "once a JPEG": (from_jpeg, "a_gt.png", "lossy"),
    "JPEG": (lambda _: MASK, "a_gt.jpg", "is a JPEG"),
    "fractions": (lambda _: MASK.astype(np.float32) / 2, "a_gt.tif", "no whole numbers"),
    "the picture": (lambda _: PICTURE, "a_gt.png", "in colour"),
    "another size": (lambda _: MASK[1:], "a_gt.png", "different sizes"),
}


@pytest.mark.parametrize(("mask", "name", "reason"), BAD_MASKS.values(), ids=BAD_MASKS)
def test_a_bad_mask_is_refused_at_the_first_site_and_at_a_later_one(tmp_path, mask, name, reason):
    first = planned(one_case(tmp_path / "a", PICTURE, 255 * np.uint8(MASK > 0)))
    bad = one_case(tmp_path / "b", PICTURE, mask(tmp_path), label_name=name)
    for model in (None, first):
        with pytest.raises(InputError, match=f"{name}.*{reason}"):
            scans(bad, model)


def test_a_later_site_of_another_kind_is_refused_before_training(picture_sites, disc_segmenter, tmp_path):
    def refused(site, reason, **keys):
        with pytest.raises(InputError, match=reason):
            run(ANATOMY, "train", dataset_dir=site, model_dir=disc_segmenter, output_dir=tmp_path / "out", **keys)
        assert not (tmp_path / "out/logs").exists()

    refused(one_case(tmp_path / "a", PICTURE[..., 0], MASK), "has 1 channels, and the model takes 3")
    refused(
        one_case(tmp_path / "b", VOLUME, LABEL, "a.nii.gz", "a_gt.nii.gz"), "is a volume, and the model takes pictures"
    )
    refused(one_case(tmp_path / "c", PICTURE, 2 * MASK), r"label value 4, and the model knows only \[0, 1, 2\]")
    refused(picture_sites[1], "has the class 'vessel', and the model has rim, cup", classes={"rim": 1, "vessel": 2})
    refused(picture_sites[1], r"label value 2, and classes names only \[0, 1\]", classes={"rim": 1})
    refused(picture_sites[1], "conflicts with", **{"preprocessing#size": 32})
    with pytest.raises(InputError, match="holds a segmenter of another bundle"):
        run("cardiac-segmentation-incremental", "export", model_dir=disc_segmenter, output_dir=tmp_path / "out")


def test_a_volume_too_large_for_memory_is_refused_from_its_header(tmp_path, monkeypatch):
    site = one_case(tmp_path, VOLUME, LABEL, "a.nii.gz", "a_gt.nii.gz")
    # Its voxels are so large that the network's grid would be enormous.
    nib.save(nib.Nifti1Image(VOLUME, np.diag([900, 900, 900, 1])), tmp_path / "metres.nii")
    with pytest.raises(InputError, match=r"metres.nii is too large for memory"):
        open_source([tmp_path / "metres.nii"], plan := planned(site)[1]).read_for(plan)
    monkeypatch.setattr("common.tasks.anatomy.reading.images._MEMORY_SHARE", 1e-7)
    monkeypatch.setattr("common.io.volumes.Volume.voxels", None)
    with pytest.raises(InputError, match=r"a.nii.gz is too large for memory"):
        planned(site)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda files: files[:3] + files[4:], "probably missing"),
        (lambda files: files + series_again(files), "2 DICOM series"),
    ],
)
def test_a_dicom_series_must_be_whole_and_alone(tmp_path, change, reason):
    export(tmp_path, change(series(VOLUME.T[None].astype(np.uint16), orientation=AXIAL)))
    with pytest.raises(InputError, match=reason):
        open_source([tmp_path], VOLUMES)


def series_again(files):
    return series(np.array([[file.pixel_array for file in files]]), number=6, orientation=AXIAL)


def test_a_gpus_memory_buys_a_larger_plan(tmp_path):
    site = write_site(tmp_path, lambda random: draw_disc(random, side=400), (2, 0, 0))
    sizes = [planned(site, Budget.of(memory))[1].size for memory in (None, 24)]
    assert sizes[0] <= 64 and sizes[1] > 160 and Budget.of(4).patch_voxels < Budget.of(24).patch_voxels


@needs_shared
def test_the_plans_for_the_real_sites():
    fundus, prostate = (planned(SHARED / name)[1] for name in ("fundus/origa", "prostate/hk"))
    assert (fundus.channels, fundus.picture_side, fundus.one_piece, fundus.degrees) == (3, 64, [0], 20)
    assert (prostate.dimensions, prostate.windows, prostate.mirror_axes) == (2, [None], [-1]) and prostate.neighbours


@pytest.mark.parametrize(
    "given", [{"dimensions": 3}, {"size": 50}, {"mirror_axes": 1}, {"windows": [[5, 1]] * 3}, {"spacing": "fine"}]
)
def test_an_impossible_choice_is_named(tmp_path, given):
    site = AnatomySite(one_case(tmp_path, PICTURE, MASK), Anatomy.columns)
    with pytest.raises(InputError, match=f"preprocessing#{next(iter(given))} is"):
        first_plan(site, site_classes(site), given, Budget())


def test_slicers_segments_count_by_their_names_in_whatever_order(tmp_path):
    nib.save(nib.Nifti1Image(VOLUME, np.diag([1.6, 1.6, 10, 1])), tmp_path / "a.nii")
    for name, segments in (("a", [("Dim", 0, 1), ("Bright", 0, 2)]), ("b", [("Bright", 0, 1), ("Dim", 0, 2)])):
        values = np.array([0, *(value for _, _, value in sorted(segments, reverse=True))])
        slicer_file(tmp_path / f"{name}.seg.nrrd", values[LABEL][None, 1:], segments, (1, 0, 0))
        shutil.copy(tmp_path / "a.nii", tmp_path / f"{name}-image.nii")
    table = [{"patient": n, "split": "train", "image": f"{n}-image.nii", "label": f"{n}.seg.nrrd"} for n in "ab"]
    write_rows(tmp_path / "cases.csv", table)
    assert planned(tmp_path)[0] == {"background": 0, "Bright": 1, "Dim": 2}
    for scan in scans(tmp_path):
        np.testing.assert_array_equal(scan.source.as_stored(scan.label.numpy()), np.array([0, 2, 1])[LABEL])


def test_a_class_name_is_the_same_in_any_unicode_form(tmp_path):
    composed, decomposed = (unicodedata.normalize(form, "lésion") for form in ("NFC", "NFD"))
    first = planned(one_case(tmp_path, PICTURE, MASK), classes={"rim": 1, decomposed: 2})
    write_rows(tmp_path / "cases.csv", [{**row, "structures": decomposed} for row in rows(tmp_path / "cases.csv")])
    assert list(first[0])[2] == composed and scans(tmp_path, first)[0].drawn == {0, 2}
