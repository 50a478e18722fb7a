"""What a task adds to be offered in MONAI Label: its files, its predictions and its labels."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import cycle
from pathlib import Path
from typing import ClassVar

from .engine.scorer import Cells
from .errors import InputError
from .reports.figures import CLASS_COLOURS
from .task import Task


def viewer_colours(names: Iterable[str]) -> dict[str, list[int]]:
    """The same as on the pages."""
    return {name: [*bytes.fromhex(rgb[1:])] for name, rgb in zip(names, cycle(CLASS_COLOURS))}


def viewer_segments(info: Cells) -> dict[int, str]:
    """A viewer numbers segments as they stand in its list, and says which is which."""
    try:
        named = {int(each["idx"]): each["name"].strip() for each in info.get("label_info") or ()}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError("label_info must list each segment's name and idx.") from None
    return {value: name for value, name in named.items() if value}


class LabellingTask(Task, ABC):
    name: ClassVar[str]
    bundle: ClassVar[str]
    starter: ClassVar[Path | None]
    suffixes: tuple[str, ...]
    offer: Cells
    """What the server tells its clients."""

    backbone: str | None = None
    """A local copy of the pretrained network that the task would otherwise fetch."""

    def serve(self, model_dir: Path) -> None:
        """For a task whose files and classes depend on its model."""

    def reads(self, path: Path) -> bool:
        return path.name.lower().endswith(self.suffixes)

    @abstractmethod
    def require_readable(self, image: Path) -> None: ...

    @abstractmethod
    def predict(self, model_dir: Path, image: Path, scratch: Path) -> tuple[Path | None, Cells]:
        """A file for the client, if any, whose name starts with `scratch`, and the figures."""

    @abstractmethod
    def uncertainty(self, model_dir: Path, image: Path) -> float:
        """From 0 to 1."""

    @abstractmethod
    def accepted_label(self, image: Path, label: Path, info: Cells, scratch: Path) -> Path:
        """A submitted label, checked and in the form that is kept."""

    @abstractmethod
    def rows(self, image: Path, label: Path) -> list[Cells]:
        """For the table that the bundle trains on."""
