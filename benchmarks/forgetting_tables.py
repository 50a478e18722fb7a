"""The results page's tables on forgetting. Dice is in points, and a figure is a mean over the seeds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from common.evaluation.matrix import matrix_metrics
from common.reports.export import markdown

from .claims import Results
from .forgetting import JOINT, SEEDS, SEQUENCES

type Target = tuple[str, str, bool]

_BELOW_JOINT = {"cardiac": 0.3, "prostate": 1.0, "prostate_reversed": 1.0, "fundus": 0.3}
_LEAST_DICE = {"cardiac": (90, 87, 88), "fundus": (90, 90, 90)}


@dataclass(frozen=True)
class Runs:
    """One method's, on one sequence."""

    each: list[Results]

    @property
    def matrix(self) -> np.ndarray:
        return 100 * np.mean([run["matrix"] for run in self.each], 0)

    @property
    def final(self) -> np.ndarray:
        return self.matrix[-1, : len(self.matrix)]

    @property
    def forgetting(self) -> float:
        return fmean(matrix_metrics(run["matrix"]).forgetting_points or 0 for run in self.each)

    @property
    def worst_loss(self) -> float:
        return matrix_metrics(self.matrix).worst_final_drop or 0

    @property
    def left_out(self) -> tuple[float, float]:
        """The first and the last model's Dice at an unseen site. Without one, that is the last site before its step."""
        steps, columns = self.matrix.shape
        return self.matrix[0, -1], self.matrix[-1 if columns > steps else -2, -1]


def _methods(results: Results, *needed: str) -> dict[str, Runs]:
    """With `needed`, only those methods on their common seeds, or none."""
    runs = {method: results["runs"][method] for method in needed or SEEDS if results["runs"].get(method)}
    seeds = set.intersection(*(set(runs.get(method, ())) for method in needed)) if needed else None
    chosen = {method: [run for s, run in own.items() if seeds is None or s in seeds] for method, own in runs.items()}
    return {method: Runs(each) for method, each in chosen.items() if each}


def measured(found: Mapping[str, Results]) -> dict[str, Results]:
    return {each.name: found[key] for each in SEQUENCES if (key := f"forgetting_{each.name}") in found}


def sequence_table(results: Results) -> str:
    names = [site.partition("/")[2] for site in results["sites"]]
    rows = [["Method", "Seeds", "Rate", *names, "Mean", "Forgetting", "Worst loss", "Left out"]]
    for method, runs in _methods(results).items():
        dice = [f"{value:.1f}" for value in (*runs.final, runs.final.mean())]
        lost = [f"{runs.forgetting:.2f}", f"{runs.worst_loss:.2f}", f"{runs.left_out[1]:.1f}"]
        rows.append(
            [method, str(len(runs.each)), str(runs.each[0]["rate"]), *dice, *([""] * 3 if method == JOINT else lost)]
        )
    return markdown(rows)


def headline_table(found: Mapping[str, Results]) -> str:
    """For the README."""
    methods = {"finetune": "`finetune`", "default": "`default`", JOINT: "Pooling all the images"}
    rows = [["Mean Dice at the end, and points forgotten", *methods.values()]]
    for name, results in measured(found).items():
        if own := _methods(results, *methods):
            cells = [f"{r.final.mean():.1f}" + f", {r.forgetting:.1f}" * (m != JOINT) for m, r in own.items()]
            rows.append([f"{name.replace('_', ', ').capitalize()}: {len(results['sites'])} sites", *cells])
    return markdown(rows).replace("\\`", "`")


def targets(name: str, results: Results) -> Iterator[Target]:
    if own := _methods(results, "default", "finetune", JOINT):
        ours, tuned, joint = own.values()
        yield "Forgetting of 0.2 or less", f"{ours.forgetting:.2f}", ours.forgetting <= 0.2
        yield "No site loses more than 0.5", f"{ours.worst_loss:.2f}", ours.worst_loss <= 0.5
        gap, most = joint.final.mean() - ours.final.mean(), _BELOW_JOINT[name]
        yield f"At most {most} below joint training", f"{-gap:+.2f}", gap <= most
        gap = tuned.final[-1] - ours.final[-1]
        yield "The newest site at most 0.5 below `finetune`", f"{-gap:+.2f}", gap <= 0.5
        if least := _LEAST_DICE.get(name):
            reached = ", ".join(f"{dice:.1f}" for dice in ours.final)
            yield f"The sites reach {', '.join(map(str, least))}", reached, bool((ours.final >= least).all())
        (first, last), rival = ours.left_out, tuned.left_out[1]
        reached = f"{last:.1f} against {first:.1f} and {rival:.1f}"
        yield (
            "A site left out is no worse than under the first model and `finetune`",
            reached,
            last >= max(first, rival),
        )
        added = max(np.diff(run["megabytes"]).max() for run in ours.each)
        yield "A site adds 2 MB or less", f"{added:.2f}", added <= 2
    if own := _methods(results, "paper", "finetune", "ewc", "lwf"):
        paper, tuned, *others = own.values()
        share = 1 - paper.forgetting / tuned.forgetting
        yield "`paper` prevents 75 % of the forgetting", f"{100 * share:.0f} %", share >= 0.75
        gain = paper.final.mean() - max(other.final.mean() for other in others)
        yield "`paper` ends above `ewc` and `lwf`", f"{gain:+.2f}", gain > 0
