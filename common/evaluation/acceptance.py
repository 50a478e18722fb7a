"""From the sites' `scores.json` files to a verdict for each site."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..state.lineage import Lineage
from ..state.schemas import SCORES, read_json
from .matrix import matrix_metrics
from .noninferiority import FAILED, INCONCLUSIVE, NOT_EVALUATED, PASSED, PairedSummary, noninferiority

WORST_FIRST = (FAILED, NOT_EVALUATED, INCONCLUSIVE, PASSED)
MAIN_SCORE = {"segmenter": "dice", "classifier": "kappa"}


@dataclass(frozen=True)
class Stage:
    """The network after one site. Adding a generator changes a folder's hash but not the network."""

    site: str
    hashes: list[str]


def stages(lineage: Lineage) -> list[Stage]:
    hashes = [*(step["parent"] for step in lineage.steps[1:]), lineage.hash]
    found: list[Stage] = []
    for step, digest in zip(lineage.steps, hashes, strict=True):
        if step["trained"] == lineage.model or not found:
            found.append(Stage(step["site"], []))
        found[-1].hashes.append(digest)
    return found


class Acceptance:
    """
    Args:
        margins: for each paired score, the loss that is just too much.
        baseline: the hash of the model to hold the new one against; None for the one before it.
        expected: sites that must report, beside those in the lineage.
        excused: sites in the lineage that need not report. If one does, it is judged like any other.
    """

    def __init__(
        self,
        lineage: Lineage,
        margins: Mapping[str, float],
        baseline: str | None = None,
        expected: Sequence[str] = (),
        excused: Sequence[str] = (),
    ) -> None:
        self.lineage, self.margins, self.stages = lineage, margins, stages(lineage)
        self.score = MAIN_SCORE[lineage.model]
        self._rows = {digest: row for row, stage in enumerate(self.stages) for digest in stage.hashes}
        self._new = len(self.stages) - 1
        self._old = self._new - 1 if baseline is None else self._rows.get(baseline, -1)
        if not 0 <= self._old < self._new:
            raise InputError("There is no earlier model to compare with. model_dir must be an update of baseline_dir.")
        own = (step["site"] for step in lineage.steps if step["trained"] == lineage.model and "counts" in step)
        self._trained = {site.casefold(): site for site in own}
        self._sites = {**{site.casefold(): site for site in expected}, **self._trained}
        if unknown := [site for site in excused if site.casefold() not in self._trained]:
            raise InputError(
                f"excused: the lineage has no site {unknown[0]}. It has {', '.join(self._trained.values())}."
            )
        self._excused = [self._trained[site.casefold()] for site in excused]
        self._cells: dict[tuple[int, str], float | None] = {}
        self._paired: dict[str, tuple[Path, dict[str, Any]]] = {}

    def add(self, path: Path) -> None:
        scores = read_json(path, SCORES, "scores")
        if not scores["site"]:
            raise InputError(f"{path} names no site. Have evaluate run again with --site_name.")
        key, baseline = scores["site"].casefold(), scores.get("baseline")
        for each in filter(None, (scores, baseline)):
            if each["model"] not in self._rows or self.score not in each:
                raise InputError(f"{path} holds scores for another model ({each['model'][:12]}). Ask for new ones.")
        if key in self._trained and scores["split"] in ("train", "all"):
            raise InputError(f"{path} scores patients that the model trained on. Ask for the test split.")
        site = self._sites.setdefault(key, scores["site"])
        for each in filter(None, (scores, baseline)):
            self._cells[self._rows[each["model"]], site] = each[self.score]
        if baseline and (self._rows[baseline["model"]], self._rows[scores["model"]]) == (self._old, self._new):
            earlier, same = self._paired.setdefault(site, (path, scores))
            if json.dumps(same) != json.dumps(scores):
                raise InputError(f"{earlier} and {path} both speak for {site}, and differ. Keep one.")

    def result(self) -> dict[str, Any]:
        sites = list(dict.fromkeys([*self._trained.values(), *self._sites.values()]))
        excused = [site for site in self._excused if all(column != site for _, column in self._cells)]
        if not (verdicts := [self._judge(site) for site in sites if site not in excused]):
            raise InputError("excused names every site, and none has sent scores. There is nothing to judge.")
        matrix = [[self._cells.get((row, site)) for site in sites] for row in range(len(self.stages))]
        steps = [stage.site for stage in self.stages]
        return {
            "model": self.lineage.hash,
            "baseline": self.stages[self._old].hashes[-1],
            "verdict": min((site["verdict"] for site in verdicts), key=WORST_FIRST.index),
            "sites": verdicts,
            "excused": excused,
            "columns": sites,
            "score": self.score,
            "steps": steps,
            "matrix": matrix,
            # The summaries assume one new site at each step.
            "metrics": asdict(matrix_metrics(matrix)) if steps == sites[: len(steps)] else None,
        }

    def _judge(self, site: str) -> dict[str, Any]:
        result = {"site": site, "new": site == self.stages[-1].site, "tests": {}}
        if site not in self._paired:
            sent = any(column == site for _, column in self._cells)
            reason = "its scores do not pair the new model with the old one" if sent else "it sent no scores"
            return {**result, "verdict": NOT_EVALUATED, "reason": reason}
        tests = {}
        for name, summary in self._paired[site][1]["paired"].items():
            if summary:
                verdict = noninferiority(PairedSummary(**summary), self.margins[name])
                tests[name] = {**summary, "margin": self.margins[name], **asdict(verdict)}
        verdicts = [test["verdict"] for test in tests.values()]
        if self.score not in tests:
            verdicts.append(INCONCLUSIVE)
            result["reason"] = f"{self.score} is undefined on its patients"
        return {**result, "tests": tests, "verdict": min(verdicts, key=WORST_FIRST.index)}
