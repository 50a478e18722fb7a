"""The breast default through its workflows. They fetch DINOv2 from the Hugging Face hub."""

import shutil
from zipfile import ZipFile

import monai.bundle
import numpy as np
import onnxruntime
import pytest
import torch

from common.api import DensityGrader
from common.errors import InputError
from common.folder.model_folder import FolderBuilder, ModelFolder
from common.io.sites import Site
from common.networks.weights import from_hub
from common.shipped import DENSITY_STARTER
from common.tasks.breast.density.dinov2 import REPOSITORY, REVISION, DinoV2
from common.tasks.breast.density.features import LENGTH, SCANNER
from common.tasks.breast.density.network import FoundationGrader
from common.tasks.breast.head_fit import load_shares
from common.tasks.breast.reading.studies import GradedStudies
from common.tasks.breast.task import BreastDensity

from ...helpers import (
    BREAST,
    FORMAT_1,
    SHARED,
    copy_site,
    lineage,
    needs_shared,
    rows,
    run,
    same_tensors,
    tensors,
    train,
    write_rows,
)

pytestmark = pytest.mark.xdist_group("head_fit")


def fit(site, output, model=None, **keys):
    start = {"model_dir": model} if model else {"from_scratch": True}
    return run(BREAST, "train", dataset_dir=site, output_dir=output, **start, **keys).model_dir


def predicted(site, output, **keys):
    run(BREAST, "inference", dataset_dir=site, output_dir=output, **keys)
    return rows(output / "predictions.csv")


@pytest.fixture(scope="module")
def first(breast_sites, tmp_path_factory):
    return fit(breast_sites[0], tmp_path_factory.mktemp("first"), site_name="North")


def test_the_backbone_gives_the_tokens_of_the_published_model():
    image = (torch.arange(224 * 224).view(1, 1, 224, 224) * 0.001).sin() * 0.5 + 0.5
    *_, tokens = DinoV2(8)(image)
    of_transformers = [-0.06697, -0.11750, 0.07945, 0.13344, 0.01389, -0.05050, 0.00564, -0.00334]  # version 5.27.1
    assert tokens[0, [0, 1, 100, 256]][:, [0, 200]].flatten().tolist() == pytest.approx(of_transformers, abs=1e-4)


def test_the_backbone_can_be_a_local_file_and_is_checked(breast_sites, tmp_path, monkeypatch):
    copy = shutil.copy(from_hub(REPOSITORY, "backbone", REVISION), tmp_path / "dino.safetensors")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    with pytest.raises(InputError, match=r"cannot be fetched.*--backbone"):
        DinoV2(1)
    picture = breast_sites[0] / "phantom03_L.png"
    (row,) = predicted(picture, tmp_path / "out", backbone=copy)
    assert row["density"] == DensityGrader(backbone=copy).grade(picture).density
    (tmp_path / "other.safetensors").write_bytes(copy.read_bytes()[:-1])
    with pytest.raises(InputError, match=f"is not the model.safetensors of {REPOSITORY}"):
        DensityGrader(backbone=tmp_path / "other.safetensors")


def test_a_folder_is_small_and_records_its_bound_and_its_audit(first):
    (step,) = lineage(first)["steps"]
    assert (lineage(first)["format_version"], step["method"], step["recipe"]) == (2, "head_fit", {"val_cases": 500})
    assert sum(file.stat().st_size for file in first.iterdir()) < 2e6
    assert 1 < step["privacy"]["epsilon"] < 30 and "fewer than 40" in step["withheld"]
    assert (step["membership"]["members"], step["membership"]["non_members"]) == (16, 4)
    assert "fewer than 40" in (first.parent / "report.html").read_text()


def test_a_new_scanner_is_flagged_until_it_has_been_trained_at(first, breast_sites, tmp_path, seeded_noise):
    second = fit(breast_sites[1], tmp_path / "second", first)
    before, after = (
        run(BREAST, "evaluate", dataset_dir=breast_sites[1], model_dir=model, output_dir=tmp_path / "scores").scores
        for model in (first, second)
    )
    assert before["flagged_share"] == 1 and after["flagged_share"] <= 0.25 and after["kappa"] > 0.4


