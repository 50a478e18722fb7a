"""The standard sequences of sites, on their test patients."""

import json
from typing import Any

from scripts.phantoms import BREAST, CARDIAC, GENERATOR, run_bundle

from .measuring import Bench

STANDARD = {
    CARDIAC: (("cardiac/siemens-1", "cardiac/philips-2", "cardiac/acdc"), "cardiac/philips-3"),
    BREAST: (("mammo/rsna-49", "mammo/cdd-cesm", "mammo/rsna-pale"), "mammo/rsna-inverted"),
}
_KEPT_SCORES = ("kappa_interval", "bias_grades", "rank_correlation", "dice_lv", "dice_myo", "dice_rv")


def _experiment(bench: Bench, bundle: str) -> dict[str, Any]:
    sites, unseen = STANDARD[bundle]
    keys: dict[str, Any] = {"sites": [str(bench.data / site) for site in sites], "unseen": [str(bench.data / unseen)]}
    return run_bundle(bundle, "experiment", output_dir=bench.work / bundle, **keys)


def _brief(results: dict[str, Any]) -> dict[str, Any]:
    """Without the curves and each patient's scores."""
    runs = [
        {key: run[key] for key in ("method", "seed", "matrices")}
        | {"scores": [[{k: cell[k] for k in _KEPT_SCORES if k in cell} for cell in row] for row in run["scores"]]}
        for run in results["runs"]
    ]
    return {**results, "runs": runs}


def cardiac(bench: Bench) -> dict[str, Any]:
    return _brief(_experiment(bench, CARDIAC))


def breast(bench: Bench) -> dict[str, Any]:
    return _brief(_experiment(bench, BREAST))


def final_cardiac_model(bench: Bench, method: str, step: int = -1) -> Any:
    run = next(run for run in _experiment(bench, CARDIAC)["runs"] if run["method"] == method)
    return bench.work / CARDIAC / run["training"][step]["model"]


def generator(bench: Bench) -> dict[str, Any]:
    """The styles that `paper` stored, each against its own site's test patients."""
    model = final_cardiac_model(bench, "paper")
    lineage, figures = json.loads((model / "lineage.json").read_bytes()), {}
    for site, step in zip(STANDARD[CARDIAC][0], lineage["steps"], strict=True):
        keys: dict[str, Any] = {"dataset_dir": bench.data / site, "model_dir": model, "styles": step["site"]}
        scores = run_bundle(GENERATOR, "evaluate", output_dir=bench.work / "styles" / site, **keys)
        size = (model / (lineage["styles"][step["site"]] or "generator.pt")).stat().st_size / 1e6
        figures[site] = {
            "megabytes": size,
            "real": scores["real"],
            "painted": scores["styles"][step["site"]],
            "audit": step["audit"],
        }
    return {"styles": figures}
