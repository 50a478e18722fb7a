"""Dice and HD95 for each structure of each volume."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from statistics import fmean
from typing import Self

import numpy as np
from torch import Tensor

from ...engine.scorer import Cells, Scorer
from ...evaluation.noninferiority import PairedSummary
from ...evaluation.scores import Score, Summary
from ...reports.page import Picture, Section
from .masks import centre_of, window
from .overlap import Spacing, dice, hd95_mm
from .sheets import as_bytes, as_shown, sheet

DICE = Score("dice", "Dice (%)")
HD95 = Score("hd95_mm", "HD95 (mm)", factor=1, higher_is_better=False, limits=(0, np.inf))
PREVIEW_SIDE = 144
_PREVIEW_MM = 170


@dataclass(frozen=True)
class Preview:
    """A few slices through the structures, ready for a sheet."""

    image: np.ndarray
    predicted: np.ndarray
    true: np.ndarray

    @classmethod
    def of(cls, image: Tensor, predicted: Tensor, true: Tensor, pixel_mm: float) -> "Preview":
        filled = true.flatten(1).any(1).nonzero().flatten().tolist()
        chosen = [filled[round(share * (len(filled) - 1))] for share in (0.1, 0.5, 0.9)]
        centre, size = centre_of(true), round(_PREVIEW_MM / pixel_mm)
        grey, *masks = (window(volume[chosen], centre, size) for volume in (image - image.min(), predicted, true))
        shape = (len(chosen), PREVIEW_SIDE, PREVIEW_SIDE)
        return cls(as_bytes(grey[None], shape), *(as_shown(mask, shape) for mask in masks))

    def picture(self, caption: str) -> Picture:
        count, masks = len(self.image), np.concatenate([self.true, self.predicted])
        titles = [title if not place else "" for title in ("label", "model") for place in range(count)]
        return sheet(np.concatenate([self.image] * 2), masks, titles, count, caption)


class OverlapScorer[Item, Prediction](Scorer[Item, Prediction]):
    """`structures` are label values by the names of their columns. `distances` adds HD95, which costs more."""

    paired_column = "dice"
    colour_key = ""

    def __init__(self, structures: Mapping[str, int], distances: bool = True) -> None:
        super().__init__()
        self.structures, self._scores = structures, [DICE, HD95] if distances else [DICE]

    def reset(self) -> None:
        super().reset()
        self.previews: list[Preview] = []

    @property
    def names(self) -> list[str]:
        """Of all that has a column."""
        return list(self.structures)

    def measure(self, score: Score, predicted: Tensor, true: Tensor, spacing: Spacing) -> float:
        return dice(predicted, true) if score is DICE else hd95_mm(predicted, true, spacing)

    def overlaps(self, mask: Tensor, label: Tensor, spacing: Spacing, scored: Iterable[str]) -> Cells:
        """A row's cells. With no structure to score, the masks agree that there is none."""
        cells: Cells = {"missed": 0}
        for name in (scored := list(scored)):
            predicted, true = mask == self.structures[name], label == self.structures[name]
            cells |= {f"{score.name}_{name}": self.measure(score, predicted, true, spacing) for score in self._scores}
            cells["missed"] += bool(true.any() and not predicted.any())
        for score in self._scores:
            values = [cells[f"{score.name}_{name}"] for name in scored]
            cells[score.name] = float(np.mean(values)) if values else float(score.higher_is_better)
        return {key: cells[key] for key in (*chain(*map(self._columns, self._scores)), "missed") if key in cells}

    def absorb(self, other: Self) -> None:
        super().absorb(other)
        self.previews += other.previews

    def curve_scores(self) -> dict[str, float]:
        return {"dice": fmean(row["dice"] for row in self.rows)}

    def summary(self) -> Summary:
        """None for a structure that was never drawn."""
        found: Cells = {"patients": len({row["patient"] for row in self.rows}), "volumes": len(self.rows)}
        for column in (column for score in self._scores for column in self._columns(score)):
            values = [row[column] for row in self.rows if column in row]
            found[column] = fmean(values) if values else None
        found["missed_structures"] = sum(row["missed"] for row in self.rows)
        return Summary(**found | {"flagged_volumes": sum(bool(row["qc"]) for row in self.rows)})

    def _columns(self, score: Score) -> list[str]:
        return [score.name, *(f"{score.name}_{name}" for name in self.names)]

    def gains_over(self, old: Self) -> dict[str, PairedSummary | None]:
        """In points."""
        earlier = old.by_patient()
        gains = [100 * (new - earlier[patient]) for patient, new in self.by_patient().items()]
        return {"dice": PairedSummary.of_gains(gains)}

    def sections(self, subject: str) -> list[Section]:
        summary, table = self.summary(), [["Score", "Mean", *(name.upper() for name in self.names)]]
        table += [[s.title.removesuffix(" (%)"), *(summary[name] for name in self._columns(s))] for s in self._scores]
        text = (
            f"{summary['volumes']} images of {summary['patients']} patients, each scored whole. Missed "
            f"structures: {summary['missed_structures']}. Each counts as Dice 0, with the image's diagonal as HD95."
        )
        ranked, pictures = sorted(zip(self.rows, self.previews, strict=True), key=lambda pair: -pair[0]["dice"]), []
        for rank, (row, preview) in (("Best", ranked[0]), ("Median", ranked[len(ranked) // 2]), ("Worst", ranked[-1])):
            caption = f"{rank}: {row['patient']} {row.get('phase', '')}".rstrip() + f", Dice {row['dice']:.3f}."
            pictures.append(preview.picture(caption))
        return [Section(f"Scores on {subject}", f"{text} {self.colour_key}", table, pictures)]
