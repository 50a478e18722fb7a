"""A generator that needs no label map, for generative replay."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from .doubling import Doubling

_LATENT = 32


class NoiseGenerator(nn.Module):
    """Makes an image in 0 to 1 from one random vector, in the manner of DCGAN (Radford et al., 2016).

    Args:
        widths: channels before each doubling. Rows and columns must be multiples of 2 ** (len(widths) - 1).
    """

    def __init__(self, widths: Sequence[int], channels: int = 1) -> None:
        super().__init__()
        self.factor = 2 ** (len(widths) - 1)
        layers: list[nn.Module] = [nn.Conv2d(_LATENT + 2, widths[0], 1), nn.LeakyReLU(0.2)]
        for coarse, fine in pairwise(widths):
            layers += [nn.Conv2d(coarse, fine, 3, padding=1), nn.LeakyReLU(0.2), Doubling("bilinear")]
        self.layers = nn.Sequential(*layers, nn.Conv2d(widths[-1], channels, 3, padding=1))
        for layer in layers:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, a=0.2)

    def condition(self, label: Tensor, guide: Tensor | None = None) -> Tensor:
        """The vector at each place of a coarse grid, with that place's coordinates. `label` gives only the size."""
        count, _, rows, columns = label.shape
        axes = (torch.linspace(-4, 4, size // self.factor, device=label.device) for size in (rows, columns))
        places = torch.stack(torch.meshgrid(*axes, indexing="ij")).expand(count, -1, -1, -1)
        vector = torch.randn(count, _LATENT, 1, 1, device=label.device)
        return torch.cat([vector.expand(-1, -1, *places.shape[2:]), places], dim=1)

    def forward(self, condition: Tensor) -> Tensor:
        return self.layers(condition.contiguous(memory_format=torch.channels_last)).float().sigmoid()
