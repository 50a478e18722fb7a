"""Training batches, drawn and augmented on the device."""

from collections.abc import Iterator
from functools import cached_property
from typing import Protocol

import torch

from .augmentation import RandomGeometry
from .batch import Batch
from .sites import Site


class TrainingSet(Protocol):
    site: Site

    @property
    def samples(self) -> Batch: ...


class Batches:
    """Shuffled passes over a training set, which is preprocessed once, on first use.

    Args:
        steps_per_epoch: batches in an epoch; None makes an epoch one pass.
        fully_drawn_only: leave out slices with an undrawn structure, which a generator would learn as background.
    """

    def __init__(
        self,
        dataset: TrainingSet,
        geometry: RandomGeometry,
        batch_size: int,
        device: torch.device | str,
        steps_per_epoch: int | None = None,
        fully_drawn_only: bool = False,
    ) -> None:
        self.dataset, self.geometry, self.batch_size = dataset, geometry, batch_size
        self.device, self.steps_per_epoch = torch.device(device), steps_per_epoch
        self.fully_drawn_only = fully_drawn_only

    @cached_property
    def samples(self) -> Batch:
        samples = self.dataset.samples
        if self.fully_drawn_only and samples.drawn is not None:
            samples = samples.take(samples.drawn.all(1))
        size = samples.image.nbytes + samples.label.nbytes
        crowded = self.device.type == "cuda" and size > torch.cuda.mem_get_info(self.device.index)[0] / 2
        return samples if crowded else samples.to(self.device)

    @property
    def epoch_length(self) -> int:
        return self.steps_per_epoch or -(-len(self.samples) // self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        return self.draw(self.epoch_length)

    def draw(self, steps: int) -> Iterator[Batch]:
        count, needed = len(self.samples), steps * self.batch_size
        passes = [torch.randperm(count, device=self.samples.image.device) for _ in range(-(-needed // count))]
        for index in torch.cat(passes)[:needed].split(self.batch_size):
            yield self.geometry(self.samples.take(index).to(self.device))

    def plain(self, limit: int | None = None) -> Iterator[Batch]:
        """Each sample once without augmentation, or `limit` of them at random."""
        centred = RandomGeometry(self.geometry.size)
        order = torch.randperm(len(self.samples), device=self.samples.image.device)[:limit]
        for index in order.split(self.batch_size):
            yield centred(self.samples.take(index).to(self.device))
