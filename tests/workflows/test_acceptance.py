import json

import pytest

from common.errors import InputError, NotAccepted

from ..helpers import BREAST, CARDIAC, copy_site, rows, run, train, write_rows

pytestmark = pytest.mark.xdist_group("acceptance")


@pytest.fixture(scope="module")
def home(heart_sites, tmp_path_factory):
    """The first site, with enough test patients for a verdict."""
    site = copy_site(heart_sites[0], tmp_path_factory.mktemp("home"))
    write_rows(site / "cases.csv", [{**row, "split": "test"} for row in rows(site / "cases.csv")])
    return site


@pytest.fixture(scope="module")
def updates(heart_sites, home, segmenter, tmp_path_factory):
    """A harmless and a damaged update, each with the scores that both sites send back."""
    found = {}
    for name, rate in (("harmless", 1e-6), ("damaged", 0.3)):
        folder = tmp_path_factory.mktemp(name)
        model = train(
            CARDIAC, heart_sites[0], folder, segmenter, method="frozen_statistics", learning_rate=rate, site_name="<i>B"
        )
        run(
            CARDIAC,
            "evaluate",
            dataset_dir=home,
            model_dir=model,
            baseline_dir=segmenter,
            site_name="SITE-1",
            output_dir=folder / "sent/a",
            mirrors=1,
        )
        (folder / "sent/b-scores.json").write_text(
            (folder / "sent/a/scores.json").read_text().replace("SITE-1", "<i>B")
        )
        found[name] = model, folder / "sent"
    return found


def accept(model, scores, output, **keys):
    try:
        run(CARDIAC, "accept", model_dir=model, scores=scores, output_dir=output, **keys)
        status = 0
    except NotAccepted as refusal:
        status = refusal.exit_code
    result = json.loads((output / "verdict.json").read_text())
    return status, [site["verdict"] for site in result["sites"]], result


def test_a_site_can_be_excused_from_reporting_but_not_from_its_scores(updates, tmp_path):
    model, sent = updates["harmless"]
    status, verdicts, result = accept(model, sent / "b-scores.json", tmp_path, excused=["SITE-1"])
    assert (status, verdicts, result["excused"]) == (0, ["passed"], ["site-1"])
    assert accept(*updates["damaged"], tmp_path, excused=["site-1", "<i>B"])[0] == 4
    with pytest.raises(InputError, match="the lineage has no site C"):
        accept(model, sent, tmp_path, excused="C")


def test_a_harmless_update_passes_and_fills_the_matrix(updates, tmp_path):
    status, verdicts, result = accept(*updates["harmless"], tmp_path)
    assert (status, verdicts) == (0, ["passed", "passed"])
    sent = json.loads((updates["harmless"][1] / "a/scores.json").read_text())
    assert [row[0] for row in result["matrix"]] == [sent["baseline"]["dice"], sent["dice"]]
    assert list(result["sites"][0]["tests"]) == ["dice", "lv_ef_error"]
    page = (tmp_path / "report.html").read_text()
    assert "the new site: its gain" in page and "<i>" not in page


def test_a_damaged_update_fails(updates, tmp_path):
    assert accept(*updates["damaged"], tmp_path)[:2] == (4, ["failed", "failed"])


def test_a_margin_near_the_loss_is_inconclusive_and_says_what_would_settle_it(updates, tmp_path):
    paired = json.loads((updates["damaged"][1] / "a/scores.json").read_text())["paired"]["dice"]
    status, _, result = accept(
        *updates["damaged"], tmp_path, dice_margin=paired["standard_error"] - paired["gain"], ef_margin=500
    )
    assert status == 5
    assert result["sites"][0]["tests"]["dice"]["patients_needed"] == 44  # 7 x (1.645 + 0.842) ** 2
    assert "about 44 patients" in (tmp_path / "report.html").read_text()


def test_a_site_that_sent_nothing_never_passes(updates, tmp_path):
    model, sent = updates["harmless"]
    assert accept(model, sent / "b-scores.json", tmp_path)[:2] == (6, ["not evaluated", "passed"])
    assert accept(model, sent, tmp_path, sites=["C"])[:2] == (6, ["passed", "passed", "not evaluated"])


def test_scores_for_another_model_or_on_training_patients_are_refused(updates, tmp_path):
    with pytest.raises(InputError, match=r"scores\.json holds scores for another model"):
        accept(updates["damaged"][0], updates["harmless"][1], tmp_path)
    model, sent = updates["harmless"]
    (tmp_path / "scores.json").write_text((sent / "a/scores.json").read_text().replace('"test"', '"train"'))
    with pytest.raises(InputError, match="that the model trained on"):
        accept(model, tmp_path / "scores.json", tmp_path)


def test_a_damaged_density_model_fails(breast_sites, classifier, tmp_path):
    site = copy_site(breast_sites[0], tmp_path)
    damaged = train(
        BREAST,
        site,
        tmp_path / "update",
        classifier,
        method="finetune",
        learning_rate=0.3,
        steps_per_epoch=10,
        site_name="site-1",
    )
    write_rows(site / "cases.csv", [{**row, "split": "test"} for row in rows(site / "cases.csv")])
    run(
        BREAST,
        "evaluate",
        dataset_dir=site,
        model_dir=damaged,
        baseline_dir=classifier,
        site_name="site-1",
        output_dir=tmp_path / "sent",
    )
    with pytest.raises(NotAccepted, match="site-1: failed"):
        run(BREAST, "accept", model_dir=damaged, scores=tmp_path / "sent", output_dir=tmp_path / "verdict")
