"""An image's slices through its structures, small enough to keep, and with their outlines."""

import io
from collections.abc import Sequence
from itertools import cycle

import numpy as np
import torch
from PIL import Image, ImageColor, ImageDraw
from scipy import ndimage
from torch import Tensor

from ...reports.figures import CLASS_COLOURS
from ...reports.page import Picture
from .plan import Plan, resized, resized_label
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
    """The slices as bytes (slices, rows, columns, 3) with square pixels, and then each of `masks` alike."""
    extent = np.multiply(scan.source.shape, scan.source.spacing)[1:]
    shape = (len(slices), *(max(1, round(side * length / extent.max())) for length in extent))
    in_colour = not plan.volumes and plan.channels == 3
    if scan.original is None:
        own = scan.image[plan.neighbours * plan.channels :][: 3 if in_colour else 1].cpu()
        places = [(2 * number + 1) * own.shape[1] // (2 * scan.source.shape[0]) for number in slices]
        image, low, high = resized(own[:, places], shape), 0.0, 1.0
    else:
        image = resized(scan.original[: 3 if in_colour else 1, slices], shape)
        low, high = plan.windows[0] or np.percentile(image.numpy(), [0, 99.5]).tolist()
    image = ((image - low) / (high - low or 1)).clamp(0, 1).expand(3, *shape).movedim(0, -1)
    return [(255 * image).byte().numpy(), *(_visible(mask[slices], shape).numpy() for mask in masks)]


def _visible(mask: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Shrinking must not lose what is thin."""
    if shape[-1] >= mask.shape[-1]:
        return resized_label(mask, shape)
    return torch.nn.functional.adaptive_max_pool2d(mask.float(), shape[1:]).to(torch.uint8)


def overlay(scan: Scan, mask: Tensor, plan: Plan) -> Picture:
    slices, single = slices_through(mask, _MOST_SLICES), len(mask) == 1
    images, masks = shown(scan, plan, slices, _PICTURE_SIDE if single else _SLICE_SIDE, mask)
    (rows, columns), across = masks.shape[1:], min(len(slices), _PER_ROW)
    sheet = Image.new("RGB", (across * columns, -(-len(slices) // across) * rows))
    for place, (number, image, labels) in enumerate(zip(slices, images.copy(), masks, strict=True)):
        edge = ndimage.minimum_filter(labels, 3) < labels
        colours = np.array([ImageColor.getrgb(colour) for colour in CLASS_COLOURS])
        image[edge] = colours[(labels[edge] - 1) % len(colours)]
        corner = place % across * columns, place // across * rows
        sheet.paste(Image.fromarray(image), corner)
        if not single:
            ImageDraw.Draw(sheet).text((corner[0] + 4, corner[1] + 2), f"{number + 1} of {len(mask)}", "white")
    sheet.save(buffer := io.BytesIO(), "jpeg", quality=90, subsampling=0)
    return Picture.embedded(
        buffer.getvalue(), "jpeg", "" if single else "Slices are counted from the head, the front or the right."
    )
