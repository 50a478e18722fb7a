"""Masks that a model has drawn for a person to correct. A table's `draft` cell holds the checksum of one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import nn

from ...engine.hardware import Hardware
from ...errors import InputError
from ...io.files import checksum
from ...io.sites import Case
from ...task import Task


@dataclass
class Drafter:
    """Segments images that have no contours. The model is opened only if there is one."""

    task: Task
    model_dir: str
    network: nn.Module
    inferer: Callable
    hardware: Hardware

    @cached_property
    def _predictor(self) -> nn.Module:
        try:
            return self.task.load(self.model_dir, self.network)[1].requires_grad_(False)
        except InputError as error:
            raise InputError(f"A study has no contours, and draft masks need a model: {error}") from None

    def __call__(self, scan: Any) -> Any:
        with self.hardware.autocast():
            return self.inferer(scan.to(self.hardware.device), self._predictor)


def draft_cell(path: Path) -> str:
    return f"sha256:{checksum(path)}"


def require_corrected(case: Case) -> None:
    if case.row["draft"] and case.row["draft"].removeprefix("sha256:") == checksum(path := case.path("label")):
        raise case.row.error(f"{path} is an uncorrected draft. Correct it, or empty the draft cell if it is right.")
