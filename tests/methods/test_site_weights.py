"""The segmentation default, which keeps weights for each site."""

import json
import shutil
from copy import deepcopy
from functools import partial

import monai.bundle
import numpy as np
import onnxruntime
import pytest
import torch
from sklearn.metrics import roc_auc_score

from common.api import AnatomySegmenter
from common.networks.look import look_of
from common.networks.residual_unet import ResidualUNet
from common.networks.site_blend import change_between, for_study, hold_sites, own_weights, settle, sites_of
from common.tasks.anatomy.inferer import WindowInferer
from common.tasks.anatomy.network import PlannedUNet
from common.tasks.anatomy.plan import Plan
from common.tasks.anatomy.reading.images import open_source
from common.tasks.anatomy.reading.labelled import Scan
from common.tasks.anatomy.task import Anatomy
from common.tasks.segmentation.site_look import SiteLook, audited_look, membership_scores
from common.workflows.export import _onnx

from ..helpers import ANATOMY, CARDIAC, FORMAT_1, SMALL, lineage, plan_of, run, same_tensors, tensors, train

pytestmark = pytest.mark.xdist_group("site_weights")


@pytest.fixture(autouse=True)
def seeded_networks():
    torch.manual_seed(0)


def studies(shape=(3, 1, 32, 32)):
    """A noisy scanner's, and a smooth one's."""
    noisy = 0.1 + 0.8 * torch.rand(shape, generator=torch.Generator().manual_seed(0))
    return noisy, noisy.cumsum(-1).cumsum(-2) / noisy.sum((-1, -2), keepdim=True)


def blended(network, images):
    """It holds a plain network for each image's look, and those are given too."""
    torch.manual_seed(0)
    plain = [deepcopy(network.eval()) for _ in images]
    with torch.no_grad():
        for weight in (weight for each in plain[1:] for weight in own_weights(each).values()):
            weight += 0.1 * torch.rand_like(weight) - 0.04
    looks = [(look := look_of(image), torch.ones_like(look), torch.tensor(20.0)) for image in images]
    hold_sites(network, looks, [change_between(own_weights(network), own_weights(each)) for each in plain])
    return network, plain


@torch.no_grad()
def test_a_study_gets_the_weights_of_the_site_that_it_looks_like():
    network, plain = blended(ResidualUNet([4, 8], 3), images := studies())
    before = deepcopy(network.state_dict())
    for image, own, other in zip(images, plain, plain[::-1], strict=True):
        torch.testing.assert_close(network(image), own(image), atol=0.02, rtol=0)
        assert (network(image) - other(image)).abs().max() > 0.2
        torch.testing.assert_close(for_study(network, image)(image), network(image))
        torch.testing.assert_close(network(images[0], image), for_study(network, image)(images[0]))
    assert same_tensors(network.state_dict(), before)


def test_shares_fall_with_a_power_of_the_distance_and_a_strange_scanner_gets_the_first_model():
    sites = sites_of(blended(ResidualUNet([4, 8], 3), studies())[0])
    sites.centres.copy_(torch.tensor([[3.0], [0.0]]))
    shares, rows = sites.shares(torch.tensor(1.0))
    claims = np.array([1, 4, 4]) ** -4.0
    assert rows.tolist() == [1, 0] and shares.tolist() == pytest.approx(claims[:2] / claims.sum(), abs=1e-5)
    assert sites.shares(torch.tensor(12.0))[0].sum() < 1e-4
    sites.patients[0] *= 4
    assert torch.div(*sites.shares(torch.tensor(1.5))[0]) == pytest.approx(2)


def test_small_sites_share_a_study_more_evenly_and_take_no_more_from_a_large_one():
    sites = sites_of(blended(ResidualUNet([4, 8], 3), studies())[0])
    sites.centres.copy_(torch.tensor([[3.0], [0.0]]))
    sites.patients.fill_(8)
    assert torch.div(*sites.shares(torch.tensor(1.0))[0]) == pytest.approx(4**2, rel=1e-4)
    sites.patients[1] = 32
    assert torch.div(*sites.shares(torch.tensor(1.0))[0]) == pytest.approx(2 * 4**4, rel=1e-4)


