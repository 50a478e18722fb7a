"""Adversarial training of the base generator (Li et al., Eq. 2) or of one more style (Eq. 4)."""

from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import Inferer, SimpleInferer
from torch import Tensor, nn

from .... import ranks
from ....batch import Batch
from ....engine.checkpoints import Stateful
from ....engine.hardware import Hardware
from ....engine.loader import Batches
from ....engine.loop import SeededTrainer
from ....errors import Diverged, InputError
from ....io.cache import LabelledCases
from ....methods.base import Step
from ....methods.learner import Learner
from ....networks.modulation import modulated, style_of
from ....networks.pix2pix import Pix2PixGenerator
from ....reports import figures
from ....reports.page import Picture, Section
from .audit import audit
from .style_bank import DISCRIMINATOR, GENERATOR, store_base, store_style


class GeneratorTrainer(SeededTrainer, Learner):
    """pix2pix training. The learning rate falls to zero over the second half.

    Args:
        held_out: patients that it does not train on, for the audit.
        allow_copying: store the generator and the discriminator whatever the audit finds.
        generator: a `Pix2PixGenerator`, or a `NoiseGenerator`, whose discriminator sees no label map either.
        optimizer: makes an optimiser from parameters. Which ones learn depends on the model folder.
        adversarial_loss: compares patch logits with 1 for real and 0 for fake.
        guided_share: share of each batch that is painted under its real image's guidance (see
            `Pix2PixGenerator.condition`) and held to it by the L1 loss. The rest is painted from noise alone,
            as replay is, and only its structures are held to the real image.
    """

    def __init__(
        self,
        hardware: Hardware,
        max_epochs: int,
        batches: Batches,
        held_out: LabelledCases,
        generator: Any,
        discriminator: nn.Module,
        optimizer: Callable[[list[nn.Parameter]], torch.optim.Optimizer],
        adversarial_loss: Callable[[Tensor, Tensor], Tensor],
        l1_weight: float,
        guided_share: float = 1.0,
        inferer: Inferer | None = None,
        allow_copying: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__(hardware, max_epochs, batches, seed)
        self.generator, self.discriminator = hardware.place(generator), hardware.place(discriminator)
        self.make_optimizer, self.adversarial_loss, self.l1_weight = optimizer, adversarial_loss, l1_weight
        self.inferer = inferer or SimpleInferer()
        guided = max(1, round(guided_share * batches.batch_size))
        self._guided = len(range(ranks.rank(), guided, ranks.count()))
        self._labelled = isinstance(generator, Pix2PixGenerator)
        self.dataset, self.held_out, self.allow_copying = batches.dataset, held_out, allow_copying

    def learn(self, step: Step) -> list[Section]:
        if withheld := self.learn_site(step):
            step.checkpoints.discard()
            raise InputError(withheld)
        batch = next(self.batches.plain(limit=8 * ranks.count()))
        first, second = (self.generator(self.generator.condition(batch.label)).detach() for _ in range(2))
        rows = {"real": batch.image, "synthetic": first, "again": second}
        grid = figures.image_grid({title: images[:, 0].cpu().numpy() for title, images in rows.items()})
        picture = Picture.of(grid, "Training slices, and their label maps painted twice.")
        return [Section("The generator", pictures=[picture])]

    def learn_site(self, step: Step) -> str | None:
        """Put the base generator into the step's draft or, where its parent has one, this site's style.

        Returns:
            Why nothing was put there, if so.
        """
        if not self.batches.sample_count:
            return "No generator was trained, since no training slice has every structure drawn."
        parent = step.parent if step.draft.lineage.styles else None
        if parent:
            parent.load(self.generator, GENERATOR)
            self.generator = modulated(self.generator)
            # Where the audit kept the discriminator at the first site, a new one learns from scratch.
            if DISCRIMINATOR in parent.lineage.files:
                parent.load(self.discriminator, DISCRIMINATOR)
                self.discriminator = modulated(self.discriminator)
        if withheld := self.fit_and_audit(step, "generator", with_discriminator=not parent):
            return withheld
        if parent:
            store_style(step.draft, step.site_name, style_of(self.generator))
        else:
            tells = (test := self._audit.discriminator) and test.tells_patients and not self.allow_copying
            store_base(step.draft, step.site_name, self.generator, None if tells else self.discriminator)
        return None

    def fit_and_audit(self, step: Step, name: str, with_discriminator: bool = False) -> str | None:
        """Returns why the generator must not leave the site, if so."""
        self._learners = {network: self._learner(network) for network in (self.generator, self.discriminator)}
        self._painter, self._critic = ranks.in_step(self.generator), ranks.in_step(self.discriminator)
        try:
            self.fit(name, step.log_dir, step.checkpoints)
        except Diverged:
            return "The generator's loss is not finite. Lower the learning rate in generator_optimizer."
        step.progress[name] = self.progress
        critic = self.discriminator if with_discriminator else None
        self._audit = ranks.from_first(audit(self.generator, critic, self.dataset, self.held_out, self._labelled))
        step.remarks["audit" if self._labelled else f"{name}_audit"] = self._audit
        if self._audit.copies and not self.allow_copying:
            return (
                "The generator copies its training slices, so it stays on site. Train it on more patients or for "
                "fewer epochs, or set allow_copying if the images themselves may leave."
            )
        return None

    def checkpointed(self) -> dict[str, Stateful]:
        owners = [each for network, plan in self._learners.items() for each in (network, plan.optimizer, plan)]
        return {**super().checkpointed(), **{str(number): owner for number, owner in enumerate(owners)}}  # type: ignore[misc]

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

    def _judged(self, patches: Tensor, as_real: bool) -> Tensor:
        return self.adversarial_loss(patches.float(), torch.full_like(patches, as_real, dtype=torch.float32))

    def _iteration(self, engine: object, batch: Batch) -> dict[str, Tensor]:  # type: ignore[override]
        batch = batch if self._labelled else batch.unlabelled()
        guided, free = batch.take(slice(self._guided)), batch.take(slice(self._guided, None))
        conditions = [self.generator.condition(guided.label, guided.image), self.generator.condition(free.label)]
        with self.hardware.autocast():
            fake = self.inferer(torch.cat(conditions), self._painter)
            patches = self._critic(batch.label.repeat(2, 1, 1, 1), torch.cat([batch.image, fake.detach()])).chunk(2)
        critic = (self._judged(patches[0], True) + self._judged(patches[1], False)) / 2
        self._descend(self.discriminator, critic)
        with self.hardware.autocast():
            adversarial = self._judged(self.discriminator(batch.label, fake), True)
        known = torch.cat([torch.ones_like(guided.label), free.label > 0])
        l1 = ((fake - batch.image).abs() * known).mean()
        self._descend(self.generator, adversarial + self.l1_weight * l1)
        self._scaler.update()
        return {"discriminator": critic.detach(), "adversarial": adversarial.detach(), "l1": l1.detach()}
