"""Whether a class is told from another, or from the background, by the side that it lies on."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import median

from ..plan import COLUMNS, ROWS, SLICES
from .survey import Structure, Survey, nearly_all

_APART, _LEVEL = 0.25, 0.4
"""Overlaps along an axis."""

type Pairs = Sequence[tuple[Structure, Structure]]


def _on_one_side(offsets: Sequence[float], overlaps: Sequence[float]) -> bool:
    return any(nearly_all([sign * offset > 0 for offset in offsets]) for sign in (1, -1)) and median(overlaps) < _APART


def _side_by_side(survey: Survey, axis: int) -> Iterator[tuple[set[int], Pairs]]:
    """Two classes of a like size that keep one order along `axis`."""
    for classes in combinations(survey.classes, 2):
        pairs = [(image.structures[classes[0]], image.structures[classes[1]]) for image in survey.having(*classes)]
        offsets = [one.centre(axis) - other.centre(axis) for one, other in pairs]
        alike = pairs and 0.5 < median(one.voxels / other.voxels for one, other in pairs) < 2
        if alike and _on_one_side(offsets, [one.overlap(other, axis) for one, other in pairs]):
            yield set(classes), pairs


def sided(survey: Survey, axis: int) -> set[int]:
    """The classes that lie on one side of the image, or of one another, in nearly every image."""
    found = {value for classes, _ in _side_by_side(survey, axis) for value in classes}
    for value in survey.classes:
        own = survey.of_class(value)
        if _on_one_side([each.centre(axis) for each in own], [each.overlap(None, axis) for each in own]):
            found.add(value)
    return found


def has_twins(survey: Survey, axis: int) -> bool:
    """Two like organs face each other across the image's middle, as kidneys do."""
    others = {SLICES, ROWS, COLUMNS} - {axis}
    return any(
        nearly_all([one.centre(axis) * other.centre(axis) < 0 for one, other in pairs])
        and all(median(one.overlap(other, across) for one, other in pairs) > _LEVEL for across in others)
        for _, pairs in _side_by_side(survey, axis)
    )
