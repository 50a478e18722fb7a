"""The results page's tables, from experiments' result files."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from common.evaluation.noninferiority import PairedSummary
from common.experiment import records
from common.experiment.report import score_table
from common.reports.export import markdown
from common.reports.scores import metric_text
from common.tasks.breast.digits import Digits
from common.tasks.breast.task import BreastDensity
from common.tasks.cardiac.task import Cardiac

from .claims import CLAIMS, Results

SCORES = {score.name: score for task in (Cardiac, BreastDensity, Digits) for score in task.scores}


def typed(results: Results) -> records.Results:
    """A result file keeps only some of each run."""
    return records.Results.model_validate({**results, "runs": []})


def _p(value: float) -> str:
    return "under 0.001" if value < 0.001 else f"{value:.3f}"


def finals(results: Results, score: str, metrics: Sequence[str], title: str = "Method") -> str:
    header, *rows = ([name, *cells] for name, _, *cells in score_table(typed(results), SCORES[score], metrics))
    if score == "kappa" and len(rows) == len(results["runs"]):  # one seed each
        for row, variant, run in zip(rows, results["summaries"], results["runs"], strict=True):
            for site, cell in zip(variant["sites"] + results["unseen"], run["scores"], strict=True):
                place = 1 + (results["sites"] + results["unseen"]).index(site)
                row[place] = "{} ({:.2f} to {:.2f})".format(row[place], *cell["kappa_interval"])
    return markdown([[title, *header[1:]], *rows])


def matrices(results: Results, score: str) -> str:
    rows = [
        [variant["method"], site, *(metric_text(value, SCORES[score]) for value in row)]
        for variant in results["summaries"]
        for site, row in zip(variant["sites"], variant["scores"][score]["matrix"], strict=True)
    ]
    return markdown([["Method", "After", *results["sites"], *results["unseen"]], *rows])


def whitening(results: Results) -> str:
    rows = [
        [run["method"], f"{100 * fmean(run['findings'].values() or [0]):.1f}"]
        + [metric_text(found["mean"], SCORES["dice"]) for found in variant["scores"]["dice"]["final"].values()]
        for variant, run in zip(results["summaries"], results["runs"], strict=True)
    ]
    return markdown([["Variant", "Suppressed (%)", *results["sites"]], *rows])


def families(results: Results) -> dict[str, list[Results]]:
    found: dict[str, list[Results]] = {}
    for variant in results["summaries"]:
        found.setdefault(variant["arm"]["family"], []).append(variant)
    return found


def sweep(results: Results, score: str, key: str) -> str:
    def cell(variant: Results) -> str:
        return ", ".join(
            metric_text(found["mean"], SCORES[score]) for found in variant["scores"][score]["final"].values()
        )

    variants = families(results)
    values = [f"{variant['arm']['swept'][key]:g}" for variant in next(iter(variants.values()))]
    return markdown([[key, *values], *([name, *map(cell, own)] for name, own in variants.items())])


def claims(found: Mapping[str, Results], paper: str, unit: str) -> str:
    rows = []
    for claim in (claim for claim in CLAIMS[paper] if claim.part in found):
        rival, gain, p, verdict = claim.judged(found[claim.part])
        rows.append([claim.text, f"{gain:+.2f}: {claim.better} against {rival}", _p(p), verdict])
    return markdown([["Claim", unit, "p", "On our data"], *rows])


def best_attack(sites: Results) -> float:
    return max(auc for site in sites.values() for auc in site["attacks"].values())


def breast_targets(density: Results, times: Results) -> Iterator[tuple[str, str, bool]]:
    def each(values: Mapping[str, float], form: str = ".2f") -> str:
        return ", ".join(f"{site} {value:{form}}" for site, value in values.items())

    folds, left_out = density["folds"], density["left_out"]
    mean, test = fmean(site["kappa"] for site in folds.values()), density["test"]["rsna-49"]["kappa"]
    yield "Breast: mean kappa of 0.55 or more, by cross-validation", f"{mean:.3f}", mean >= 0.55
    yield "Kappa of 0.45 or more on cdd-cesm", f"{folds['cdd-cesm']['kappa']:.3f}", folds["cdd-cesm"]["kappa"] >= 0.45
    gaps = {site: folds[site]["kappa"] - density["pooled"][site]["kappa"] for site in folds}
    yield "At most 0.02 below pooling, at any site", each(gaps, "+.3f"), min(gaps.values()) >= -0.02
    yield "Kappa of 0.67 or more on the test patients of rsna-49", f"{test:.3f}", test >= 0.67
    yield "No membership attack above an AUC of 0.65", f"{best_attack(folds):.2f}", best_attack(folds) <= 0.65
    flagged = {name: site["no_labels"]["flagged"] for name, site in left_out.items()}
    yield "A site that was left out is flagged", each(flagged, ".0%"), min(flagged.values()) > 0.5
    for key, least, title in (("no_labels", 0.4, "with no labels"), ("few", 0.55, "after twenty graded studies")):
        kappas = {name: site[key]["kappa"] for name, site in left_out.items() if key in site}
        yield f"Kappa of {least:.2f} or more there, {title}", each(kappas), min(kappas.values()) >= least
    flagged = {name: site["flagged"] for name, site in folds.items()}
    yield "At most 5 % flagged at a trained site", each(flagged, ".1%"), max(flagged.values()) <= 0.05
    ours, resnet = (times[method]["first"]["seconds"] for method in ("default", "gentle"))
    yield "A first site in half the time of a ResNet's", f"{ours:.0f} s against {resnet:.0f} s", ours <= resnet / 2


def gain(own: Sequence[float], others: Sequence[float]) -> str:
    """In points, paired over the images."""
    found = PairedSummary.of_gains([100 * (one - other) for one, other in zip(own, others, strict=True)])
    return f"{found.gain:+.1f} ± {found.standard_error:.1f}"
