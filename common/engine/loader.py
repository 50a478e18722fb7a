"""Training batches, drawn and augmented on the device."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor

from .. import ranks
from ..batch import Batch
from ..errors import InputError
from ..io.cache import LabelledCases, OnDisk, Samples
from ..io.read_ahead import read_ahead
from .augmentation import RandomGeometry


@dataclass
class Batches:
    """Shuffled passes over a training set, which is preprocessed once, on first use.

    Args:
        batch_size: over all ranks. Each gets its share of every batch.
        steps_per_epoch: batches in an epoch; None makes an epoch one pass.
        fully_drawn_only: leave out slices with an undrawn structure, which a generator would learn as background.
    """

    dataset: LabelledCases
    geometry: RandomGeometry
    batch_size: int
    device: torch.device
    steps_per_epoch: int | None = None
    fully_drawn_only: bool = False

    def __post_init__(self) -> None:
        self.device = torch.device(self.device)
        if self.batch_size % (count := ranks.count()):
            raise InputError(f"A batch size of {self.batch_size} cannot be shared by {count} ranks. Use a multiple.")

    @cached_property
    def samples(self) -> Samples:
        return self.dataset.samples.resident_on(self.device)

    @cached_property
    def _usable(self) -> Tensor:
        return self.dataset.samples.fully_drawn() if self.fully_drawn_only else torch.arange(len(self.samples))

    @property
    def sample_count(self) -> int:
        return len(self._usable)

    @property
    def epoch_length(self) -> int:
        return self.steps_per_epoch or -(-self.sample_count // self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        return self.draw(self.epoch_length)

    def draw(self, steps: int) -> Iterator[Batch]:
        order = self._shuffled(steps * self.batch_size, by_weight=True).view(steps, -1)
        yield from map(self.geometry, self._fetched(order[:, ranks.share(self.batch_size)]))

    def plain(self, limit: int | None = None) -> Iterator[Batch]:
        """This rank's share of each sample once without augmentation, or of `limit` of them at random."""
        order = self._shuffled(min(limit or self.sample_count, self.sample_count))
        own = order[ranks.share(len(order))]
        centred = RandomGeometry(self.geometry.size, depth=self.geometry.depth)
        yield from map(centred, self._fetched(own.split(self.batch_size) if len(own) else ()))

    def _shuffled(self, needed: int, by_weight: bool = False) -> Tensor:
        if by_weight and (weight := self.samples.weight) is not None:
            order = torch.multinomial(weight[self._usable], needed, replacement=True)
        else:
            order = torch.cat([torch.randperm(self.sample_count) for _ in range(-(-needed // self.sample_count))])
        return ranks.from_first(self._usable[order[:needed]]).to(self.samples.device)

    def _fetched(self, indices: Iterable[Tensor]) -> Iterator[Batch]:
        if self.samples.device.type == self.device.type and not isinstance(self.samples.image, OnDisk):
            return map(self.samples.take, indices)
        return (batch.to(self.device) for batch in read_ahead(partial(self._staged, index) for index in indices))

    def _staged(self, index: Tensor) -> Batch:
        batch = self.samples.take(index)
        if self.device.type != "cuda":
            return batch
        with torch.cuda.device(self.device):  # a new thread starts on the first GPU
            return batch.mapped(Tensor.pin_memory)
