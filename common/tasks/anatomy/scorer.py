"""Dice, HD95 and surface Dice for each class of each image."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...engine.scorer import Cells
from ...errors import InputError
from ...evaluation.scores import Score, Summary
from ...flags import qc_cells
from ...io.tables import listed
from ..segmentation.overlap import Spacing, surface_dice
from ..segmentation.scorer import DICE, HD95, PREVIEW_SIDE, OverlapScorer, Preview
from .inferer import Segmented
from .measuring import Sizes
from .overlays import colour_key, shown, slices_through
from .plan import Plan
from .reading.classes import class_name, column_name
from .reading.labelled import Scan

HD95_PIXELS = replace(HD95, name="hd95_px", title="HD95 (pixels)")
SURFACE_DICE = Score("surface_dice", "Surface Dice (%)")


class AnatomyScorer(OverlapScorer[Scan, Segmented]):
    """A class that neither the label map nor the mask has is not scored for that image.

    Args:
        tolerance: of the surface Dice, in mm or in a picture's pixels.
        regions: label values that are also scored as one, by a name. They do not count in the mean.
    """

    def __init__(
        self,
        classes: Sequence[str],
        preprocessing: Plan,
        distances: bool = True,
        tolerance: float = 2.0,
        regions: Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        super().__init__({column_name(name): number for number, name in enumerate(classes) if number}, distances)
        self.classes, self.plan, self.tolerance, self.colour_key = (
            classes,
            preprocessing,
            tolerance,
            colour_key(classes),
        )
        if distances:
            self._scores = [DICE, HD95 if preprocessing.volumes else HD95_PIXELS, SURFACE_DICE]
        if not (isinstance(tolerance, int | float) and tolerance > 0):
            raise InputError(f"surface_tolerance is {tolerance!r}. Use a number above 0.")
        self._regions, values = dict[str, list[int]](), list(preprocessing.label_values)
        for name, own in (regions if isinstance(regions, Mapping) else {"regions": None} if regions else {}).items():
            if not listed(own) or not set(listed(own)) <= set(values[1:]) or column_name(name) in self.structures:
                raise InputError(
                    f"""regions: give each a new name and some of {values[1:]}, as in "{{'disc':[1,2]}}"."""
                )
            self._regions[column_name(class_name(name))] = [values.index(value) for value in listed(own)]

    @property
    def names(self) -> list[str]:
        return [*self.structures, *self._regions]

    def measure(self, score: Score, predicted: Tensor, true: Tensor, spacing: Spacing) -> float:
        if len(true) == 1:  # or every pixel would lie on the surface
            predicted, true, spacing = predicted[0], true[0], spacing[1:]
        if score is SURFACE_DICE:
            return surface_dice(predicted, true, spacing, self.tolerance)
        return super().measure(score, predicted, true, spacing)

    def add(self, scan: Scan, found: Segmented) -> None:
        assert scan.label is not None
        mask, label, spacing = found.mask, scan.label, scan.source.spacing
        # A site that does not draw a class shows it as background.
        mask = mask * torch.isin(mask, torch.tensor(list(scan.drawn), dtype=mask.dtype))
        scored = [name for name, number in self.structures.items() if ((mask == number) | (label == number)).any()]
        row: Cells = {"patient": scan.case.patient, "image": scan.case.row["image"]}
        row |= self.overlaps(mask, label, spacing, scored)
        for name, numbers in self._regions.items():
            pair = [torch.isin(each, torch.tensor(numbers, dtype=each.dtype)) for each in (mask, label)]
            if set(numbers) <= scan.drawn and (pair[0] | pair[1]).any():
                row |= {
                    f"{score.name}_{name}": self.measure(score, pair[0], pair[1], spacing) for score in self._scores
                }
        if scan.source.faults:
            row = {key: cell for key, cell in row.items() if not key.startswith((HD95.name, SURFACE_DICE.name))}
        self.rows.append(row | qc_cells(Sizes.of(scan.source, found, self.classes, self.plan).flags))
        self.previews.append(Preview(*shown(scan, self.plan, slices_through(label, 3), PREVIEW_SIDE, mask, label)))

    def summary(self) -> Summary:
        """Pictures have no millimetres."""
        return Summary(**{HD95.name: None, **super().summary().model_dump()})
