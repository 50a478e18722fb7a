"""Augmentation of whole batches on their device, with separate draws for each sample.

MONAI's random transforms draw on the host and work one sample at a time, which starves a GPU.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from ..batch import Batch


def _spread(like: Tensor, limit: float) -> Tensor:
    """One draw from -limit to limit for each sample, shaped (count, 1, 1, 1)."""
    return (2 * torch.rand(len(like), 1, 1, 1, device=like.device) - 1) * limit


def _chosen(like: Tensor, share: float) -> Tensor:
    return torch.rand(len(like), 1, 1, 1, device=like.device) < share


@dataclass(frozen=True)
class RandomGeometry:
    """Cuts a turned, mirrored, zoomed and shifted square from the middle of each image. Volumes turn in their slices.

    Args:
        size: side of the square in pixels.
        mirror: the axes to mirror along: -1 for columns, -2 for rows, -3 for slices. True is the columns.
        zoom: largest change of scale, as a natural logarithm.
        shift: largest offset, as a share of `size`.
        roaming_share: share of squares taken from anywhere, which teaches what is no structure.
        depth: slices to cut from a volume; 0 for 2-D images.
        exact_share: share of squares cut without interpolation, which blurs what is one pixel wide.
    """

    size: int
    degrees: float = 0.0
    mirror: bool | Sequence[int] = False
    zoom: float = 0.0
    shift: float = 0.0
    roaming_share: float = 0.0
    depth: int = 0
    exact_share: float = 0.0

    def __call__(self, batch: Batch) -> Batch:
        image, label = self._slabs(batch) if self.depth else (batch.image, batch.label)
        grid = self._grid(image)

        def sampled(maps: Tensor, mode: str) -> Tensor:
            flat = functional.grid_sample(maps.float().flatten(1, -3), grid, mode=mode, align_corners=False)
            return flat.unflatten(1, maps.shape[1:-2])

        label = sampled(label, "nearest") if label.ndim == image.ndim else label
        return replace(batch, image=sampled(image, "bilinear"), label=label.long())

    def _mirrors(self, axis: int) -> bool:
        return axis in self.mirror if isinstance(self.mirror, Sequence) else bool(self.mirror) and axis == -1

    def _slabs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        image, room = batch.image, (batch.image.shape[2] - self.depth) // 2
        first = room + _spread(image, self.shift * self.depth).round().long().clamp(-room, room)
        steps = torch.arange(self.depth, device=image.device).view(-1, 1, 1)
        slices = (first + torch.where(_chosen(image, 0.5 * self._mirrors(-3)), steps.flip(0), steps))[:, None]
        return image.take_along_dim(slices, 2), batch.label.take_along_dim(slices, 2)

    def _grid(self, image: Tensor) -> Tensor:
        extent = self.size / image.shape[-1]
        angle = _spread(image, math.radians(self.degrees))
        scale = extent * _spread(image, self.zoom).exp()
        side = 1 - 2 * _chosen(image, 0.5 * self._mirrors(-1)).float()
        reach = torch.where(_chosen(image, self.roaming_share), 1 - extent / 2, 2 * extent * self.shift)
        cos, sin = scale * angle.cos(), scale * angle.sin()
        across, down = reach * _spread(image, 1), reach * _spread(image, 1)
        if self.exact_share:
            exact, pixel = _chosen(image, self.exact_share), 2 / image.shape[-1]
            cos, sin = cos.masked_fill(exact, extent), sin.masked_fill(exact, 0)
            across, down = ((offset / pixel).round() * pixel for offset in (across, down))
        top = 1 - 2 * _chosen(image, 0.5).float() if self._mirrors(-2) else 1
        matrix = torch.cat([side * cos, -top * sin, across, side * sin, top * cos, down], dim=1).view(-1, 2, 3)
        return functional.affine_grid(matrix, [len(image), 1, self.size, self.size], align_corners=False)


@dataclass(frozen=True)
class RandomAppearance:
    """Changes images in 0 to 1 the way that scanners differ. With no arguments it changes nothing.

    Args:
        gamma, gain, bias_field: largest change, as natural logarithms.
        curve: height of a smooth random bend in the grey scale.
        sharpness: 1 reaches from a 3 x 3 blur to the matching sharpening.
        noise: largest standard deviation of Gaussian noise.
        colour: largest change of each channel's own gain, as a natural logarithm.
    """

    gamma: float = 0.0
    gain: float = 0.0
    bias_field: float = 0.0
    curve: float = 0.0
    sharpness: float = 0.0
    noise: float = 0.0
    colour: float = 0.0

    def __call__(self, image: Tensor) -> Tensor:
        if self.colour:
            draws = torch.rand(*image.shape[:2], *[1] * (image.ndim - 2), device=image.device)
            image = image * ((2 * draws - 1) * self.colour).exp()
        return self._changed(image.flatten(1, -3)).unflatten(1, image.shape[1:-2])

    def _changed(self, image: Tensor) -> Tensor:
        """A volume's slices stand among the channels, and all change alike."""
        if self.sharpness:
            blurred = functional.avg_pool2d(image, 3, 1, 1, count_include_pad=False)
            image = torch.lerp(image, blurred, _spread(image, self.sharpness))
        if self.bias_field:
            knots = (2 * torch.rand(len(image), 1, 3, 3, device=image.device) - 1) * self.bias_field
            image = image * functional.interpolate(knots, image.shape[2:], mode="bilinear", align_corners=True).exp()
        if self.gamma:
            image = image.clamp_min(1e-6) ** _spread(image, self.gamma).exp()
        if self.curve:
            image = image + sum(_spread(image, self.curve / k) * (k * math.pi * image).sin() for k in (1, 2, 3))
        if self.gain:
            image = image * _spread(image, self.gain).exp()
        if self.noise:
            image = image + torch.randn_like(image) * _spread(image, 1).square() * self.noise
        return image.clamp(0, 1)
