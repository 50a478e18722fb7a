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
from ....networks.noise_generator import NoiseGenerator
from ....networks.sketching import SketchingGenerator
from ....reports import figures
from ....reports.page import Picture, Section
from .audit import audit
from .style_bank import DISCRIMINATOR, GENERATOR, store_base, store_style, take_base

type MakeOptimizer = Callable[[list[nn.Parameter]], torch.optim.Optimizer]


class GeneratorTrainer(SeededTrainer, Learner):
    """pix2pix training. The learning rate falls to zero over the second half.

    Args:
        held_out: patients that it does not train on, for the audit.
        allow_copying: store the generator and the discriminator whatever the audit finds.
        generator: one that paints label maps, or a `NoiseGenerator`, whose discriminator sees none either.
        optimizer: makes an optimiser from parameters. Which ones learn depends on the model folder.
        sketch_optimizer: the same for a generator's sketcher, which has no adversary and can learn faster.
        adversarial_loss: compares patch logits with 1 for real and 0 for fake.
        guided_share: for a `Pix2PixGenerator` with `noise_scales`, the share of each batch that is painted under its
            real image's guidance and held to it by the L1 loss. The rest is painted from noise alone, as replay is,
            and only its structures are held to the real image.
    """

    def __init__(
        self,
        hardware: Hardware,
        max_epochs: int,
        batches: Batches,
        held_out: LabelledCases,
        generator: Any,
        discriminator: nn.Module,
        optimizer: MakeOptimizer,
        adversarial_loss: Callable[[Tensor, Tensor], Tensor],
        l1_weight: float,
        guided_share: float = 1.0,
        sketch_optimizer: MakeOptimizer | None = None,
        inferer: Inferer | None = None,
        allow_copying: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__(hardware, max_epochs, batches, seed)
        self.generator, self.discriminator = hardware.place(generator), hardware.place(discriminator)
        self.make_optimizer, self.adversarial_loss, self.l1_weight = optimizer, adversarial_loss, l1_weight
        self.inferer, self.make_sketch_optimizer = inferer or SimpleInferer(), sketch_optimizer or optimizer
        guided = max(1, round((guided_share if getattr(generator, "noise_scales", ()) else 1) * batches.batch_size))
        self._guided = len(range(ranks.rank(), guided, ranks.count()))
        self._labelled = not isinstance(generator, NoiseGenerator)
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
        if step.same_as and (earlier := take_base(step.draft, step.site_name, step.same_as)):
            step.remarks["audit"] = earlier.audit
            return None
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
            discriminator = None if tells else self.discriminator.state_dict()
            store_base(step.draft, step.site_name, self.generator.state_dict(), discriminator)
        return None

    def fit_and_audit(self, step: Step, name: str, with_discriminator: bool = False) -> str | None:
        """Returns why the generator must not leave the site, if so."""
        sketching = isinstance(self.generator, SketchingGenerator)
        parts = {"painter": self.generator.painter if sketching else self.generator, "critic": self.discriminator}
        self._parts = parts | ({"sketcher": self.generator.sketcher} if sketching else {})
        self._schedules = {part: self._schedule(part) for part in self._parts}
        self._in_step = {part: ranks.in_step(network) for part, network in self._parts.items()}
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
        owners = [each for part, plan in self._schedules.items() for each in (self._parts[part], plan.optimizer, plan)]
        return {**super().checkpointed(), **{str(number): owner for number, owner in enumerate(owners)}}  # type: ignore[misc]

    def _schedule(self, part: str) -> torch.optim.lr_scheduler.LambdaLR:
        steps = self.state.max_epochs * self.batches.epoch_length
        make = self.make_sketch_optimizer if part == "sketcher" else self.make_optimizer
        optimizer = make([parameter for parameter in self._parts[part].parameters() if parameter.requires_grad])
        return torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, 2 * (1 - step / steps)))

    def _descend(self, part: str, loss: Tensor) -> None:
        schedule = self._schedules[part]
        schedule.optimizer.zero_grad()
        self._scaler.scale(loss).backward(inputs=schedule.optimizer.param_groups[0]["params"])
        self._scaler.step(schedule.optimizer)
        schedule.step()

    def _judged(self, patches: Tensor, as_real: bool) -> Tensor:
        return self.adversarial_loss(patches.float(), torch.full_like(patches, as_real, dtype=torch.float32))

    def _iteration(self, engine: object, batch: Batch) -> dict[str, Tensor]:  # type: ignore[override]
        batch = batch if self._labelled else batch.unlabelled()
        guided, free = batch.take(slice(self._guided)), batch.take(slice(self._guided, None))
        conditions = [self.generator.condition(guided.label, guided.image)]
        conditions += [self.generator.condition(free.label)] if len(free) else []
        with self.hardware.autocast():
            fake = self.inferer(torch.cat(conditions), self._in_step["painter"])
            both = batch.label.repeat(2, 1, 1, 1), torch.cat([batch.image, fake.detach()])
            patches = self._in_step["critic"](*both).chunk(2)
        critic = (self._judged(patches[0], True) + self._judged(patches[1], False)) / 2
        self._descend("critic", critic)
        with self.hardware.autocast():
            adversarial = self._judged(self.discriminator(batch.label, fake), True)
        known = torch.cat([torch.ones_like(guided.label), free.label > 0])
        l1 = ((fake - batch.image).abs() * known).mean()
        self._descend("painter", adversarial + self.l1_weight * l1)
        losses = {"discriminator": critic, "adversarial": adversarial, "l1": l1}
        if "sketcher" in self._parts:
            with self.hardware.autocast():
                losses["sketch"] = self._in_step["sketcher"](batch.label, batch.image)
            self._descend("sketcher", losses["sketch"])
        self._scaler.update()
        return {name: loss.detach() for name, loss in losses.items()}
