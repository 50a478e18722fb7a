"""The default replay generator. It draws a coarse sketch around a label map, and pix2pix paints that out.

From a label map and noise alone, a briefly trained pix2pix scatters tissue at random. What lies where around an organ
is cheap to learn on a small grid, and needs no adversary there.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from .label_maps import one_hot
from .pix2pix import Pix2PixGenerator

_DRAWING_STEPS = 8
_REPEATS = 2
"""Of each image in the sketcher's loss, with other noise. They cost less than a larger batch for the painter."""
_SMUDGE = 0.1
"""Noise on a real image's sketch, so that the painter does not rely on more than a drawn one gets right."""


def _layer(in_channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(in_channels, out_channels, 3, stride, 1)
    nn.init.kaiming_normal_(convolution.weight, a=0.5)
    return nn.Sequential(convolution, nn.SiLU())


class Sketcher(nn.Module):
    """A small U-Net that moves noise along straight lines to a sketch: flow matching (Lipman et al., 2023)."""

    def __init__(self, classes: int, widths: Sequence[int], channels: int, grain: int) -> None:
        super().__init__()
        self.classes, self.channels, self.grain = classes, channels, grain
        self.top = nn.Sequential(_layer(channels + 1 + classes, widths[0]), _layer(widths[0], widths[0]))
        self.down = nn.ModuleList(nn.Sequential(_layer(a, b, 2), _layer(b, b)) for a, b in pairwise(widths))
        self.up = nn.ModuleList(nn.Sequential(_layer(a, a), _layer(a, b)) for a, b in pairwise(reversed(widths)))
        self.head = nn.Sequential(_layer(widths[0], widths[0]), last := nn.Conv2d(widths[0], channels, 3, padding=1))
        nn.init.normal_(last.weight, std=0.005)

    def _coarse(self, maps: Tensor) -> Tensor:
        return functional.avg_pool2d(maps, self.grain, ceil_mode=True)

    def of(self, image: Tensor) -> Tensor:
        """A real image's sketch, with about the mean and the deviation of the noise."""
        return 4 * self._coarse(image) - 1.5

    def _velocity(self, sketch: Tensor, progress: Tensor, shares: Tensor) -> Tensor:
        given = torch.cat([sketch, (4 * progress - 2).expand_as(sketch[:, :1]), 2 * shares], dim=1)
        scales = [self.top(given.contiguous(memory_format=torch.channels_last))]
        for stage in self.down:
            scales.append(stage(scales[-1]))
        features = scales.pop()
        for stage, skip in zip(self.up, reversed(scales), strict=True):
            features = skip + functional.interpolate(stage(features), skip.shape[2:])
        return self.head(features).float()

    def forward(self, label: Tensor, image: Tensor) -> Tensor:
        """The loss."""
        pair = self.of(image), self._coarse(one_hot(label, self.classes))
        sketch, shares = (maps.repeat(_REPEATS, 1, 1, 1) for maps in pair)
        noise, progress = torch.randn_like(sketch), torch.rand_like(sketch[:, :1, :1, :1])
        return functional.mse_loss(self._velocity(noise.lerp(sketch, progress), progress, shares), sketch - noise)

    @torch.no_grad()
    def draw(self, label: Tensor) -> Tensor:
        shares = self._coarse(one_hot(label, self.classes))
        sketch = torch.randn(len(label), self.channels, *shares.shape[2:], device=label.device)
        for progress in torch.arange(_DRAWING_STEPS, device=label.device) / _DRAWING_STEPS:
            sketch = sketch + self._velocity(sketch, progress, shares) / _DRAWING_STEPS
        return sketch


class SketchingGenerator(nn.Module):
    """Paints a label map as an image with values in 0 to 1.

    Args:
        widths: the painter's channels after each halving. Rows and columns must be multiples of 2 ** len(widths).
        sketch_widths: the sketcher's channels at each scale.
        grain: the side of a sketch's cell, in pixels.
    """

    def __init__(
        self, classes: int, widths: Sequence[int], sketch_widths: Sequence[int], grain: int, channels: int = 1
    ) -> None:
        super().__init__()
        self.sketcher = Sketcher(classes, sketch_widths, channels, grain)
        self.painter = Pix2PixGenerator(classes, widths, smooth=True, channels=channels, further_inputs=channels + 1)

    def condition(self, label: Tensor, guide: Tensor | None = None) -> Tensor:
        """The painter's input: the one-hot label map, a sketch, and white noise. Training gives real `guide` images."""
        sketch = self.sketcher.draw(label) if guide is None else self.sketcher.of(guide)
        if guide is not None:
            sketch = sketch + _SMUDGE * torch.randn_like(sketch)
        sketch = functional.interpolate(sketch, label.shape[2:], mode="bilinear")
        return torch.cat([self.painter.condition(label), sketch, torch.randn_like(sketch[:, :1])], dim=1)

    def forward(self, condition: Tensor) -> Tensor:
        return self.painter(condition)


type Generator = SketchingGenerator | Pix2PixGenerator
"""Whatever paints a label map."""
