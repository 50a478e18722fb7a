"""Distillation from the parent model on the new site's images (learning without forgetting; Li and Hoiem, 2017)."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from .base import Method, NetworkStep


class Distillation(Method):
    """Keeps the softened outputs near the parent's, with a KL divergence per pixel or per image."""

    idle_at_first_site = True

    def __init__(self, weight: float = 1.0, temperature: float = 2.0) -> None:
        self.weight, self.temperature = weight, temperature
        self._teacher: nn.Module | None = None

    def prepare(self, step: NetworkStep) -> None:
        self._hardware = step.hardware
        if step.parent:
            self._teacher = deepcopy(step.network).eval()

    def extra_loss(self, images: Tensor, logits: Tensor) -> Tensor | None:
        if self._teacher is None:
            return None
        with torch.no_grad(), self._hardware.autocast():
            taught = self._teacher(images).float()
        target, own = ((values / self.temperature).log_softmax(1) for values in (taught, logits))
        divergences = (target.exp() * (target - own)).sum(1).view(len(images), -1).mean(1)
        return self.weight * self.temperature**2 * (divergences * self.trust(taught)).mean()

    def trust(self, taught: Tensor) -> Tensor | float:
        """How much the parent's logits count, for each image."""
        return 1.0
