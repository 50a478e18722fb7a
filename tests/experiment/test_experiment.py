import json
import re

import pytest

from common.engine.loop import SeededTrainer
from common.errors import InputError
from common.experiment.summary import over_seeds
from common.io.sites import Site

from ..helpers import BREAST, CARDIAC, SCHEDULES, SMALL, copy_site, lineage, rows, run, same_tensors, tensors, train


def experiment(bundle, output, sites, **keys):
    nested = {key: value for key, value in SMALL[bundle].items() if "#" in key}
    usual = {**SCHEDULES[bundle], **{key: value for key, value in SMALL[bundle].items() if key not in nested}}
    return run(
        bundle,
        "experiment",
        sites=json.loads(json.dumps(sites, default=str)),
        output_dir=output,
        train_overrides=nested,
        **{**usual, **keys},
    )


def test_an_experiment_is_train_and_evaluate_in_a_loop(small_heart_sites, tmp_path):
    keys = {"unseen": [str(small_heart_sites[2])], "methods": ["finetune", "paper", "individual"], "mirrors": 1}
    results = experiment(CARDIAC, tmp_path / "all", small_heart_sites[:2], **keys)
    first = train(CARDIAC, small_heart_sites[0], tmp_path / "1", method="paper")
    second = train(CARDIAC, small_heart_sites[1], tmp_path / "2", first, method="paper")
    paper = results["runs"][1]
    assert (
        lineage(second)["steps"][1]["files"]
        == lineage(tmp_path / "all" / paper["training"][1]["model"])["steps"][1]["files"]
    )
    scores = run(
        CARDIAC, "evaluate", dataset_dir=small_heart_sites[2], model_dir=second, output_dir=tmp_path / "3", mirrors=1
    ).scores
    assert [paper["matrices"][score][1][2] for score in ("dice", "hd95_mm")] == [scores["dice"], scores["hd95_mm"]]
    alone = results["runs"][2]["matrices"]["dice"][1][1]
    assert paper["metrics"]["dice"]["fti"] == pytest.approx(paper["matrices"]["dice"][1][1] - alone)
    assert json.loads((tmp_path / "all/results.json").read_text())["unseen"] == ["shaded"]
    page = (tmp_path / "all/report.html").read_text()
    assert all(words in page for words in ("The data is synthetic", "Learning curves", "Best:", "Median:", "Worst:"))
    assert set(re.findall(r'(?:src|href)="(\w+):?', page)) == {"data"}
    table = rows(tmp_path / "all/tables/dice-on-test-patients.csv")
    assert float(table[1]["shaded (unseen)"]) == pytest.approx(100 * scores["dice"], abs=0.005)
    for ending in ("tex", "md"):
        assert table[1]["shaded (unseen)"] in (tmp_path / f"all/tables/dice-on-test-patients.{ending}").read_text()
    assert "<svg" in (tmp_path / "all/figures/dice-on-test-patients-paper.svg").read_text()


@pytest.fixture
def fits(monkeypatch):
    """Counts the trainings that really take steps."""
    counted, watched = [], SeededTrainer._run_watched
    monkeypatch.setattr(SeededTrainer, "_run_watched", lambda *arguments: counted.append(1) or watched(*arguments))
    return counted


