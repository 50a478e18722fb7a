"""The replay generator and its discriminator. Neither holds running statistics, so a style is self-contained."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from monai.networks.nets import PatchDiscriminator
from torch import Tensor, nn
from torch.nn import functional

from .doubling import Doubling
from .label_maps import masked_mean, one_hot

_DETAIL_WIDTH = 16


def _stage(convolution: nn.Module, channels: int, normalise: bool) -> nn.Sequential:
    return nn.Sequential(convolution, nn.InstanceNorm2d(channels) if normalise else nn.Identity(), nn.LeakyReLU(0.2))


def _doubling(in_channels: int, out_channels: int, smooth: bool) -> nn.Module:
    if smooth:
        return nn.Sequential(nn.Conv2d(in_channels, out_channels, 3, padding=1), Doubling("bilinear"))
    return nn.ConvTranspose2d(in_channels, out_channels, 4, 2, 1)


class Pix2PixGenerator(nn.Module):
    """Paints a label map as an image with values in 0 to 1 (Isola et al., 2017).

    Args:
        widths: channels after each halving. Rows and columns must be multiples of 2 ** len(widths).
        noise_scales: grains, in pixels, of a random layout for the background. It gives variety, and
            something to paint on slices without a heart. With none, the label map is the only input.
        normalise: use instance normalisation. A shallow generator trains as well without, and faster.
        smooth: upsample by interpolation. pix2pix's transposed convolutions leave a chessboard pattern unless
            they train for long, and by it a segmenter tells replayed images from real ones.
    """

    def __init__(
        self,
        classes: int,
        widths: Sequence[int],
        noise_scales: Sequence[int] = (),
        normalise: bool = False,
        smooth: bool = False,
        channels: int = 1,
    ) -> None:
        super().__init__()
        self.classes, self.noise_scales = classes, tuple(noise_scales)
        inputs = classes + (1 + len(noise_scales) if noise_scales else 0)
        innermost = len(widths) - 1
        self.down = nn.ModuleList(
            _stage(nn.Conv2d(fine, coarse, 4, 2, 1), coarse, normalise and 0 < depth < innermost)
            for depth, (fine, coarse) in enumerate(pairwise([inputs, *widths]))
        )
        self.up = nn.ModuleList(
            _stage(_doubling(coarse * (2 if step else 1), fine, smooth), fine, normalise)
            for step, (coarse, fine) in enumerate(pairwise(reversed(widths)))
        )
        self.head = _doubling(2 * widths[0], _DETAIL_WIDTH if smooth else channels, smooth)
        if smooth:
            self.head = nn.Sequential(self.head, nn.LeakyReLU(0.2), nn.Conv2d(_DETAIL_WIDTH, channels, 3, padding=1))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, a=0.2)

    def condition(self, label: Tensor, guide: Tensor | None = None) -> Tensor:
        """The network's input: the one-hot label map, white noise, and a random layout of the background.

        Args:
            guide: in training only, real images whose coarse shading stands in for the random layout. Under an
                L1 loss a generator learns to ignore noise that says nothing about its target.
        """
        classes = one_hot(label, self.classes)
        if not self.noise_scales:
            return classes
        count, _, rows, columns = label.shape
        grids = [(-(-rows // scale), -(-columns // scale)) for scale in sorted(self.noise_scales, reverse=True)]

        def enlarged(field: Tensor) -> Tensor:
            return functional.interpolate(field, (rows, columns), mode="bilinear")

        if guide is None:
            guide = torch.stack([enlarged(torch.randn(count, 1, *grid, device=label.device)) for grid in grids]).sum(0)
        background, guide = classes[:, :1], guide.mean(1, keepdim=True)
        unexplained = (guide - masked_mean(guide, background)) * background
        fields = [torch.randn_like(background)]
        for grid in grids:
            band = enlarged(functional.adaptive_avg_pool2d(unexplained, grid))
            unexplained = unexplained - band
            fields.append(background * band / (band.std((2, 3), keepdim=True) + 1e-3))
        return torch.cat([classes, *fields], dim=1)

    def forward(self, condition: Tensor) -> Tensor:
        features = condition.contiguous(memory_format=torch.channels_last)
        skips = []
        for stage in self.down:
            features = stage(features)
            skips.append(features)
        for stage, skip in zip(self.up, reversed(skips[:-1]), strict=True):
            features = torch.cat([stage(features), skip], dim=1)
        return self.head(features).float().sigmoid()


class ConditionalDiscriminator(nn.Module):
    """Scores, patch by patch, how real an image looks beside its label map."""

    def __init__(self, classes: int, width: int, layers: int, normalise: bool = False, channels: int = 1) -> None:
        super().__init__()
        self.classes = classes
        norm: Any = "INSTANCE" if normalise else None
        self.patches = PatchDiscriminator(2, width, classes + channels, num_layers_d=layers, norm=norm, bias=True)

    def forward(self, label: Tensor, image: Tensor) -> Tensor:
        pair = torch.cat([one_hot(label, self.classes), 2 * image - 1], dim=1)
        return self.patches(pair.contiguous(memory_format=torch.channels_last))[-1]
