"""The files that cardiac inference leaves."""

from torch import Tensor

from ..data.cardiac import Scan
from ..data.files import Failed
from ..data.volumes import stem_path
from .writer import Writer


class CardiacWriter(Writer):
    def add(self, scan: Scan, masks: Tensor) -> None:
        name = self.names.claim(stem_path(scan.case.row["image"]))
        scan.volume.save_like(masks.numpy(), self.output / f"{name}_seg.nii.gz")
        self.record({}, [], failed=False)

    def fail(self, failed: Failed) -> None:
        self.record({}, [failed.reason], failed=True)

    def close(self) -> None:
        pass
