"""A trained cardiac model on hospital files: Sunnybrook in four forms, ACDC's test patients, and long batches."""

import argparse
import csv
import random
import shutil
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pydicom

from common.reports.files import write_csv
from scripts.phantoms import CARDIAC, run_bundle

from .measuring import command, save

_GOOD_DICE = 0.9


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _copy_study(source: Path, folder: Path, patient: str, series_per_slice: bool = False) -> Path:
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


def sunnybrook(source: Path, model: Path, work: Path) -> dict[str, Any]:
    figures = {"as_exported": command(CARDIAC, "inference", work / "as_exported", dataset_dir=source, model_dir=model)}
    forms = {
        "shuffled": _copy_study(source, work / "in/shuffled", "A"),
        "series_per_slice": _copy_study(source, work / "in/split", "A", series_per_slice=True),
        "nifti": next((work / "as_exported").rglob("cine.nii.gz")),
    }
    for name, folder in forms.items():
        run_bundle(CARDIAC, "inference", dataset_dir=folder, model_dir=model, output_dir=work / name)
    columns = ("ed_phase", "es_phase", "lv_edv_ml", "lv_esv_ml", "lv_ef_percent", "qc")
    found = {name: _rows(work / name / "measurements.csv")[0] for name in ("as_exported", *forms)}
    return {
        name: {**figures.get(name, {}), **{column: row[column] for column in columns}} for name, row in found.items()
    }


def batches(source: Path, model: Path, work: Path) -> dict[str, Any]:
    figures = {}
    for count in (10, 100):
        for number in range(count):
            _copy_study(source, work / "in" / str(number), f"P{number}")
        figures[str(count)] = command(CARDIAC, "inference", work / str(count), dataset_dir=work / "in", model_dir=model)
    shutil.rmtree(work)
    return figures


def acdc(site: Path, model: Path, work: Path) -> dict[str, Any]:
    scores = run_bundle(CARDIAC, "evaluate", dataset_dir=site, model_dir=model, output_dir=work).scores
    ranked = sorted(_rows(work / "per_case.csv"), key=lambda row: float(row["dice"]))
    groups = {
        "five_worst": ranked[:5],
        "others": ranked[5:],
        "good": [r for r in ranked if float(r["dice"]) >= _GOOD_DICE],
    }
    flagged = {name: f"{sum(bool(row['qc']) for row in rows)} of {len(rows)}" for name, rows in groups.items()}
    return {
        "function": scores["function"],
        "flagged": flagged,
        "worst_dice": [float(row["dice"]) for row in ranked[:5]],
    }


def undrawn_rv(data: Path, first_model: Path, work: Path) -> dict[str, Any]:
    """RV Dice after an update on philips-2 with its right ventricles erased."""
    source, site = data / "cardiac/philips-2", work / "site"
    site.mkdir(parents=True)
    table = [
        {**row, "image": str(source / row["image"]), "structures": "lv myo"} for row in _rows(source / "cases.csv")
    ]
    for row in table:
        label: Any = nib.load(source / row["label"])
        nib.save(nib.Nifti1Image(np.asarray(label.dataobj) % 3, label.affine), site / row["label"])
    write_csv(site / "cases.csv", table)
    models = {"before": first_model}
    for method in ("finetune", "default"):
        keys = {"dataset_dir": site, "model_dir": first_model, "method": method}
        models[method] = run_bundle(CARDIAC, "train", output_dir=work / method, **keys).model_dir
    return {
        name: {
            tested: run_bundle(
                CARDIAC, "evaluate", dataset_dir=data / "cardiac" / tested, model_dir=model, output_dir=work / "scores"
            ).scores["dice_rv"]
            for tested in ("siemens-1", "philips-2")
        }
        for name, model in models.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["sunnybrook", "batches", "acdc", "undrawn_rv"])
    for name in ("data", "model", "work"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    study = arguments.data / "formats/sunnybrook/SCD0000301/dicom"
    measure, source = {
        "sunnybrook": (sunnybrook, study),
        "batches": (batches, study),
        "acdc": (acdc, arguments.data / "cardiac/acdc"),
        "undrawn_rv": (undrawn_rv, arguments.data),
    }[arguments.part]
    save(arguments.part, measure(source.resolve(), arguments.model, arguments.work / arguments.part))


if __name__ == "__main__":
    main()
