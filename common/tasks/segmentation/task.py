"""What every task with label maps shares."""

from collections.abc import Sequence
from typing import ClassVar

from torch import nn

from ...evaluation.scores import Score
from ...folder.components import Registry
from ...folder.model_folder import ModelFolder
from ...networks.noise_generator import NoiseGenerator
from ...networks.pix2pix import ConditionalDiscriminator, Pix2PixGenerator
from ...networks.residual_unet import ResidualUNet
from ...task import Task
from .scorer import DICE, HD95

STRIDE = 32
"""The sides of what a segmenter is given are multiples of it."""


def segmentation_registry(*own: type) -> Registry:
    networks, count = (ResidualUNet, Pix2PixGenerator, NoiseGenerator, ConditionalDiscriminator), "$len(@task.classes)"
    return Registry(*networks, *own, classes=count, out_channels=count)


class Segmentation(Task):
    """Its first class is the background."""

    model = "segmenter"
    roles: ClassVar = {f"{role}_def": role for role in ("generator", "discriminator", "noise_generator")}
    scores: ClassVar[Sequence[Score]] = (DICE, HD95)
    gain_titles: ClassVar = {"dice": "Dice (points)"}
    finding_titles: ClassVar = {"suppressed_share": "Share of correlations suppressed after max-pool {}"}

    def takes(self, folder: ModelFolder) -> bool:
        """Each bundle's segmenter has a preprocessing of its own."""
        kind = folder.lineage.components["preprocessing"]
        return super().takes(folder) and bool(kind.custom or self.registry.knows(kind))

    def exported(self, network: nn.Module) -> tuple[nn.Module, int | None]:
        return network, STRIDE
