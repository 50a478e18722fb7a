"""A site's preprocessed training images. They stay on site, in `output_dir`, until the model is written."""

import hashlib
import json
import shutil
import tempfile
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from .. import __version__, log, ranks
from ..batch import Batch
from .read_ahead import CaseSource
from .results import replacing, write_bytes
from .sites import Case, Site

type Chunks = Iterable[Mapping[str, Tensor]]
"""The `image` and `label` of a few samples at a time, with any other field of `Samples`."""


@dataclass(frozen=True)
class OnDisk:
    """Stands in for a tensor that is too large for memory."""

    path: Path
    dtype: str
    shape: tuple[int, ...]

    def __getitem__(self, index: Tensor) -> Tensor:
        # Mapped afresh each time, so that pages once read do not pile up in this process.
        return torch.from_numpy(np.memmap(self.path, self.dtype, "r", shape=self.shape)[index.numpy()])

    def load(self) -> Tensor:
        return torch.from_numpy(np.fromfile(self.path, self.dtype).reshape(self.shape))


@dataclass(frozen=True)
class Samples:
    image: Tensor | OnDisk
    label: Tensor | OnDisk
    digest: str
    """Of all the content."""
    nbytes: int
    drawn: Tensor | None = None
    """See `Batch`."""
    patient: Tensor | None = None
    """A number for each sample's patient."""
    weight: Tensor | None = None
    """How often each is drawn. Without it, training makes shuffled passes."""

    def __len__(self) -> int:
        return self.image.shape[0]

    @property
    def device(self) -> torch.device:
        return self.image.device if isinstance(self.image, Tensor) else torch.device("cpu")

    def fully_drawn(self) -> Tensor:
        return torch.arange(len(self)) if self.drawn is None else self.drawn.all(1).nonzero().flatten()

    def take(self, index: Tensor) -> Batch:
        return Batch(self.image[index], self.label[index], drawn=None if self.drawn is None else self.drawn[index])

    def resident_on(self, device: torch.device) -> "Samples":
        """On `device` if they leave half of its memory free; otherwise where they are."""
        crowded = device.type == "cuda" and self.nbytes > torch.cuda.mem_get_info(device.index)[0] / 2
        if crowded or isinstance(self.image, OnDisk) or isinstance(self.label, OnDisk):
            return self
        drawn = None if self.drawn is None else self.drawn.to(device)
        return replace(self, image=self.image.to(device), label=self.label.to(device), drawn=drawn)


def _stamp(path: Path) -> tuple[int, int] | None:
    return (found.st_size, found.st_mtime_ns) if path.is_file() and (found := path.stat()) else None


def source_digest(cases: Iterable[Case], settings: object) -> str:
    """Changes with any row, with the size or date of any file, and with `settings`. It decodes nothing."""
    digest = hashlib.sha256(repr((__version__, settings)).encode())
    for case in cases:
        stamps = [_stamp(case.path(column)) for column in case.file_columns]
        digest.update(json.dumps([case.patient, case.split, dict(case.row.cells), stamps]).encode())
    return digest.hexdigest()[:32]


class SampleCache:
    """Preprocesses into files, which a killed run and the other ranks find again.

    A site over `memory_gigabytes` is read from there a batch at a time. Without `output_dir`, they are temporary.
    """

    def __init__(self, output_dir: str | None = None, memory_gigabytes: float = 2.0) -> None:
        self.output_dir, self.memory_gigabytes = output_dir, memory_gigabytes

    @cached_property
    def folder(self) -> Path:
        if self.output_dir:
            return Path(self.output_dir).expanduser() / ".training-cache"
        self._temporary = tempfile.TemporaryDirectory()
        return Path(self._temporary.name)

    def samples(self, cases: Sequence[Case], settings: object, chunks: Callable[[], Chunks]) -> Samples:
        folder = ranks.from_first(self._filled(cases, settings, chunks) if ranks.is_first() else self.folder)
        index = json.loads((folder / "index.json").read_bytes())
        files = {name: OnDisk(folder / name, dtype, tuple(shape)) for name, (dtype, shape) in index["fields"].items()}
        size = sum(file.path.stat().st_size for file in files.values())
        large = ("image", "label") if size > self.memory_gigabytes * 1e9 else ()
        if large:
            log.info("The site takes %.1f GB, so it is read from %s while it trains", size / 1e9, folder)
        fields: dict = {name: file if name in large else file.load() for name, file in files.items()}
        if "drawn" in fields and fields["drawn"].all():
            del fields["drawn"]
        return Samples(digest=index["digest"], nbytes=size, **fields)

    def _filled(self, cases: Sequence[Case], settings: object, chunks: Callable[[], Chunks]) -> Path:
        folder = self.folder / source_digest(cases, settings)
        if (folder / "index.json").exists():
            return folder
        shutil.rmtree(folder, ignore_errors=True)
        digest, fields, files, count = hashlib.sha256(), {}, {}, 0
        with ExitStack() as stack:
            for chunk in chunks():
                count += len(chunk["image"])
                for name, tensor in chunk.items():
                    if name not in files:
                        files[name] = stack.enter_context(stack.enter_context(replacing(folder / name)).open("wb"))
                    array = tensor.contiguous().numpy()
                    files[name].write(array.data)
                    digest.update(array.data)
                    fields[name] = array.dtype.str, (count, *array.shape[1:])
        write_bytes(folder / "index.json", json.dumps({"digest": digest.hexdigest(), "fields": fields}).encode())
        return folder

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


class Preprocessing(Protocol):
    @property
    def size(self) -> int:
        """The side of the square that the network trains on."""


@dataclass
class LabelledCases[Item, Steps: Preprocessing](CaseSource[Item]):
    """One split of a site: whole cases to score, and their `samples` to train on."""

    site: Site
    split: str
    preprocessing: Steps
    cache: SampleCache = field(default_factory=SampleCache)

    @abstractmethod
    def chunks(self) -> Chunks: ...

    def study(self, case: Item) -> Tensor:
        """All that the network is shown of a case, as one batch. A method that goes by a study's look needs it."""
        raise NotImplementedError

    @cached_property
    def samples(self) -> Samples:
        return self.cache.samples(self.site.require(self.split), self.settings, self.chunks)

    @property
    def settings(self) -> object:
        """All but the files that the samples depend on."""
        return self.preprocessing
