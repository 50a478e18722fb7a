import json
import shutil
from zipfile import ZipFile

import highdicom as hd
import monai.bundle
import nibabel as nib
import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from scipy import ndimage

from common.api import AnatomySegmenter, InputError
from common.batch import Batch
from common.engine.augmentation import RandomGeometry
from common.errors import IncompleteBatch
from common.io.files import digest_of
from common.tasks.anatomy.labelling import AnatomyLabelling
from common.tasks.anatomy.phantom import ball, draw_balls, draw_disc, write_site
from common.tasks.anatomy.plan import Plan
from common.tasks.anatomy.scorer import SURFACE_DICE, AnatomyScorer
from common.tasks.segmentation.scorer import HD95

from ...dicom_files import AXIAL, export, image, item, series
from ...helpers import ANATOMY, SCHEDULES, SMALL, lineage, plan_of, rows, run, tensors, train, voxels
from ..test_dicom_results import errors, needs_validators
from ..test_prepare import outlines

VOLUME, LABEL = draw_balls(np.random.default_rng(7))


@pytest.fixture(scope="module")
def ball_segmenter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("balls")
    site = write_site(folder / "site", draw_balls, (6, 1, 1))
    keys = {"steps_per_epoch": 90, "batch_size": 2, "first_learning_rate": 0.02, "method": "ewc+si+mas_lr+orc_mml"}
    return train(ANATOMY, site, folder / "first", classes={"dim": 1, "bright": 2}, **keys)


def test_inference_on_a_folder_of_pictures(picture_sites, disc_segmenter, tmp_path):
    picture, mask = draw_disc(np.random.default_rng(9), side=150)
    (folder := tmp_path / "in/<b>").mkdir(parents=True)
    Image.fromarray(picture[:, 10:]).save(folder / "=eye.1.tif")
    Image.fromarray(mask).save(folder / "drawn.png")
    (folder / "broken.png").write_text("no picture")
    with pytest.raises(IncompleteBatch, match=r"1 of 2 studies failed.*broken.png"):
        run(ANATOMY, "inference", dataset_dir=tmp_path / "in", model_dir=disc_segmenter, output_dir=tmp_path / "out")
    row, broken = rows(tmp_path / "out/measurements.csv")
    found = np.asarray(Image.open(tmp_path / "out" / row["mask"]))
    assert row["mask"] == "_b_/_eye.1_seg.png" and (found == mask[:, 10:]).mean() > 0.95
    assert [float(row[f"{name}_px"]) for name in ("rim", "cup")] == np.bincount(found.ravel())[1:].tolist()
    assert (row["qc"], row["patient"], broken["qc_codes"], broken["rim_px"]) == ("", "'=eye.1", "failed", "")
    page = (tmp_path / "out/pages/_b_/_eye.1.html").read_text()
    assert "data:image/jpeg" in page and "<b>" not in page + (tmp_path / "out/report.html").read_text()
    np.testing.assert_array_equal(AnatomySegmenter(disc_segmenter).segment(picture[:, 10:]).labels, found)


def test_flags_name_a_missing_and_a_cut_off_structure(disc_segmenter):
    segmenter, (picture, _) = AnatomySegmenter(disc_segmenter), draw_disc(np.random.default_rng(9))
    assert "at_edge" in {flag.code for flag in segmenter.segment(np.roll(picture, 20, 0)).sizes.flags}
    without = np.tile(picture[:8, :8], (8, 8, 1))
    assert {"no_structure", "uncertain"} & {flag.code for flag in segmenter.segment(without).sizes.flags}


def test_a_volumes_mask_is_on_its_grid_and_a_doubtful_voxel_size_gives_no_volume(ball_segmenter, tmp_path):
    (folder := tmp_path / "in").mkdir()
    finer = nib.Nifti1Image(VOLUME.repeat(2, 0), np.diag([-0.5, 1, 1, 1]))
    nib.save(finer, folder / "a.nii")
    finer.header["pixdim"][1] = 0.45
    (folder / "b.nii").write_bytes(finer.header.binaryblock + (folder / "a.nii").read_bytes()[348:])
    run(ANATOMY, "inference", dataset_dir=folder / "a.nii", model_dir=ball_segmenter, output_dir=tmp_path / "out")
    (row,), mask = rows(tmp_path / "out/measurements.csv"), nib.load(tmp_path / "out/a_seg.nii.gz")
    assert mask.shape == finer.shape and np.allclose(mask.affine, np.diag([-0.5, 1, 1, 1]))
    assert float(row["bright_ml"]) == (np.asarray(mask.dataobj) == 2).sum() / 2000
    assert float(row["bright_ml"]) == pytest.approx((LABEL == 2).sum() / 1000, rel=0.15)
    sizes = AnatomySegmenter(ball_segmenter).segment(folder / "b.nii").sizes
    assert sizes.values == {"dim": None, "bright": None} and sizes.flags[0].code == "withheld"


