import pytest
import torch
from sklearn.linear_model import LogisticRegression

from common.data.breast import GradedStudies
from common.data.mammogram_preprocessing import MammogramPreprocessing
from common.data.sites import Site
from common.errors import InputError
from common.methods.head_fit import MOMENTS, fitted_change
from common.networks.density_resnet import DensityResNet

from .helpers import BREAST, SCHEDULES, copy_site, lineage, rows, run, tensors, train, write_rows


def test_with_two_grades_it_is_logistic_regression():
    torch.manual_seed(0)
    features = torch.randn(60, 5).double()
    grades = (features[:, 0] + torch.randn(60) > 0).long()
    found = fitted_change(features, torch.zeros(60, 2).double(), grades, 0.1 * torch.eye(5).double())
    expected = LogisticRegression(C=1 / 6, fit_intercept=False, tol=1e-9).fit(features, grades).coef_[0]
    assert found.tolist() == pytest.approx(expected.tolist(), abs=1e-3)


@pytest.mark.parametrize("ordinal", [True, False])
def test_the_stored_sums_tell_how_far_the_first_sites_scores_moved(breast_sites, tmp_path, ordinal):
    first = train(BREAST, breast_sites[0], tmp_path / "1", precision="fp32", **{"network_def#ordinal": ordinal})
    update = run(
        BREAST,
        "train",
        dataset_dir=breast_sites[1],
        model_dir=first,
        output_dir=tmp_path / "2",
        precision="fp32",
        **SCHEDULES[BREAST],
    )
    images = GradedStudies(Site(str(breast_sites[0])), "train", MammogramPreprocessing(48)).samples.image.float()
    network, scores = DensityResNet(10, 4, 0.125, ordinal).eval().requires_grad_(False), []
    for model in (first, update.model_dir):
        network.load_state_dict(tensors(model))
        scores.append(network(images).diff())
    (predicted,) = (value for name, value in update.findings.items() if "Change of score" in name)
    assert (scores[1] - scores[0]).square().mean(0).sqrt().tolist() == pytest.approx([predicted] * 3, rel=0.02)
    before, after = tensors(first), tensors(update.model_dir)
    assert [name.split(".")[0] for name in before if not before[name].equal(after[name])] == ["fc", "fc"]
    assert tensors(update.model_dir, MOMENTS)["moments"][-1, -1] == pytest.approx(2)


def test_stricter_readers_are_followed_as_far_as_strength_allows(breast_sites, classifier, tmp_path):
    site = copy_site(breast_sites[1], tmp_path)
    write_rows(
        site / "cases.csv",
        [{**row, "density": "AABC"["ABCD".index(row["density"])]} for row in rows(site / "cases.csv")],
    )
    held, free = (
        train(BREAST, site, tmp_path / str(s), classifier, head_strength=s, head_ridge=s) for s in (1e6, 0.01)
    )
    before, unmoved, moved = (
        run(BREAST, "evaluate", dataset_dir=site, model_dir=model, output_dir=tmp_path / "scores").scores["bias_grades"]
        for model in (classifier, held, free)
    )
    assert before == unmoved > 0.4 and abs(moved) < 0.2


def test_default_falls_back_once_another_method_has_changed_the_features(breast_sites, classifier, tmp_path):
    tuned = train(BREAST, breast_sites[1], tmp_path / "2", classifier, method="finetune")
    with pytest.raises(InputError, match="had a step without head_fit"):
        train(BREAST, breast_sites[2], tmp_path / "3", tuned, method="head_fit")
    *earlier, last = lineage(train(BREAST, breast_sites[2], tmp_path / "3", tuned))["steps"]
    assert last["method"] == "frozen_statistics+reader_offset+distillation+weight_averaging"
    assert last["fallback"].startswith("gentle") and not any("fallback" in step for step in earlier)
