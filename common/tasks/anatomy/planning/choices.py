"""Each choice of a plan, with its reason. What is stored is rounded, or is a yes or a no, so it shows no patient."""

import math
import re
from collections.abc import Sequence
from statistics import fmean, median
from typing import Any

import numpy as np

from ..plan import COLUMNS, ROWS, SLICES, TOGETHER, Window
from .budget import Budget
from .sides import has_twins, sided
from .survey import Survey, Surveyed, nearly_all

_FACTORS = (1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 12, 16)
_THIN_DICE, _SOLID_DICE = 0.8, 0.87
"""What a thin structure keeps at most, and a solid one at least, at half the resolution."""
_ONE_PIECE_LOSS = 0.02
_ROOM_AROUND = 1.15
_SIDE_STEP = 16
_WIDE_VIEW = 256
_AXES = {SLICES: "slices", ROWS: "rows", COLUMNS: "columns"}


def _rounded(size: float) -> float:
    return float(f"{size:.2g}")


def _multiple(length: float, step: int) -> int:
    return step * math.ceil(length / step - 0.02)


class Choices:
    """The plan's fields so far. One that the config sets stays as it is, and later choices build on it."""

    def __init__(self, given: dict[str, Any]) -> None:
        self.fields, self._given, self.reasons = dict(given), set(given), list[str]()

    def __getitem__(self, key: str) -> Any:
        return self.fields[key]

    def make(self, reason: str = "", **fields: object) -> None:
        self.fields = fields | self.fields
        if own := [f"{key} is {self.fields[key]}" for key in fields if key in self._given]:
            reason = f"{' and '.join(own)}, as set in the config."
        self.reasons += [reason] if reason else []


def choose_dimensions(choices: Choices, shapes: Sequence[Sequence[int]], spacings: Sequence[Sequence[float]]) -> None:
    slices, ratio = median(shape[0] for shape in shapes), median(own[0] / min(own[1:]) for own in spacings)
    if not choices["volumes"] or slices == 1:
        choices.make("2-D, since each image is one picture.", dimensions=2)
    elif ratio > 2:
        choices.make(f"2-D, since the slices lie {ratio:.1f} pixels apart.", dimensions=2)
    elif slices < 16:
        choices.make(f"2-D, since a volume has only {slices:.0f} slices.", dimensions=2)
    else:
        choices.make("3-D, since the slices are many and about as fine as the pixels.", dimensions=3)


