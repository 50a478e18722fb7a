"""Bringing images and label maps (slices, rows, columns) to another shape."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

type Shape = tuple[int, ...]


def resized(maps: Tensor, shape: Shape) -> Tensor:
    """`maps` are (count, slices, rows, columns). What shrinks is smoothed first."""
    if maps.shape[-2:] != shape[1:]:
        maps = functional.interpolate(maps, shape[1:], mode="bilinear", antialias=shape[-1] < maps.shape[-1])
    if maps.shape[1] != shape[0]:
        lines = maps.flatten(2)[:, None]
        maps = functional.interpolate(lines, (shape[0], lines.shape[-1]), mode="bilinear", antialias=True)
    return maps.reshape(len(maps), *shape)


def likeliest(shares: Sequence[Tensor] | Tensor, shape: Shape) -> Tensor:
    """A label map of `shape` from each class's share of the voxels. One class at a time is held at that size."""
    best = resized(shares[0][None].float(), shape)[0]
    label = torch.zeros_like(best, dtype=torch.uint8)
    for value in range(1, len(shares)):
        if (own := shares[value].float()).max() >= 1 / len(shares):  # or it is the likeliest nowhere
            own = resized(own[None], shape)[0]
            label.masked_fill_(own > best, value)
            best = torch.maximum(best, own)
    return label


class _Masks(Sequence[Tensor]):
    """Each class's mask, made when it is asked for."""

    def __init__(self, label: Tensor) -> None:
        self._label, self._count = label, int(label.max()) + 1

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, value: int) -> Tensor:  # type: ignore[override]
        return self._label == value


def resized_label(label: Tensor, shape: Shape) -> Tensor:
    return label if label.shape == shape else likeliest(_Masks(label), shape)
