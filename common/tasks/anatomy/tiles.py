"""Cutting a labelled image into training samples of one size, with room around the patch to turn and shift it."""

from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from .plan import Plan

_STRUCTURE_SHARE = 0.75
"""Of an image's draws, those that go to its structures, however small. The others fall anywhere."""
_MOST_VOXELS = 20_000_000
"""Of one image's patches. Past that, training would not get round to them anyway."""


def _centres(length: int, side: int, anchor: int) -> list[int]:
    """Of patches that cover an axis, with one on `anchor`."""
    if length <= side:
        return [length // 2]
    places = range(anchor % side - side, length + side, side)
    lowest, highest = side // 2, length - (side + 1) // 2
    centres: list[int] = []
    for place in sorted(places, key=lambda place: abs(place - anchor)):
        centre = min(max(place, lowest), highest)
        if all(abs(centre - other) > side // 6 for other in centres):  # or shifting that one does as well
            centres.append(centre)
    return sorted(centres)


def _cut(maps: Tensor, centre: tuple[int, ...], shape: list[int]) -> Tensor:
    """With zeros beyond the image."""
    starts = [middle - side // 2 for middle, side in zip(centre, shape, strict=True)]
    slices, rows, columns = (slice(max(start, 0), start + side) for start, side in zip(starts, shape, strict=True))
    inside = maps[..., slices, rows, columns]
    before = [max(-start, 0) for start in starts]
    after = [side - gap - own for side, gap, own in zip(shape, before, inside.shape[-3:], strict=True)]
    return functional.pad(inside, [gap for pair in zip(before[::-1], after[::-1], strict=True) for gap in pair])


def _weights(counts: Tensor) -> Tensor:
    """From each tile's count of each structure. Each structure that the image has gets an equal part."""
    held = counts[:, counts.any(0)].sqrt()
    anywhere = torch.full((len(counts),), 1 / len(counts))
    return anywhere.lerp((held / held.sum(0)).mean(1), _STRUCTURE_SHARE) if held.numel() else anywhere


def tiles(plan: Plan, image: Tensor, label: Tensor) -> dict[str, Tensor]:
    """Both are on the network's grid. The weights of an image's tiles add up to 1."""
    patch = [plan.depth or 1, plan.size, plan.size]
    found = [label.amax(others).nonzero().flatten().tolist() or [0] for others in ((1, 2), (0, 2), (0, 1))]
    anchors = [(places[0] + places[-1] + 1) // 2 for places in found]
    centres = list(product(*map(_centres, label.shape, patch, anchors)))
    counts = [_cut(label, centre, patch).flatten().bincount(minlength=len(plan.label_values)) for centre in centres]
    weights = _weights(torch.stack(counts)[:, 1:].float())
    # Evenly spaced along the cumulative weight, so that a rare structure's tiles stay.
    if len(centres) > (most := max(8, _MOST_VOXELS // (patch[0] * plan.size**2))):
        drawn = torch.searchsorted(weights.cumsum(0), (torch.arange(most) + 0.5) / most)
        kept, repeats = drawn.unique(return_counts=True)
        centres, weights = [centres[number] for number in kept], repeats / most
    shape = [side + 2 * (side // 4) for side in patch]
    images, labels = (torch.stack([_cut(maps, at, shape) for at in centres]) for maps in (image.half(), label[None]))
    if not plan.depth:
        images, labels = images[:, :, 0], labels[:, :, 0]
    return {"image": images, "label": labels, "weight": weights}