def test_a_returning_site_replaces_its_share_with_new_noise(first, breast_sites, tmp_path):
    again = fit(breast_sites[0], tmp_path, first, site_name="north ")
    (old,), (new,) = (load_shares(ModelFolder(model)).values() for model in (first, again))
    assert new.patients == 16 and len(list(again.glob("share-*"))) == 1
    assert lineage(again)["steps"][1]["seed"] == lineage(first)["steps"][0]["seed"] and not new.centre.equal(old.centre)


def test_a_tiny_site_changes_nothing_and_takes_no_other_sites_name(breast_sites, tmp_path):
    site = copy_site(breast_sites[0], tmp_path)
    write_rows(site / "cases.csv", rows(site / "cases.csv")[:4])
    named = fit(site, tmp_path / "1", DENSITY_STARTER, site_name="Site-4")
    *_, step = lineage(unnamed := fit(site, tmp_path / "2", named))["steps"]
    assert step["site"] == "site-5" and "adds nothing" in step["withheld"]
    assert same_tensors(tensors(unnamed), tensors(DENSITY_STARTER))
    (row,) = predicted(site / "phantom03_L.png", tmp_path / "out", model_dir=fit(site, tmp_path / "alone"))
    assert row["density"] and "unfamiliar" in row["qc"]


def test_the_shares_centre_is_a_mean_of_what_embed_gives(breast_sites, tmp_path, monkeypatch):
    monkeypatch.setattr("common.tasks.breast.density.shares.noisy_means.__defaults__", (0,))
    monkeypatch.setattr("common.tasks.breast.density.noise.NoisyMeans.epsilon", 0)
    model = fit(breast_sites[0], tmp_path)
    grader, (share,) = DensityGrader(model), load_shares(ModelFolder(model)).values()
    vectors = [grader.embed(*breast_sites[0].glob(f"phantom{number:02}_*")) for number in range(16)]
    assert vectors[0].shape == (LENGTH,)
    np.testing.assert_allclose(np.mean(vectors, 0)[SCANNER], share.centre, atol=0.01)


def test_a_killed_pass_goes_on_where_it_stopped(breast_sites, tmp_path, monkeypatch):
    calls, embed = [], FoundationGrader.embed

    def counted(network, views):
        calls.append(views)
        if len(calls) == 7:
            raise KeyboardInterrupt
        return embed(network, views)

    monkeypatch.setattr(FoundationGrader, "embed", counted)
    with pytest.raises(KeyboardInterrupt):
        fit(breast_sites[0], tmp_path, checkpoint_seconds=0)
    (share,) = load_shares(ModelFolder(fit(breast_sites[0], tmp_path, checkpoint_seconds=0))).values()
    assert (share.patients, len(calls)) == (16, 16 + 4 + 1) and not (tmp_path / ".resume").exists()


@pytest.mark.parametrize(
    "keys",
    [
        {"max_epochs": 3},
        {"first_learning_rate": 0.1},
        {"optimizer#weight_decay": 0},
        {"pretrained": "none"},
        {"ewc_lambda": 1, "method": "finetune"},
        {"backbone": "dino.safetensors", "method": "paper"},
    ],
)
def test_a_key_that_the_method_would_ignore_is_refused(breast_sites, tmp_path, keys):
    with pytest.raises(InputError, match=f"would ignore {next(iter(keys)).partition('#')[0]}"):
        fit(breast_sites[0], tmp_path, **keys)


def test_another_method_trains_a_last_layer_and_the_default_then_falls_back(breast_sites, tmp_path):
    short = {"max_epochs": 1, "steps_per_epoch": 6, "batch_size": 2, "learning_rate": 0.0002}
    site = copy_site(breast_sites[1], tmp_path)
    write_rows(site / "cases.csv", [{**row, "density": "D"} for row in rows(site / "cases.csv")[:4]])
    tuned = fit(site, tmp_path / "2", DENSITY_STARTER, method="finetune", **short)
    with pytest.raises(InputError, match="head_fit cannot be used, since an earlier step"):
        fit(site, tmp_path / "3", tuned, method="head_fit")
    last = fit(site, tmp_path / "3", tuned, **short)
    assert lineage(last)["steps"][-1]["fallback"].startswith("gentle")
    before, after = (DensityGrader(model).grade(site / "phantom01_L.png") for model in (DENSITY_STARTER, last))
    assert after.score > before.score + 0.1 and after.flags == before.flags != []


