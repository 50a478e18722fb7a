"""The plan for each kind of task, and that a short training with it learns what a careless plan could not."""

from functools import partial

import nibabel as nib
import numpy as np
import pytest
import torch

from common.api import AnatomySegmenter, InputError
from common.tasks.anatomy.inferer import MainPieces
from common.tasks.anatomy.phantom import write_site
from common.tasks.anatomy.plan import Plan
from common.tasks.anatomy.tiles import tiles

from ...helpers import ANATOMY, lineage, plan_of, rows, run, train, voxels, write_rows
from . import kinds


@pytest.fixture
def learnt(tmp_path):
    def trained(draw, steps, patients=(8, 0, 3), **keys):
        site = write_site(tmp_path / "site", draw, patients)
        model = train(ANATOMY, site, tmp_path / "first", steps_per_epoch=steps, first_learning_rate=0.02, **keys)
        return site, model, plan_of(model), scored(site, model)

    def scored(site, model):
        return run(ANATOMY, "evaluate", dataset_dir=site, model_dir=model, output_dir=tmp_path / site.name / "x").scores

    trained.scored = scored
    return trained


def test_adjoining_structures_that_only_3d_tells_apart(learnt, tmp_path):
    site, model, plan, scores = learnt(kinds.stacked, 70, batch_size=2)
    assert (plan["dimensions"], plan["depth"], plan["size"], plan["spacing"]) == (3, 24, 24, [1, 1])
    assert -3 not in plan["mirror_axes"] and scores["dice"] > 0.85
    for method in ("paper", "generative_replay"):
        with pytest.raises(InputError, match=f"method {method}: .* cannot serve a 3-D plan"):
            train(ANATOMY, site, tmp_path / "refused", model, method=method)


def test_lines_of_one_pixel_in_pictures_of_any_size(learnt, tmp_path):
    _, model, plan, scores = learnt(kinds.vessels, 50, (3, 0, 1), batch_size=2)
    assert (plan["spacing"], plan["picture_side"], plan["one_piece"], plan["thin"]) == ([1, 1], 0, [], True)
    other = write_site(tmp_path / "other", partial(kinds.vessels, shape=(70, 500)), (0, 0, 1))
    assert scores["dice"] > 0.9 and learnt.scored(other, model)["dice"] > 0.9
    assert np.unique(AnatomySegmenter(model).segment(other / "phantom00.png").labels).tolist() == [0, 255]


@pytest.mark.parametrize(("small", "sureness", "kept"), [(6, 0.85, 0), (6, 0.95, 1), (1, 0.85, 1)])
def test_a_surer_piece_of_a_like_size_is_kept_before_the_largest(small, sureness, kept):
    found = torch.zeros(1, 4, 16)
    found[..., :small], found[..., 8:] = 0.97, sureness
    mask = MainPieces([0])((found > 0.5).byte().numpy(), torch.stack([1 - found, found]))
    assert mask[0, 0, [0, 8]].tolist() == [1 - kept, kept]


def test_many_pieces_are_all_kept(learnt):
    _, _, plan, scores = learnt(kinds.cells, 40, batch_size=2)
    assert (plan["one_piece"], plan["degrees"]) == ([], 180) and scores["dice"] > 0.9


def test_ct_keeps_its_scale_and_other_values_are_refused(learnt):
    site, model, plan, _ = learnt(kinds.ct, 150, (12, 0, 6))
    assert plan["windows"][0][0] < 10 < 70 < plan["windows"][0][1] < 300
    cases = rows(site / "x/per_case.csv")
    drawn = [voxels(site / f"{row['patient']}_gt.nii.gz").max() for row in cases]
    assert set(drawn) == {1, 2}
    assert all(float(row[f"dice_class_{kind}"]) > 0.85 for row, kind in zip(cases, drawn, strict=True))
    image = voxels(site / "phantom00.nii.gz")
    with pytest.raises(InputError, match="not in Hounsfield units"):
        AnatomySegmenter(model).segment(image + 1024, affine=np.eye(4))


