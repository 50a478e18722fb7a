"""Painting whole label maps with a generator that was trained on small squares."""

from dataclasses import dataclass

import torch
from monai.inferers import Inferer
from torch import Tensor
from torch.nn import functional

from ..data.cardiac_preprocessing import CardiacPreprocessing
from ..networks.pix2pix import Pix2PixGenerator
from ..training.hardware import Hardware


@dataclass(frozen=True)
class Painter:
    """
    Args:
        tiles: a sliding-window inferer with the training size. All its windows share one noise field.
    """

    preprocessing: CardiacPreprocessing
    tiles: Inferer
    hardware: Hardware

    @torch.no_grad()
    def __call__(self, label: Tensor, spacing: tuple[float, float], generator: Pix2PixGenerator) -> Tensor:
        """An image in 0 to 1 on the grid of `label` (frames, slices, rows, columns)."""
        slices = label.flatten(0, 1).unsqueeze(1).to(self.hardware.device)
        condition = generator.condition(self.preprocessing.resample_label(slices, spacing))
        with self.hardware.autocast():
            painted = self.tiles(condition, generator)
        return functional.interpolate(painted, label.shape[-2:], mode="bilinear").view(label.shape).cpu()
