"""nnU-Net 2d with its own plan. Its learning rate falls to zero over the time that it is given."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch

from .clock import train_for

_DATASET = "Dataset001_Heart"


def _command(name: str, *arguments: object) -> float:
    started = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name(f"nnUNetv2_{name}"), *map(str, arguments)], check=True)
    return round(time.perf_counter() - started, 1)


def _lay_out(job: dict[str, Any]) -> None:
    work, cores = Path(job["work"]), len(os.sched_getaffinity(0))
    os.environ.update({f"nnUNet_{name}": str(work / name) for name in ("raw", "preprocessed", "results")})
    os.environ.update(nnUNet_def_n_proc=str(cores))
    raw = work / "raw" / _DATASET
    for folder in ("imagesTr", "labelsTr", "imagesTs"):
        (raw / folder).mkdir(parents=True, exist_ok=True)
    for number, (image, label) in enumerate(job["train"]):
        shutil.copyfile(image, raw / f"imagesTr/{number}_0000.nii.gz")
        shutil.copyfile(label, raw / f"labelsTr/{number}.nii.gz")
    for image in map(Path, job["test"]):
        shutil.copyfile(image, raw / "imagesTs" / image.name.replace(".nii", "_0000.nii"))
    labels = {"background": 0, "first": 1, "second": 2, "third": 3}
    about = {"channel_names": {"0": "MR"}, "labels": labels, "numTraining": len(job["train"]), "file_ending": ".nii.gz"}
    (raw / "dataset.json").write_text(json.dumps(about))


def _predict(job: dict[str, Any], minute: float) -> float:
    """With its fastest settings: one fold, no mirroring, no overlap, and no worker processes."""
    work = Path(job["work"])
    files = ("-i", work / "raw" / _DATASET / "imagesTs", "-o", work / str(minute), "-chk", f"{minute}.pth")
    fastest = ("--disable_tta", "--disable_progress_bar", "-step_size", 1, "-npp", 0, "-nps", 0)
    return _command("predict", *files, "-d", 1, "-c", "2d", "-f", "all", "-device", job["device"], *fastest)


def run(job: dict[str, Any]) -> dict[str, Any]:
    _lay_out(job)
    if job.get("predict_only"):
        return {"seconds": _predict(job, job["minutes"][-1])}
    _command("plan_and_preprocess", "-d", 1, "-c", "2d", "-np", 1, "-npfp", 1)
    if job["device"] == "cpu":
        os.environ.update(nnUNet_n_proc_DA="0")  # its workers would compete with the network for the same cores
    from nnunetv2.run.run_training import get_trainer_from_args  # it reads the environment as it is imported

    trainer = get_trainer_from_args(_DATASET, "2d", "all", device=torch.device(job["device"]))
    trainer.on_train_start()
    trainer.network.train()

    def step(spent: float) -> int:
        trainer.lr_scheduler.step(spent * trainer.num_epochs)
        trainer.train_step(next(trainer.dataloader_train))
        return trainer.batch_size

    marks = train_for(job, step, lambda minute: trainer.save_checkpoint(f"{trainer.output_folder}/{minute}.pth"))
    trainer.on_train_end()
    for minute in job["minutes"]:
        _predict(job, minute)
    return {"curve": marks}
