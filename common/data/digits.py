"""Permuted digits, from the supplement of Gupta et al. scikit-learn's 1,797 digits stand in for MNIST."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import Tensor
from torch.nn import functional

from .cache import SampleCache, Samples
from .read_ahead import CaseSource
from .sites import Case, Site, hashed_split
from .tables import Row


@cache
def _digits(size: int) -> tuple[Tensor, list[int]]:
    found = load_digits()
    images = torch.tensor(found.images, dtype=torch.float32)[:, None] / 16
    return functional.interpolate(images, size, mode="bilinear"), found.target.tolist()


class DigitSite(Site):
    """`dataset_dir` is no folder but the task's name, which decides how its pixels are shuffled."""

    def _own_cases(self) -> list[Case]:
        rows = (Row(f"digit {number}", {"task": str(self.dataset_dir)}) for number in range(len(_digits(8)[1])))
        return [Case(str(number), hashed_split(str(number)), Path(), row) for number, row in enumerate(rows)]


@dataclass(frozen=True)
class Digit:
    case: Case
    image: Tensor
    """(1, 1, size, size)."""
    label: int

    def to(self, device: torch.device) -> "Digit":
        return replace(self, image=self.image.to(device))


class PermutedDigits(CaseSource[Digit]):
    def __init__(self, site: Site, split: str, size: int, cache: SampleCache | None = None) -> None:
        self.site, self.split, self.size, self.cache = site, split, size, cache or SampleCache()

    def at(self, site: Site) -> "PermutedDigits":
        return PermutedDigits(site, self.split, self.size)

    def list_readers(self) -> list[Callable[[], Digit]]:
        return [partial(self._read, case) for case in self.site.split(self.split)]

    def _read(self, case: Case) -> Digit:
        (images, labels), number = _digits(self.size), int(case.patient.rpartition("/")[2])
        order = torch.randperm(
            self.size**2, generator=torch.Generator().manual_seed(zlib.crc32(case.row["task"].encode()))
        )
        return Digit(case, images[number].flatten()[order].view(1, 1, self.size, self.size), labels[number])

    @cached_property
    def samples(self) -> Samples:
        chunks = ({"image": digit.image, "label": torch.tensor([digit.label])} for digit in self)
        return self.cache.samples(self.site.require(self.split), self.size, lambda: chunks)
