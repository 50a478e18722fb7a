import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from common.errors import InputError

from ..helpers import (
    BREAST,
    CARDIAC,
    SCHEDULES,
    change_volume,
    contents,
    copy_site,
    lineage,
    rows,
    run,
    same_tensors,
    tensors,
    train,
    write_rows,
)


@pytest.fixture(params=[CARDIAC, BREAST])
def update(request, tmp_path):
    """Trains the second site's update in either bundle, and gives the weights before and after."""
    names = ("small_heart_sites", "segmenter") if request.param == CARDIAC else ("small_breast_sites", "classifier")
    sites, parent = map(request.getfixturevalue, names)

    def updated(method, **keys):
        output = tmp_path / str(len(list(tmp_path.iterdir())))
        return tensors(parent), tensors(train(request.param, sites[1], output, parent, method=method, **keys))

    return updated


def changed(before, after):
    return {name for name in before if not torch.equal(before[name], after[name])}


def distance(before, after):
    return sum(float((after[n] - before[n]).square().sum()) for n in before if n.endswith("weight"))


def test_frozen_statistics_stay_bit_identical_through_training_and_validation(update):
    before, after = update("frozen_statistics", max_epochs=2)
    statistics = {name for name in before if "running" in name or "tracked" in name}
    assert changed(before, after) == before.keys() - statistics


def test_batch_norm_only_moves_nothing_else(update):
    before, after = update("batch_norm_only")
    layers = {name.removesuffix("running_mean") for name in before if name.endswith("running_mean")}
    assert changed(before, after) == {name for name in before if name.startswith(tuple(layers))}


@pytest.mark.slow
def test_a_strong_penalty_holds_the_weights_near_the_parents(update):
    keys = {"steps_per_epoch": 12, "ewc_lambda": 1e6, "si_strength": 1e6}
    free, *held = (distance(*update(method, **keys)) for method in ("finetune", "ewc", "si"))
    assert max(held) < 0.7 * free


def test_averaging_ends_halfway_to_fine_tuning(update):
    (before, tuned), (_, averaged) = update("finetune"), update("weight_averaging", averaging_share="null")
    for name in (name for name in before if before[name].is_floating_point()):
        torch.testing.assert_close(averaged[name], (before[name] + tuned[name]) / 2)


def test_dropout_and_distillation_change_what_is_learnt(update):
    plain, *others = (update(method)[1] for method in ("finetune", "dropout", "distillation"))
    assert not any(same_tensors(plain, other) for other in others)


def test_replay_and_whitening_each_change_what_is_learnt(heart_sites, segmenter, tmp_path):
    methods = ("finetune", "style_replay", "paper")
    plain, replayed, whitened = (
        tensors(train(CARDIAC, heart_sites[1], tmp_path / m, segmenter, method=m)) for m in methods
    )
    assert not same_tensors(plain, replayed)
    assert not same_tensors(replayed, whitened)
    assert "Share of correlations suppressed" in (tmp_path / "paper/report.html").read_text()


def test_the_seed_alone_decides_the_first_sites_weights(heart_sites, tmp_path):
    runs = [(0, "paper"), (0, "paper"), (0, "default+ewc+si+frozen_statistics"), (1, "paper")]
    first, again, other_method, other_seed = (
        train(CARDIAC, heart_sites[0], tmp_path / str(n), seed=seed, method=method)
        for n, (seed, method) in enumerate(runs)
    )
    assert contents(first) == contents(again)
    assert same_tensors(tensors(first), tensors(other_method))
    assert not same_tensors(tensors(first), tensors(other_seed))


def test_fisher_information_takes_the_same_space_for_any_number_of_sites(breast_sites, classifier, tmp_path):
    second = train(BREAST, breast_sites[1], tmp_path / "2", classifier, method="paper", exact_importance=True)
    third = train(BREAST, breast_sites[2], tmp_path / "3", second, method="paper", exact_importance=True)
    assert (third / "fisher.pt").stat().st_size == (classifier / "fisher.pt").stat().st_size
    total = torch.cat([value.flatten() for value in tensors(third, "fisher.pt").values()])
    assert float(total.mean()) == pytest.approx(3, rel=1e-3)


def test_by_default_importances_leave_as_one_rounded_number_for_each_layer(breast_sites, tmp_path):
    method = "ewc+si+mas_lr"
    exact = train(BREAST, breast_sites[0], tmp_path / "exact", method=method, exact_importance=True)
    first = train(BREAST, breast_sites[0], tmp_path / "1", method=method)
    second = train(BREAST, breast_sites[1], tmp_path / "2", first, method=method)
    for name in ("fisher.pt", "synaptic_importance.pt", "mas_importance.pt"):
        expected = {key: 2 ** value.mean().log2().round() for key, value in tensors(exact, name).items()}
        assert same_tensors(tensors(first, name), expected)
        assert all(value.ndim == 0 for value in tensors(second, name).values())
    assert all(tensors(second, "fisher.pt")[key] > value for key, value in tensors(first, "fisher.pt").items())
    assert lineage(second)["steps"][1]["membership"]["attacks"].keys() == {"outputs"}


