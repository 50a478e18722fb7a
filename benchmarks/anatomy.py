"""`segmentation-incremental` on fundus pictures, prostates and hearts, with no setting but the folder."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import nibabel as nib
import numpy as np
import torch
from PIL import Image

from common.io.volumes import stem
from common.shipped import ANATOMY, BUNDLES
from common.tasks.segmentation.masks import largest_piece
from common.tasks.segmentation.overlap import dice
from common.workflows.bundle import Bundle

from .cardiac_peers import files
from .measuring import Bench, command

_NNUNET_MINUTES = (60,)
"""Its learning rate falls to zero, so it is at its best at the end."""
_WHOLE_SCHEDULE = Bundle(BUNDLES / ANATOMY).workflows["train"]["first_epochs"]


def _mask(path: Path | str) -> np.ndarray:
    if str(path).endswith(".png"):
        return np.asarray(Image.open(path))[None]
    return np.asarray(nib.load(path).dataobj, np.uint8)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Problem:
    """
    Args:
        regions: the label values of each thing that is scored.
        nnunet: its job, if it takes part. With its own batches it would take a few hundred steps an hour on a CPU.
    """

    name: str
    sites: Sequence[str]
    regions: Mapping[str, Sequence[int]]
    nnunet: Mapping[str, Any] = field(default_factory=dict)

    def files(self, bench: Bench, split: str) -> list[list[str]]:
        return [pair for site in self.sites for pair in files(bench.data / site, split)]

    def scores(self, bench: Bench, folder: Path, ending: str = "") -> dict[str, Any]:
        """Both sides' test masks are scored here, with the same benefit of keeping the largest piece."""
        each: dict[str, list[float]] = {name: [] for name in self.regions}
        for image, label in self.files(bench, "test"):
            (file,) = (path for path in folder.glob(f"{stem(Path(image))}{ending}.*") if path.suffix in (".png", ".gz"))
            pair = largest_piece(_mask(file)), _mask(label)
            for name, values in self.regions.items():
                found, true = (torch.tensor(np.isin(mask, values)) for mask in pair)
                each[name].append(dice(found, true))
        by_image = [fmean(own) for own in zip(*each.values(), strict=True)]
        return {"dice": fmean(by_image), "regions": {n: fmean(own) for n, own in each.items()}, "by_image": by_image}

    def ours(self, bench: Bench, epochs: int) -> dict[str, Any]:
        """A whole `train` command with a schedule of its own."""
        sites, model = [str(bench.data / site) for site in self.sites], bench.work / f"{self.name}-{epochs}"
        shorter = {} if epochs == _WHOLE_SCHEDULE else {"first_epochs": epochs}
        measured = bench.train(ANATOMY, model.name, dataset_dir=sites, from_scratch=True, **shorter)
        if not (record := model / "segmenting.json").exists():
            keys: dict[str, Any] = {"dataset_dir": sites, "model_dir": model, "where": {"split": "test"}}
            record.write_text(json.dumps(command(ANATOMY, "inference", model / "test", **keys)))
        plan = json.loads((model / "models/lineage.json").read_bytes())["components"]["preprocessing"]["arguments"]
        found = {
            "segmenting": json.loads(record.read_bytes()),
            "plan": plan,
            **self.scores(bench, model / "test", "_seg"),
        }
        return {"epochs": epochs, **measured, **found}

    def measured(self, bench: Bench) -> dict[str, Any]:
        if not self.nnunet:
            return {"ours": [self.ours(bench, _WHOLE_SCHEDULE)]}
        job: dict[str, Any] = {
            "train": self.files(bench, "train"),
            "test": [image for image, _ in self.files(bench, "test")],
        }
        folder = f"nnunet-{self.name}"
        marks = bench.peer("nnunet", folder, minutes=_NNUNET_MINUTES, best=True, **job, **self.nnunet)["curve"]
        return {
            "nnunet": [{**mark, **self.scores(bench, bench.work / folder / str(mark["minute"]))} for mark in marks],
            "nnunet_plan": self.nnunet["plan"],
            "ours": [self.ours(bench, epochs) for epochs in (_WHOLE_SCHEDULE // 4, _WHOLE_SCHEDULE)],
        }


FUNDUS = Problem(
    "fundus",
    ["fundus/refuge"],
    {"disc": [1, 2], "cup": [2]},
    {"channels": ["R", "G", "B"], "structures": 2, "plan": {"batch_size": 2, "patch_size": [192, 192]}},
)
PROSTATE = Problem(
    "prostate",
    [f"prostate/{name}" for name in ("runmc", "bidmc", "hk", "ucl")],
    {"gland": [1]},
    {"channels": ["MR"], "structures": 1, "plan": {"batch_size": 4, "patch_size": [64, 64]}},
)
HEART = Problem("heart", ["cardiac/acdc"], {"RV": [1], "myocardium": [2], "LV": [3]})


def anatomy_fundus(bench: Bench) -> dict[str, Any]:
    return FUNDUS.measured(bench)


def anatomy_prostate(bench: Bench) -> dict[str, Any]:
    return PROSTATE.measured(bench)


def anatomy_heart(bench: Bench) -> dict[str, Any]:
    return HEART.measured(bench)


PARTS = [anatomy_fundus, anatomy_prostate, anatomy_heart]
