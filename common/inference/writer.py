"""What the inference workflow needs from a task's output."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..data.files import Failed, OutputNames

log = logging.getLogger(__name__)


class Writer(ABC):
    """Keeps a row for each study, whether it succeeded or not."""

    def open(self, output: Path, model_hash: str, synthetic: bool) -> None:
        self.output, self.model_hash, self.synthetic = output, model_hash, synthetic

    def reset(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self.failures: list[str] = []
        self.names = OutputNames()

    def record(self, row: dict[str, Any], qc: Sequence[str], failed: bool) -> None:
        self.rows.append({**row, "qc": "; ".join(qc), "model": self.model_hash})
        if failed:
            self.failures.append(qc[0])
            log.error("%s", qc[0])

    @abstractmethod
    def add(self, item: Any, prediction: Any) -> None: ...

    @abstractmethod
    def fail(self, failed: Failed) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Write what describes the whole batch."""
