"""The files that cardiac inference leaves."""

from pathlib import Path

from torch import Tensor

from ..data.cardiac import Scan
from ..data.files import Failed, OutputNames
from ..data.volumes import stem_path


class CardiacWriter:
    def open(self, output: Path, model_hash: str, synthetic: bool) -> None:
        self.output = output

    def reset(self) -> None:
        self.failures: list[str] = []
        self.done = 0
        self._names = OutputNames()

    def add(self, scan: Scan, masks: Tensor) -> None:
        name = self._names.claim(stem_path(scan.case.row["image"]))
        scan.volume.save_like(masks.numpy(), self.output / f"{name}_seg.nii.gz")
        self.done += 1

    def fail(self, failed: Failed) -> None:
        self.failures.append(failed.reason)

    def close(self) -> None:
        pass