@needs_validators
def test_dicom_gives_a_valid_seg_which_prepare_reads_back(ball_segmenter, tmp_path):
    ct = {"Modality": "CT", "SOPClassUID": "1.2.840.10008.5.1.4.1.1.2", "pixel_mm": (1, 1), "depths": np.arange(24)}
    images = series(VOLUME.T[None].astype(np.uint16), orientation=AXIAL, **ct)
    export(tmp_path / "in/scan", images)
    run(ANATOMY, "inference", dataset_dir=tmp_path / "in", model_dir=ball_segmenter, output_dir=tmp_path / "out")
    mask, path = voxels(tmp_path / "out/scan_seg.nii.gz"), tmp_path / "out/scan_seg.dcm"
    assert errors(path) == [] and (mask == LABEL).mean() > 0.98
    uids = [own.SOPInstanceUID for own in images]
    np.testing.assert_array_equal(
        hd.seg.segread(path).get_pixels_by_source_instance(uids, combine_segments=True), mask.T
    )

    run(ANATOMY, "prepare", dataset_dir=tmp_path / "in", contours_dir=tmp_path / "out", output_dir=tmp_path / "site")
    (row,), values = (
        rows(tmp_path / "site/cases.csv"),
        json.loads((tmp_path / "site/dataset.json").read_text())["labels"],
    )
    np.testing.assert_array_equal(voxels(tmp_path / "site" / row["label"]) == values["bright"], mask == 2)
    np.testing.assert_array_equal(voxels(tmp_path / "site" / row["image"]), VOLUME)
    assert row["draft"] and row["patient"] == "P1"


def test_an_rtstruct_becomes_a_site_with_the_smaller_contour_on_top(tmp_path):
    images = series(VOLUME.T[None].astype(np.uint16), orientation=AXIAL, pixel_mm=(1, 1), depths=np.arange(24))
    regions = {"Lesion": LABEL.T == 2, "Couch": LABEL.T == 0, "GTV organ": LABEL.T > 0}
    file = image(np.zeros((1, 1), np.uint8), "1.2.840.10008.5.1.4.1.1.481.3", Modality="RTSTRUCT")
    file.StructureSetROISequence = [item(ROINumber=number, ROIName=name) for number, name in enumerate(regions)]
    file.ROIContourSequence = [item(ReferencedROINumber=number, ContourSequence=[]) for number in range(len(regions))]
    for region, mask in zip(file.ROIContourSequence, regions.values(), strict=True):
        for source, line in ((own, line) for own, part in zip(images, mask, strict=True) for line in outlines(part)):
            points = np.pad(line, [(0, 0), (0, 1)]) + source.ImagePositionPatient
            region.ContourSequence.append(
                item(ContourGeometricType="CLOSED_PLANAR", ContourData=points.ravel().tolist())
            )
    keys = {"classes": {"organ": 1, "lesion": 2}, "structure_names": {"GTV organ": "organ"}}
    run(ANATOMY, "prepare", dataset_dir=export(tmp_path / "in", [*images, file]), output_dir=tmp_path / "site", **keys)
    (row,) = rows(tmp_path / "site/cases.csv")
    np.testing.assert_array_equal(voxels(tmp_path / "site" / row["label"]), LABEL)
    assert (row["structures"], row["draft"]) == ("lesion;organ", "")


def test_a_draft_trains_only_once_it_is_corrected(picture_sites, disc_segmenter, tmp_path):
    keys = {"dataset_dir": picture_sites[0], "where": {"patient": "phantom00"}, "model_dir": disc_segmenter}
    run(ANATOMY, "prepare", output_dir=(site := tmp_path / "site"), **keys)
    with pytest.raises(InputError, match="uncorrected draft"):
        train(ANATOMY, site, tmp_path / "update", disc_segmenter)
    shutil.copy(picture_sites[0] / "phantom00_gt.png", site)
    assert (
        lineage(train(ANATOMY, site, tmp_path / "update", disc_segmenter))["steps"][1]["counts"]["train"]["images"] == 1
    )


