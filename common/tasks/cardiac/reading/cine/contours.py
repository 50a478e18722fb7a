"""A hospital's own contours of the heart, also from polygon files."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .....errors import InputError, reading
from .....io.dicom_stacks.contours import Contour, ContourReader, masks_by_frame
from .....io.dicom_stacks.outlines import filled
from ..structure_names import painted

POLYGON_FILE = re.compile(r"(?i).*-(\d+)-([io])contour.*\.txt")
"""Sunnybrook's names: the image's instance number, then i for the endocardium or o for the epicardium."""


class HeartContourReader(ContourReader):
    def read(self, path: Path) -> list[Contour]:
        if not (named := POLYGON_FILE.fullmatch(path.name)):
            return super().read(path)
        with reading(path, "contours"):
            return [self._polygon_file(path, int(named[1]), "lv" if named[2].lower() == "i" else "epi")]

    def _polygon_file(self, path: Path, number: int, kind: str) -> Contour:
        images = [image for image in self._places if image.instance == number]
        if len(images) != 1:
            raise InputError(f"{path} is for image {number}, and the stack has {len(images)} with that number.")
        (image,) = images
        return self._on_volume(kind, image, filled([np.loadtxt(path, ndmin=2)], image.plane.shape), image.plane, path)


def label_maps(contours: Sequence[Contour], shape: tuple[int, ...]) -> dict[int, np.ndarray]:
    """A label map of `shape` (slices, rows, columns) for each frame that has contours."""
    masks = masks_by_frame(contours, shape)
    labels = {frame: painted(by_kind, shape) for frame, by_kind in sorted(masks.items())}
    return {frame: label for frame, label in labels.items() if label.any()}
