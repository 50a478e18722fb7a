"""The one trainer, for segmentation and classification alike."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor, nn

from .. import ranks
from ..data.batch import Batch
from ..data.loader import Batches
from ..losses.partial_labels import merge_undrawn
from ..methods.base import Method
from .checkpoints import Stateful
from .engine import SeededTrainer
from .hardware import Hardware


class ContinualTrainer(SeededTrainer):
    """A supervised step, with a hook for each thing that a continual-learning method may do in it.

    Args:
        compile: run the network through `torch.compile`, which on a GPU replays its kernels as CUDA graphs.
    """

    def __init__(
        self,
        hardware: Hardware,
        max_epochs: int,
        batches: Batches,
        appearance: Callable[[Tensor], Tensor],
        network: nn.Module,
        inferer: Inferer,
        loss_function: Callable[[Tensor, Tensor], Tensor],
        optimizer: torch.optim.Optimizer,
        methods: Sequence[Method] = (),
        seed: int = 0,
        train_handlers: Sequence[Any] = (),
        compile: bool = False,
    ) -> None:
        self.appearance, self.network, self.inferer = appearance, network, inferer
        self.loss_function, self.optimizer, self.methods = loss_function, optimizer, methods
        self._handlers, self._compile = train_handlers, compile
        super().__init__(hardware, max_epochs, batches, seed, train_handlers)

    def stateful_parts(self) -> dict[str, Stateful]:
        owners = [*self.methods, *(getattr(handler, "lr_scheduler", handler) for handler in self._handlers)]
        others = {str(number): owner for number, owner in enumerate(owners) if hasattr(owner, "state_dict")}
        return {**super().stateful_parts(), "network": self.network, "optimizer": self.optimizer, **others}

    @cached_property
    def _forward(self) -> Callable[[Tensor], Tensor]:
        """Made at the first step, when the methods have frozen and hooked what they will."""
        network = ranks.in_step(self.network)
        return torch.compile(network, mode="reduce-overhead", dynamic=False) if self._compile else network

    def _close_epoch(self) -> None:
        # On a GPU batch norm already spans the ranks. On a CPU each rank has gathered statistics of its own.
        ranks.add_up((buffer for buffer in self.network.buffers() if buffer.is_floating_point()), ranks.count())
        super()._close_epoch()

    def _iteration(self, engine: Any, batch: Batch) -> dict[str, Tensor]:  # type: ignore[override]
        parts = [batch, *(extra for method in self.methods for extra in method.extra_batches(batch))]
        images = self.appearance(torch.cat([part.image for part in parts]))
        self.network.train()
        with self.hardware.autocast():
            logits = self.inferer(images, self._forward).float()
        supervised = logits
        for method in self.methods:
            supervised = method.training_logits(supervised)
        shares = supervised.split([len(part) for part in parts])
        terms = [
            part.weight * self.loss_function(*map(ranks.whole_batch, (merge_undrawn(share, part.drawn), part.label)))
            for part, share in zip(parts, shares, strict=True)
        ]
        terms += [term for method in self.methods if (term := method.extra_loss(images, logits)) is not None]
        loss = torch.stack(terms).sum()

        self.optimizer.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self.optimizer)
        for method in self.methods:
            method.after_backward()
        for method in self.methods:
            method.before_update()
        self._scaler.step(self.optimizer)
        self._scaler.update()
        for method in self.methods:
            method.after_update()
        return {"loss": loss.detach()}
