"""Trains, updates and infers with every method on the GPU, on phantoms, and compares the results with the CPU's."""

import argparse
import platform
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import loky
import nibabel as nib
import numpy as np
import torch

from common import command_line
from common.io.read_ahead import worker_pool
from common.shipped import ANATOMY, BREAST, BUNDLES, CARDIAC, GENERATOR
from common.tasks.anatomy.phantom import write_volume_sites
from common.workflows.bundle import Bundle

from .phantoms import SETTINGS, WRITE_SITES, run_quick
from .require_gpu import require_gpu

# Each device has its own random numbers, so two trainings agree only as two seeds would.
_SCORES = {CARDIAC: ("dice", 0.01, 0.08), BREAST: ("kappa", 0.1, 0.3), ANATOMY: ("dice", 0.01, 0.08)}
"""The score, and how far it may differ for the same weights, and between two trainings."""


@dataclass(frozen=True)
class Outcome:
    bundle: str
    method: str
    images_per_second: float
    peak_megabytes: float
    score: float
    """Trained and scored on the device."""
    same_weights_on_cpu: float
    trained_on_cpu: float

    @property
    def agrees(self) -> bool:
        _, same_weights, retrained = _SCORES[self.bundle]
        return (
            abs(self.score - self.same_weights_on_cpu) <= same_weights
            and abs(self.score - self.trained_on_cpu) <= retrained
        )


def every_method(bundle: str) -> list[str]:
    """The named methods, and each other one that none of them uses."""
    config = Bundle(BUNDLES / bundle).workflows["train"]
    used = {name for names in config["method_presets"].values() for name in names}
    return [*config["method_presets"], *(name for name in config["method_library"] if name not in used)]


def _run(bundle: str, workflow: str, device: str, folder: Path, **keys: Any) -> Any:
    return run_quick(bundle, workflow, device=device, output_dir=tempfile.mkdtemp(dir=folder), **keys)


def _score(bundle: str, device: str, folder: Path, model: Path, **keys: Any) -> float:
    return _run(bundle, "evaluate", device, folder, model_dir=model, **keys).scores[_SCORES[bundle][0]]


def _score_of_cpu_update(bundle: str, folder: Path, parent: Path, method: str, **keys: Any) -> float:
    update = _run(bundle, "train", "cpu", folder, model_dir=parent, method=method, **keys)
    return _score(bundle, "cpu", folder, update.model_dir, **keys)


def check_bundle(
    bundle: str, device: str, folder: Path, methods: list[str], cpus: Executor, in_3d: bool = False, **keys: Any
) -> Iterator[Outcome]:
    """Both devices update one first model. The CPU's side takes far longer, so `cpus` runs it until it is read."""
    first, second, _ = map(str, (write_volume_sites if in_3d else WRITE_SITES[bundle])(folder / "sites"))
    on_gpu = torch.device(device).type == "cuda"
    # One first step stores the state that every method needs.
    stateful = "+".join(method for method in methods if method != "dropout") or "finetune"
    start = _run(bundle, "train", device, folder, dataset_dir=first, from_scratch=True, method=stateful, **keys)
    keys = {**keys, "dataset_dir": second}
    references = [cpus.submit(_score_of_cpu_update, bundle, folder, start.model_dir, name, **keys) for name in methods]
    measured = []
    for method in methods:
        if on_gpu:
            torch.cuda.reset_peak_memory_stats()
        update = _run(bundle, "train", device, folder, model_dir=start.model_dir, method=method, **keys)
        _run(bundle, "inference", device, folder, model_dir=update.model_dir, **keys)
        peak = torch.cuda.max_memory_allocated() / 2**20 if on_gpu else float("nan")
        speed = next(iter(update.trainers.values())).images_per_second
        on_cpu = cpus.submit(_score, bundle, "cpu", folder, update.model_dir, **keys)
        measured.append((speed, peak, _score(bundle, device, folder, update.model_dir, **keys), on_cpu))
    return (
        Outcome(bundle, method + " in 3-D" * in_3d, speed, peak, score, on_cpu.result(), reference.result())
        for method, (speed, peak, score, on_cpu), reference in zip(methods, measured, references, strict=True)
    )