@pytest.mark.slow
def test_a_later_run_adds_methods_and_seeds_and_trains_nothing_twice(small_breast_sites, tmp_path, fits):
    sites = [small_breast_sites[0], small_breast_sites[1:]]
    first = experiment(BREAST, tmp_path, sites, methods=["finetune"])
    assert first["sites"] == ["crisp", "pale + negative"]
    assert [cell["patients"] for cell in first["runs"][0]["scores"][1]] == [4, 8]
    swept = {"method": "paper", "sweep": {"ewc_lambda": [1, 1000]}}
    experiment(BREAST, tmp_path, sites, methods=[swept])
    assert len(fits) == 4
    results = experiment(BREAST, tmp_path, sites, methods=["finetune"], seeds=[0, 1])
    assert len(fits) == 6 and results["runs"][0] == first["runs"][0]
    seeds = {variant["method"]: variant["seeds"] for variant in results["summaries"]}
    assert seeds == {"finetune": [0, 1], "paper, ewc_lambda=1": [0], "paper, ewc_lambda=1000": [0]}
    assert lineage(tmp_path / results["runs"][2]["training"][1]["model"])["steps"][1]["recipe"]["ewc_lambda"] == 1000
    assert len(results["comparisons"]) == 4
    assert (tmp_path / "figures/linear-kappa-on-test-patients-sweep-of-paper.svg").exists()
    with pytest.raises(InputError, match="other sites, data or settings"):
        experiment(BREAST, tmp_path, sites, methods=["finetune"], learning_rate=0.1)


OWN_METHOD = """
from common.methods.base import Method

class Shrink(Method):
    idle_at_first_site = True

    def __init__(self, factor):
        self.factor = factor

    def after_training(self, step):
        next(step.network.parameters()).data *= self.factor
"""


@pytest.mark.slow
def test_a_changed_method_of_ones_own_is_trained_again_and_nothing_else_is(
    small_breast_sites, tmp_path, fits, monkeypatch
):
    (source := tmp_path / "shrinking.py").write_text(OWN_METHOD)
    monkeypatch.syspath_prepend(tmp_path)

    def trainings(factor):
        before, own = len(fits), {"shrink": {"_target_": "shrinking.Shrink", "factor": factor}}
        keys = {"sites": list(map(str, small_breast_sites[:2])), "methods": ["finetune", "shrink"], "own_methods": own}
        run(
            BREAST,
            "experiment",
            output_dir=tmp_path / "out",
            train_overrides=SMALL[BREAST],
            **SCHEDULES[BREAST],
            **keys,
        )
        return len(fits) - before

    assert [trainings(0.5), trainings(0.5), trainings(0.9)] == [3, 0, 1]
    source.write_text(OWN_METHOD.replace("*=", "/="))
    assert trainings(0.9) == 1


def test_the_interval_over_seeds_is_students():
    found = over_seeds([1, 2, 3])
    assert (found.mean, found.interval) == (2, pytest.approx([2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5], abs=1e-3))
    assert over_seeds([1]).interval is over_seeds([1, None]).mean is None


@pytest.mark.slow
def test_the_references_and_the_reversed_order(small_breast_sites, tmp_path):
    methods = ["joint", "first_site_only", {"method": "finetune", "reverse": True}, "joint_once"]
    joint, frozen, backwards, once = experiment(BREAST, tmp_path, small_breast_sites[:2], methods=methods)["runs"]
    (pooled,) = lineage(tmp_path / joint["training"][1]["model"])["steps"]
    assert pooled["counts"]["train"]["patients"] == 8
    assert frozen["scores"][1] == frozen["scores"][0] == joint["scores"][0]
    assert once["scores"] == [joint["scores"][1]] * 2
    assert backwards["sites"] == ["pale", "crisp"]
    with pytest.raises(InputError, match="'joint' is unknown"):
        train(BREAST, small_breast_sites[0], tmp_path / "alone", method="joint")


def test_a_first_model_stands_for_the_first_step_and_joint_updates_get_every_sites_steps(
    small_breast_sites, classifier, tmp_path, fits
):
    keys = {"methods": ["joint_update"], "first_model": classifier}
    (joint,) = experiment(BREAST, tmp_path / "a", small_breast_sites, **keys)["runs"]
    first, pooled, last = (tmp_path / "a" / step["model"] for step in joint["training"])
    assert len(fits) == 1 and pooled == last and same_tensors(tensors(first), tensors(classifier))
    step = lineage(pooled)["steps"][1]
    assert (step["counts"]["train"]["patients"], step["recipe"]["max_epochs"]) == (12, 2)
    with pytest.raises(InputError, match="si has to train its own first site"):
        experiment(BREAST, tmp_path / "b", small_breast_sites, **keys | {"methods": ["si"]})


