"""From short-axis slices as stored to what the segmenter sees."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...networks.label_maps import one_hot
from ..segmentation.masks import Centre, centre_of, window
from ..segmentation.task import STRIDE

WINDOW_MM = 200.0


@dataclass(frozen=True)
class CardiacPreprocessing:
    """Tensors here are (slices, 1, rows, columns).

    Args:
        spacing_mm: the network's pixel size.
        size: side in pixels of the square that the network trains on.
        percentiles: the intensities around the heart that become 0 and `white`.
        white: below 1, it leaves room for tissue that is brighter than the blood.
    """

    spacing_mm: float
    size: int
    percentiles: tuple[float, float] = (1.0, 99.0)
    white: float = 0.8

    def resample(self, slices: Tensor, spacing: tuple[float, float]) -> Tensor:
        shape = [max(1, round(n * mm / self.spacing_mm)) for n, mm in zip(slices.shape[-2:], spacing, strict=True)]
        return functional.interpolate(slices, size=shape, mode="bilinear", antialias=True)

    def resample_label(self, label: Tensor, spacing: tuple[float, float]) -> Tensor:
        return self.resample(one_hot(label), spacing).max(dim=1, keepdim=True).indices.to(torch.uint8)

    def scale(self, slices: Tensor, centre: Centre | None = None) -> Tensor:
        """Intensities in 0 to 1, judged around `centre` or, before the heart is found, over the whole image."""
        floor = slices.min()
        region = slices - floor if centre is None else window(slices - floor, centre, self.size)
        # Padding, ours or the scanner's, lies at the floor and would drag the percentiles down.
        tissue = region[region > 0].cpu().numpy()
        if not tissue.size:
            return torch.zeros_like(slices)
        low, high = np.percentile(tissue, self.percentiles).tolist()
        return ((slices - floor - low) * (self.white / ((high - low) or high))).clamp(0, 1)

    def window_side(self, millimetres: float = WINDOW_MM) -> int:
        """Of the square around the heart that is segmented."""
        return STRIDE * int(np.ceil(millimetres / self.spacing_mm / STRIDE))

    def training_slices(self, image: Tensor, label: Tensor, spacing: tuple[float, float]) -> tuple[Tensor, Tensor]:
        """Both centred on the heart, twice as wide as `size` so that augmentation has room to turn and roam."""
        image, label = self.resample(image, spacing), self.resample_label(label, spacing)
        centre = centre_of(label)
        return window(self.scale(image, centre), centre, 2 * self.size).half(), window(label, centre, 2 * self.size)