def test_an_update_of_format_1_leaves_the_old_moments_and_exact_importances_behind(breast_sites, tmp_path):
    released = ModelFolder(FORMAT_1 / "breast")
    draft = FolderBuilder("classifier", "ABCD", released.lineage.components, released)
    draft.put("feature_moments.pt", {"moments": torch.eye(65)})
    draft.close(**{"site": "old", "trained": "classifier", "method": "head_fit"})
    draft.write(tmp_path / "old")
    with ZipFile(run(BREAST, "pack", model_dir=tmp_path / "old", output_dir=tmp_path / "zip")) as archive:
        archive.extractall(tmp_path)
    assert ModelFolder(tmp_path / BREAST).lineage.files == released.lineage.files
    assert not list((tmp_path / BREAST).rglob("feature_moments.pt"))
    updated = train(BREAST, breast_sites[1], tmp_path / "new", tmp_path / "old")
    assert "feature_moments.pt" not in {*lineage(updated)["steps"][-1]["files"], *(f.name for f in updated.iterdir())}
    for name, value in tensors(updated, "fisher.pt").items():
        assert value.ndim == 0 and 0.7 < value / released.tensors("fisher.pt")[name].mean() < 1.42
    assert DensityGrader(updated).embed(breast_sites[0] / "phantom00_L.png").shape == (32,)


def test_the_starter_is_the_same_by_command_api_zip_and_onnx(breast_sites, tmp_path):
    (row,) = predicted(breast_sites[0], tmp_path / "out", where={"patient": "phantom01"}, precision="fp32")
    grade = DensityGrader(precision="fp32").grade(*sorted(breast_sites[0].glob("phantom01_*")))
    expected = np.array([float(row[f"p_{letter}"]) for letter in "abcd"])
    np.testing.assert_allclose(list(grade.probabilities.values()), expected, atol=1e-5)
    assert [float(row["score"]), float(row["p_dense"])] == pytest.approx([expected @ [1, 2, 3, 4], sum(expected[2:])])
    assert (grade.score, grade.flags) == (pytest.approx(float(row["score"])), [row["qc"]]) and "unfamiliar" in row["qc"]

    preprocessing = BreastDensity().build(ModelFolder(DENSITY_STARTER), "preprocessing")
    views = GradedStudies(Site(breast_sites[0]), "train", preprocessing).readers[1]().image
    session = onnxruntime.InferenceSession(run(BREAST, "export", output_dir=tmp_path / "onnx"))
    np.testing.assert_allclose(np.exp(session.run(None, {"image": views.numpy()})[0]).mean(0), expected, atol=1e-3)

    packed = run(BREAST, "pack", output_dir=tmp_path / "zip")
    monai.bundle.download(BREAST, url=packed.as_uri(), bundle_dir=tmp_path / "bundles", progress=False)
    network = monai.bundle.load(BREAST, bundle_dir=tmp_path / "bundles", device="cpu")
    assert same_tensors(network.state_dict(), tensors(DENSITY_STARTER))
    np.testing.assert_allclose(network(views).exp().mean(0), expected, atol=0.05)


@pytest.mark.slow
def test_an_experiment_shares_its_keys_and_can_pool_with_the_default(breast_sites, tmp_path):
    keys = {"methods": ["joint_once+default"], "max_epochs": 1, "split": "val"}
    results = run(BREAST, "experiment", "quick.yaml", sites=[[str(breast_sites[0])]], output_dir=tmp_path, **keys)
    (step,) = lineage(tmp_path / results["runs"][0]["training"][0]["model"])["steps"]
    assert step["method"] == "head_fit" and "share" in step


@needs_shared
def test_the_starter_grades_real_val_patients_and_flags_another_scanner(tmp_path):
    known, unknown = (
        run(BREAST, "evaluate", dataset_dir=SHARED / "mammo" / name, split="val", output_dir=tmp_path).scores
        for name in ("cdd-cesm", "rsna-pale")
    )
    assert known["kappa"] > 0.45 and known["flagged_share"] < 0.1 and unknown["flagged_share"] == 1