def test_a_site_of_one_patient_draws_no_other_sites_studies():
    random = torch.Generator().manual_seed(0)
    looks = torch.randn(60, 14, generator=random)
    network = ResidualUNet([4, 8], 3)
    unchanged = change_between(own_weights(network), own_weights(network))
    hold_sites(network, [SiteLook.of(own, random) for own in (looks[:30], looks[30:31])], [unchanged] * 2)
    found = [network.sites.shares(look) for look in looks[31:]]
    assert np.mean([shares[rows == 1] for shares, rows in found]) < 0.02


@torch.no_grad()
def test_settling_gives_the_mean_of_the_sites_within_a_bytes_rounding():
    network, plain = blended(ResidualUNet([4, 8], 3), studies())
    assert settle(network) and not settle(network) and network.state_dict().keys() == plain[0].state_dict().keys()
    for name, weight in own_weights(network).items():
        mean = sum(own_weights(each)[name] for each in (plain[0], *plain)) / 3
        torch.testing.assert_close(weight, mean, atol=0.06 / 127 / 4 + 1e-6, rtol=0)


@pytest.mark.parametrize("shape", [(2, 1, 64, 64), (1, 3, 64, 64), (2, 5, 64, 64), (1, 1, 6, 32, 32)])
def test_a_look_ignores_the_pose(shape):
    for study in studies(shape):
        torch.testing.assert_close(look_of(study.flip(0, -1).mT), look_of(study), atol=1e-3, rtol=0)


@pytest.mark.parametrize("study", [torch.zeros(1, 1, 32, 32), torch.ones(40, 1, 3, 1), torch.eye(32)[None, None]])
def test_a_blank_or_tiny_study_has_a_look(study):
    assert look_of(study).isfinite().all()


@pytest.mark.parametrize("patients", [4, 8, 40])
def test_the_noise_hides_members_that_an_exact_mean_gives_away(patients):
    random, is_member = torch.Generator().manual_seed(0), np.arange(2 * patients) < patients

    def attacked(loudness):
        suspects = 2 * torch.randn(2 * patients, 14, generator=random)
        look = SiteLook.of(suspects[is_member], random, loudness)
        return [roc_auc_score(is_member, scores) for scores in membership_scores(suspects, look).values()]

    exact, noisy = (np.mean([attacked(loudness) for _ in range(60)], 0).max() for loudness in (0, 1))
    assert noisy < 0.65 < exact


def test_the_audit_finds_val_patients_of_another_kind_and_needs_two_patients():
    random = torch.Generator().manual_seed(0)
    looks = torch.randn(60, 14, generator=random)
    assert not audited_look(looks[:40], looks[40:], random)[1].leaks
    assert audited_look(looks[:40], looks[40:] + 5, random)[1].leaks
    assert audited_look(looks[:6], looks[:0], random)[1].non_members == 2
    assert audited_look(looks[:1], looks[:0], random)[1] is None


def test_onnx_blends_by_the_batch_or_by_a_study_of_any_size():
    patch, images = [8, 32, 32], studies((3, 1, 5, 45, 70))
    network, _ = blended(PlannedUNet(1, 2, [4, 4, 4], [[2, 2, 2]] * 2), images)
    session = onnxruntime.InferenceSession(_onnx(network, [1, *patch], None))
    window = studies((2, 1, *patch))[0]
    assert [each.name for each in session.get_inputs()] == ["image"]
    for study in (None, *images, images[1].repeat_interleave(15, 0)):
        given = {"image": window.numpy()} | ({} if study is None else {"study": study.numpy()})
        expected = for_study(network, window if study is None else study)(window).detach()
        np.testing.assert_allclose(session.run(None, given)[0], expected, atol=1e-4)


UPDATE = {"steps_per_epoch": 80, "update_learning_rate": 0.01, "site_name": "B"}


@pytest.fixture(scope="module")
def first(picture_sites, disc_segmenter, tmp_path_factory):
    keys = {"same_as": disc_segmenter, "classes": {"rim": 1, "cup": 2}, "site_name": "A"}
    return train(ANATOMY, picture_sites[0], tmp_path_factory.mktemp("first"), **keys)


@pytest.fixture(scope="module")
def second(picture_sites, first, tmp_path_factory):
    return train(ANATOMY, picture_sites[2], tmp_path_factory.mktemp("second"), first, **UPDATE)


