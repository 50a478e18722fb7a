"""Distillation from the parent model, on the slices that it gets roughly right."""

from torch import Tensor, nn

from ...batch import Batch
from ...losses.partial_labels import merge_undrawn
from ...methods.distillation import Distillation
from .overlap import dice_counts


class GuardedDistillation(Distillation):
    """Where the parent reaches `least_dice` on a slice, what still parts it from the label is mostly a habit of
    drawing, and unlearning that is forgetting. Elsewhere it has nothing to teach, and the label alone counts."""

    def __init__(self, weight: float = 1.0, temperature: float = 2.0, least_dice: float = 0.6) -> None:
        super().__init__(weight, temperature)
        self.least_dice = least_dice

    def extra_batches(self, batch: Batch) -> list[Batch]:
        self._batch = batch
        return []

    def trust(self, taught: Tensor) -> Tensor:
        label, count = self._batch.label[:, 0], len(self._batch)
        predicted = merge_undrawn(taught[:count], self._batch.drawn).max(1).indices
        overlap, total = dice_counts(predicted.flatten(1), label.flatten(1), (1,))
        # Replayed images follow the site's own, and the parent is trusted on those.
        return nn.functional.pad((overlap >= self.least_dice * total).float(), (0, len(taught) - count), value=1)
