"""How much a plan may cost, and the network and schedule that follow from that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ....errors import InputError
from ..plan import Plan

_WIDTHS = (1, 2, 4, 6, 8, 10, 10, 10)
_LEAST_HALVED = 8
_BYTES_PER_PIXEL = 8000
"""Of a batch, in the wide network, with room for a teacher and for replayed images."""
_ASSUMED_GIGABYTES = 8


@dataclass(frozen=True)
class Budget:
    """The defaults train in about 15 minutes on two cores.

    Args:
        least_dice: what each structure must keep through resampling.
        least_side, whole_side: of a 2-D patch. No image is made smaller than the second.
        patch_voxels: of a 3-D patch.
        batch_pixels, most_patches: of a 2-D batch.
        epoch_products: the multiplications in the forward passes of an epoch.
    """

    least_dice: float = 0.97
    whole_side: int = 64
    least_side: int = 48
    patch_voxels: int = 48 * 48 * 32
    batch_pixels: int = 8 * 80 * 80
    most_patches: int = 8
    first_width: int = 16
    epoch_products: float | None = 1.1e11

    @classmethod
    def of(cls, gpu_memory: object) -> "Budget":
        """`gpu_memory` is None for a CPU, a number of gigabytes, or `auto` for those of this machine's GPU."""
        if gpu_memory is None:
            return cls()
        if gpu_memory == "auto":
            found = torch.cuda.is_available()
            gpu_memory = torch.cuda.get_device_properties(0).total_memory // 2**30 if found else _ASSUMED_GIGABYTES
        if not (isinstance(gpu_memory, int | float) and 1 <= gpu_memory < math.inf):
            raise InputError(f"gpu_memory is {gpu_memory!r}. Use auto, or a number of gigabytes from 1.")
        pixels = min(int(gpu_memory * 1e9 / _BYTES_PER_PIXEL), 2 * 160**3)
        side = min(512, 32 * int(math.sqrt(pixels / 12) / 32))
        return cls(0.99, side, side, pixels // 2, pixels, 32, first_width=32, epoch_products=None)

    def widths(self, scales: int) -> list[int]:
        return [self.first_width * factor for factor in _WIDTHS[:scales]]

    def batch_size(self, plan: Plan) -> int:
        """An even number, so that two ranks can share it."""
        pixels = 2 * self.patch_voxels if plan.depth else self.batch_pixels
        return min(max(2 * (pixels // math.prod(plan.patch) // 2), 2 if plan.depth else 4), self.most_patches)

    def steps_per_epoch(
        self, plan: Plan, batch_size: int, widths: Sequence[int], strides: Sequence[Sequence[int]]
    ) -> int:
        if self.epoch_products is None:
            return 250
        voxels, products, below = math.prod(plan.patch), 0, plan.in_channels
        for width, stride in zip(widths, [*strides, None], strict=False):
            products += voxels * 3**plan.dimensions * width * (below + width * (4 if stride else 1))
            voxels, below = voxels // math.prod(stride or [1]), width
        return min(max(round(self.epoch_products / products / batch_size), 10), 200)


def halvings(plan: Plan, count: int | None = None) -> list[list[int]]:
    """Each axis is halved while it is long enough: `count` times, or until none is."""
    sides, strides = list(plan.patch), list[list[int]]()
    while len(strides) < (count or len(_WIDTHS) - 1):
        stride = [2 if side >= _LEAST_HALVED and not side % 2 else 1 for side in sides]
        if count is None and stride[-1] == 1 and len(strides) >= 2:
            break
        strides.append(stride)
        sides = [side // step for side, step in zip(sides, stride, strict=True)]
    return strides
