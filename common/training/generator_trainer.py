"""Adversarial training of the base generator (Li et al., Eq. 2) or of one more style (Eq. 4)."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from monai.inferers import Inferer, SimpleInferer
from torch import Tensor, nn

from ..data.batch import Batch
from ..data.loader import Batches
from ..errors import InputError
from ..networks.modulation import modulated, style_of
from ..networks.pix2pix import Pix2PixGenerator
from ..state.folder import Draft
from ..state.style_bank import DISCRIMINATOR, GENERATOR, store_base, store_style
from .engine import SeededTrainer
from .hardware import Hardware


class GeneratorTrainer(SeededTrainer):
    """pix2pix training. The learning rate falls to zero over the second half.

    Args:
        optimizer: makes an optimiser from parameters. Which ones learn depends on the model folder.
        adversarial_loss: compares patch logits with 1 for real and 0 for fake.
        guided_share: share of each batch that is painted under its real image's guidance (see
            `Pix2PixGenerator.condition`) and held to it by the L1 loss. The rest is painted from noise alone,
            as replay is, and only its heart is held to the real image.
    """

    def __init__(
        self,
        hardware: Hardware,
        max_epochs: int,
        batches: Batches,
        generator: Pix2PixGenerator,
        discriminator: nn.Module,
        optimizer: Callable[[list[nn.Parameter]], torch.optim.Optimizer],
        adversarial_loss: Callable[[Tensor, Tensor], Tensor],
        l1_weight: float,
        guided_share: float = 1.0,
        inferer: Inferer | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(hardware, max_epochs, batches, seed)
        self.generator, self.discriminator = hardware.place(generator), hardware.place(discriminator)
        self.make_optimizer, self.adversarial_loss, self.l1_weight = optimizer, adversarial_loss, l1_weight
        self.inferer = inferer or SimpleInferer()
        self._guided = max(1, round(guided_share * batches.batch_size))
        self._scaler = hardware.scaler()

    def learn_site(self, draft: Draft, site: str, log_dir: Path) -> None:
        """Put the base generator into `draft` or, where its parent has one, this site's style."""
        if not len(self.batches.samples):
            raise InputError(f"No training slice of {self.batches.dataset.site.dataset_dir} has every structure drawn.")
        parent = draft.parent if draft.lineage.styles else None
        if parent:
            parent.load(self.generator, GENERATOR)
            parent.load(self.discriminator, DISCRIMINATOR)
            self.generator, self.discriminator = modulated(self.generator), modulated(self.discriminator)
        self._learners = {network: self._learner(network) for network in (self.generator, self.discriminator)}
        self.fit("style" if parent else "generator", log_dir / "generator")
        if parent:
            store_style(draft, site, style_of(self.generator))
        else:
            store_base(draft, site, self.generator, self.discriminator)

    def _learner(self, network: nn.Module) -> torch.optim.lr_scheduler.LambdaLR:
        steps = self.state.max_epochs * self.batches.epoch_length
        optimizer = self.make_optimizer([parameter for parameter in network.parameters() if parameter.requires_grad])
        return torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, 2 * (1 - step / steps)))

    def _descend(self, network: nn.Module, loss: Tensor) -> None:
        schedule = self._learners[network]
        schedule.optimizer.zero_grad()
        self._scaler.scale(loss).backward(inputs=schedule.optimizer.param_groups[0]["params"])
        self._scaler.step(schedule.optimizer)
        schedule.step()

    def _judged(self, label: Tensor, image: Tensor, as_real: bool) -> Tensor:
        with self.hardware.autocast():
            patches = self.discriminator(label, image).float()
        return self.adversarial_loss(patches, torch.full_like(patches, as_real))

    def _iteration(self, engine: Any, batch: Batch) -> dict[str, Tensor]:  # type: ignore[override]
        guided, free = batch.take(slice(self._guided)), batch.take(slice(self._guided, None))
        conditions = [self.generator.condition(guided.label, guided.image), self.generator.condition(free.label)]
        with self.hardware.autocast():
            fake = self.inferer(torch.cat(conditions), self.generator)
        critic = (self._judged(batch.label, batch.image, True) + self._judged(batch.label, fake.detach(), False)) / 2
        self._descend(self.discriminator, critic)
        adversarial = self._judged(batch.label, fake, True)
        known = torch.cat([torch.ones_like(guided.label), free.label > 0])
        l1 = ((fake - batch.image).abs() * known).mean()
        self._descend(self.generator, adversarial + self.l1_weight * l1)
        self._scaler.update()
        return {"discriminator": critic.detach(), "adversarial": adversarial.detach(), "l1": l1.detach()}
