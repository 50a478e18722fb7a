"""Segmenting a whole image with sliding windows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from monai.inferers import sliding_window_inference
from scipy import ndimage
from torch import Tensor

from ...errors import InputError
from ...networks.site_blend import for_study
from ..segmentation.masks import expected_dice, structures_in
from ..segmentation.resampling import likeliest, resized
from .plan import TOGETHER, Plan
from .reading.labelled import Scan

type Network = Callable[[Tensor], Tensor]

_PIXELS_AT_ONCE = {"cpu": 80_000, "cuda": 2_000_000}
_SURENESS_POWER = 8
"""A piece with a mean probability of 0.87 then counts half as much as one of its size with 0.95."""


@dataclass(frozen=True)
class Segmented:
    mask: Tensor
    """(slices, rows, columns) on the input's grid, on the CPU."""
    confidence: dict[int, float]
    """For each class in the mask, the Dice that the model's own probabilities lead it to expect."""
    removed_share: float
    """Of the voxels that the network found, those that post-processing took away."""


@dataclass(frozen=True)
class MainPieces:
    """Keeps one connected piece of each of `classes`, which are as in `Plan.one_piece`: the largest and surest.

    On a strange scanner, a network may find an organ and a larger look-alike of which it is less sure.
    """

    classes: Sequence[int]

    def __call__(self, mask: np.ndarray, probabilities: Tensor) -> np.ndarray:
        """`probabilities` are (classes, slices, rows, columns), on any grid."""
        mask = mask.copy()
        for value in self.classes:
            chosen = mask > 0 if value == TOGETHER else mask == value
            for box in ndimage.find_objects(chosen.view(np.uint8)):
                pieces, count = ndimage.label(chosen[box], structure=np.ones((3, 3, 3)))
                if count > 1:
                    own = 1 - probabilities[0] if value == TOGETHER else probabilities[value]
                    sureness = resized(own[None], mask.shape)[0][box].cpu().numpy()
                    sizes, sums = (np.bincount(pieces.ravel(), weights)[1:] for weights in (None, sureness.ravel()))
                    main = 1 + (sizes * (sums / sizes) ** _SURENESS_POWER).argmax()
                    mask[box][chosen[box] & (pieces != main)] = 0
        return mask


@dataclass(frozen=True)
class WindowInferer:
    """
    Args:
        mirrors: how many views to average at most, among the mirror images that the plan finds safe.
        overlap: of neighbouring windows, as a share of their side.
        postprocessing: changes the mask, given the probabilities too. By default it is the plan's.
    """

    preprocessing: Plan
    mirrors: int = 4
    overlap: float = 0.5
    postprocessing: Callable[[np.ndarray, Tensor], np.ndarray] | None = None

    def __post_init__(self) -> None:
        if self.mirrors not in range(1, 9):
            raise InputError(f"mirrors is {self.mirrors!r}. Use a whole number from 1 to 8.")
        if not (isinstance(self.overlap, int | float) and 0 <= self.overlap < 1):
            raise InputError(f"overlap is {self.overlap!r}. Use a number from 0 to under 1.")

    def __call__(self, scan: Scan, network: Network) -> Segmented:
        shares = self._probabilities(scan.image, network)
        found = likeliest(shares, scan.source.shape).cpu().numpy()
        mask = (self.postprocessing or MainPieces(self.preprocessing.one_piece))(found, shares)
        expected = expected_dice(shares.transpose(0, 1), shares.max(0).indices).tolist()
        confidence = {n: expected[n - 1] for n in structures_in(mask)}
        count = np.count_nonzero(found)
        return Segmented(torch.from_numpy(mask), confidence, 1 - np.count_nonzero(mask) / count if count else 0.0)

    def _probabilities(self, image: Tensor, network: Network) -> Tensor:
        """(classes, slices, rows, columns) on the network's grid."""
        plan, axes = self.preprocessing, self.preprocessing.mirror_axes
        views = [view for count in range(len(axes) + 1) for view in combinations(axes, count)][: self.mirrors]
        network = for_study(network, batch := plan.as_batch(image))

        def averaged(windows: Tensor) -> Tensor:
            return torch.stack([network(windows.flip(view)).float().softmax(1).flip(view) for view in views]).mean(0)

        sides = zip(plan.patch, batch.shape[2:], strict=True)
        window = [side * min(plan.patches_across, math.ceil(length / side)) for side, length in sides]
        at_once = max(1, _PIXELS_AT_ONCE.get(image.device.type, 1) // math.prod(window))
        shares = sliding_window_inference(batch, window, at_once, averaged, self.overlap, mode="gaussian")
        assert isinstance(shares, Tensor)
        return shares[0] if plan.depth else shares.transpose(0, 1)