def test_training_never_opens_a_test_row_and_logs_to_tensorboard(heart_sites, tmp_path):
    site = copy_site(heart_sites[0], tmp_path)
    for row in (row for row in rows(site / "cases.csv") if row["split"] == "test"):
        (site / row["image"]).unlink(), (site / row["label"]).unlink()
    train(CARDIAC, site, tmp_path / "out", max_epochs=2)
    events = EventAccumulator(str(tmp_path / "out/logs/segmenter")).Reload()
    assert [len(events.Scalars(tag)) for tag in ("loss", "val_dice")] == [2, 2]


def test_early_stopping_ends_on_the_best_epoch(breast_sites, classifier, tmp_path):
    keys = {**SCHEDULES[BREAST], "max_epochs": 30, "patience": 2, "learning_rate": 0.02, "method": "finetune"}
    trained = run(BREAST, "train", dataset_dir=breast_sites[1], model_dir=classifier, output_dir=tmp_path / "a", **keys)
    accuracies = [epoch["val_accuracy"] for epoch in trained.trainers["classifier"].history]
    assert len(accuracies) == np.argmax(accuracies) + 3
    kept = run(
        BREAST,
        "evaluate",
        dataset_dir=breast_sites[1],
        model_dir=trained.model_dir,
        output_dir=tmp_path / "b",
        split="val",
    )
    assert kept.scores["accuracy"] == max(accuracies)


def move_to_test(site):
    table = rows(site / "cases.csv")
    write_rows(site / "cases.csv", [{**table[0], "split": "test"}, *table[1:]])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda site: (site / "phantom01_ED.nii.gz").unlink(), "phantom01_ED.nii.gz does not exist"),
        (
            lambda site: (site / "phantom04_ES.nii.gz").write_bytes((site / "phantom04_ES.nii.gz").read_bytes()[:9000]),
            "phantom04_ES.nii.gz cannot be read",
        ),
        (
            lambda site: change_volume(site / "phantom01_ED_gt.nii.gz", lambda a: a[2:]),
            "phantom01_ED_gt.*different grids",
        ),
        (
            lambda site: change_volume(site / "phantom01_ED_gt.nii.gz", lambda a: a * 2),
            "phantom01_ED_gt.*label value 4",
        ),
        (lambda site: change_volume(site / "phantom01_ED_gt.nii.gz", lambda a: a * 0), "row 4.*nothing drawn"),
        (lambda site: change_volume(site / "phantom01_ED.nii.gz", lambda a: a * 0), "phantom01_ED.nii.gz is blank"),
        (move_to_test, "row 3: patient phantom00 is in train here but in test"),
        (lambda site: (site / "cases.csv").write_text("patient,image,label\n"), "cases.csv lists no cases"),
        (lambda site: (site / "cases.csv").unlink(), "has no cases.csv"),
    ],
)
def test_bad_input_stops_the_run_before_training(heart_sites, tmp_path, damage, message):
    damage(site := copy_site(heart_sites[0], tmp_path))
    with pytest.raises(InputError, match=message):
        train(CARDIAC, site, tmp_path / "out")
    assert not list((tmp_path / "out").glob("[!.]*"))


def test_a_diverging_loss_writes_no_model(heart_sites, tmp_path):
    with pytest.raises(InputError, match="learning_rate"):
        train(CARDIAC, heart_sites[0], tmp_path, learning_rate=1e30)
    assert not (tmp_path / "models").exists()


@pytest.fixture
def undrawn_rv(heart_sites, tmp_path):
    site = copy_site(heart_sites[0], tmp_path)
    for label in site.glob("*_gt.nii.gz"):
        change_volume(label, lambda array: array * (array != 3))
    write_rows(site / "cases.csv", [{**row, "structures": "LV; MYO"} for row in rows(site / "cases.csv")])
    return site


@pytest.mark.parametrize("method", ["finetune", "default"])
def test_an_undrawn_right_ventricle_is_not_unlearnt(heart_sites, undrawn_rv, segmenter, tmp_path, method):
    updated = train(
        CARDIAC, undrawn_rv, tmp_path / "update", segmenter, method=method, steps_per_epoch=80, learning_rate=0.002
    )
    before, after = (
        run(CARDIAC, "evaluate", dataset_dir=heart_sites[0], model_dir=model, output_dir=tmp_path / "scores").scores
        for model in (segmenter, updated)
    )
    assert after["dice_rv"] > before["dice_rv"] - 0.05 > 0.7


def test_an_undrawn_structure_stays_out_of_the_scores_and_the_generator(undrawn_rv, segmenter, tmp_path):
    scores = run(
        CARDIAC, "evaluate", dataset_dir=undrawn_rv, model_dir=segmenter, output_dir=tmp_path / "scores"
    ).scores
    assert scores["dice_rv"] is None
    assert scores["dice"] == pytest.approx((scores["dice_lv"] + scores["dice_myo"]) / 2)
    assert "rv_ef_percent" not in scores["function"]
    updated = train(CARDIAC, undrawn_rv, tmp_path / "update", segmenter, method="paper")
    assert list(lineage(updated)["styles"]) == ["site-1"]