def test_left_and_right_are_never_swapped_however_the_volume_is_stored(learnt):
    site, model, plan, scores = learnt(kinds.kidneys, 100, **{"preprocessing#size": 32})
    assert (plan["mirror_axes"], plan["side_axes"], plan["one_piece"]) == ([], [-1], [1, 2]) and scores["dice"] > 0.85
    segmenter, image = AnatomySegmenter(model), nib.load(site / "phantom08.nii.gz")
    usual = nib.Nifti1Image(segmenter.segment(site / "phantom08.nii.gz").labels, image.affine)
    for turn in ([[0, -1], [1, 1], [2, 1]], [[2, -1], [0, -1], [1, 1]]):
        stored = image.as_reoriented(np.array(turn))
        found = segmenter.segment(np.asarray(stored.dataobj), affine=stored.affine).labels
        np.testing.assert_array_equal(found, usual.as_reoriented(np.array(turn)).dataobj)


def test_an_absent_class_is_background_and_an_undrawn_one_is_not(learnt, tmp_path):
    site, model, plan, scores = learnt(kinds.sometimes, 150, (12, 0, 8))
    assert plan["always"] == [1] and scores["dice_class_2"] > 0.85
    cases = rows(site / "x/per_case.csv")
    assert 0 < sum(not row["dice_class_2"] for row in cases) < 8 and not any(
        "no_structure" in r["qc_codes"] for r in cases
    )

    def organ_only(random):
        image, label = kinds.sometimes(random)
        return image, label * (label == 1)

    other = write_site(tmp_path / "other", organ_only, (12, 0, 2), seed=1)
    keys = {"method": "finetune", "steps_per_epoch": 60, "update_learning_rate": 0.01}
    kept = train(ANATOMY, other, tmp_path / "undrawn", model, **keys)
    assert learnt.scored(site, kept)["dice_class_2"] > 0.7 and learnt.scored(other, kept)["dice_class_2"] is None
    # The same label maps from a site that says that it draws the class.
    write_rows(other / "cases.csv", [{**row, "structures": "class 1; Class 2"} for row in rows(other / "cases.csv")])
    assert learnt.scored(site, train(ANATOMY, other, tmp_path / "absent", model, **keys))["dice_class_2"] < 0.2


def test_a_structure_in_under_a_thousandth_of_the_volume(learnt):
    small = {"preprocessing#size": 16, "preprocessing#depth": 16, "preprocessing#mirror_axes": []}
    site, model, plan, scores = learnt(kinds.speck, 80, (6, 0, 2), **small)
    assert voxels(site / "phantom00_gt.nii.gz").mean() < 0.001
    assert plan["spacing"] == [1, 1] and scores["dice"] > 0.8
    assert lineage(model)["components"]["segmenter"]["arguments"]["strides"] == [[2, 2, 2]] * 2


@pytest.mark.parametrize("seed", range(5))
def test_tiles_cover_an_image_and_draw_a_speck_often(seed):
    random = np.random.default_rng(seed)
    shape, plan = tuple(random.integers(5, 70, 3).tolist()), Plan(volumes=True, dimensions=3, size=16, depth=8)
    label = torch.zeros(shape, dtype=torch.uint8)
    label[*random.integers(shape)] = 1
    found = tiles(plan, torch.arange(1.0, 1 + shape[1]).view(1, 1, -1, 1).expand(1, *shape), label)
    cores = {name: found[name][:, 0, 2:-2, 4:-4, 4:-4] for name in ("image", "label")}
    assert set(found["image"].unique().tolist()) - {0} == set(range(1, 1 + shape[1]))
    assert (
        found["weight"].sum() == pytest.approx(1)
        and found["weight"][cores["label"].flatten(1).any(1).bool()].sum() > 0.6
    )
