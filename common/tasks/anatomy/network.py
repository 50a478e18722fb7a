"""MONAI's DynUNet, described by plain numbers."""

import math
from collections.abc import Sequence

import torch
from monai.networks.nets import DynUNet
from torch import Tensor

from ...errors import InputError
from ...networks.site_blend import allow_sites


class PlannedUNet(DynUNet):
    """Maps (batch, in_channels, [slices,] rows, columns) to class logits of the same size.

    Args:
        widths: channels at each scale, three or more.
        strides: from each scale to the next, along two or three axes.
        sites: how many sites' weights it blends. A model folder sets it.
    """

    def __init__(
        self,
        in_channels: int,
        class_count: int,
        widths: Sequence[int],
        strides: Sequence[Sequence[int]],
        sites: int = 0,
    ) -> None:
        if len(widths) < 3 or len(strides) != len(widths) - 1:
            raise InputError(f"network_def has {len(widths)} widths. Give three or more, and one stride fewer.")
        dimensions, activation = len(strides[0]), ("relu", {"inplace": True})
        super().__init__(
            dimensions,
            in_channels,
            class_count,
            [3] * len(widths),
            [1, *strides],
            strides,
            widths,
            None,
            "batch",
            activation,
        )
        self.total_stride = max(map(math.prod, zip(*strides, strict=True)))
        del self.skip_layers  # it names every layer a second time, and each would be stored and averaged twice
        allow_sites(self, sites, in_channels)

    def forward(self, image: Tensor) -> Tensor:
        layout = torch.channels_last if self.spatial_dims == 2 else torch.channels_last_3d
        # With one input channel the layout is ambiguous, so channels-last has to be asked for here.
        skips = [self.input_block(image).contiguous(memory_format=layout)]
        for block in self.downsamples:
            skips.append(block(skips[-1]))
        features = self.bottleneck(skips[-1])
        for block in self.upsamples:
            features = block(features, skips.pop())
        return self.output_block(features)
