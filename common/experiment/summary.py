"""What an experiment's runs add up to: metrics, means over seeds, and paired tests over patients."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from ..evaluation.agreement import wilcoxon_p
from ..evaluation.matrix import matrix_metrics
from .plan import INDIVIDUAL

Record = Mapping[str, Any]


def over_seeds(values: Sequence[float | None]) -> dict[str, Any]:
    """The mean with Student's 95 % interval. One seed gives no interval, and an undefined value no mean."""
    numbers = np.array(values, dtype=float)
    if np.isnan(numbers).any():
        return {"mean": None, "interval": None}
    mean = float(numbers.mean())
    reach = float(stats.t.ppf(0.975, len(numbers) - 1) * stats.sem(numbers)) if len(numbers) > 1 else None
    return {"mean": mean, "interval": None if reach is None else [mean - reach, mean + reach]}


def with_metrics(runs: Sequence[Record]) -> list[dict[str, Any]]:
    alone = {(run["seed"], *run["sites"]): run for run in runs if run["arm"]["method"] == INDIVIDUAL}

    def metrics(run: Record, score: str) -> dict[str, Any]:
        reference = alone.get((run["seed"], *run["sites"]))
        own = [row[n] for n, row in enumerate(reference["matrices"][score])] if reference else None
        higher = run["higher_is_better"][score]
        return asdict(matrix_metrics(run["matrices"][score], higher_is_better=higher, individual=own))

    return [{**run, "metrics": {score: metrics(run, score) for score in run["matrices"]}} for run in runs]


def _by_arm(runs: Sequence[Record]) -> dict[str, list[Record]]:
    arms: dict[str, list[Record]] = {}
    for run in runs:
        arms.setdefault(run["method"], []).append(run)
    return arms


def _score_summary(runs: Sequence[Record], score: str, unseen: Sequence[str]) -> dict[str, Any]:
    matrices = np.array([run["matrices"][score] for run in runs], dtype=float)
    columns = enumerate([*runs[0]["sites"], *unseen])
    return {
        "matrix": [[over_seeds(cell)["mean"] for cell in row] for row in matrices.transpose(1, 2, 0)],
        "final": {name: over_seeds(matrices[:, -1, number].tolist()) for number, name in columns},
        "metrics": {m: over_seeds([run["metrics"][score][m] for run in runs]) for m in runs[0]["metrics"][score]},
    }


def summaries(runs: Sequence[Record], unseen: Sequence[str]) -> list[dict[str, Any]]:
    return [
        {
            **{key: own[0][key] for key in ("method", "arm", "sites")},
            "seeds": [run["seed"] for run in own],
            "scores": {score: _score_summary(own, score, unseen) for score in own[0]["matrices"]},
            "megabytes": [sum(step["megabytes"].values()) for step in own[0]["training"]],
        }
        for own in _by_arm(runs).values()
    ]


def comparisons(runs: Sequence[Record], compare_with: Sequence[str]) -> list[dict[str, Any]]:
    """Wilcoxon's test between two arms' final models on each site, on each patient's mean over their common seeds."""
    found = []
    for both in combinations(_by_arm(runs).values(), 2):
        first, second = both[0][0], both[1][0]
        seeds = sorted({run["seed"] for run in both[0]} & {run["seed"] for run in both[1]})
        wanted = any(run["arm"]["family"] in compare_with for run in (first, second))
        if not (seeds and wanted and first["sites"] == second["sites"]):
            continue
        for site in first["by_patient"]:
            one, other = (np.mean([r["by_patient"][site] for r in arm if r["seed"] in seeds], axis=0) for arm in both)
            found.append(
                {"site": site, "methods": [first["method"], second["method"]], "seeds": seeds}
                | {"paired_on": first["paired_on"], "means": [float(one.mean()), float(other.mean())]}
                | {"wilcoxon_p": wilcoxon_p(one, other)}
            )
    return found
