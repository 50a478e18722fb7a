"""Both papers' experiments from the bundles' own presets, on shortened recipes and with one seed."""

import shutil
from typing import Any

import yaml

from common.shipped import BREAST, BUNDLES, CARDIAC, GENERATOR

from .experiments import RECIPES, STANDARD, brief, sharing_steps, standard_sites
from .measuring import DEVICE, RESULTS, Bench, command, rows

# With two sites, nothing ever replays the second one.
_NO_LAST_STYLE: dict[str, Any] = {"generator_epochs": "$@max_epochs if @from_scratch else 1"}


def _run(bench: Bench, bundle: str, name: str, preset: str, plain: bool = True, **keys: Any) -> dict[str, Any]:
    short = f"{bundle.partition('-')[0]}-short"
    presets = [f"experiments/{preset}.yaml", RECIPES / f"{short}.yaml", *["experiments/plain.yaml"] * plain]
    return brief(sharing_steps(bench, bundle, short + "-plain" * plain, name, *presets, **keys))  # type: ignore[arg-type]


def _keep_figures(bench: Bench, experiment: str, *names: str) -> None:
    (folder := RESULTS / DEVICE / "figures").mkdir(exist_ok=True)
    for name in names:
        (figure,) = (bench.work / experiment / "figures").glob(f"{name}-*.svg")
        shutil.copyfile(figure, folder / f"{name}.svg")


def _two_sites(bench: Bench, bundle: str) -> dict[str, Any]:
    return {"sites": standard_sites(bench, bundle)["sites"][:2]}


def _baselines() -> list[str]:
    preset = yaml.safe_load((BUNDLES / CARDIAC / "configs/experiments/methods.yaml").read_bytes())
    return [*preset["methods"], "first_site_only"]


def li_strengths(bench: Bench) -> dict[str, Any]:
    """On val patients, to choose the cardiac bundle's `ewc_lambda`."""
    methods = ["finetune", {"method": "ewc", "sweep": {"ewc_lambda": [0.01, 1, 100, 10_000]}}]
    keys = {**_two_sites(bench, CARDIAC), "methods": methods, "figures": [], "split": "val"}
    return _run(bench, CARDIAC, "strengths", "methods", **keys)


def li_single(bench: Bench) -> dict[str, Any]:
    # Of these sites only ACDC lets its images be shown.
    shown: dict[str, Any] = {"figures#0#sites": ["acdc"], "figures#1#sites": ["acdc"]}
    results = _run(bench, CARDIAC, "single", "methods", methods=_baselines(), **standard_sites(bench, CARDIAC), **shown)
    _keep_figures(bench, "cardiac-short-plain/single", "masks", "replay")
    return results


def li_augmented(bench: Bench) -> dict[str, Any]:
    methods = [method for method in _baselines() if method != "individual"]
    keys = {**_two_sites(bench, CARDIAC), "methods": methods, "figures": []}
    return _run(bench, CARDIAC, "augmented", "methods", plain=False, **_NO_LAST_STYLE, **keys)


def li_compound(bench: Bench) -> dict[str, Any]:
    first, *others = standard_sites(bench, CARDIAC)["sites"]
    return _run(bench, CARDIAC, "compound", "methods", sites=[first, others], methods=_baselines(), figures=[])


def li_clusters(bench: Bench) -> dict[str, Any]:
    return _run(bench, CARDIAC, "clusters", "clusters", **_NO_LAST_STYLE, **_two_sites(bench, CARDIAC))


def li_layers(bench: Bench) -> dict[str, Any]:
    return _run(bench, CARDIAC, "layers", "layers", **_NO_LAST_STYLE, **_two_sites(bench, CARDIAC))


def gupta_arms(bench: Bench) -> dict[str, Any]:
    results = _run(bench, BREAST, "arms", "arms", **_two_sites(bench, BREAST))
    _keep_figures(bench, "breast-short-plain/arms", "intensities", "activations", "features")
    return {**results, "activations": rows(bench.work / "breast-short-plain/arms/tables/activations.csv")}


def gupta_lambda(bench: Bench) -> dict[str, Any]:
    return _run(bench, BREAST, "lambda", "lambda", **_two_sites(bench, BREAST))


def gupta_supplement(bench: Bench) -> dict[str, Any]:
    return _run(bench, BREAST, "supplement", "supplement", **_two_sites(bench, BREAST))


def gupta_digits(bench: Bench) -> dict[str, Any]:
    keys: dict[str, Any] = {"first_epochs": 4, "update_epochs": 2, "val_interval": 4, "checkpoint_seconds": 600}
    preset = (BUNDLES / BREAST / "configs/experiments/digits.yaml").read_text()
    (shallow := bench.work / "digits.yaml").write_text(preset.replace("depth: 50", "depth: 18"))
    return brief(sharing_steps(bench, BREAST, "digits", "arms", shallow, **keys))


def paper_presets(bench: Bench) -> dict[str, Any]:
    """Two steps at a first site and two in an update, with each paper's own network and size."""
    few = {"max_epochs": 1, "generator_steps_per_epoch": 2}
    of_networks = {"method": "paper", "steps_per_epoch": 2, "fisher_samples": 8, "val_cases": 1}
    runs: dict[str, dict[str, Any]] = {
        CARDIAC: {**few, **of_networks, "whitening_pairs": 8},
        GENERATOR: few,
        BREAST: {"max_epochs": 1, **of_networks},
    }
    figures = {}
    for bundle, keys in runs.items():
        first, second, _ = (bench.data / site for site in STANDARD.get(bundle, STANDARD[CARDIAC])[0])
        shutil.rmtree(work := bench.work / "paper-presets" / bundle, ignore_errors=True)
        figures[bundle] = {
            "first": command(bundle, "train", work / "1", "paper.yaml", dataset_dir=first, from_scratch=True, **keys),
            "update": command(
                bundle, "train", work / "2", "paper.yaml", dataset_dir=second, model_dir=work / "1", **keys
            ),
            "megabytes": {file.name: file.stat().st_size / 1e6 for file in sorted(work.glob("2/models/*.pt"))},
        }
    return figures


PARTS = [
    *(li_strengths, li_single, li_augmented, li_compound, li_clusters, li_layers),
    *(gupta_arms, gupta_lambda, gupta_supplement, gupta_digits, paper_presets),
]
