"""Segmenting whole images, in which the heart may lie anywhere."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from ...errors import InputError
from ...networks.site_blend import for_study
from ..segmentation.masks import Centre, LargestPiece, Masks, centre_of, expected_dice, paste, window
from ..segmentation.task import STRIDE
from .preprocessing import WINDOW_MM, CardiacPreprocessing
from .reading.inputs import CardiacStudy
from .reading.label_order import STRUCTURES
from .reading.scans import Scan

Network = Callable[[Tensor], Tensor]

_FINDING_SHARES = (0.2, 0.4)
_MIRRORS = ((), (-1, -2), (-1,), (-2,))


@dataclass(frozen=True)
class _Pose:
    """The in-plane flips and transposition that bring an image to a pose set by its own content.

    Headers are often wrong about orientation. This way the mask cannot depend on how an image was stored.
    """

    flips: tuple[int, ...]
    transposed: bool

    @classmethod
    def of(cls, image: Tensor) -> "_Pose":
        mass = (image - image.min()).flatten(0, -3).sum(0).double()
        lean = [float(line @ torch.linspace(-1, 1, len(line)).to(line)) for line in (mass.sum(1), mass.sum(0))]
        flips = tuple(axis for axis, value in zip((-2, -1), lean, strict=True) if value < 0)
        return cls(flips, transposed=abs(lean[0]) < abs(lean[1]))

    def apply(self, image: Tensor) -> Tensor:
        image = image.flip(self.flips)
        return (image.mT if self.transposed else image).contiguous()

    def undo(self, image: Tensor) -> Tensor:
        return (image.mT if self.transposed else image).flip(self.flips)


@dataclass(frozen=True)
class HeartInferer:
    """Finds the heart in the whole field of view, then segments a window around it.

    The second look scales intensities around the heart, as training does.

    Args:
        mirrors: how many mirrored views to average, from 1 to 4.
        window_mm: least side of the window; it must hold the largest heart.
        batch_size: slices per forward pass; None for what suits the device.
        postprocessing: from a volume's probabilities to its mask.
    """

    preprocessing: CardiacPreprocessing
    mirrors: int = 4
    window_mm: float = WINDOW_MM
    batch_size: int | None = None
    postprocessing: Callable[[Tensor], Tensor] = field(default_factory=LargestPiece)

    def __post_init__(self) -> None:
        if self.mirrors not in range(1, len(_MIRRORS) + 1):
            raise InputError(f"mirrors is {self.mirrors!r}. Use 1, 2, 3 or 4.")

    def __call__(self, scan: Scan, network: Network) -> Masks:
        """Of the scan's whole cine, if it has one."""
        scan = scan.cine or scan
        return self.segment(scan.image, scan.volume.spacing[1:], network)

    def segment(self, frames: Tensor, spacing: tuple[float, float], network: Network) -> Masks:
        """`frames` is (frames, slices, rows, columns), and `spacing` the millimetres between rows and columns."""
        pose = _Pose.of(frames)
        frames = pose.apply(frames).unsqueeze(2)
        spacing = (spacing[1], spacing[0]) if pose.transposed else spacing
        resampled = torch.stack([self.preprocessing.resample(frame, spacing) for frame in frames])
        centre = self._find_heart(resampled[0], network)
        size = self.preprocessing.window_side(self.window_mm)
        masks, confidence = [], []
        for frame in resampled:
            square = window(self.preprocessing.scale(frame, centre), centre, size)
            mirrors = _MIRRORS[: self.mirrors]
            mirrored = torch.cat([square.flip(axes) for axes in mirrors])
            predicted = self._predict(mirrored, for_study(network, square)).chunk(len(mirrors))
            views = [view.flip(axes) for view, axes in zip(predicted, mirrors, strict=True)]
            # Outside the window all four are 0, and the first of a tie is the background.
            probabilities = paste(torch.stack(views).mean(0), centre, (frame.shape[-2], frame.shape[-1]))
            native = functional.interpolate(probabilities, size=frames.shape[-2:], mode="bilinear")
            masks.append(self.postprocessing(native))
            confidence.append(float(expected_dice(native, masks[-1]).mean()))
        return Masks(pose.undo(torch.stack(masks)).contiguous(), confidence)

    def each_scan(self, study: CardiacStudy, network: Network) -> list[Masks]:
        return [self(scan, network) for scan in study.scans]

    def _find_heart(self, slices: Tensor, network: Network) -> Centre:
        rows, columns = slices.shape[-2:]
        padded = functional.pad(self.preprocessing.scale(slices), (0, -columns % STRIDE, 0, -rows % STRIDE))
        # A few slices inside the stack cost less than all, and lack the great vessels and the gut that mislead.
        last = len(slices) - 1
        inner = sorted({n for share in _FINDING_SHARES for n in (round(share * last), last - round(share * last))})
        network = for_study(network, padded)
        for chosen in (padded[inner], padded):
            found = self.postprocessing(self._predict(chosen, network)[..., :rows, :columns])
            if all((found == value).any() for value in STRUCTURES.values()):
                break
        return centre_of(found)

    def _predict(self, slices: Tensor, network: Network) -> Tensor:
        parts = slices.split(self.batch_size or (8 if slices.is_cpu else 128))
        return torch.cat([network(part).float().softmax(1) for part in parts])


class OncePerCine:
    """A cine's labelled frames follow each other, and need it segmented only once."""

    def __init__(self, inferer: Callable[[Scan, Network], Masks]) -> None:
        self.inferer = inferer
        self._last: tuple[Path, Network, Masks] | None = None

    def __call__(self, scan: Scan, network: Network) -> Masks:
        if not scan.cine:
            return self.inferer(scan, network)
        if not self._last or self._last[:2] != (scan.cine.volume.path, network):
            self._last = scan.cine.volume.path, network, self.inferer(scan, network)
        return self._last[2]
