"""The plan: what a model expects of an image, and how it looks at one. It is the folder's `preprocessing`."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...errors import InputError
from ..segmentation.resampling import Shape, resized

type Window = Sequence[float] | None

SLICES, ROWS, COLUMNS = -3, -2, -1
TOGETHER = 0
"""In `one_piece`: all the structures, taken as one."""

# Resampling by less than this would blur an image and gain nothing.
_SAME_SCALE = 0.05
_SAMPLED_VALUES = 200_000


@dataclass(frozen=True)
class Plan:
    """Images here are (channels, slices, rows, columns), and a picture has one slice. See docs/any-anatomy.md.

    Args:
        volumes: whether it takes volumes, or pictures.
        grey: turn colour pictures grey.
        dimensions: of the network, 2 or 3.
        slice_axis: 0 for sagittal, 1 for coronal and 2 for axial slices. In 2-D, a volume's thick slices come first.
        spacing: the network's distance between slices and between pixels, in mm or in a picture's own pixels.
        picture_side: above 0, each picture's longer side is scaled to so many pixels, whatever `spacing` says.
        size: the patch's side.
        depth: its slices, in 3-D.
        patches_across: the side of a sliding window in 2-D, counted in patches.
        neighbours: the slices on each side that a 2-D network also sees.
        side_axes: for each of these, a further channel shows on which side of the image a voxel lies.
        windows: for each channel, the values that become 0 and 1. None scales each image by its own values.
        hounsfield: the channels that must be in Hounsfield units.
        label_values: each class's value in the first site's label maps, the background's first.
        mirror_axes: those along which mirroring is safe: -3 for slices, -2 for rows and -1 for columns.
        degrees: the largest turn in training.
        shift: the largest offset of a patch in training, as a share of its side.
        thin: some structure is only a pixel or two wide.
        one_piece: the classes of which only the main piece is kept; 0 stands for all the structures together.
        always: the classes that nearly every image has.
        inside: the classes that nearly never reach the image's edge.
    """

    volumes: bool = False
    channels: int = 1
    grey: bool = False
    dimensions: int = 2
    slice_axis: int = 2
    spacing: Sequence[float] = (1.0, 1.0)
    picture_side: int = 0
    size: int = 96
    depth: int = 0
    patches_across: int = 1
    neighbours: int = 0
    side_axes: Sequence[int] = ()
    windows: Sequence[Window] = (None,)
    hounsfield: Sequence[int] = ()
    label_values: Sequence[int] = (0, 1)
    mirror_axes: Sequence[int] = ()
    degrees: float = 0.0
    shift: float = 0.25
    thin: bool = False
    one_piece: Sequence[int] = ()
    always: Sequence[int] = ()
    inside: Sequence[int] = ()

    def __post_init__(self) -> None:
        axes = {SLICES, ROWS, COLUMNS} if self.dimensions == 3 else {ROWS, COLUMNS}
        classes = set(range(len(self.label_values)))
        slab = self.volumes and self.dimensions == 2
        rules: dict[str, tuple[Callable[[Any], object], str]] = {
            "dimensions": (lambda count: count == 2 or (self.volumes and count == 3), "2, or 3 for volumes"),
            "slice_axis": (lambda axis: axis in range(3), "0, 1 or 2"),
            "spacing": (lambda sizes: len(sizes) == 2 and min(sizes) > 0, "[between slices, between pixels]"),
            "picture_side": (lambda side: side in range(1 if self.volumes else 10_000), "pixels, for pictures only"),
            "size": (lambda side: side in range(16, 2048, 8), "a multiple of 8, from 16"),
            "depth": (lambda count: count in (range(1, 1024) if self.dimensions == 3 else [0]), "slices, in 3-D only"),
            "patches_across": (lambda count: count in range(1, 2 if self.depth else 65), "1, or more in 2-D"),
            "neighbours": (lambda count: count in range(9 if slab else 1), "up to 8, for a 2-D plan on volumes only"),
            "windows": (self._are_windows, "a list with None or [low, high] for each channel"),
            "mirror_axes": (axes.issuperset, f"a list with some of {sorted(axes)}"),
            "side_axes": ({SLICES, ROWS, COLUMNS}.issuperset, "a list with some of [-3, -2, -1]"),
            "degrees": (lambda angle: 0 <= angle <= 180, "0 to 180"),
            "one_piece": (classes.issuperset, f"a list with some of {sorted(classes)}"),
        }
        for key, (holds, advice) in rules.items():
            with suppress(TypeError, ValueError):
                if holds(getattr(self, key)):
                    continue
            raise InputError(f"preprocessing#{key} is {getattr(self, key)}. Give {advice}.")

    def _are_windows(self, windows: Sequence[Window]) -> bool:
        return len(windows) == self.channels and all(low < high for low, high in filter(None, windows))

    @property
    def patch(self) -> Shape:
        return (self.depth, self.size, self.size) if self.depth else (self.size, self.size)

    @property
    def in_channels(self) -> int:
        return self.channels * (1 + 2 * self.neighbours) + len(self.side_axes)

    @property
    def contrast_change(self) -> float:
        """How far training changes grey levels, as a share of the usual. Values on a fixed scale mean something."""
        return 0.1 if any(self.windows) else 1.0

    def as_batch(self, image: Tensor) -> Tensor:
        """A whole prepared image as the network takes it: one volume, or all the slices."""
        return image[None] if self.depth else image.transpose(0, 1)

    def as_label_values(self, mask: np.ndarray) -> np.ndarray:
        """With the first site's values in place of the classes' numbers."""
        return np.array(self.label_values, np.min_scalar_type(max(self.label_values)))[mask]

    def shape_for(self, shape: Shape, spacing: Sequence[float]) -> Shape:
        """That of an image on the network's grid."""
        pixel = max(shape[1:]) / self.picture_side if self.picture_side else self.spacing[1]
        wanted = (self.spacing[0] if self.depth else spacing[0], pixel, pixel)
        scales = (own / target for own, target in zip(spacing, wanted, strict=True))
        return tuple(
            length if abs(scale - 1) < _SAME_SCALE else max(1, round(length * scale))
            for length, scale in zip(shape, scales, strict=True)
        )

    def prepared(self, image: Tensor, spacing: Sequence[float]) -> Tensor:
        """On the network's grid, in 0 to 1, and with any neighbouring slices and sides as further channels."""
        image = resized(image, self.shape_for(image.shape[1:], spacing))
        image = torch.stack([_scaled(*pair) for pair in zip(image, self.windows, strict=True)])
        step, slices = max(1, round(self.spacing[0] / spacing[0])), torch.arange(image.shape[1])
        offsets = range(-self.neighbours, self.neighbours + 1)
        channels = [image[:, (slices + step * offset).clamp(0, len(slices) - 1)] for offset in offsets]
        return torch.cat([*channels, *(_side(image.shape[1:], axis) for axis in self.side_axes)])


def _side(shape: Shape, axis: int) -> Tensor:
    """From 0 to 1 across the middle two fifths, so that no random change of grey levels confuses the two ends."""
    ramp = torch.linspace(-0.75, 1.75, shape[axis]).clamp(0, 1)
    return ramp.view(-1, *[1] * (-1 - axis)).expand(1, *shape)


def _scaled(channel: Tensor, window: Window) -> Tensor:
    if window:
        return ((channel - window[0]) / (window[1] - window[0])).clamp(0, 1)
    # Padding lies at the least value, and would drag the percentiles down.
    tissue = channel[channel > channel.min()]
    tissue = tissue[:: math.ceil(len(tissue) / _SAMPLED_VALUES) or 1]
    if not len(tissue):
        return torch.zeros_like(channel)
    low, high = np.percentile(tissue.numpy(), [1, 99.5]).tolist()
    low = low if low < high else float(channel.min())
    # The curve bends before it clips, so that a small bright structure stays apart from the brightest tissue.
    above = (channel - low).clamp_min(0) / (high - low)
    return (1.5 * above / (above + 1)).clamp(max=1)
