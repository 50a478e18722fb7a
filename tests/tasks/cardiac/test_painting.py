import json

import nibabel as nib
import pytest

from common.errors import InputError

from ...helpers import CARDIAC, GENERATOR, contents, lineage, run, same_tensors, tensors, train, voxels

pytestmark = pytest.mark.xdist_group("painting")


@pytest.fixture(scope="module")
def folders(heart_sites, tmp_path_factory):
    models = []
    for site, name in zip(heart_sites, "ABC", strict=True):
        models.append(
            train(GENERATOR, site, tmp_path_factory.mktemp(name), models[-1] if models else None, site_name=name)
        )
    return models


def test_training_a_style_leaves_the_base_and_older_styles_bit_identical(folders):
    first, second, third = ({k.name: v for k, v in contents(f).items() if k.suffix == ".pt"} for f in folders)
    assert first.items() < second.items() < third.items()
    assert lineage(folders[2])["styles"] == {"A": None, "B": "style-2.pt", "C": "style-3.pt"}
    assert not same_tensors(tensors(folders[2], "style-2.pt"), tensors(folders[2], "style-3.pt"))


def test_inference_paints_each_label_map_in_each_style_on_its_own_grid(heart_sites, folders, tmp_path):
    label = heart_sites[2] / "phantom00_ED_gt.nii.gz"
    run(GENERATOR, "inference", dataset_dir=label, model_dir=folders[2], output_dir=tmp_path / "all")
    painted = [nib.load(tmp_path / "all" / f"phantom00_ED_gt_{style}.nii.gz") for style in "ABC"]
    assert all(
        image.shape == nib.load(label).shape and (image.affine == nib.load(label).affine).all() for image in painted
    )
    run(GENERATOR, "inference", dataset_dir=label, model_dir=folders[0], output_dir=tmp_path / "base", styles="A")
    assert (voxels(tmp_path / "base/phantom00_ED_gt_A.nii.gz") == painted[0].get_fdata()).all()
    with pytest.raises(InputError, match=r"no style 'Z'\. Choose from A, B, C"):
        run(GENERATOR, "inference", dataset_dir=label, model_dir=folders[2], output_dir=tmp_path, styles=["Z"])


def test_a_returning_site_replaces_its_style(heart_sites, folders, tmp_path):
    again = train(GENERATOR, heart_sites[0], tmp_path, folders[2], site_name="B")
    assert lineage(again)["styles"] == lineage(folders[2])["styles"]
    assert not same_tensors(tensors(again, "style-2.pt"), tensors(folders[2], "style-2.pt"))


def test_a_generator_learns_images_that_a_segmenter_can_read(heart_sites, segmenter, tmp_path):
    keys = {"generator_steps_per_epoch": 300, "generator_optimizer#lr": 0.003}
    generator = train(GENERATOR, heart_sites[0], tmp_path / "generator", **keys)
    run(
        GENERATOR,
        "evaluate",
        dataset_dir=heart_sites[0],
        model_dir=generator,
        segmenter_dir=segmenter,
        output_dir=tmp_path,
    )
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["real"]["dice"] > 0.8
    assert scores["styles"]["site-1"]["dice"] > 0.6


def test_evaluation_without_a_segmenter_says_so(heart_sites, folders, tmp_path):
    scores = run(GENERATOR, "evaluate", dataset_dir=heart_sites[0], model_dir=folders[0], output_dir=tmp_path)
    assert scores["styles"]["A"]["dice"] is None
    assert "segmenter_dir" in (tmp_path / "report.html").read_text()


def test_both_bundles_continue_one_folder_and_the_compact_files_are_small(heart_sites, tmp_path):
    plain = run(
        CARDIAC,
        "train",
        dataset_dir=heart_sites[0],
        from_scratch=True,
        output_dir=tmp_path / "1",
        max_epochs=1,
        steps_per_epoch=1,
    ).model_dir
    with_generator = train(GENERATOR, heart_sites[0], tmp_path / "2", plain)
    assert same_tensors(tensors(plain), tensors(with_generator))
    updated = train(CARDIAC, heart_sites[1], tmp_path / "3", with_generator, method="paper")
    assert (updated / "generator.pt").stat().st_size <= 10e6
    assert (updated / "style-3.pt").stat().st_size <= 1e6
