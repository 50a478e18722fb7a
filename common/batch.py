"""What one training step learns from."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """Images (count, channels, [slices,] rows, columns), with label maps of one channel or one class each (count,)."""

    image: Tensor
    label: Tensor
    weight: float = 1.0
    drawn: Tensor | None = None
    """(count, classes): False for a structure that was not drawn on a slice. None if all were."""

    def __len__(self) -> int:
        return len(self.image)

    def mapped(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        drawn = None if self.drawn is None else change(self.drawn)
        return replace(self, image=change(self.image), label=change(self.label), drawn=drawn)

    def unlabelled(self) -> "Batch":
        return replace(self, label=torch.zeros_like(self.label))

    def take(self, index: Tensor | slice) -> "Batch":
        return self.mapped(lambda tensor: tensor[index])

    def to(self, device: torch.device) -> "Batch":
        return self.mapped(lambda tensor: tensor.to(device, non_blocking=tensor.is_cpu))