@pytest.mark.parametrize("flat", [True, False])
def test_distances_against_a_distance_transform(flat):
    shape, spacing = ((1, 40, 40), (9, 0.7, 1.3)) if flat else ((20, 40, 40), (2.0, 0.7, 1.3))
    true, found = (ball(shape, (shape[0] // 2, 20, column), radius) for column, radius in ((20, 8), (23, 7)))
    one, other = (mask.squeeze() & ~ndimage.binary_erosion(mask.squeeze()) for mask in (true, found))
    apart = [ndimage.distance_transform_edt(~a, spacing[flat:])[b] for a, b in ((one, other), (other, one))]
    scorer, pair = AnatomyScorer(["background", "a"], Plan(), tolerance=2.5), torch.tensor(np.array([found, true]))
    assert scorer.measure(HD95, *pair, spacing) == pytest.approx(max(np.percentile(own, 95) for own in apart), rel=1e-5)
    assert scorer.measure(SURFACE_DICE, *pair, spacing) == pytest.approx((np.concatenate(apart) <= 2.5).mean())


def test_an_update_is_scored_per_class_and_region_and_judged(picture_sites, disc_segmenter, tmp_path):
    model = train(ANATOMY, picture_sites[1], tmp_path / "update", disc_segmenter, site_name="B")
    components = lineage(model)["components"]
    assert components["segmenter"]["arguments"].pop("sites") == 1
    assert components == lineage(disc_segmenter)["components"]
    assert "Pictures of any size are scaled" in (disc_segmenter.parent / "report.html").read_text()
    keys = {"model_dir": model, "baseline_dir": disc_segmenter, "site_name": "A", "regions": {"disc": [1, 2]}}
    run(ANATOMY, "evaluate", dataset_dir=picture_sites[0], output_dir=tmp_path / "A", **keys)
    scores = json.loads((tmp_path / "A/scores.json").read_text())
    assert scores["dice"] == pytest.approx((scores["dice_rim"] + scores["dice_cup"]) / 2) and scores["hd95_mm"] is None
    assert (
        scores["dice_disc"] > scores["dice_rim"] > 0.8
        and scores["hd95_px_cup"] < 3
        and scores["surface_dice_cup"] > 0.8
    )
    keys = {"scores": tmp_path / "A", "excused": ["B"]}
    with pytest.raises(InputError, match="A: inconclusive"):  # three patients settle nothing
        run(ANATOMY, "accept", model_dir=model, output_dir=tmp_path / "verdict", **keys)


def test_a_later_site_with_several_pieces_ends_the_keeping_of_one(disc_segmenter, tmp_path):
    def two(random):
        return tuple(np.hstack(pair) for pair in zip(draw_disc(random), draw_disc(random), strict=True))

    model = train(ANATOMY, write_site(tmp_path / "site", two, (2, 0, 0)), tmp_path / "update", disc_segmenter)
    assert plan_of(disc_segmenter)["one_piece"] == [0] and plan_of(model) == {
        **plan_of(disc_segmenter),
        "one_piece": [],
    }


def test_every_method_serves_colour_pictures(picture_sites, disc_segmenter, tmp_path):
    method = "paper+generative_replay+ewc+lwf+dropout+frozen_statistics"
    model = train(ANATOMY, picture_sites[1], tmp_path, disc_segmenter, method=method)
    findings = json.loads((tmp_path / "training.json").read_text())["findings"]
    assert {"suppressed_share.0", "suppressed_share.1"} <= findings.keys() and len(lineage(model)["styles"]) == 2


def test_the_other_methods_serve_a_3d_plan(ball_segmenter, tmp_path):
    site, before = write_site(tmp_path / "site", draw_balls, (2, 0, 1), seed=1), tensors(ball_segmenter)
    method = "guarded_distillation+weight_averaging+ewc+si+orc_mml+dropout+batch_norm_only"  # mas_lr holds batch norm
    after = tensors(model := train(ANATOMY, site, tmp_path / "update", ball_segmenter, method=method, batch_size=2))
    changed = [name for name in before if "weight" in name and not torch.equal(before[name], after[name])]
    assert changed and all("norm" in name for name in changed)
    assert (AnatomySegmenter(model).segment(VOLUME, affine=np.eye(4)).labels == LABEL).mean() > 0.97


@pytest.mark.slow
def test_an_experiment_on_pictures(picture_sites, tmp_path):
    keys = {"methods": ["default", "joint_once"], "train_overrides": SMALL[ANATOMY], "mirrors": 1, **SCHEDULES[ANATOMY]}
    results = run(ANATOMY, "experiment", sites=list(map(str, picture_sites[:2])), output_dir=tmp_path, **keys)
    assert [np.shape(own["matrices"]["surface_dice"]) for own in results["runs"]] == [(2, 2)] * 2


def test_a_2d_model_exports_for_windows_of_any_size(disc_segmenter, tmp_path):
    session = onnxruntime.InferenceSession(run(ANATOMY, "export", model_dir=disc_segmenter, output_dir=tmp_path))
    assert session.run(None, {"image": np.zeros((1, 3, 96, 144), np.float32)})[0].shape == (1, 3, 96, 144)


def test_a_3d_model_exports_packs_and_is_adopted(ball_segmenter, tmp_path):
    session = onnxruntime.InferenceSession(
        run(ANATOMY, "export", model_dir=ball_segmenter, output_dir=tmp_path / "onnx")
    )
    assert session.get_inputs()[0].shape[1:] == [1, 24, 24, 24]
    with ZipFile(run(ANATOMY, "pack", model_dir=ball_segmenter, bundle_name="balls", output_dir=tmp_path)) as archive:
        archive.extractall(tmp_path)
    files = {
        f"{kind}_file": str(tmp_path / f"balls/configs/{name}.json")
        for kind, name in (("meta", "metadata"), ("config", "inference"))
    }
    formats = json.loads((tmp_path / "balls/configs/metadata.json").read_text())["network_data_format"]
    assert formats["outputs"]["pred"]["channel_def"] == {"0": "background", "1": "dim", "2": "bright"}
    monai.bundle.verify_net_in_out(
        "network_def", device="cpu", **{"network_def#_target_": "common.tasks.anatomy.network.PlannedUNet"}, **files
    )
    keys = {"weights": ball_segmenter / "model.pt", "dataset_dir": ball_segmenter.parents[1] / "site"}
    keys["network_def#widths"] = SMALL[ANATOMY]["network_def#widths"]
    assert plan_of(run(ANATOMY, "adopt", output_dir=tmp_path / "adopted", **keys)) == plan_of(ball_segmenter)


def test_check_lists_every_problem_and_shows_the_plan(picture_sites, disc_segmenter, tmp_path, capsys):
    site = shutil.copytree(picture_sites[0], tmp_path / "site")
    (site / "phantom00.png").write_text("no picture")
    Image.open(site / "phantom01_gt.png").resize((9, 9)).save(site / "phantom01_gt.png")
    with pytest.raises(InputError, match="Problems found: 2"):
        run(ANATOMY, "check", dataset_dir=site)
    assert "Plan: 2-D, since each image is one picture" in capsys.readouterr().out
    Image.open(site / "phantom02.png").convert("L").save(site / "phantom02.png")
    with pytest.raises(InputError, match="Problems found: 3"):
        run(ANATOMY, "check", dataset_dir=site, model_dir=disc_segmenter)


def test_a_class_name_in_a_folder_cannot_bring_code(picture_sites, disc_segmenter, tmp_path):
    folder, stored = shutil.copytree(disc_segmenter, tmp_path / "models"), lineage(disc_segmenter)
    stored["classes"][1] = f"$open({str(tmp_path / 'ran')!r}, 'w')"
    stored["hash"] = digest_of({key: value for key, value in stored.items() if key not in ("hash", "format_version")})
    (folder / "lineage.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match="classes"):
        run(ANATOMY, "inference", dataset_dir=picture_sites[0], model_dir=folder, output_dir=tmp_path / "out")
    assert not (tmp_path / "ran").exists()


def test_a_viewers_segments_are_renumbered_by_their_names(ball_segmenter, tmp_path):
    (task := AnatomyLabelling()).serve(ball_segmenter)
    for name, array in (("a.nii.gz", VOLUME), ("drawn.nii.gz", np.array([0, 2, 1], np.uint8)[LABEL])):
        nib.save(nib.Nifti1Image(array, np.eye(4)), tmp_path / name)
    info = {"label_info": [{"idx": 1, "name": "Bright"}, {"idx": 2, "name": "dim"}]}
    kept = task.accepted_label(tmp_path / "a.nii.gz", tmp_path / "drawn.nii.gz", info, tmp_path / "kept")
    np.testing.assert_array_equal(voxels(kept), LABEL)
    assert task.offer["labels"] == {"dim": 1, "bright": 2}


@pytest.mark.parametrize("depth", [0, 4])
def test_augmentation_moves_image_and_label_together_and_mirrors_only_where_it_may(depth):
    torch.manual_seed(0)
    shape = (8, 12, 12) if depth else (12, 12)
    places = torch.tensor(np.indices(shape)).float().expand(64, -1, *shape)
    geometry = RandomGeometry(8, 90, mirror=[-2], zoom=0.3, shift=0.25, depth=depth, exact_share=1)
    found = geometry(Batch(places, places[:, -1:]))
    torch.testing.assert_close(found.image[:, -1:], found.label.float(), atol=1e-4, rtol=0)
    steps = [set(found.image[:, axis].diff(dim=axis).round().unique().tolist()) for axis in range(-len(shape), 0)]
    assert geometry(Batch(places, places[:, -1:]).to(torch.device("meta"))).image.is_meta  # no stray tensor
    assert steps == [*[{1}] * bool(depth), {-1, 1}, {1}]
