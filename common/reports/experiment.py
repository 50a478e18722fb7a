"""An experiment's results, for the report and for the terminal."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import figures
from .page import Picture, Section, shown
from .training import learning_curves

# Title, factor, number format, and whether higher is better.
SCORES = {
    "dice": ("Dice (%)", 100, ".1f", True),
    "hd95_mm": ("HD95 (mm)", 1, ".1f", False),
    "kappa": ("Linear kappa", 1, ".2f", True),
}
METRICS = {
    "final_mean": "Final mean",
    "final_unseen_mean": "Unseen",
    "forgetting_points": "Forgetting (points)",
    "worst_final_drop": "Worst final drop",
    "il": "IL",
    "bwt": "BWT",
    "bwt_plus": "BWT+",
    "tl": "TL",
    "ftu": "FTU",
    "fti": "FTI",
}
_EXPLANATION = (
    "Each row is the model after one more site. Under the diagonal is what it kept; above it, sites yet to come. "
    "FTI needs the key individual."
)


def _columns(results: Mapping[str, Any]) -> list[str]:
    return [*results["sites"], *(f"{name} (unseen)" for name in results["unseen"])]


def _title(run: Mapping[str, Any]) -> str:
    return f"{run['method']}, seed {run['seed']}"


def metric_text(metrics: Mapping[str, Any], score: str, metric: str) -> str:
    value, (_, factor, _, _) = metrics[metric], SCORES[score]
    return "n/a" if value is None else f"{value * (1 if metric == 'forgetting_points' else factor):.2f}"


def sections(results: Mapping[str, Any]) -> list[Section]:
    runs, found = results["runs"], []
    for score in runs[0]["matrices"]:
        title, factor, number_format, higher = SCORES[score]
        matrices = factor * np.array([run["matrices"][score] for run in runs], dtype=float)
        limits = (np.nanmin(matrices), np.nanmax(matrices)) if np.isfinite(matrices).any() else None
        axes = ("trained up to", "tested on")
        pictures = [
            Picture.of(
                figures.heat_map(matrix, results["sites"], _columns(results), axes, number_format, limits, higher),
                _title(run),
            )
            for run, matrix in zip(runs, matrices, strict=True)
        ]
        table = [["Method", *METRICS.values()]]
        table += [
            [_title(run), *(metric_text(run["metrics"][score], score, metric) for metric in METRICS)] for run in runs
        ]
        found.append(Section(f"{title} on {results['split']} patients", _EXPLANATION, table, pictures))
    if tests := results["comparisons"]:
        table = [["Seed", "Site", "First", "Second", "First's mean", "Second's mean", "p"]]
        table += [[test["seed"], test["site"], *test["methods"], *test["means"], test["wilcoxon_p"]] for test in tests]
        text = f"Wilcoxon's signed-rank test over patients, on {tests[0]['paired_on'].replace('_', ' ')}, uncorrected."
        found.append(Section("The final models compared", text, table))
    for number, site in enumerate(results["sites"]):
        histories = {_title(run): next(iter(run["training"][number]["trainers"].values()))["history"] for run in runs}
        found.append(Section(f"Learning curves at {site}", pictures=learning_curves(histories)))
    return found


def as_text(results: Mapping[str, Any]) -> str:
    """Each run's first matrix."""
    columns = _columns(results)
    width = 2 + max(len("trained up to"), *map(len, columns))
    lines = ["", "The data is synthetic."] if results["synthetic"] else []
    for run in results["runs"]:
        score, matrix = next(iter(run["matrices"].items()))
        title, factor, number_format, _ = SCORES[score]
        table = [["trained up to", *columns]] + [
            [site, *(shown(value) if value is None else format(factor * value, number_format) for value in row)]
            for site, row in zip(results["sites"], matrix, strict=True)
        ]
        lines += ["", f"{title}: {_title(run)}", *("".join(cell.rjust(width) for cell in row) for row in table)]
        mean, forgetting = (
            metric_text(run["metrics"][score], score, metric) for metric in ("final_mean", "forgetting_points")
        )
        lines.append(f"Final mean {mean}, forgetting {forgetting} points")
    return "\n".join([*lines, ""])
