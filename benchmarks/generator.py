"""The shipped generator, tested directly: can a segmenter read its pictures, and can one learn from them alone?"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from common.batch import Batch
from common.engine.augmentation import RandomGeometry
from common.folder.model_folder import ModelFolder
from common.reports.figures import image_grid
from common.shipped import CARDIAC, GENERATOR, STARTER
from common.tasks.cardiac.task import Cardiac
from common.tasks.segmentation.replay.style_bank import load_styles
from scripts.phantoms import run_bundle

from .measuring import DEVICE, RESULTS, Bench

_SITE = "cardiac/acdc"
_EPOCHS = 40
_SHOWN = 8


class _Painted:
    """A `geometry` that cuts as `real` does, and then puts a fresh painting in place of each image, as replay does."""

    def __init__(self, real: RandomGeometry) -> None:
        self.real, self.size, self.depth = real, real.size, real.depth
        folder = ModelFolder(STARTER)
        (self.generator,) = load_styles(folder, Cardiac().build(folder, "generator").to(DEVICE)).values()

    def paint(self, label: Tensor) -> Tensor:
        return self.generator(self.generator.condition(label.to(DEVICE)))

    def __call__(self, batch: Batch) -> Batch:
        batch = self.real(batch)
        return replace(batch, image=self.paint(batch.label))


def _taught(bench: Bench, name: str, **keys: Any) -> dict[str, float]:
    site, output = {"dataset_dir": bench.data / _SITE}, bench.work / "generator" / name
    if not (output / "models").exists():
        keys |= {"from_scratch": True, "method": "finetune", "first_epochs": _EPOCHS, "val_interval": _EPOCHS}
        run_bundle(CARDIAC, "train", output_dir=output, **site, **keys)
    scores = run_bundle(CARDIAC, "evaluate", model_dir=output, output_dir=output / "test", **site).scores
    return {column: scores[column] for column in ("dice", "dice_lv", "dice_myo", "dice_rv")}


def _draw(bench: Bench) -> None:
    torch.manual_seed(0)
    preprocessing = (task := Cardiac()).build(ModelFolder(STARTER), "preprocessing")
    samples = task.labelled(task.site(str(bench.data / _SITE)), "test", preprocessing).samples
    painted = _Painted(RandomGeometry(preprocessing.size))
    batch = painted.real(samples.take(torch.randperm(len(samples))[:_SHOWN]))
    rows = {"real": batch.image, "painted": painted.paint(batch.label), "again": painted.paint(batch.label)}
    grid = image_grid({title: images[:, 0].cpu().numpy() for title, images in rows.items()})
    grid.savefig(RESULTS / DEVICE / "figures/painted.jpg", dpi=110)


def generator(bench: Bench) -> dict[str, Any]:
    keys: dict[str, Any] = {"dataset_dir": bench.data / _SITE, "model_dir": STARTER}
    read = run_bundle(GENERATOR, "evaluate", output_dir=bench.work / "generator/read", **keys)
    _draw(bench)
    painting = {"train#dataloader#geometry": {"_target_": f"{__name__}._Painted", "real": "@geometry"}}
    return {
        "model": (lineage := ModelFolder(STARTER).lineage).hash,
        "audit": lineage.steps[-1].model_dump()["audit"],
        "read": {"real": read["real"], "painted": read["styles"]["acdc"]},
        "epochs": _EPOCHS,
        "taught": {"real": _taught(bench, "real"), "painted": _taught(bench, "painted", **painting)},
    }
