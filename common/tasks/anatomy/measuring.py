"""Each class's volume or area, and the reasons to doubt it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...flags import Flag
from .flags import Doubt, Fault
from .inferer import Segmented
from .plan import Plan
from .reading.images import Source, VolumeSource

UNITS = {"ml": "mL", "mm2": "mm²", "px": "pixels"}

_LEAST_CONFIDENCE = 0.7
_MOST_REMOVED = 0.2


@dataclass(frozen=True)
class Sizes:
    unit: str
    """`ml` for a volume, `mm2` for a single slice, and `px` for a picture."""
    values: dict[str, float | None]
    """By class. None where it is withheld."""
    flags: list[Flag]
    """Reasons to look before trusting the numbers. Where those are withheld, the first says why."""

    @classmethod
    def of(cls, source: Source, found: Segmented, names: Sequence[str], plan: Plan) -> "Sizes":
        if not isinstance(source, VolumeSource):
            unit, each = "px", 1.0
        elif source.shape[0] == 1:
            unit, each = "mm2", math.prod(source.spacing[1:])
        else:
            unit, each = "ml", math.prod(source.spacing) / 1000
        mask = found.mask.numpy()
        boxes = ndimage.find_objects(mask, len(names) - 1)
        counts = [int(np.count_nonzero(mask[box] == n)) if box else 0 for n, box in enumerate(boxes, start=1)]
        values = {name: None if source.faults else count * each for name, count in zip(names[1:], counts, strict=True)}
        flags = [Fault.WITHHELD(causes=source.faults)] if source.faults else []
        for number, box in enumerate(boxes, start=1):
            flags += _doubts(found, number, box, names[number], plan)
        if found.removed_share > _MOST_REMOVED:
            flags.append(Doubt.PIECES_REMOVED(found.removed_share))
        return cls(unit, values, flags)


def _doubts(found: Segmented, number: int, box: Sequence[slice] | None, name: str, plan: Plan) -> Iterator[Flag]:
    if box is None:
        if number in plan.always:
            yield Doubt.NO_STRUCTURE(name)
        return
    reached = (n > 1 and (part.start == 0 or part.stop == n) for part, n in zip(box, found.mask.shape, strict=True))
    if number in plan.inside and any(reached):
        yield Doubt.AT_EDGE(name)
    if found.confidence[number] < _LEAST_CONFIDENCE:
        yield Doubt.UNCERTAIN(name, found.confidence[number])
