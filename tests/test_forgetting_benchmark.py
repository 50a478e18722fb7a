import json

from benchmarks import forgetting
from benchmarks.forgetting import Sites
from benchmarks.forgetting_tables import targets
from benchmarks.measuring import DEVICE, Bench


def test_a_rate_is_chosen_on_val_and_runs_from_another_first_model_are_dropped(tmp_path, monkeypatch):
    calls = []

    def run(self, bench, method, seed, rate, split):
        calls.append((method, split, rate))
        return {"first_model": "new", "matrix": [[-rate if split == "val" else rate]]}

    monkeypatch.setattr(Sites, "run", run)
    monkeypatch.setattr(forgetting, "RESULTS", tmp_path)
    (tmp_path / DEVICE).mkdir()
    earlier = {"runs": {"ewc": {"0": {"first_model": "new"}}, "lwf": {"0": {"first_model": "old"}}}}
    (tmp_path / DEVICE / "forgetting_x.json").write_text(json.dumps(earlier))
    (figures,) = Sites("x", "", [], {})(Bench(tmp_path, tmp_path, tmp_path, ["ewc", "default"], [0]))
    assert calls == [("default", "val", 0.0005), ("default", "val", 0.0015), ("default", "test", 0.0005)]
    assert {method: list(runs) for method, runs in figures["runs"].items()} == {
        "ewc": ["0"],
        "lwf": [],
        "default": ["0"],
    }


def test_targets_compare_the_seeds_that_all_the_methods_have():
    def run(*rows):
        return {"matrix": [[dice / 100 for dice in row] for row in rows], "megabytes": [3, 4.5, 5]}

    first = (90, 70, 60)
    runs = {
        "default": {"0": run(first, (90, 88, 65), (89.4, 88, 86)), "1": run(*[(0, 0, 0)] * 3)},
        "finetune": {"0": run(first, (80, 89, 66), (70, 80, 86.4))},
        "joint_update": {"0": run(first, *[(90, 89, 86.8)] * 2)},
    }
    reached, met = zip(*(target[1:] for target in targets("prostate", {"runs": runs})), strict=True)
    assert reached == ("0.20", "0.60", "-0.80", "-0.40", "65.0 against 60.0 and 66.0", "1.50")
    assert list(met[1:]) == [False, True, True, False, True]
