"""What the inference workflow needs from a task's output."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..data.files import Failed, OutputNames
from ..reports.page import notice

log = logging.getLogger(__name__)


class Writer(ABC):
    """Keeps a row for each study, whether it succeeded or not.

    Args:
        dicom: for DICOM input, also write results for the PACS.
    """

    def __init__(self, dicom: bool = True) -> None:
        self.dicom = dicom

    def open(self, output: Path, model_hash: str, synthetic: bool) -> None:
        self.output, self.model_hash, self.notice = output, model_hash, notice(synthetic)

    def reset(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self.failures: list[str] = []
        self.names = OutputNames()

    def record(self, row: dict[str, Any], qc: Sequence[str], failed: bool) -> None:
        self.rows.append({**row, "qc": "; ".join(qc), "model": self.model_hash})
        if failed:
            self.failures.append(qc[0])
            log.error("%s", qc[0])

    @staticmethod
    def attempt(write_dicom: Callable[..., None], *arguments: Any) -> list[str]:
        """Why the results could not be written as DICOM, if so. One study's odd header must not stop the batch."""
        try:
            write_dicom(*arguments)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            return [f"no DICOM results, since the source's headers do not allow them ({error})"]
        return []

    @abstractmethod
    def add(self, item: Any, prediction: Any) -> None: ...

    @abstractmethod
    def fail(self, failed: Failed) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Write what describes the whole batch."""