def test_cross_validation_scores_each_patient_once_and_on_val_opens_no_test_row(breast_sites, tmp_path):
    site = copy_site(breast_sites[0], tmp_path)
    for row in (row for row in rows(site / "cases.csv") if row["split"] == "test"):
        (site / row["image"]).unlink()
    results = experiment(BREAST, tmp_path / "out", [site], methods=["finetune"], folds=3, split="val")
    scored = [{row["patient"] for row in rows(table)} for table in sorted(tmp_path.rglob("per_case.csv"))]
    assert sorted(map(len, scored)) == [6, 7, 7]
    assert len(set.union(*scored)) == results["runs"][0]["scores"][0][0]["patients"] == 20
    for number, held_out in enumerate(scored):
        trained_on = {case.patient for case in Site(str(site), fold=(number, 3, False)).split(["train", "val"])}
        assert trained_on == set.union(*scored) - held_out


@pytest.mark.slow
def test_watching_the_first_site_draws_its_curve_and_changes_no_weight(small_breast_sites, tmp_path):
    keys = {"methods": ["finetune"], "patience": 1, "max_epochs": 3}
    plain, watched = (
        experiment(BREAST, tmp_path / str(watch), small_breast_sites[:2], watch_first_site=watch, **keys)["runs"][0][
            "training"
        ][1]
        for watch in (False, True)
    )
    assert all("first_site_val_loss" in epoch for epoch in watched["trainers"]["classifier"]["history"])
    assert same_tensors(tensors(tmp_path / "False" / plain["model"]), tensors(tmp_path / "True" / watched["model"]))


@pytest.mark.slow
def test_two_devices_share_the_first_step_and_find_what_one_finds(small_breast_sites, tmp_path):
    keys = {"methods": ["finetune", "gentle"], "precision": "fp32"}
    one, two = (
        experiment(BREAST, tmp_path / str(n), small_breast_sites[:2], devices=["cpu"] * n, **keys) for n in (1, 2)
    )
    for alone, spread in zip(one["runs"], two["runs"], strict=True):
        assert spread["scores"][1][1]["loss"] == pytest.approx(alone["scores"][1][1]["loss"], rel=1e-2)
    assert len(list(tmp_path.glob("2/steps/*/*/models"))) == 3


def test_a_misspelt_key_of_an_arm_is_found_before_anything_trains(breast_sites, tmp_path):
    with pytest.raises(InputError, match="Did you mean ewc_lambda"):
        experiment(BREAST, tmp_path, breast_sites, methods=["finetune", {"method": "ewc", "sweep": {"ewc_lamda": [1]}}])
    assert not (tmp_path / "steps").exists()


def test_a_bad_last_site_is_found_before_anything_trains(heart_sites, tmp_path):
    with pytest.raises(InputError, match="nowhere does not exist"):
        experiment(CARDIAC, tmp_path, [heart_sites[0], "nowhere"])
    assert not (tmp_path / "steps").exists()


@pytest.mark.parametrize(
    ("bundle", "model", "sites", "score"),
    [(CARDIAC, "segmenter", "heart_sites", "dice"), (BREAST, "classifier", "breast_sites", "kappa")],
)
def test_evaluate_keeps_patients_out_of_the_scores_that_travel(request, tmp_path, bundle, model, sites, score):
    run(
        bundle,
        "evaluate",
        dataset_dir=request.getfixturevalue(sites)[0],
        model_dir=request.getfixturevalue(model),
        output_dir=tmp_path,
    )
    travelling = (tmp_path / "scores.json").read_text()
    assert json.loads(travelling)[score] > 0.75
    assert "phantom" not in travelling
    assert rows(tmp_path / "per_case.csv")[0]["patient"].startswith("phantom")
