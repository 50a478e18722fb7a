"""Mammograms in MONAI Label."""

import json
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

from scipy.stats import entropy

from ...engine.scorer import Cells
from ...errors import InputError, reading
from ...io.files import loose_case
from ...io.tables import Row
from ...labelling import LabellingTask
from ...shipped import BREAST, DENSITY_STARTER
from .grader import DensityGrader
from .reading.mammograms import PICTURE_SUFFIXES, read_mammogram
from .reading.preprocessing import found_breast
from .reading.studies import GRADES, grade_of
from .reading.views import view_of
from .task import BreastDensity

_grader = lru_cache(4)(DensityGrader)


class BreastLabelling(BreastDensity, LabellingTask):
    name, bundle, starter = "breast", BREAST, DENSITY_STARTER
    suffixes = (*PICTURE_SUFFIXES, ".dcm")
    offer = {  # noqa: RUF012
        "type": "classification",
        "dimension": 2,
        "description": "BI-RADS density of a mammogram",
        "labels": {letter: grade for grade, letter in enumerate(GRADES)},
    }

    def require_readable(self, image: Path) -> None:
        view = view_of(loose_case(image, image, ""))
        if view.left_out:
            raise InputError(f"The server takes only standard views, and not {view.left_out}.")
        found_breast(read_mammogram(image, least_side=256), image)

    def predict(self, model_dir: Path, image: Path, scratch: Path) -> tuple[None, Cells]:
        grade = (grader := _grader(model_dir, backbone=self.backbone)).grade(image)
        scores: list[Cells] = [{"idx": GRADES.index(g), "label": g, "score": p} for g, p in grade.probabilities.items()]
        scores.sort(key=lambda each: -each["score"])
        return None, {"model": grader.model_hash, **asdict(grade), "prediction": scores}

    def uncertainty(self, model_dir: Path, image: Path) -> float:
        grade = _grader(model_dir, backbone=self.backbone).grade(image)
        return float(entropy(list(grade.probabilities.values()), base=len(GRADES)))

    def accepted_label(self, image: Path, label: Path, info: Cells, scratch: Path) -> Path:
        (file := scratch.with_suffix(".json")).write_text(json.dumps({"density": _density(label)}))
        return file

    def rows(self, image: Path, label: Path) -> list[Cells]:
        return [{"image": image, "study": image.name, "density": _density(label)}]


def _density(label: Path) -> str:
    with reading(label, 'JSON such as {"density": "B"}'):
        grade = grade_of(Row("The label", {"density": str(json.loads(label.read_bytes())["density"]).strip()}))
    if grade is None:
        raise InputError("The label has no density. Give A to D, or go on to the next case.")
    return GRADES[grade]