class Planner:
    """The choices that need the label maps. `names` are the classes', the background's first."""

    def __init__(self, choices: Choices, survey: Survey, names: Sequence[str], budget: Budget) -> None:
        self.choices, self.survey, self.names, self.budget = choices, survey, names, budget
        self.in_3d = choices["dimensions"] == 3
        self.slice_size = median(image.spacing[0] for image in survey.images)
        self.pixel_size = median(min(image.spacing[1:]) for image in survey.images)
        self.field = median(max(np.multiply(image.shape, image.spacing)[1:]) for image in survey.images)

    def choose(self, named_ct: Sequence[bool]) -> None:
        self.choices.make(thin=self._kept(2 * self.pixel_size) < _THIN_DICE)
        self._pieces()
        self._mirrors()
        self._spacing()
        self._patch()
        self._intensities(named_ct)
        inside = [n for n in self.survey.classes if nearly_all([not s.at_edge for s in self.survey.of_class(n)])]
        self.choices.make(always=list(filter(self._always, self.survey.classes)), inside=inside)

    def _listed(self, classes: Sequence[int]) -> str:
        return ", ".join("all structures together" if value == TOGETHER else self.names[value] for value in classes)

    def _kept(self, pixel: float, classes: Sequence[int] = ()) -> float:
        """The Dice that the finest of these classes, or of all, keeps through resampling to pixels of this size."""

        def kept(image: Surveyed, value: int) -> float:
            slices, rows, columns = (min(1, own / pixel) for own in image.spacing)
            return image.structures[value].kept([slices if self.in_3d else 1, rows, columns])

        return min(fmean(kept(image, n) for image in self.survey.having(n)) for n in classes or self.survey.classes)

    def _always(self, value: int) -> bool:
        return nearly_all([value in image.structures for image in self.survey.images])

    def _is_one_piece(self, value: int) -> bool:
        return self.survey.lost_to_largest_piece(value) < _ONE_PIECE_LOSS

    def _pieces(self) -> None:
        # A few images with one piece each may be chance, as with lesions. And a mask of something thin breaks easily.
        single = [n for n in (TOGETHER, *self.survey.classes) if self._always(n) and self._is_one_piece(n)]
        single = [n for n in single if self._kept(2 * self.pixel_size, [n]) >= _SOLID_DICE]
        single = [TOGETHER] if TOGETHER in single else single
        if single:
            reason = f"Only the main piece is kept of {self._listed(single)}, as the label maps have one."
        else:
            reason = "Every piece of a mask is kept, since the structures are scattered, thin or not always there."
        self.choices.make(reason, one_piece=single)

    def _mirrors(self) -> None:
        named = {n for n, name in enumerate(self.names) if re.search(r"(?i)(\b|_)(left|right|l|r)(\b|_)", name)}
        # A body lies in the scanner one way up, so only its left and right are worth exchanging.
        unsafe = {axis: sided(self.survey, axis) or named for axis in (ROWS, COLUMNS)[self.choices["volumes"] :]}
        mirrors = [axis for axis, classes in unsafe.items() if not classes]
        # An organ is photographed upright, and learning it at every angle costs accuracy. Cells have no way up.
        degrees = 180 if len(mirrors) == 2 and not self.choices["one_piece"] else 20
        reason = f"Training turns by up to {degrees} degrees, and mirrors "
        reason += " and ".join(f"the {_AXES[axis]}" for axis in mirrors) or "nothing"
        if classes := sorted(set().union(*unsafe.values())):
            reason += f", since the side matters for {self._listed(classes)}"
        self.choices.make(f"{reason}.", mirror_axes=mirrors, degrees=degrees)
        # Structures that touch show each other's side. Of separate ones, a patch may hold only one.
        twins = [] if self._is_one_piece(TOGETHER) else [axis for axis in _AXES if has_twins(self.survey, axis)]
        reason = "The network is told which side of the image it sees, since two like organs face each other."
        self.choices.make(reason if twins else "", side_axes=twins)

    def _spacing(self) -> None:
        budget, unit = self.budget, "mm" if self.choices["volumes"] else "of the picture's own"
        side = math.sqrt(1.5) * (budget.patch_voxels / math.sqrt(1.5)) ** (1 / 3) if self.in_3d else budget.whole_side
        whole = max(self.field / side, self.pixel_size)
        pixel, why = self.pixel_size, "a coarser grid would damage the structures"
        for size in [*(f * self.pixel_size for f in _FACTORS if f * self.pixel_size < 0.9 * whole), whole]:
            if size > self.pixel_size and self._kept(size) < budget.least_dice:
                break
            pixel, why = size, "the coarsest that keeps every structure's shape"
        if pixel == whole:
            why = f"an image then has {self.field / pixel:.0f} across, and fewer would save little"
        spacing = [_rounded(max(self.slice_size, pixel) if self.in_3d else self.slice_size), _rounded(pixel)]
        self.choices.make(f"Pixels of {spacing[1]:g} {unit}: {why}.", spacing=spacing)
        # One organ fills a like part of any camera's picture. Cells and vessels have no such scale.
        if not self.choices["volumes"] and self.choices["one_piece"]:
            longer = _multiple(self.field / self.choices["spacing"][1], 8)
            self.choices.make(f"Pictures of any size are scaled to a longer side of {longer}.", picture_side=longer)
        stacked = not self.in_3d and median(image.shape[0] for image in self.survey.images) > 1
        if stacked and self.slice_size <= 3 * self.choices["spacing"][1]:
            self.choices.make("Each slice is seen with its neighbours, which are close.", neighbours=2)

    def _patch(self) -> None:
        budget, (slice_size, pixel) = self.budget, self.choices["spacing"]

        def lengths(axes: Sequence[int], size: float) -> tuple[float, float]:
            """Of the usual image and of the larger structures, on the network's grid."""
            whole = median(max(image.shape[a] * image.spacing[a] for a in axes) for image in self.survey.images)
            drawn = self.survey.having(TOGETHER)
            spans = [max(image.structures[TOGETHER].extent(a) * image.spacing[a] for a in axes) for image in drawn]
            return whole / size, _ROOM_AROUND * float(np.percentile(spans, 75)) / size

        (field, span), depth = lengths((ROWS, COLUMNS), pixel), 0
        if self.in_3d:
            sides = [_multiple(length, 8) for length in (max(lengths((SLICES,), slice_size)[0], 8), max(field, 16))]
            while sides[0] * sides[1] ** 2 > budget.patch_voxels:
                sides[sides[1] >= 1.5 * sides[0]] -= 8
            depth, size = sides
        else:
            # Many small patches teach more than a few large ones.
            size = min(
                _multiple(field, _SIDE_STEP), max(_multiple(span, _SIDE_STEP), budget.least_side), budget.whole_side
            )
        shown = " x ".join(map(str, [*([depth] if depth else []), size, size]))
        held = "the whole image" if size >= 0.95 * field else f"{'' if size >= span else 'parts of '}the structures"
        self.choices.make(f"Patches of {shown}, which hold {held}.", size=size, depth=depth)
        size = self.choices["size"]
        # A network that learnt from parts does better when it is then shown whole structures, and is faster too.
        in_parts = not self.in_3d and size < min(span, 0.95 * field)
        self.choices.make(
            shift=0.1 if size >= 0.95 * field else 0.25, patches_across=-(-_WIDE_VIEW // size) if in_parts else 1
        )

    def _intensities(self, named_ct: Sequence[bool]) -> None:
        images = self.survey.images
        negative = [fmean(own) > 0.5 for own in zip(*(image.hounsfield for image in images), strict=True)]
        windows: list[Window] = []
        for number, values in enumerate(np.concatenate([image.values for image in images], axis=1)):
            windows.append(_window(values) if negative[number] or any(named_ct[number : number + 1]) else None)
        if fixed := [f"{window[0]:g} to {window[1]:g}" for window in windows if window]:
            reason = (
                f"Values such as CT's mean the same everywhere, so every image is scaled from {' and '.join(fixed)}."
            )
        else:
            reason = "Each image is scaled by its own values, since they have no fixed unit."
        self.choices.make(reason, windows=windows)
        chosen = enumerate(zip(self.choices["windows"], negative, strict=True))
        self.choices.make(hounsfield=[number for number, both in chosen if all(both)])


def _window(values: np.ndarray) -> list[float]:
    """Around the structures' values, with room for what surrounds them."""
    low, high = np.percentile(values, [0.5, 99.5]).tolist()
    room = max(high - low, 1e-6) / 2
    step = 10 ** math.floor(math.log10(4 * room)) / 2
    return [step * math.floor((low - room) / step), step * math.ceil((high + room) / step)]
