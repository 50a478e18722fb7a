"""How well attacks tell a site's training patients from its others."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.metrics import roc_auc_score
from torch import Tensor

from ..folder.lineage import MembershipAudit

TOLERATED_AUC = 0.65
_P = 0.01
_LEAST_NON_MEMBERS = 3


def trial_members(patients: Tensor, is_member: Tensor) -> Tensor | None:
    """Two thirds of the members, where the others are too few to compare with. The rest then stand in for those."""
    if len(patients[~is_member].unique()) >= _LEAST_NON_MEMBERS:
        return None
    return is_member & (patients.unique(return_inverse=True)[1] % 3 > 0)


def aucs(scores: Mapping[str, ArrayLike], patients: ArrayLike, is_member: ArrayLike) -> dict[str, float]:
    """Each argument has an entry for each study. A patient scores the mean of hers."""
    _, first, numbers = np.unique(patients, return_index=True, return_inverse=True)
    members, studies = np.asarray(is_member)[first], np.bincount(numbers)
    means = {name: np.bincount(numbers, np.asarray(own, float)) / studies for name, own in scores.items()}
    return {name: float(roc_auc_score(members, own)) for name, own in means.items()}


def membership_audit(
    scores: Mapping[str, ArrayLike], patients: ArrayLike, is_member: ArrayLike, reference: str
) -> MembershipAudit:
    """For the lineage. It `leaks` if the best attack is above the tolerated AUC by more than chance explains."""
    found = aucs(scores, patients, is_member)
    members, others = (len(np.unique(np.asarray(patients)[np.asarray(is_member) == kind])) for kind in (True, False))
    chance = float(np.sqrt((members + others + 1) / (12 * members * others)))  # the deviation of Mann and Whitney
    return MembershipAudit(
        reference=reference,
        auc=round(best := max(found.values()), 2),
        standard_error=round(chance, 2),
        leaks=bool(best > TOLERATED_AUC + stats.norm.isf(_P / len(found)) * chance),
        members=members,
        non_members=others,
        attacks={name: round(auc, 2) for name, auc in found.items()},
    )