def check_generator(device: str, folder: Path, **keys: Any) -> float:
    """The difference in mean grey level between the same generator's volumes on the device and on the CPU."""
    first, second, _ = map(str, WRITE_SITES[CARDIAC](folder / "sites", (2, 1, 1)))
    base = run_quick(
        GENERATOR, "train", dataset_dir=first, from_scratch=True, device=device, output_dir=folder / "1", **keys
    )
    both = run_quick(
        GENERATOR, "train", dataset_dir=second, model_dir=base.model_dir, device=device, output_dir=folder / "2", **keys
    )
    levels = []
    for number, painter in enumerate((device, "cpu")):
        output = folder / f"painted-{number}"
        run_quick(
            GENERATOR, "inference", dataset_dir=first, model_dir=both.model_dir, device=painter, output_dir=output
        )
        levels.append(np.mean([nib.load(file).get_fdata().mean() for file in output.glob("*.nii.gz")]))  # type: ignore[attr-defined]
    return float(abs(levels[0] - levels[1]))


def main(flags: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu only shows that the check runs in this environment")
    parser.add_argument("--backbone", help="DINOv2's model.safetensors, where the hub cannot be reached")
    parser.add_argument("--methods", nargs="+", help="by default all")
    arguments = parser.parse_args(flags)
    if (device := arguments.device) != "cpu":
        require_gpu()
    methods = {b: [m for m in every_method(b) if m in (arguments.methods or [m])] for b in _SCORES}
    if unknown := set(arguments.methods or ()).difference(*methods.values()):
        parser.error(f"there is no method {unknown.pop()}")
    cpus = worker_pool(max(loky.cpu_count() - 2, 1), threads=1)
    command_line.tune_process()
    torch.set_num_threads(2)
    with tempfile.TemporaryDirectory() as folder, cpus:
        of_resnet = [method for method in methods[BREAST] if method != "default"]
        groups = [
            (CARDIAC, methods[CARDIAC], {}),
            (ANATOMY, methods[ANATOMY], SETTINGS[ANATOMY]),
            (ANATOMY, [m for m in methods[ANATOMY] if m in ("default", "ewc")], {**SETTINGS[ANATOMY], "in_3d": True}),
            (BREAST, of_resnet, {**SETTINGS[BREAST], "strict_keys": False}),
            (BREAST, [method for method in methods[BREAST] if method == "default"], {"backbone": arguments.backbone}),
        ]
        begun = [
            check_bundle(bundle, device, Path(folder, str(number)), own, cpus, **keys)
            for number, (bundle, own, keys) in enumerate(groups)
            if own
        ]
        grey_difference = check_generator(device, Path(folder, GENERATOR))
        outcomes = [outcome for group in begun for outcome in group]
    name = "The CPU, so no GPU was checked" if device == "cpu" else torch.cuda.get_device_name(device)
    print(f"\n{name}; Python {platform.python_version()}, torch {torch.__version__}")
    print(f"{'bundle':34}{'method':21}{'images/s':>9}{'peak MB':>9}{'GPU':>7}{'on CPU':>8}{'CPU-trained':>13}")
    for o in outcomes:
        verdict = "ok" if o.agrees else "DIFFERS"
        speed = f"{o.bundle:34}{o.method:21}{o.images_per_second:9.0f}{o.peak_megabytes:9.0f}"
        print(f"{speed}{o.score:7.3f}{o.same_weights_on_cpu:8.3f}{o.trained_on_cpu:13.3f}  {verdict}")
    print(f"{GENERATOR}: mean grey levels differ by {grey_difference:.4f}")
    if not (all(outcome.agrees for outcome in outcomes) and grey_difference < 0.02):
        sys.exit("The GPU's results differ from the CPU's.")


if __name__ == "__main__":
    main()
