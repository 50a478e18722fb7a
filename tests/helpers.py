"""Running workflows in-process, on networks small enough for a test."""

import csv
import json
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch

from common.errors import plain_errors
from common.evaluation.agreement import confusion_by_patient
from common.shipped import ANATOMY, BREAST, BUNDLES, CARDIAC, GENERATOR
from common.tasks.cardiac.preprocessing import CardiacPreprocessing
from common.tasks.cardiac.reading.deliveries import CardiacSite
from common.tasks.cardiac.reading.scans import LabelledScans
from common.tasks.cardiac.task import Cardiac
from scripts.phantoms import run_bundle

FORMAT_1 = Path(__file__).parent / "format-1"
SHARED = Path(__file__).parents[2] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real data in ../shared/data is absent")

_PREPROCESSING = {"preprocessing#spacing_mm": 3.2, "preprocessing#size": 48}
_GENERATOR = {"discriminator_def#width": 4, "discriminator_def#layers": 2, "generator_steps_per_epoch": 2}
_SHORT = {
    "max_epochs": 1,
    "steps_per_epoch": 3,
    "batch_size": 4,
    "val_interval": 1,
    "fisher_samples": 4,
    "autoencoder_epochs": 1,
}
SCHEDULES = {
    CARDIAC: {**_SHORT, "generator_steps_per_epoch": 2, "whitening_pairs": 4, "noise_generator_epochs": 1},
    BREAST: {**_SHORT, "strict_keys": False},
}
SCHEDULES[GENERATOR] = {"max_epochs": 1, "generator_steps_per_epoch": 2}
SCHEDULES[ANATOMY] = SCHEDULES[CARDIAC]
SMALL = {
    ANATOMY: {
        **_GENERATOR,
        "network_def#widths": [8, 16, 32],
        "generator_def#widths": [4, 8, 8],
        "noise_generator_def#widths": [8, 8, 4],
    },
    CARDIAC: {
        **_PREPROCESSING,
        **_GENERATOR,
        "network_def#widths": [8, 16, 32],
        "generator_def#widths": [4, 8, 8],
        "noise_generator_def#widths": [8, 8, 4],
    },
    GENERATOR: {**_PREPROCESSING, **_GENERATOR, "network_def#widths": [4, 8, 8]},
    BREAST: {
        "preprocessing#size": 48,
        "network_def#depth": 10,
        "network_def#widen_factor": 0.125,
        "pretrained": "none",
    },
}


def config(bundle, name):
    return str(BUNDLES / bundle / "configs" / name)


def run(bundle, workflow, preset=None, **keys):
    keys = {key: str(value) if isinstance(value, Path) else value for key, value in keys.items()}
    with plain_errors():
        result = run_bundle(bundle, workflow, *([preset] if preset else []), **keys)
    return result.model_dump(mode="json") if workflow in ("experiment", "accept") else result


def scans_of(folder, split="all", preprocessing=None, cines=False, **options):
    site = CardiacSite(str(folder), Cardiac.columns, **options)
    return LabelledScans(site, split, preprocessing or CardiacPreprocessing(3.2, 48), cines=cines)


def confusion(true, predicted):
    return confusion_by_patient(true, predicted, np.zeros(len(true)), 4)[0]


def train(bundle, site, output, model=None, **keys):
    start = {"model_dir": model} if model else {"from_scratch": True, **SMALL[bundle]}
    return run(bundle, "train", dataset_dir=site, output_dir=output, **{**SCHEDULES[bundle], **start, **keys}).model_dir


def rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_rows(path, table):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in table for key in row)))
        writer.writeheader()
        writer.writerows(table)


def copy_site(site, folder):
    return Path(shutil.copytree(site, folder / "site"))


def voxels(path):
    return np.asarray(nib.load(path).dataobj)


def change_volume(path, change):
    image = nib.load(path)
    nib.save(nib.Nifti1Image(change(np.asarray(image.dataobj)), image.affine), path)


def lineage(model):
    return json.loads((model / "lineage.json").read_text())


def plan_of(model):
    return lineage(model)["components"]["preprocessing"]["arguments"]


def tensors(model, name="model.pt"):
    return torch.load(model / name, weights_only=True)


def same_tensors(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
