"""What one training step learns from."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """Images (count, 1, rows, columns) with label maps of that shape, or with one class each (count,)."""

    image: Tensor
    label: Tensor
    weight: float = 1.0

    def __len__(self) -> int:
        return len(self.image)

    def take(self, index: Tensor | slice) -> "Batch":
        return replace(self, image=self.image[index], label=self.label[index])

    def to(self, device: torch.device) -> "Batch":
        return replace(self, image=self.image.to(device), label=self.label.to(device))
