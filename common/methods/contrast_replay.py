"""Replay for a site that looks so unlike the earlier ones that the parent model fails there."""

import logging

import torch
from monai.networks import eval_mode
from torch import Tensor
from torch.nn import functional

from .. import ranks
from ..data.batch import Batch
from ..losses.partial_labels import merge_undrawn
from ..networks.pix2pix import one_hot
from .base import Method, NetworkStep

log = logging.getLogger(__name__)

_SLICES, _PROBES = 128, 8
_CANDIDATES, _KEPT = 128, 8


def in_contrast(batch: Batch, contrasts: Tensor) -> Tensor:
    """The images with their texture, but with other grey levels.

    Args:
        contrasts: (count or 1, 3): the background's gain, and the mean levels of blood and of muscle.
    """
    classes, (gain, blood, muscle) = one_hot(batch.label), contrasts.T[:, :, None, None]
    means = (classes * batch.image).sum((2, 3), keepdim=True) / classes.sum((2, 3), keepdim=True).clamp_min(1)
    structures = batch.image - means[:, 1:] + torch.stack([blood, muscle, blood], dim=1)
    versions = torch.cat([batch.image * gain[:, None], structures], dim=1)
    shares = functional.avg_pool2d(classes, 3, 1, 1, count_include_pad=False)
    return (shares * versions).sum(1, keepdim=True).clamp(0, 1)


class ContrastReplay(Method):
    """Distillation keeps nothing where the parent sees no heart. So this finds grey levels at which it does see
    them, and also trains on the site's slices in those. It needs no stored state, and is idle at an ordinary site.

    Args:
        least_dice: the parent has failed at a site where it scores less.
    """

    idle_at_first_site = True

    def __init__(self, least_dice: float = 0.6) -> None:
        self.least_dice = least_dice
        self._contrasts: Tensor | None = None

    def prepare(self, step: NetworkStep) -> None:
        if step.parent:
            found = ranks.from_first(self._familiar(step))
            self._contrasts = None if found is None else found.to(step.hardware.device)

    def _familiar(self, step: NetworkStep) -> Tensor | None:
        batches = list(step.batches.plain(_SLICES * ranks.count()))

        def dice(batches: list[Batch]) -> float:
            with eval_mode(step.network), step.hardware.autocast():
                found = torch.cat(
                    [merge_undrawn(step.network(b.image).float(), b.drawn).max(1).indices for b in batches]
                )
            label = torch.cat([batch.label[:, 0] for batch in batches])
            return 2 * int(((found == label) & (label > 0)).sum()) / max(1, int((found > 0).sum() + (label > 0).sum()))

        if not batches or (own := dice(batches)) >= self.least_dice:
            return None
        probes = max(batches, key=lambda batch: int((batch.label > 0).sum())).take(slice(_PROBES))
        candidates = torch.rand(_CANDIDATES, 1, 3)
        images = (in_contrast(probes, candidate.to(step.hardware.device)) for candidate in candidates)
        best = torch.tensor([dice([Batch(image, probes.label, drawn=probes.drawn)]) for image in images]).topk(_KEPT)
        step.findings["The parent's Dice on this site's slices"] = own
        step.findings["Its Dice in the contrasts that are replayed"] = float(best.values.mean())
        log.warning("The parent fails at this site (Dice %.2f). Have the earlier sites check this update.", own)
        return candidates[best.indices, 0]

    def extra_batches(self, batch: Batch) -> list[Batch]:
        if self._contrasts is None:
            return []
        chosen = self._contrasts[torch.randint(_KEPT, (len(batch),), device=batch.image.device)]
        return [Batch(in_contrast(batch, chosen), batch.label, drawn=batch.drawn)]
