"""A site's look, from its patients' looks and with enough noise to hide each of them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ...evaluation.membership import membership_audit, trial_members
from ...folder.lineage import MembershipAudit

_NOISE = 2.0
"""Per patient and number. Below about 1.8, an attacker who knows the site's other patients passes an AUC of 0.65."""
_POOLED = 30
"""How many patients the variance over all the numbers counts for. A few patients' own variances would show them."""


class SiteLook(NamedTuple):
    centre: Tensor
    spread: Tensor
    patients: Tensor

    @classmethod
    def of(cls, looks: Tensor, random: torch.Generator, loudness: float = 1.0) -> "SiteLook":
        """`looks` has a row for each patient."""
        (count, size), centre = looks.shape, looks.mean(0)
        squares = (looks - centre).square().sum(0)
        pooled = (squares.mean() + 0.5) / (count - 0.5)  # the usual 1 for a single patient
        variance = (squares + _POOLED * pooled) / (count - 1 + _POOLED)
        deviation = 2 ** (variance.log2().round() / 2)  # coarse, so that one patient seldom moves it
        noise = loudness * _NOISE * math.sqrt(size) / count
        centre = centre + noise * deviation * torch.randn(size, generator=random)
        return cls(centre, deviation * math.sqrt(1 + noise**2 + 1 / count), torch.tensor(float(count)))


def membership_scores(suspects: Tensor, look: SiteLook) -> dict[str, Tensor]:
    """Higher for a likelier member. The attacker has the looks of all the suspects, members or not."""
    everyone = suspects.mean(0)
    return {
        "centre": (suspects - everyone) @ ((look.centre - everyone) / look.spread.square()),
        "distance": -((suspects - look.centre) / look.spread).norm(dim=1),
    }


def audited_look(train: Tensor, val: Tensor, random: torch.Generator) -> tuple[SiteLook, MembershipAudit | None]:
    """The train patients' look, with more noise if an attack finds them. One patient alone cannot be attacked."""
    suspects, reference, order = torch.cat([train, val]), "val patients", torch.arange(len(train) + len(val))
    is_member = order < len(train)
    if (trial := trial_members(order, is_member)) is not None:
        is_member, reference = trial, "a third of the training patients, left out of a trial look"
    for loudness in (1, 2, 4):
        look = SiteLook.of(train, random, loudness)
        if not is_member.any():
            return look, None
        attacked = look if trial is None else SiteLook.of(suspects[is_member], random, loudness)
        audit = membership_audit(membership_scores(suspects, attacked), order, is_member, reference)
        if not audit.leaks:
            break
    return look, audit
