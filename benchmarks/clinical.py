"""A trained cardiac model on hospital files: Sunnybrook in four forms, ACDC's test patients, and long batches."""

import random
import shutil
from pathlib import Path
from statistics import fmean, median
from typing import Any

import nibabel as nib
import numpy as np
import pydicom

from common.io.results import write_csv
from common.shipped import CARDIAC
from common.tasks.cardiac.measuring.agreement import ejection_errors
from scripts.phantoms import run_bundle

from .measuring import Bench, command, rows
from .sequences import final_cardiac_model

_GOOD_DICE = 0.9
_SHORT_UPDATE: dict[str, Any] = {
    "method": "distillation+weight_averaging",
    "averaging_share": 0.5,
    "update_epochs": 16,
    "update_learning_rate": 0.0003,
}
_STUDY = "formats/sunnybrook/SCD0000301/dicom"


def _start(bench: Bench, name: str, step: int = -1) -> tuple[Path, Path]:
    """The distilled model of the standard sequence, and an empty folder."""
    shutil.rmtree(bench.work / name, ignore_errors=True)
    return final_cardiac_model(bench, "guarded_distillation+weight_averaging", step), bench.work / name


def copy_study(source: Path, folder: Path, patient: str, series_per_slice: bool = False) -> Path:
    """With shuffled, meaningless names."""
    folder.mkdir(parents=True, exist_ok=True)
    files = sorted(source.glob("*.dcm"))
    for file, name in zip(files, random.Random(0).sample(range(10**6), len(files)), strict=True):
        image = pydicom.dcmread(file)
        image.PatientID = patient
        if series_per_slice:
            image.SeriesNumber = 100 - (image.InstanceNumber - 1) // image.CardiacNumberOfImages
            image.SeriesInstanceUID = f"1.2.3.{image.SeriesNumber}"
        image.save_as(folder / str(name))
    return folder


def sunnybrook(bench: Bench) -> dict[str, Any]:
    source, (model, work) = bench.data / _STUDY, _start(bench, "sunnybrook")
    figures = {"as_exported": command(CARDIAC, "inference", work / "as_exported", dataset_dir=source, model_dir=model)}
    forms = {
        "shuffled": copy_study(source, work / "in/shuffled", "A"),
        "series_per_slice": copy_study(source, work / "in/split", "A", series_per_slice=True),
        "nifti": next((work / "as_exported").rglob("cine.nii.gz")),
    }
    for name, folder in forms.items():
        run_bundle(CARDIAC, "inference", dataset_dir=folder, model_dir=model, output_dir=work / name)
    columns = ("ed_phase", "es_phase", "lv_edv_ml", "lv_esv_ml", "lv_ef_percent", "qc")
    found = {name: rows(work / name / "measurements.csv")[0] for name in ("as_exported", *forms)}
    return {
        name: {**figures.get(name, {}), **{column: row[column] for column in columns}} for name, row in found.items()
    }


def batches(bench: Bench) -> dict[str, Any]:
    source, (model, work) = bench.data / _STUDY, _start(bench, "batches")
    figures = {}
    for count in (10, 100):
        for number in range(count):
            copy_study(source, work / "in" / str(number), f"P{number}")
        figures[str(count)] = command(
            CARDIAC, "inference", work / str(count), dataset_dir=work / "in", model_dir=model, mirrors=1
        )
    shutil.rmtree(work)
    return figures


def acdc_function(bench: Bench) -> dict[str, Any]:
    site, (model, work) = bench.data / "cardiac/acdc", _start(bench, "acdc-function")
    evaluated = run_bundle(CARDIAC, "evaluate", dataset_dir=site, model_dir=model, output_dir=work)
    ranked = sorted(evaluated.scorer.rows, key=lambda row: row["dice"])
    errors = sorted(ejection_errors(ranked).values())
    groups = {
        "five_worst": ranked[:5],
        "others": ranked[5:],
        "good": [r for r in ranked if r["dice"] >= _GOOD_DICE],
    }
    flagged = {name: f"{sum(bool(row['qc']) for row in own)} of {len(own)}" for name, own in groups.items()}
    return {
        "function": evaluated.scores["function"],
        "ef_error": {"median": median(errors), "largest": errors[-1], "mean_of_the_rest": fmean(errors[:-1])},
        "flagged": flagged,
        "worst_dice": [row["dice"] for row in ranked[:5]],
    }


def undrawn_rv(bench: Bench) -> dict[str, Any]:
    """RV Dice after an update on philips-2 with its right ventricles erased."""
    data, (first_model, work) = bench.data, _start(bench, "undrawn-rv", step=0)
    source, site = data / "cardiac/philips-2", work / "site"
    site.mkdir(parents=True)
    table = [{**row, "image": str(source / row["image"]), "structures": "lv myo"} for row in rows(source / "cases.csv")]
    for row in table:
        label: Any = nib.load(source / row["label"])
        nib.save(nib.Nifti1Image(np.asarray(label.dataobj) % 3, label.affine), site / row["label"])
    write_csv(site / "cases.csv", table)
    update = bench.train(CARDIAC, "undrawn-rv/update", dataset_dir=site, model_dir=first_model, **_SHORT_UPDATE)

    def dice(model: Path, tested: str) -> float:
        keys: dict[str, Any] = {
            "dataset_dir": data / "cardiac" / tested,
            "model_dir": model,
            "output_dir": work / "scores",
        }
        return run_bundle(CARDIAC, "evaluate", **keys).scores["dice_rv"]

    models = {"before": first_model, "after": work / "update"}
    sites = ("siemens-1", "philips-2")
    return {"update": update, **{name: {site: dice(model, site) for site in sites} for name, model in models.items()}}
