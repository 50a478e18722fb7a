"""How well two masks agree."""

import numpy as np
from monai.metrics import compute_hausdorff_distance, compute_surface_dice
from torch import Tensor

type Spacing = tuple[float, ...]


def dice_counts(predicted: Tensor, true: Tensor, axes: tuple[int, ...] | None = None) -> tuple[Tensor, Tensor]:
    """Twice the overlap, and the sum of the sizes, of two masks or of all the structures of two label maps."""
    overlap, *sizes = (mask.sum(axes) for mask in ((predicted == true) & (true > 0), predicted > 0, true > 0))
    return 2 * overlap, sizes[0] + sizes[1]


def dice(predicted: Tensor, true: Tensor, if_empty: float = 1.0) -> float:
    overlap, total = map(int, dice_counts(predicted, true))
    return overlap / total if total else if_empty


def hd95_mm(predicted: Tensor, true: Tensor, spacing: Spacing) -> float:
    """With one mask empty, the volume's diagonal: worse than any mask could score, so a miss never helps."""
    if not (predicted.any() and true.any()):
        return float(np.linalg.norm(np.multiply(true.shape, spacing))) if (predicted | true).any() else 0.0
    distance = compute_hausdorff_distance(
        predicted[None, None], true[None, None], include_background=True, percentile=95, spacing=list(spacing)
    )
    return float(distance)


def surface_dice(predicted: Tensor, true: Tensor, spacing: Spacing, tolerance: float) -> float:
    """The share of both outlines that lies within `tolerance` of the other."""
    if not (predicted.any() and true.any()):
        return float(not (predicted | true).any())
    pair = predicted[None, None], true[None, None]
    return float(compute_surface_dice(*pair, [tolerance], include_background=True, spacing=list(spacing)))
