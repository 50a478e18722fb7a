"""The engine that runs a network over cases, for validation, evaluation and inference."""

import logging
from collections.abc import Callable
from typing import Any

from monai.engines import Evaluator
from monai.networks import eval_mode
from torch import nn

from ..data.files import Failed
from .hardware import Hardware


class CaseEvaluator(Evaluator):
    """
    Args:
        dataset: a sized iterable of items with a `to(device)`.
        inferer: called with an item and the network.
        recorder: a scorer or a writer of files, with `reset()` and `add(item, prediction)`. A writer
            also takes unreadable inputs, with `fail(item)`.
    """

    def __init__(
        self, hardware: Hardware, dataset: Any, network: nn.Module, inferer: Callable[..., Any], recorder: Any
    ) -> None:
        # Counting the cases would read the site, which has to wait until the run.
        super().__init__(hardware.device, dataset, epoch_length=1, decollate=False)
        self.logger.setLevel(logging.CRITICAL)
        self.hardware, self.network, self.inferer = hardware, network, inferer
        self.dataset, self.recorder = dataset, recorder

    def keep_in_memory(self) -> None:
        """Read and check every case now, and only this once."""
        self.data_loader = list(self.dataset)

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        self.recorder.reset()
        self.state.epoch_length = len(self.data_loader)  # type: ignore[arg-type]
        if self.state.epoch_length:
            with eval_mode(self.network):
                super().run(global_epoch)

    def _iteration(self, engine: Any, item: Any) -> dict[str, Any]:
        if isinstance(item, Failed):
            self.recorder.fail(item)
            return {}
        with self.hardware.autocast():
            prediction = self.inferer(item.to(self.hardware.device), self.network)
        self.recorder.add(item, prediction)
        return {}
