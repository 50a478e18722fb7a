import json
import re

import pytest

from common.errors import InputError

from .helpers import BREAST, CARDIAC, SCHEDULES, SMALL, rows, run, same_tensors, tensors, train


def experiment(bundle, output, sites, **keys):
    nested = {key: value for key, value in SMALL[bundle].items() if "#" in key}
    usual = {**SCHEDULES[bundle], **{key: value for key, value in SMALL[bundle].items() if key not in nested}}
    return run(
        bundle,
        "experiment",
        sites=json.loads(json.dumps(sites, default=str)),
        output_dir=output,
        train_overrides=nested,
        **usual,
        **keys,
    )


def test_an_experiment_is_train_and_evaluate_in_a_loop(heart_sites, tmp_path):
    keys = {"unseen": [str(heart_sites[2])], "methods": ["finetune", "paper"], "individual": True, "mirrors": 1}
    results = experiment(CARDIAC, tmp_path / "all", heart_sites[:2], **keys)
    first = train(CARDIAC, heart_sites[0], tmp_path / "1", method="finetune")
    second = train(CARDIAC, heart_sites[1], tmp_path / "2", first, method="finetune")
    assert same_tensors(tensors(second), tensors(tmp_path / "all/steps/seed-0/finetune/2/models"))
    scores = run(
        CARDIAC, "evaluate", dataset_dir=heart_sites[2], model_dir=second, output_dir=tmp_path / "3", mirrors=1
    ).scores
    finetune = results["runs"][0]
    assert [finetune["matrices"][score][1][2] for score in ("dice", "hd95_mm")] == [scores["dice"], scores["hd95_mm"]]
    assert finetune["metrics"]["dice"]["fti"] is not None
    assert json.loads((tmp_path / "all/results.json").read_text())["unseen"] == ["shaded"]
    page = (tmp_path / "all/report.html").read_text()
    assert all(words in page for words in ("The data is synthetic", "Learning curves", "Best:", "Median:", "Worst:"))
    assert set(re.findall(r'(?:src|href)="(\w+):?', page)) == {"data"}


def test_compound_steps_seeds_and_resuming(breast_sites, tmp_path):
    sites = [breast_sites[0], breast_sites[1:]]
    results = experiment(BREAST, tmp_path, sites, methods=["finetune", "default"], seeds=[0, 1])
    assert results["sites"] == ["crisp", "pale + negative"]
    assert [(found["method"], found["seed"]) for found in results["runs"]] == [
        ("finetune", 0),
        ("default", 0),
        ("finetune", 1),
        ("default", 1),
    ]
    assert [cell["patients"] for cell in results["runs"][0]["scores"][1]] == [8, 16]
    assert len(results["comparisons"]) == 4
    again = experiment(BREAST, tmp_path, sites, methods=["finetune", "default"], seeds=[1])
    assert again["runs"] == results["runs"][2:]
    with pytest.raises(InputError, match="never overwritten"):
        experiment(BREAST, tmp_path, sites, methods=["finetune", "default"], learning_rate=0.1)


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
