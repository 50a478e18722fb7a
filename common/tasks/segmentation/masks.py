"""Masks: from a network's probabilities (slices, classes, rows, columns), and the squares around them."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ...networks.label_maps import one_hot

Centre = tuple[int, int]


def window(slices: Tensor, centre: Centre, size: int) -> Tensor:
    """The square of `size` pixels around `centre` in the last two axes, with zeros beyond the image."""
    top, left = centre[0] - size // 2, centre[1] - size // 2
    rows, columns = slices.shape[-2:]
    return functional.pad(slices, (-left, left + size - columns, -top, top + size - rows))


def paste(square: Tensor, centre: Centre, shape: tuple[int, int]) -> Tensor:
    """Undo `window`, with zeros around the square."""
    size = square.shape[-1]
    top, left = centre[0] - size // 2, centre[1] - size // 2
    return functional.pad(square, (left, shape[1] - left - size, top, shape[0] - top - size))


def centre_of(mask: Tensor) -> Centre:
    """Middle of the in-plane box around a mask (..., rows, columns), or of the image if the mask is empty."""
    found = mask.flatten(0, -3).bool().any(dim=0).nonzero()
    if not len(found):
        return mask.shape[-2] // 2, mask.shape[-1] // 2
    row, column = ((found.amin(0) + found.amax(0) + 1) // 2).tolist()
    return row, column


@dataclass(frozen=True)
class Masks:
    masks: Tensor
    """(frames, slices, rows, columns) on the input's grid, on the CPU."""
    confidence: list[float]
    """For each frame, the mean of `expected_dice`."""


def expected_dice(probabilities: Tensor, mask: Tensor) -> Tensor:
    """For each structure, the Dice that the probabilities themselves lead one to expect."""
    chosen = one_hot(mask.unsqueeze(1).to(probabilities.device), probabilities.shape[1])
    overlap, total = (terms.sum((0, 2, 3))[1:] for terms in (2 * probabilities * chosen, probabilities + chosen))
    return overlap / total.clamp_min(1)


def largest_piece(mask: np.ndarray) -> np.ndarray:
    """`mask` (slices, rows, columns) without whatever does not touch its largest connected part."""
    pieces, count = ndimage.label(mask, structure=np.ones((3, 3, 3)))
    if count < 2:
        return mask
    return mask * (pieces == 1 + np.bincount(pieces[pieces > 0])[1:].argmax())


class LargestPiece:
    """The likeliest class of each pixel, without whatever does not touch the largest connected piece."""

    def __call__(self, probabilities: Tensor) -> Tensor:
        return torch.from_numpy(largest_piece(probabilities.max(1).indices.to(torch.uint8).cpu().numpy()))


def structures_in(label: np.ndarray) -> list[int]:
    return [value for value, box in enumerate(ndimage.find_objects(label), start=1) if box]
