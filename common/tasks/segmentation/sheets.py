"""Slices side by side with their outlines, drawn straight into pixels. A plot for each would take a second a report."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor, ImageDraw
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ...reports.figures import CLASS_COLOURS
from ...reports.page import Picture
from .resampling import Shape, resized, resized_label

_LARGE_SIDE = 400
_COLOURS = np.array([ImageColor.getrgb(colour) for colour in CLASS_COLOURS])


def as_bytes(image: Tensor, shape: Shape, window: Sequence[float] | None = None) -> np.ndarray:
    """From (1 or 3 colours, slices, rows, columns) to (*shape, 3). Without a window, it follows the image's values."""
    image = resized(image, shape)
    low, high = window or np.percentile(image.numpy(), [0, 99.5]).tolist()
    return (255 * ((image - low) / (high - low or 1)).clamp(0, 1)).byte().expand(3, *shape).movedim(0, -1).numpy()


def as_shown(mask: Tensor, shape: Shape) -> np.ndarray:
    """Shrinking must not lose what is thin."""
    if shape[-1] >= mask.shape[-1]:
        return resized_label(mask, shape).numpy()
    return functional.adaptive_max_pool2d(mask.float(), shape[1:]).byte().numpy()


def sheet(images: np.ndarray, masks: np.ndarray, titles: Sequence[str], across: int, caption: str) -> Picture:
    """`images` and `masks` come from the two functions above."""
    rows, columns = masks.shape[1:]
    reach = 5 if max(rows, columns) > _LARGE_SIDE else 3
    whole = Image.new("RGB", (across * columns, -(-len(masks) // across) * rows))
    for place, (image, mask, title) in enumerate(zip(images.copy(), masks, titles, strict=True)):
        # Each class has its own side of a border that it shares.
        edge = (mask > 0) & (ndimage.minimum_filter(mask, reach) < ndimage.maximum_filter(mask, reach))
        image[edge] = _COLOURS[(mask[edge] - 1) % len(_COLOURS)]
        left, top = place % across * columns, place // across * rows
        whole.paste(Image.fromarray(image), (left, top))
        ImageDraw.Draw(whole).text((left + 4, top + 2), title, "white", stroke_width=1, stroke_fill="black")
    whole.save(buffer := io.BytesIO(), "jpeg", quality=90, subsampling=0)
    return Picture.embedded(buffer.getvalue(), "jpeg", caption)
