"""What the supervised trainer and the generator's trainer share."""

import logging
import math
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from monai.engines import Trainer
from monai.handlers import TensorBoardStatsHandler
from torch import Tensor
from tqdm import tqdm

from ..data.loader import Batches
from ..errors import InputError
from .hardware import Hardware


class SeededTrainer(Trainer):
    """A MONAI trainer whose random draws depend only on the seed and the epoch.

    A step returns its losses as tensors. They are read once an epoch, so that no step waits for the host.
    """

    def __init__(
        self, hardware: Hardware, max_epochs: int, batches: Batches, seed: int, handlers: Sequence[Any] = ()
    ) -> None:
        super().__init__(hardware.device, max_epochs, batches, decollate=False)
        self.logger.setLevel(logging.CRITICAL)
        self.hardware, self.batches, self.seed = hardware, batches, seed
        self.history: list[dict[str, float]] = []
        """Each epoch's mean losses, and its validation scores where it had any."""
        self.seconds_in_steps = 0.0
        self._losses: list[dict[str, Tensor]] = []
        self.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        self.add_event_handler(Events.ITERATION_COMPLETED, lambda: self._losses.append(self.state.output))
        self.add_event_handler(Events.EPOCH_COMPLETED, self._close_epoch)
        self._register_handlers(handlers)

    @property
    def samples_per_second(self) -> float:
        return self.state.iteration * self.batches.batch_size / self.seconds_in_steps

    def fit(self, title: str, log_dir: Path) -> None:
        """Run with a progress bar, and with TensorBoard logs in `log_dir`."""
        self.state.epoch_length = self.batches.epoch_length
        tensorboard = TensorBoardStatsHandler(log_dir=str(log_dir), iteration_log=False)
        tensorboard.attach(self)
        self.add_event_handler(Events.EPOCH_COMPLETED, lambda: self.history.append(dict(self.state.metrics)))
        steps = self.state.max_epochs * self.state.epoch_length
        with tqdm(
            total=steps, desc=title, unit="step", mininterval=1 if sys.stderr.isatty() else 15, smoothing=0.05
        ) as bar:
            self.add_event_handler(Events.ITERATION_COMPLETED, lambda: bar.update())
            self.add_event_handler(Events.EPOCH_COMPLETED, lambda: bar.set_postfix(self.state.metrics, refresh=False))
            try:
                self.run()
            finally:
                tensorboard.close()

    def _start_epoch(self) -> None:
        torch.manual_seed(int(np.random.SeedSequence([self.seed, self.state.epoch]).generate_state(1)[0]))
        self.set_data(self.batches)
        self._losses, self._epoch_started = [], time.perf_counter()

    def _close_epoch(self) -> None:
        means = {name: torch.stack([step[name] for step in self._losses]).mean().item() for name in self._losses[0]}
        self.seconds_in_steps += time.perf_counter() - self._epoch_started
        if not all(map(math.isfinite, means.values())):
            raise InputError(f"The loss is not finite in epoch {self.state.epoch}. Lower learning_rate, and run again.")
        self.state.metrics = {"epoch": self.state.epoch, **means}
