"""Style-oriented replay (Li et al., Eq. 5 and 6)."""

from dataclasses import replace

import torch
from torch import Tensor

from .... import log
from ....batch import Batch
from ....methods.base import Method, NetworkStep
from ....networks.pix2pix import Pix2PixGenerator
from .generator_trainer import GeneratorTrainer
from .style_bank import load_styles

# More would cut the batch into passes too small to be fast.
_STYLES_PER_BATCH = 2


class StyleReplay(Method):
    """Also learns, with lambda_r as `weight`, from the label maps painted in earlier styles; then stores its own."""

    idle_at_first_site = True

    def __init__(self, generator_trainer: GeneratorTrainer, weight: float = 0.5) -> None:
        self.generator_trainer, self.weight = generator_trainer, weight
        self._styles: list[Pix2PixGenerator] = []

    def prepare(self, step: NetworkStep) -> None:
        self._hardware = step.hardware
        if step.parent:
            self._styles = list(load_styles(step.parent, self.generator_trainer.generator).values())

    @torch.no_grad()
    def paint(self, label: Tensor) -> Tensor:
        """Each sample in one old style. Every style is as likely, so this estimates Eq. 6 without bias.

        Runs of neighbours share a style: the batch is already shuffled, and slicing needs no host read.
        """
        order = torch.randperm(len(self._styles), device="cpu").tolist()[: min(len(label), _STYLES_PER_BATCH)]
        with self._hardware.autocast():
            generators = [self._styles[index] for index in order]
            runs = zip(generators, label.tensor_split(len(order)), strict=True)
            return torch.cat([generator(generator.condition(run)) for generator, run in runs])

    def extra_batches(self, batch: Batch) -> list[Batch]:
        return [replace(batch, image=self.paint(batch.label), weight=self.weight)] if self._styles else []

    def hand_over(self, step: NetworkStep) -> None:
        if withheld := self.generator_trainer.learn_site(step):
            step.remarks["generator_withheld"] = withheld
            log.warning("%s The model folder is written without it.", withheld)
