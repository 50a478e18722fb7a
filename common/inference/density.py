"""Grading a study, and the files that breast inference leaves."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from ..data.breast import Study
from ..data.files import Failed
from ..evaluation.density import prediction_cells
from ..reports.files import write_csv
from .writer import Writer

COLUMNS = ("patient", "study", "density", "p_a", "p_b", "p_c", "p_d", "images", "qc", "model", "views")


class StudyInferer:
    """The mean of the probabilities over a study's views."""

    def __call__(self, study: Study, network: Callable[[Tensor], Tensor]) -> Tensor:
        return network(study.image).double().softmax(1).mean(0).cpu()


class DensityWriter(Writer):
    def add(self, study: Study, probabilities: Tensor) -> None:
        row: dict[str, Any] = {"patient": study.case.patient, "study": study.views[0].study}
        row |= prediction_cells(probabilities)
        row |= {"images": len(study.views), "views": "; ".join(view.name for view in study.views if view.name)}
        self.record(row, [*study.unreadable, *study.left_out], failed=bool(study.unreadable))

    def fail(self, failed: Failed) -> None:
        self.record({"patient": failed.case.patient, "study": failed.study, "images": 0}, [failed.reason], failed=True)

    def close(self) -> None:
        write_csv(self.output / "predictions.csv", self.rows, COLUMNS)
