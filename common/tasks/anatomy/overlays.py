"""An image's slices through its structures, small enough to keep, and with their outlines."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from torch import Tensor

from ...reports.page import Picture
from ..segmentation.sheets import as_bytes, as_shown, sheet
from .plan import Plan
from .reading.labelled import Scan

_COLOUR_NAMES = ("red", "green", "blue", "yellow", "purple", "cyan")
_MOST_SLICES, _PER_ROW = 12, 4
_SLICE_SIDE, _PICTURE_SIDE = 256, 768


def colour_key(names: Sequence[str]) -> str:
    return "Outlines: " + ", ".join(map("{} in {}".format, names[1:], cycle(_COLOUR_NAMES))) + "."


def slices_through(mask: Tensor, count: int) -> list[int]:
    filled = mask.flatten(1).any(1).nonzero().flatten().tolist() or list(range(len(mask)))
    return sorted({filled[int((place + 0.5) / count * len(filled))] for place in range(count)})


def shown(scan: Scan, plan: Plan, slices: list[int], side: int, *masks: Tensor) -> list[np.ndarray]:
    """The slices with square pixels, ready for a sheet, and then each of `masks` alike."""
    extent = np.multiply(scan.source.shape, scan.source.spacing)[1:]
    shape = (len(slices), *(max(1, round(side * length / extent.max())) for length in extent))
    colours = 3 if not plan.volumes and plan.channels == 3 else 1
    if scan.original is None:
        own = scan.image[plan.neighbours * plan.channels :][:colours].cpu()
        places = [(2 * number + 1) * own.shape[1] // (2 * scan.source.shape[0]) for number in slices]
        image = as_bytes(own[:, places], shape, (0, 1))
    else:
        image = as_bytes(scan.original[:colours, slices], shape, plan.windows[0])
    return [image, *(as_shown(mask[slices], shape) for mask in masks)]


def overlay(scan: Scan, mask: Tensor, plan: Plan) -> Picture:
    if len(mask) == 1:
        images, masks = shown(scan, plan, [0], _PICTURE_SIDE, mask)
        return sheet(images, masks, [""], 1, "")
    images, masks = shown(scan, plan, slices := slices_through(mask, _MOST_SLICES), _SLICE_SIDE, mask)
    titles, caption = [f"{n + 1} of {len(mask)}" for n in slices], "Slices count from the head, the front or the right."
    return sheet(images, masks, titles, min(len(slices), _PER_ROW), caption)
