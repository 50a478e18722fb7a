"""An experiment's results, for the report and for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from . import figures
from .page import Picture, Section
from .training import learning_curves

# Title, factor, number format, and whether higher is better.
SCORES = {
    "dice": ("Dice (%)", 100, ".1f", True),
    "hd95_mm": ("HD95 (mm)", 1, ".1f", False),
    "kappa": ("Linear kappa", 1, ".2f", True),
    "accuracy": ("Accuracy (%)", 100, ".1f", True),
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
    "The last model's score on each site, and the matrix's summaries: means over the seeds, with 95 % intervals where "
    "there are several. FTI needs the method individual. In a matrix, each row is the model after one more site. "
    "Under the diagonal is what it kept; above it, sites yet to come."
)
_MOST_PICTURED = 10

Results = Mapping[str, Any]


def _columns(results: Results, arm: Results) -> list[str]:
    return [*arm["sites"], *(f"{name} (unseen)" for name in results["unseen"])]


def metric_text(value: float | None, score: str, metric: str = "") -> str:
    return "n/a" if value is None else f"{value * (1 if metric == 'forgetting_points' else SCORES[score][1]):.2f}"


def mean_text(found: Results, score: str, metric: str = "") -> str:
    reach = found["interval"] and found["interval"][1] - found["mean"]
    return metric_text(found["mean"], score, metric) + (
        "" if reach is None else f" ± {metric_text(reach, score, metric)}"
    )


def score_table(results: Results, score: str, metrics: Sequence[str] = tuple(METRICS)) -> list[list[Any]]:
    names = [*results["sites"], *results["unseen"]]
    table: list[list[Any]] = [["Method", "Seeds", *_columns(results, results), *(METRICS[m] for m in metrics)]]
    for arm in results["summaries"]:
        own = arm["scores"][score]
        final = (mean_text(own["final"][name], score) for name in names)
        table.append(
            [arm["method"], len(arm["seeds"]), *final, *(mean_text(own["metrics"][m], score, m) for m in metrics)]
        )
    return table


def _matrices(results: Results, score: str) -> list[Picture]:
    _, factor, number_format, higher = SCORES[score]
    arms = results["summaries"][:_MOST_PICTURED]
    matrices = factor * np.array([arm["scores"][score]["matrix"] for arm in arms], dtype=float)
    limits = (np.nanmin(matrices), np.nanmax(matrices)) if np.isfinite(matrices).any() else None
    style = (("trained up to", "tested on"), number_format, limits, higher)
    return [
        Picture.exportable(figures.heat_map(matrix, arm["sites"], _columns(results, arm), *style), arm["method"])
        for arm, matrix in zip(arms, matrices, strict=True)
    ]


def sweep_figures(results: Results, score: str) -> dict[str, Figure]:
    """For each arm that sweeps one key, its final scores against that key."""
    families: dict[tuple[str, str], list[Results]] = {}
    for arm in results["summaries"]:
        if len(swept := [key for key in arm["arm"]["swept"] if key != "reverse"]) == 1:
            families.setdefault((arm["arm"]["family"] + ", reversed" * arm["arm"]["reverse"], *swept), []).append(arm)  # type: ignore[arg-type]
    found, (title, factor, _, _) = {}, SCORES[score]
    for (family, key), arms in families.items():
        places = range(len(arms))
        means = {
            n: [arm["scores"][score]["final"][n]["mean"] for arm in arms] for n in arms[0]["scores"][score]["final"]
        }
        lines = {name: (places, (factor * np.array(own, dtype=float)).tolist()) for name, own in means.items()}
        found[family] = figures.curves(lines, key, title)
        found[family].axes[0].set_xticks(places, [figures.literal(str(arm["arm"]["swept"][key])) for arm in arms])
    return found


def sections(results: Results) -> list[Section]:
    arms, found = results["summaries"], []
    who = f"{results['folds']} folds of patients" if results["folds"] else f"{results['split']} patients"
    for score in arms[0]["scores"]:
        sweeps = [
            Picture.exportable(figure, f"Sweep of {name}") for name, figure in sweep_figures(results, score).items()
        ]
        pictures = [*sweeps, *_matrices(results, score)]
        found.append(Section(f"{SCORES[score][0]} on {who}", _EXPLANATION, score_table(results, score), pictures))
    if tests := results["comparisons"]:
        table = [["Site", "First", "Second", "First's mean", "Second's mean", "p"]]
        table += [[test["site"], *test["methods"], *test["means"], test["wilcoxon_p"]] for test in tests]
        text = f"Wilcoxon's signed-rank test over patients, on {tests[0]['paired_on'].replace('_', ' ')}, uncorrected."
        found.append(Section("The final models compared", text, table))
    steps = [f"After step {number}" for number in range(1, len(results["sites"]) + 1)]
    sizes = [[arm["method"], *(f"{size:.1f}" for size in arm["megabytes"])] for arm in arms]
    found.append(Section("Storage", "The model folder, in MB.", [["Method", *steps], *sizes]))
    if findings := [
        [run["method"], run["seed"], number, *finding]
        for run in results["runs"]
        for number, step in enumerate(run["training"], start=1)
        for finding in step["findings"].items()
        if not finding[0].startswith("Val ")
    ]:
        found.append(Section("Findings", table=[["Method", "Seed", "Step", "Figure", "Value"], *findings]))
    first_runs = [
        next(run for run in results["runs"] if run["method"] == arm["method"]) for arm in arms[:_MOST_PICTURED]
    ]
    for number in range(len(steps)):
        histories = {
            run["method"]: next(iter(run["training"][number]["trainers"].values()))["history"] for run in first_runs
        }
        found.append(Section(f"Learning curves of step {number + 1}", pictures=learning_curves(histories)))
    return found


def example_sections(results: Results, examples: Mapping[str, Sequence[Results]]) -> list[Section]:
    """`examples` holds each arm's sections as its first run stored them."""
    return [
        Section(**{**section, "pictures": [Picture(**picture) for picture in section["pictures"]]})
        for arm in results["summaries"][:_MOST_PICTURED]
        for section in examples[arm["method"]]
    ]


def as_text(results: Results) -> str:
    """Each arm's first matrix, as a mean over the seeds."""
    lines = ["", "The data is synthetic."] if results["synthetic"] else []
    for arm in results["summaries"]:
        columns, (score, own) = _columns(results, arm), next(iter(arm["scores"].items()))
        width = 2 + max(len("trained up to"), *map(len, columns))
        rows = zip(arm["sites"], own["matrix"], strict=True)
        table = [["trained up to", *columns], *([site, *(metric_text(v, score) for v in row)] for site, row in rows)]
        lines += ["", f"{SCORES[score][0]}: {arm['method']}, seeds {arm['seeds']}"]
        lines += ["".join(cell.rjust(width) for cell in row) for row in table]
        mean, forgetting = (mean_text(own["metrics"][m], score, m) for m in ("final_mean", "forgetting_points"))
        lines.append(f"Final mean {mean}, forgetting {forgetting} points")
    return "\n".join([*lines, ""])
