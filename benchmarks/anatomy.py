"""`segmentation-incremental` on fundus pictures, prostates and hearts, and beside nnU-Net."""

from typing import Any

from .cardiac_peers import files
from .measuring import Bench

SITES = {
    "fundus": ["fundus/refuge"],
    "prostate": [f"prostate/{name}" for name in ("runmc", "bidmc", "hk", "ucl")],
    "heart": ["cardiac/acdc"],
}
# With its own batches, nnU-Net would take only a few hundred steps in an hour on a CPU.
_NNUNET = {
    "fundus": {"channels": ["R", "G", "B"], "structures": 2, "plan": {"batch_size": 2, "patch_size": [192, 192]}},
    "prostate": {"channels": ["MR"], "structures": 1, "plan": {"batch_size": 4}},
}
_NNUNET_MINUTES = (30, 60)


def _files(bench: Bench, task: str, split: str) -> list[list[str]]:
    return [pair for site in SITES[task] for pair in files(bench.data / site, split)]


def _nnunet(bench: Bench, task: str) -> dict[str, Any]:
    job = {"train": _files(bench, task, "train"), "test": [image for image, _ in _files(bench, task, "test")]}
    return bench.peer("nnunet", f"nnunet-{task}", minutes=_NNUNET_MINUTES, best=True, **job, **_NNUNET[task])
