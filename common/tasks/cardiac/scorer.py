"""Overlap, and the agreement of volumes and function with the labels'."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from ...engine.scorer import Cells
from ...evaluation.noninferiority import PairedSummary
from ...evaluation.scores import Summary
from ...flags import Flag, qc_cells
from ...reports import figures
from ...reports.page import Picture, Section
from ..segmentation.masks import Masks
from ..segmentation.scorer import OverlapScorer, Preview
from .flags import Fault
from .measuring.agreement import bland_altman, ejection_errors, paired_figures
from .measuring.quality import mask_flags
from .measuring.study import MeasuredStudy
from .measuring.support import coverage_faults
from .measuring.volumetry import volumes_ml
from .pages import CONTOUR_KEY, FIGURE_TITLES
from .reading.label_order import STRUCTURES
from .reading.scans import Scan, phase_of

_LEAST_PLOTTED = 3
"""Studies. Fewer show no spread."""


def _volumes(scan: Scan, segmentation: Masks) -> tuple[dict[str, float], list[Flag]]:
    """The row's volumes as inference reports them, and why any are withheld. In a cine, the model picks ED and ES."""
    assert scan.label is not None
    whole, phase = scan.cine or scan, phase_of(scan.case)
    # Whether a figure is left out of the comparison is judged on the label, so that no model can escape it.
    if faults := whole.volume.faults or coverage_faults(scan.label.numpy(), scan.volume, systole=phase != "ED"):
        return {}, faults
    study = MeasuredStudy.of([(whole, segmentation)])
    own = study.ends[phase].volumes if phase in study.ends else study.curve[scan.frame]
    found = {"": own, "label_": volumes_ml(scan.label[0].numpy(), scan.volume)}
    cells = {f"{prefix}{name}_ml": ml for prefix, volumes in found.items() for name, ml in volumes.items()}
    return cells, study.withheld


class CardiacScorer(OverlapScorer[Scan, Masks]):
    colour_key = CONTOUR_KEY

    def __init__(self, distances: bool = True) -> None:
        super().__init__(STRUCTURES, distances)

    def add(self, scan: Scan, found: Masks) -> None:
        assert scan.label is not None
        mask, confidence, case = found.masks[scan.frame], found.confidence[scan.frame], scan.case
        row: Cells = {"patient": case.patient, "study": case.row["study"], "phase": phase_of(case)}
        row["image"] = case.row["image"]
        row |= self.overlaps(mask, scan.label[0], scan.volume.spacing, scan.drawn)
        self.previews.append(Preview.of(scan.image[0], mask, scan.label[0], scan.volume.spacing[1]))
        volumes, withheld = _volumes(scan, found)
        flags = [Fault.WITHHELD(causes=withheld)] if withheld else []
        flags += mask_flags(mask.numpy(), scan.volume.spacing[0], confidence, row["phase"] == "ED")
        self.rows.append({**row, **volumes, "withheld": bool(withheld), "confidence": confidence, **qc_cells(flags)})

    def summary(self) -> Summary:
        function = {name: bland_altman(pairs) for name, pairs in paired_figures(self.rows).items()}
        return super().summary().model_copy(update={"function": function})

    def gains_over(self, old: Self) -> dict[str, PairedSummary | None]:
        """Also in points of absolute error in the LV ejection fraction."""
        earlier = ejection_errors(old.rows)
        gains = [earlier[patient] - error for patient, error in ejection_errors(self.rows).items()]
        return super().gains_over(old) | {"lv_ef_error": PairedSummary.of_gains(gains) if gains else None}

    def sections(self, subject: str) -> list[Section]:
        return [*super().sections(subject), *_function_sections(self.rows)]


def _function_sections(rows: Sequence[Cells]) -> list[Section]:
    pairs = paired_figures(rows)
    if not pairs:
        return []
    table: list[list[object]] = [["Figure", "Studies", "Missed", "Mean absolute error", "Bias", "95 % limits"]]
    panels = {}
    for name in (name for name in FIGURE_TITLES if name in pairs):
        *counts, error, bias, limits = bland_altman(pairs[name]).values()
        reach = limits and "{:+.1f} to {:+.1f}".format(*limits)
        table.append([FIGURE_TITLES[name], *counts, f"{error:.1f}", f"{bias:+.1f}", reach])
        panels[FIGURE_TITLES[name]] = np.nan_to_num(np.array(pairs[name], dtype=float)), bias, limits or []
    caption = "Bland-Altman plots: model less label, against their mean."
    pictures = (
        [Picture.of(figures.bland_altman(panels), caption)] if max(map(len, pairs.values())) >= _LEAST_PLOTTED else []
    )
    return [Section("Volumes and function", "A figure that the model could not give counts as 0.", table, pictures)]
