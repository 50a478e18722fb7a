"""Phantoms of the kinds of task for which there is no real data. Each is wrong under one careless choice."""

import numpy as np
from PIL import Image, ImageDraw

from common.tasks.anatomy.phantom import ball, texture


def _picture(random, levels):
    return (
        (levels + 6 * texture(random, levels.shape) + random.normal(0, 4, levels.shape)).clip(0, 255).astype(np.uint8)
    )


def stacked(random, side=24):
    """Two like balls that touch, one above the other. No single slice shows which is which."""
    centre = side / 2 + random.uniform(-2, 2, 3)
    upper, lower = (ball((side,) * 3, centre + np.array([0, 0, offset]), 4.5) for offset in (4, -4))
    label = np.maximum(upper, 2 * lower).astype(np.uint8)
    return (300 + 400 * (label > 0) + random.normal(0, 30, label.shape)).astype(np.int16), label


def vessels(random, shape=(320, 384)):
    """Lines of one pixel, saved as 0 and 255."""
    draw = ImageDraw.Draw(mask := Image.new("L", shape[::-1]))
    for _ in range(8):
        draw.line((random.random((3, 2)) * shape[::-1]).ravel().tolist(), 255)
    return _picture(random, 140 - 60 * (np.array(mask) > 0)), np.array(mask)


def cells(random, side=96):
    label = np.any([ball((side, side), centre, 4) for centre in random.uniform(5, side - 5, (20, 2))], axis=0)
    return _picture(random, 60 + 120 * label), label.astype(np.uint8)


def ct(random, side=32):
    """A body in air with one ball, of which only its Hounsfield value says whether it is a cyst or a tumour."""
    shape, kind = (side, side, 6), random.integers(1, 3)
    found = ball(shape, [*random.uniform(12, 20, 2), 2.5], 6)
    body = np.where(ball(shape, [16, 16, 2.5], 15), -100, -1000)
    # Metal in some images moves every statistic that a scaling by the image could use.
    body[:3, :] = 3000 if random.random() < 0.5 else -1000
    image = np.where(found, (10, 70)[kind - 1], body) + random.normal(0, 5, shape)
    return image.astype(np.int16), (kind * found).astype(np.uint8)


def kidneys(random):
    """Alike but for their side, and too far apart for one patch."""
    shape = (160, 32, 6)
    level = random.uniform(12, 20)
    left, right = (ball(shape, [x + random.uniform(-5, 5), level, 2.5], 6) for x in (35, 125))
    label = (left + 2 * right).astype(np.uint8)
    return (200 + 400 * (label > 0) + random.normal(0, 30, shape)).astype(np.int16), label


def sometimes(random, side=32):
    """An organ, with a bright lesion in half of the images."""
    centre = random.uniform(13, 19, 2)
    label = ball((side, side), centre, 10).astype(np.uint8) + ball((side, side), centre, 4) * (random.random() < 0.5)
    return _picture(random, np.array([40, 120, 220])[label]), label.astype(np.uint8)


def speck(random, shape=(72, 72, 40)):
    """One ball in about 0.05 % of the volume."""
    label = ball(shape, random.uniform(6, np.subtract(shape, 6)), 3)
    return (300 + 300 * label + random.normal(0, 40, shape)).astype(np.int16), label.astype(np.uint8)
