"""nnU-Net 2d with its own plan, changed by the job's `plan`. Its learning rate falls to zero as time runs out."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from .clock import train_for

_DATASET = "Dataset001_Site"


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
    ending = ".nii.gz" if job["test"][0].endswith(".nii.gz") else ".png"

    def copy(source: str, name: str) -> None:
        """It reads no JPEG."""
        target = raw / f"{name}{ending}"
        shutil.copyfile(source, target) if source.endswith(ending) else Image.open(source).save(target)

    for number, (image, label) in enumerate(job["train"]):
        copy(image, f"imagesTr/{number}_0000")
        copy(label, f"labelsTr/{number}")
    for image in job["test"]:
        copy(image, f"imagesTs/{Path(image).name.partition('.')[0]}_0000")
    labels = {"background": 0, **{f"class {value}": value for value in range(1, job["structures"] + 1)}}
    about = {"channel_names": dict(enumerate(job["channels"])), "labels": labels, "numTraining": len(job["train"])}
    (raw / "dataset.json").write_text(json.dumps({**about, "file_ending": ending}))


def _predict(job: dict[str, Any], minute: float) -> float:
    """One fold, and no worker processes. Unless the job asks for its `best`, no mirroring and no overlap either."""
    work = Path(job["work"])
    files = ("-i", work / "raw" / _DATASET / "imagesTs", "-o", work / str(minute), "-chk", f"{minute}.pth")
    flags = (
        "--disable_progress_bar",
        "-npp",
        0,
        "-nps",
        0,
        *(() if job.get("best") else ("--disable_tta", "-step_size", 1)),
    )
    return _command("predict", *files, "-d", 1, "-c", "2d", "-f", "all", "-device", job["device"], *flags)


def run(job: dict[str, Any]) -> dict[str, Any]:
    _lay_out(job)
    if job.get("predict_only"):
        return {"seconds": _predict(job, job["minutes"][-1])}
    _command("plan_and_preprocess", "-d", 1, "-c", "2d", "-np", 1, "-npfp", 1)
    plans = json.loads((file := Path(job["work"], "preprocessed", _DATASET, "nnUNetPlans.json")).read_bytes())
    plans["configurations"]["2d"] |= job.get("plan", {})
    file.write_text(json.dumps(plans))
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