def test_the_default_keeps_what_fine_tuning_forgets_and_learns_as_much(picture_sites, first, second, tmp_path):
    tuned = train(ANATOMY, picture_sites[2], tmp_path / "tuned", first, method="finetune", **UPDATE)

    def dice(model, site):
        keys = {"dataset_dir": picture_sites[site], "model_dir": model, "mirrors": 1}
        return run(ANATOMY, "evaluate", output_dir=tmp_path / f"{model.parent.name}-{site}", **keys).scores["dice"]

    before = dice(first, 0)
    assert before - dice(second, 0) < 0.005 < 0.03 < before - dice(tuned, 0)
    assert dice(second, 2) > dice(tuned, 2) - 0.005 > dice(first, 2)


def test_a_site_adds_a_byte_for_each_weight_and_replaces_its_own(
    picture_sites, disc_segmenter, first, second, tmp_path
):
    assert same_tensors(tensors(first), tensors(disc_segmenter))
    third = train(ANATOMY, picture_sites[2], tmp_path / "third", second, site_name="0", **SMALL[ANATOMY])
    again = train(ANATOMY, picture_sites[1], tmp_path / "again", third, site_name="b")
    two, three, still_three = (tensors(model)["sites.kernels"] for model in (second, third, again))
    assert two.dtype == torch.int8 and torch.equal(three[1:], two) and not two[0].any()
    assert torch.equal(still_three[:2], three[:2]) and not torch.equal(still_three[2], three[2])
    assert len(list(again.glob("share-*"))) == lineage(again)["components"]["segmenter"]["arguments"]["sites"] == 3
    assert all(torch.equal(weight, tensors(again)[name]) for name, weight in tensors(first).items())
    assert not any(step["membership"]["leaks"] for step in lineage(again)["steps"])


def test_the_order_of_later_sites_does_not_matter(picture_sites, first, tmp_path):
    ends = []
    for order in ((1, 2), (2, 1)):
        model = first
        for site in order:
            model = train(ANATOMY, picture_sites[site], tmp_path / f"{order[0]}{site}", model, site_name=f"S{site}")
        ends.append(tensors(model))
    assert same_tensors(*ends)


def test_another_method_leaves_one_network_whose_old_looks_count_no_more(picture_sites, second, tmp_path):
    tuned = train(ANATOMY, picture_sites[2], tmp_path / "tuned", second, method="finetune")
    assert not sites_of(Anatomy().load(tuned)[1])
    last = train(ANATOMY, picture_sites[0], tmp_path / "last", tuned)
    assert len(tensors(last)["sites.centres"]) == len(list(last.glob("share-*"))) == 1


def test_it_keeps_what_a_joined_method_trained(small_heart_sites, tmp_path):
    alone, joined = (
        train(CARDIAC, small_heart_sites[1], tmp_path / method, FORMAT_1 / "cardiac", method=method)
        for method in ("weight_averaging", "default+weight_averaging")
    )
    network = ResidualUNet(**lineage(alone)["components"]["segmenter"]["arguments"], out_channels=4)
    network.load_state_dict(tensors(joined))
    newest = network.sites.applied(own_weights(network), torch.ones(1), torch.tensor([0]))
    for name, weight in newest.items():
        torch.testing.assert_close(weight.detach(), tensors(alone)[name], atol=5e-5, rtol=0)


def test_model_pt_in_a_zip_and_onnx_give_the_masks_of_inference(picture_sites, second, tmp_path):
    path = run(ANATOMY, "pack", model_dir=second, output_dir=tmp_path)
    shutil.unpack_archive(path, tmp_path)
    loaded = monai.bundle.load(ANATOMY, bundle_dir=tmp_path, workflow_type="inference", device="cpu").eval()
    assert same_tensors(loaded.state_dict(), tensors(second))
    session = onnxruntime.InferenceSession(run(ANATOMY, "export", model_dir=second, output_dir=tmp_path / "onnx"))
    assert json.loads((tmp_path / "onnx/preprocessing.json").read_text())["optional_input"]["name"] == "study"
    segmenter, plan = AnatomySegmenter(second, mirrors=1), Plan(**plan_of(second))
    for picture in (site / "phantom00.png" for site in picture_sites):
        scan = Scan.of(None, open_source([picture], plan), plan)
        study = plan.as_batch(scan.image)

        def in_onnx(image, study=study):
            return torch.tensor(session.run(None, {"image": image.numpy(), "study": study.numpy()})[0])

        for network in (partial(loaded.requires_grad_(False), study=study), in_onnx):
            mask = plan.as_label_values(WindowInferer(plan, mirrors=1)(scan, network).mask[0].numpy())
            assert mask.any() and np.array_equal(mask, segmenter.segment(picture).labels)
