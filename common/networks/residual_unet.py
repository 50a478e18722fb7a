"""The segmenter: a 2-D U-Net of pre-activation residual blocks, after MS-Net (Liu et al., 2020)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from .doubling import Doubling
from .site_blend import allow_sites


def _activation(channels: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]


class ResidualBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        first, second = (
            nn.Conv2d(width, out_channels, 3, padding=1, bias=False) for width in (in_channels, out_channels)
        )
        self.body = nn.Sequential(*_activation(in_channels), first, *_activation(out_channels), second)
        self.shortcut = nn.Identity() if in_channels == out_channels else nn.Conv2d(in_channels, out_channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        return self.body(features) + self.shortcut(features)


class ResidualUNet(nn.Module):
    """Maps (batch, 1, rows, columns) to class logits of the same size.

    Args:
        widths: channels at each scale, with a max-pool between neighbours. Rows and columns must be
            multiples of 2 ** (len(widths) - 1).
        concatenate_skips: join skip connections by concatenation, as MS-Net does. Adding them is cheaper.
        sites: how many sites' weights it blends. A model folder sets it.
    """

    def __init__(
        self, widths: Sequence[int], out_channels: int, concatenate_skips: bool = False, sites: int = 0
    ) -> None:
        super().__init__()
        self.concatenate_skips = concatenate_skips
        self.stem = nn.Conv2d(1, widths[0], 3, padding=1)
        self.top = ResidualBlock(widths[0], widths[0])
        self.pools = nn.ModuleList(nn.MaxPool2d(2) for _ in widths[1:])
        self.encoder = nn.ModuleList(ResidualBlock(fine, coarse) for fine, coarse in pairwise(widths))
        rising = list(pairwise(reversed(widths)))
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for coarse, fine in rising)
        self.doubling = Doubling()
        self.decoder = nn.ModuleList(ResidualBlock(fine * (1 + concatenate_skips), fine) for _, fine in rising)
        self.head = nn.Sequential(*_activation(widths[0]), nn.Conv2d(widths[0], out_channels, 1))
        allow_sites(self, sites, channels=1)

    def forward(self, image: Tensor) -> Tensor:
        # With one input channel the layout is ambiguous, so channels-last has to be asked for here.
        features = self.top(self.stem(image).contiguous(memory_format=torch.channels_last))
        skips = []
        for pool, block in zip(self.pools, self.encoder, strict=True):
            skips.append(features)
            features = block(pool(features))
        for narrow, block in zip(self.narrow, self.decoder, strict=True):
            features = self.doubling(narrow(features))
            skip = skips.pop()
            features = block(torch.cat([features, skip], dim=1) if self.concatenate_skips else features + skip)
        return self.head(features)
