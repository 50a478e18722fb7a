"""Time to accuracy on acdc, and segmenting its test volumes, beside a stock MONAI pipeline and nnU-Net."""

from pathlib import Path
from statistics import fmean
from typing import Any

import nibabel as nib
import numpy as np
import torch

from common.shipped import CARDIAC
from common.tasks.segmentation.masks import largest_piece
from common.tasks.segmentation.overlap import dice
from scripts.phantoms import run_bundle

from .measuring import Bench, command, rows

# nnU-Net takes minutes to segment the test set, so it is scored less often.
_PEER_MINUTES = {"stock_monai": (5, 10, 15, 20, 30, 40, 50, 60), "nnunet": (30, 60)}
_OUR_EPOCHS = (16, 48, 160)


def files(site: Path, split: str) -> list[list[str]]:
    table = rows(site / "cases.csv")
    return [[str(site / row["image"]), str(site / row["label"])] for row in table if row["split"] == split]


def _job(site: Path, peer: str) -> dict[str, Any]:
    test = [image for image, _ in files(site, "test")]
    about = {"channels": ["MR"], "structures": 3}
    return {"train": files(site, "train"), "test": test, "minutes": _PEER_MINUTES[peer], **about}


def _peer_dice(site: Path, folder: Path) -> dict[str, float]:
    """As `evaluate` scores, and with the same benefit of keeping the largest piece."""
    scores: dict[str, list[float]] = {"dice_rv": [], "dice_myo": [], "dice_lv": []}  # in acdc's order
    for image, label in files(site, "test"):
        mask, true = (np.asarray(nib.load(p).dataobj, np.uint8) for p in (folder / Path(image).name, label))  # type: ignore[attr-defined]
        mask = largest_piece(mask)
        for value, own in enumerate(scores.values(), start=1):
            own.append(dice(torch.tensor(mask == value), torch.tensor(true == value)))
    means = {name: fmean(own) for name, own in scores.items()}
    return {"dice": fmean(means.values()), **means}


def time_to_accuracy(bench: Bench) -> dict[str, Any]:
    """Each of our points is a whole `train` command with a schedule of its own."""
    site, curves = bench.data / "cardiac/acdc", {}
    for peer in _PEER_MINUTES:
        marks = bench.peer(peer, peer, **_job(site, peer))["curve"]
        curves[peer] = [{**m, **_peer_dice(site, bench.work / peer / str(m["minute"]))} for m in marks]
    curves["ours"] = []
    for epochs in _OUR_EPOCHS:
        measured = bench.train(CARDIAC, f"acdc-{epochs}", dataset_dir=site, from_scratch=True, max_epochs=epochs)
        model = bench.work / f"acdc-{epochs}"
        scores = run_bundle(CARDIAC, "evaluate", dataset_dir=site, model_dir=model, output_dir=model / "test").scores
        curves["ours"].append(
            {"epochs": epochs, **measured, **{k: v for k, v in scores.items() if k.startswith("dice")}}
        )
    return curves


def segmenting(bench: Bench) -> dict[str, Any]:
    """With the models of `time_to_accuracy`."""
    site, model = bench.data / "cardiac/acdc", bench.work / f"acdc-{_OUR_EPOCHS[-1]}"
    figures: dict[str, Any] = {"volumes": len(files(site, "test"))}
    figures["nnunet"] = bench.peer("nnunet", "nnunet", again=True, predict_only=True, **_job(site, "nnunet"))
    for name, settings in (("default", {}), ("fastest", {"mirrors": 1, "patient_pages": False})):
        keys: dict[str, Any] = {"dataset_dir": site, "model_dir": model, **settings}
        figures[name] = command(CARDIAC, "inference", model / name, where={"split": "test"}, **keys)
        figures[name]["dice"] = run_bundle(CARDIAC, "evaluate", output_dir=model / name, **keys).scores["dice"]
    return figures
