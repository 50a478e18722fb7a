"""The standard sequences of sites, on their test patients."""

import json
from typing import Any

from common.shipped import BREAST, CARDIAC, GENERATOR
from scripts.phantoms import run_bundle

from .experiments import RECIPES, STANDARD, brief, sharing_steps, standard_sites
from .measuring import Bench

_OF_RESNET = ["finetune", "paper", "joint_once", "first_site_only"]
_SEEDS = [0, 1, 2]


def _experiment(bench: Bench, bundle: str, **keys: Any) -> dict[str, Any]:
    return run_bundle(
        bundle, "experiment", output_dir=bench.work / bundle, **standard_sites(bench, bundle), **keys
    ).model_dump(mode="json")


def breast(bench: Bench) -> dict[str, Any]:
    return brief(_experiment(bench, BREAST, methods=_OF_RESNET, seeds=_SEEDS, val_interval=20, exact_importance=True))


def _breast_folds(bench: Bench, name: str, **keys: Any) -> dict[str, Any]:
    """Every patient is scored once, by a model that did not train on them."""
    keys |= {**standard_sites(bench, BREAST), "folds": 3}
    return brief(sharing_steps(bench, BREAST, name, "folds", RECIPES / "breast-short.yaml", **keys))


def breast_folds(bench: Bench) -> dict[str, Any]:
    return _breast_folds(bench, "breast-short", methods=_OF_RESNET, exact_importance=True)


def layer_importance(bench: Bench) -> dict[str, Any]:
    """What EWC loses when its importances are stored by layer."""
    variants = [
        {"name": name, "method": "paper", "exact_importance": name == "by weight"} for name in ("by layer", "by weight")
    ]
    return _breast_folds(bench, "layer-importance", methods=variants)


def _starter_scores(bench: Bench, bundle: str) -> dict[str, Any]:
    sites, unseen = STANDARD[bundle]
    scores = {
        site.partition("/")[2]: run_bundle(
            bundle, "evaluate", dataset_dir=bench.data / site, output_dir=bench.work / "starter" / site
        ).scores.model_dump(exclude_unset=True)
        for site in (*sites, unseen)
    }
    return {"sites": scores}


def starter(bench: Bench) -> dict[str, Any]:
    return _starter_scores(bench, CARDIAC)


def density_starter(bench: Bench) -> dict[str, Any]:
    return _starter_scores(bench, BREAST)


def final_cardiac_model(bench: Bench, method: str, step: int = -1) -> Any:
    runs = _experiment(bench, CARDIAC, methods=[method])["runs"]
    run = next(run for run in runs if (run["method"], run["seed"]) == (method, 0))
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
