import nibabel as nib
import numpy as np
import pytest
import torch
from PIL import Image

from common.errors import InputError
from common.folder.lineage import DiscriminatorTest
from common.networks.pix2pix import Pix2PixGenerator
from common.tasks.segmentation.replay import audit as audit_module

from ..dicom_files import mammogram
from ..helpers import (
    ANATOMY,
    BREAST,
    CARDIAC,
    GENERATOR,
    change_volume,
    contents,
    copy_site,
    lineage,
    rows,
    run,
    scans_of,
    train,
    write_rows,
)

PLANTED = "ZQXJ19470311"


@pytest.mark.parametrize(
    ("bundle", "sites", "method"),
    [
        (CARDIAC, "small_heart_sites", "paper+default+ewc+si+mas_lr+orc_mml+generative_replay"),
        (BREAST, "small_breast_sites", "default+ewc+si"),
        (GENERATOR, "heart_sites", None),
        (ANATOMY, "small_heart_sites", "default"),
    ],
)
def test_a_planted_identifier_is_in_no_byte_that_leaves(request, tmp_path, bundle, sites, method):
    source, site = request.getfixturevalue(sites)[0], tmp_path / PLANTED
    site.mkdir()
    table = rows(source / "cases.csv")
    for row in table:
        for column in row.keys() & {"image", "label"}:
            path, row[column] = source / row[column], PLANTED + row[column].replace(".png", ".dcm")
            if bundle == BREAST:
                headers = dict.fromkeys(("PatientID", "PatientName", "AccessionNumber", "InstitutionName"), PLANTED)
                mammogram(np.asarray(Image.open(path)), StudyDate=PLANTED[4:], **headers).save_as(
                    site / row[column], enforce_file_format=True
                )
            else:
                image = nib.load(path)
                image.header["descrip"] = image.header["aux_file"] = PLANTED
                nib.save(image, site / row[column])
        row.update({"patient": PLANTED + row["patient"], "study": PLANTED, PLANTED: PLANTED})
    write_rows(site / f"{PLANTED}.csv", table)
    keys = {"table": f"{PLANTED}.csv", "where": {PLANTED: PLANTED}}
    methods = {"method": method} if method else {}
    first = train(bundle, site, site / "1", **keys, **methods)
    second = train(bundle, site, site / "2", first, **keys, **methods)
    baseline = {"baseline_dir": first} if method else {}
    run(bundle, "evaluate", dataset_dir=site, model_dir=second, output_dir=site / "3", **keys, **baseline)
    assert PLANTED in (site / "3/per_case.csv").read_text()
    for content in [*contents(second).values(), (site / "3/scores.json").read_bytes()]:
        assert PLANTED[:4].encode() not in content and PLANTED[4:].encode() not in content


@pytest.fixture(scope="module")
def few_slices(heart_sites, tmp_path_factory):
    site = copy_site(heart_sites[0], tmp_path_factory.mktemp("few"))
    table = [
        row for row in rows(site / "cases.csv") if row["phase"] == "ED" and row["patient"] in ("phantom00", "phantom04")
    ]
    for name in (row[column] for row in table for column in ("image", "label")):
        change_volume(site / name, lambda array: array[..., :3])
    write_rows(site / "cases.csv", table)
    return site


OVERFIT = {
    "geometry": {"_target_": "common.engine.augmentation.RandomGeometry", "size": 48},
    "generator_steps_per_epoch": 400,
    "generator_batch_size": 2,
    "generator_guided_share": 1,
    "generator_optimizer#lr": 0.002,
}


def overfitted(key):
    return {**OVERFIT, f"{key}#widths": [16, 32, 32, 32], f"{key}#noise_scales": [], "generator_l1_weight": 100}


def test_a_generator_that_copies_stays_on_site_and_the_segmenter_still_leaves(few_slices, tmp_path):
    model = train(CARDIAC, few_slices, tmp_path, method="paper", **overfitted("generator_def"))
    (step,) = lineage(model)["steps"]
    assert step["audit"]["copies"] and step["audit"]["from_training_labels"]["copy_share"] == 1
    assert step["audit"]["real"]["largest"] < 0.6
    assert sorted(path.name for path in model.iterdir()) == ["lineage.json", "model.pt"]
    assert "stays on site" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_the_generator_bundle_hands_over_a_copier_only_when_told_to(few_slices, tmp_path):
    with pytest.raises(InputError, match=r"copies its training slices.*allow_copying"):
        train(GENERATOR, few_slices, tmp_path, **overfitted("network_def"))
    assert not (tmp_path / "models").exists()
    assert lineage(train(GENERATOR, few_slices, tmp_path, allow_copying=True, **overfitted("network_def")))["steps"][0][
        "audit"
    ]["copies"]


def test_an_honest_generator_passes_without_val_patients_too(heart_sites, tmp_path):
    site = copy_site(heart_sites[0], tmp_path)
    write_rows(site / "cases.csv", [{**row, "split": "train"} for row in rows(site / "cases.csv")])
    found = lineage(train(GENERATOR, site, tmp_path / "out", generator_steps_per_epoch=100))["steps"][0]["audit"]
    assert (found["reference"], found["copies"], found["discriminator"]) == ("other training patients", False, None)


def test_a_discriminator_that_knows_its_patients_is_found_out(heart_sites, tmp_path):
    site = copy_site(heart_sites[0], tmp_path)
    table = rows(site / "cases.csv")
    write_rows(
        site / "cases.csv", [{**row, "patient": n, "split": "train" if n < 8 else "val"} for n, row in enumerate(table)]
    )
    training, held_out = (scans_of(site, split) for split in ("train", "val"))
    known = training.samples.image[..., 24:72, 24:72].float().flatten(1)

    def remembering(label, image):
        return -torch.cdist(image.flatten(1), known).amin(1).view(-1, 1, 1, 1)

    def indifferent(label, image):
        return torch.zeros(len(image), 1, 1, 1)

    found = [
        audit_module.audit(Pix2PixGenerator(4, [4, 4]), d, training, held_out).discriminator.model_dump()
        for d in (remembering, indifferent)
    ]
    assert [(test["auc"], test["tells_patients"]) for test in found] == [(1, True), (0.5, False)]


def test_later_styles_train_without_a_discriminator_that_was_kept_back(heart_sites, tmp_path, monkeypatch):
    leaking = {"auc": 1, "p": 0, "tells_patients": True}
    monkeypatch.setattr(
        "common.tasks.segmentation.replay.generator_trainer.audit",
        lambda *a: audit_module.audit(*a).model_copy(update={"discriminator": DiscriminatorTest(**leaking)}),
    )
    first = train(GENERATOR, heart_sites[0], tmp_path / "1")
    second = train(GENERATOR, heart_sites[1], tmp_path / "2", first)
    assert sorted(path.name for path in second.glob("*.pt")) == ["generator.pt", "model.pt", "style-2.pt"]
