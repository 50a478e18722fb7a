"""Where a picture's pixels lie in the patient."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import ndimage

GEOMETRY = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")


@dataclass(frozen=True)
class Plane:
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    """Unit vectors along a row, then along a column."""
    pixel_mm: tuple[float, ...]
    shape: tuple[int, int]

    @classmethod
    def of(cls, attributes: Mapping[str, Any], shape: tuple[int, int]) -> Self:
        position, orientation, pixel_mm = (tuple(map(float, attributes[keyword])) for keyword in GEOMETRY)
        return cls(position, orientation, pixel_mm, shape)

    @cached_property
    def normal(self) -> np.ndarray:
        normal = np.cross(self.orientation[:3], self.orientation[3:])
        return normal / np.linalg.norm(normal)

    def at_depth_of(self, point: tuple[float, ...]) -> Self:
        """The same grid, moved along its normal."""
        return replace(self, position=tuple((self.position + self.normal * self.height_of(point)).tolist()))

    def height_of(self, points: Any) -> Any:
        return (np.asarray(points) - self.position) @ self.normal

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Patient coordinates (..., 3) as (column, row)."""
        return (points - self.position) @ np.reshape(self.orientation, (2, 3)).T / self.pixel_mm[::-1]

    def to_patient(self, pixels: np.ndarray) -> np.ndarray:
        return self.position + pixels * self.pixel_mm[::-1] @ np.reshape(self.orientation, (2, 3))

    def matches(self, other: "Plane", pixels: float) -> bool:
        """Whether no corner is more than so many pixels from the other's, seen along the normal."""
        corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * self.shape[::-1]
        return self.shape == other.shape and np.abs(self.to_pixels(other.to_patient(corners)) - corners).max() <= pixels

    def resampled(self, picture: np.ndarray, onto: "Plane", order: int) -> np.ndarray:
        """`picture`, which lies on this plane, with zeros beyond its edge."""
        centres = np.moveaxis(np.indices(onto.shape)[::-1], 0, -1)
        column, row = np.moveaxis(self.to_pixels(onto.to_patient(centres)), -1, 0)
        return ndimage.map_coordinates(picture, [row, column], order=order, mode="grid-constant")
