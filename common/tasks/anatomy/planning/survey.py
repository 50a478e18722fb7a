"""What a plan is made from: a few measurements of each of some training images. None of them leaves the site."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ...segmentation.overlap import dice
from ...segmentation.resampling import Shape, resized
from ..plan import TOGETHER
from ..reading.images import is_hounsfield

_BLOCK_SIDE = {2: 640, 3: 96}
_BLOCK_SLICES = 4
_SAMPLED_VALUES = 2000
_NEARLY_ALL = 0.9
_MARGIN = 4

type Box = tuple[slice, ...]


def nearly_all(findings: Sequence[bool]) -> bool:
    return bool(findings) and fmean(findings) >= _NEARLY_ALL


@dataclass(frozen=True)
class Structure:
    """One class in one image."""

    profiles: Sequence[np.ndarray]
    """Its voxels counted along the slices, the rows and the columns."""
    largest_share: float
    """Of its voxels, those in the largest connected piece."""
    block: Tensor
    """A part of its mask."""

    @classmethod
    def of(cls, near: np.ndarray, box: Box, shape: Shape, dimensions: int) -> "Structure":
        """`near` is its mask within `box`, in an image of this `shape`."""
        profiles = [np.zeros(length, int) for length in shape]
        for profile, part, others in zip(profiles, box, ((1, 2), (0, 2), (0, 1)), strict=True):
            profile[part] = near.sum(others)
        sizes = np.bincount(ndimage.label(near, np.ones((3, 3, 3)))[0][near])
        return cls(profiles, sizes.max() / sizes.sum(), torch.tensor(_block(near, dimensions).copy()))

    @property
    def voxels(self) -> int:
        return int(self.profiles[0].sum())

    def extent(self, axis: int) -> int:
        return int(np.ptp(np.flatnonzero(self.profiles[axis]))) + 1

    def centre(self, axis: int) -> float:
        """From -0.5 to 0.5 across the image."""
        profile = self.profiles[axis]
        return float(profile @ (np.arange(len(profile)) + 0.5) / self.voxels / len(profile) - 0.5)

    def overlap(self, other: "Structure | None", axis: int) -> float:
        """The share of the places along `axis` that it has in common with `other`, or with its own mirror image."""
        theirs = other.profiles[axis] / other.voxels if other else self.profiles[axis][::-1] / self.voxels
        return float(np.minimum(self.profiles[axis] / self.voxels, theirs).sum())

    @property
    def at_edge(self) -> bool:
        return any(profile[0] or profile[-1] for profile in self.profiles if len(profile) > 1)

    def kept(self, scales: Sequence[float]) -> float:
        """The Dice of its mask with itself after resampling by `scales`, and back."""
        block = self.block[None].float()
        shape = tuple(max(1, round(side * scale)) for side, scale in zip(self.block.shape, scales, strict=True))
        coarse = (resized(block, shape) > 0.5).float()
        return dice(resized(coarse, tuple(self.block.shape)) > 0.5, block > 0)


def _block(mask: np.ndarray, dimensions: int) -> np.ndarray:
    filled = np.flatnonzero(mask.any((1, 2)))
    middle = filled[len(filled) // 2]
    centre = [middle, *(places := np.argwhere(mask[middle]))[len(places) // 2]]
    starts = np.clip(
        np.subtract(centre, (side := _BLOCK_SIDE[dimensions]) // 2), 0, np.maximum(np.subtract(mask.shape, side), 0)
    )
    slices, rows, columns = (slice(start, start + side) for start in starts)
    return mask[slices if dimensions == 3 else filled[:: -(-len(filled) // _BLOCK_SLICES)], rows, columns]


@dataclass(frozen=True)
class Surveyed:
    """One image."""

    shape: Shape
    spacing: Sequence[float]
    structures: dict[int, Structure]
    """By class; `TOGETHER` is all of them as one."""
    values: np.ndarray
    """(channels, some) of the image within the structures."""
    hounsfield: Sequence[bool]

    @classmethod
    def of(cls, image: np.ndarray, label: np.ndarray, spacing: Sequence[float], dimensions: int) -> "Surveyed":
        boxes = {value: box for value, box in enumerate(ndimage.find_objects(label), start=1) if box}
        boxes |= dict(zip([TOGETHER], ndimage.find_objects((label > 0).view(np.uint8)), strict=False))
        structures, samples = {}, [image[:, :0, 0, 0]]
        for value, tight in boxes.items():
            box = tuple(slice(max(part.start - _MARGIN, 0), part.stop + _MARGIN) for part in tight)
            near = label[box] > 0 if value == TOGETHER else label[box] == value
            structures[value] = Structure.of(near, box, label.shape, dimensions)
            if value != TOGETHER:
                samples.append(image[:, *box][:, near][:, :: -(-near.sum() // _SAMPLED_VALUES)])
        # A few negative values are ringing from interpolation. In CT they are whole tissues.
        wide = [is_hounsfield(np.percentile(own.ravel()[::7], [2])) for own in image]
        return cls(label.shape, spacing, structures, np.concatenate(samples, axis=1), wide)


@dataclass(frozen=True)
class Survey:
    images: Sequence[Surveyed]

    @cached_property
    def classes(self) -> list[int]:
        return sorted({value for image in self.images for value in image.structures} - {TOGETHER})

    def having(self, *classes: int) -> list[Surveyed]:
        return [image for image in self.images if all(value in image.structures for value in classes)]

    def of_class(self, value: int) -> list[Structure]:
        return [image.structures[value] for image in self.having(value)]

    def lost_to_largest_piece(self, value: int) -> float:
        """The mean share of the class that keeping only its largest piece would remove."""
        return 1 - fmean([structure.largest_share for structure in self.of_class(value)] or [1])
