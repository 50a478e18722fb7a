"""From a contour's points to its pixels."""

from collections.abc import Sequence

import numpy as np
from matplotlib.path import Path as Outline

_ON_CENTRE_PIXELS = 0.02


def filled(outlines: Sequence[np.ndarray], shape: tuple[int, int]) -> np.ndarray:
    """The pixels inside polygons of (column, row) points. A polygon within another is a hole."""
    rows, columns = np.indices(shape)
    # Contours often run exactly through pixel centres; the nudge shares those evenly between inside and outside.
    centres = np.column_stack([columns.ravel() + 1e-4, rows.ravel() + 3e-4])
    mask = np.zeros(shape, bool)
    for points in outlines:
        mask ^= Outline(points).contains_points(centres).reshape(shape)
    # A mask that was traced, as rt-utils does, has outlines that run through its own edge pixels.
    if all(map(_is_traced, outlines)):
        column, row = np.concatenate([_pixels_along(points.round().astype(int)) for points in outlines]).T
        within = (row >= 0) & (row < shape[0]) & (column >= 0) & (column < shape[1])
        mask[row[within], column[within]] = True
    return mask


def _is_traced(points: np.ndarray) -> bool:
    """From pixel centre to pixel centre, along rows, columns and diagonals alone."""
    across, down = np.abs(np.roll(points.round(), -1, 0) - points.round()).T
    straight = (across == 0) | (down == 0) | (across == down)
    return bool(np.abs(points - points.round()).max() < _ON_CENTRE_PIXELS and straight.all() and across.max() < 1e4)


def _pixels_along(corners: np.ndarray) -> np.ndarray:
    edges = zip(corners, np.roll(corners, -1, 0) - corners, strict=True)
    return np.concatenate([start + np.outer(range(np.abs(edge).max() + 1), np.sign(edge)) for start, edge in edges])
