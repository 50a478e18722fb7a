"""The page on which a recipient decides whether to use an update."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import figures
from .experiment import METRICS, SCORES, metric_text
from .page import Picture, Section
from .scores import PAIRED_TITLES

NOTICE = "This page holds aggregates only, and no patient."

_METHOD = (
    "Each site compared the new model with the old one on the same patients. A test passes if a loss as large as "
    "the margin is ruled out at 5 %, and fails if a larger loss is shown. A site passes if all its tests do. "
    "A positive gain means that the new model is better."
)


def _remark(site: Mapping[str, Any]) -> str:
    remarks = [site["reason"]] if "reason" in site else []
    if site["new"] and site["tests"]:
        name, test = next(iter(site["tests"].items()))
        remarks.append(f"the new site: its gain in {PAIRED_TITLES[name]} is {test['gain']:+.2f}")
    if needed := [test["patients_needed"] for test in site["tests"].values() if test["patients_needed"]]:
        remarks.append(f"about {max(needed)} patients in all would settle it")
    return "; ".join(remarks)


def sections(result: Mapping[str, Any]) -> list[Section]:
    sites = result["sites"]
    verdicts = [["Site", "Verdict", "Remarks"], *([site["site"], site["verdict"], _remark(site)] for site in sites)]
    verdicts += [[site, "excused", "nothing is known of this site"] for site in result["excused"]]
    tests = [["Site", "Score", "Patients", "Gain", "Standard error", "Margin", "Verdict", "Patients to settle it"]]
    for site in sites:
        for name, test in site["tests"].items():
            figures_of_test = (test[key] for key in ("patients", "gain", "standard_error", "margin", "verdict"))
            tests.append([site["site"], PAIRED_TITLES[name], *figures_of_test, test["patients_needed"] or ""])
    title, factor, number_format, _ = SCORES[result["score"]]
    matrix, names = factor * np.array(result["matrix"], dtype=float), result["columns"]
    heat_map = figures.heat_map(matrix, result["steps"], names, ("trained up to", "tested on"), number_format)
    metrics = result["metrics"]
    summaries = (
        [list(METRICS.values()), [metric_text(metrics[m], result["score"], m) for m in METRICS]] if metrics else []
    )
    models = f"Model {result['model'][:12]} against its predecessor {result['baseline'][:12]}."
    return [
        Section("Verdicts", models, verdicts),
        Section("Tests", _METHOD, tests),
        Section("Train-test matrix", "n/a marks a score that no site sent.", summaries, [Picture.of(heat_map, title)]),
    ]
