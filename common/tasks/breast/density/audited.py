"""Membership attacks on a share, and how much of it a site can give without giving a patient away."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ....evaluation.membership import membership_audit, trial_members
from ....folder.lineage import MembershipAudit, PrivacyBound
from .features import SCANNER, TISSUE
from .head import Head, Share
from .noise import DELTA
from .shares import LEAST_FOR_CORRECTION, LEAST_PATIENTS, Embedded, noisy_means, share_of


def membership_scores(suspects: Embedded, share: Share, others: Sequence[Share]) -> dict[str, Tensor]:
    """For each attack, a score for each study that is higher for a likelier member.

    The attacker has the studies and grades of all the suspects, members or not. So they can work out the share of
    them all together, and see whom the stored share leans towards (Homer et al., 2008).
    """
    embeddings, rows = suspects.embeddings.double(), torch.arange(len(suspects.grades))
    everyone = share_of(suspects, noisy_means(suspects, noise=0), share.corrects)
    centred = embeddings - embeddings.mean(0)
    misses = suspects.grades - embeddings[:, : TISSUE.stop] @ everyone.weights - everyone.offset

    def log_likelihoods(shares: Sequence[Share]) -> Tensor:
        return Head.of(shares)(embeddings, suspects.views)[rows, suspects.grades].double()

    outputs = log_likelihoods([share, *others])
    leanings = {
        "centre": centred[:, SCANNER] @ (share.centre - everyone.centre),
        "weights": misses * (centred[:, : TISSUE.stop] @ (share.weights - everyone.weights)),
        "outputs_against_everyone": outputs - log_likelihoods([everyone, *others]),
    }
    leanings = {name: scores for name, scores in leanings.items() if scores.any()}
    return {
        **leanings,
        "together": torch.stack([scores / scores.std() for scores in leanings.values()]).sum(0),
        "distance": -(embeddings[:, SCANNER] - share.centre).norm(dim=1),
        "outputs": outputs,
        "outputs_against_parent": outputs - log_likelihoods(others),
    }


def audited_share(studies: Embedded, is_train: torch.Tensor, others: Sequence[Share]) -> tuple[Share | None, dict]:
    """The train patients' share, if they are enough to hide one, and what the lineage says of it.

    `studies` include the val patients'. The `others` are attacked with it, in the model's outputs.
    """
    mean = noisy_means(training := studies[is_train])
    if mean.count < LEAST_PATIENTS:
        reason = f"It takes {LEAST_PATIENTS} graded training patients to hide one, and this site has {mean.count}"
        return None, {"withheld": f"{reason}. It adds nothing to the model."}
    remarks: dict[str, object] = {}
    if not (corrects := mean.count >= LEAST_FOR_CORRECTION):
        reason = f"With fewer than {LEAST_FOR_CORRECTION} training patients"
        remarks["withheld"] = f"{reason}, this site adds only its scanner's look, an offset and a scale."
    share = share_of(training, mean, corrects)
    audit = _audit(studies, is_train, share, others)
    if audit.leaks and corrects:
        reason = f"An attack on the whole share reached an AUC of {audit.auc}"
        remarks["withheld"] = f"{reason}, so this site adds only its scanner's look, an offset and a scale."
        share = share_of(training, mean, corrects=False)
        audit = _audit(studies, is_train, share, others)
    return share, {**remarks, "privacy": PrivacyBound(epsilon=round(mean.epsilon, 1), delta=DELTA), "membership": audit}


def _audit(studies: Embedded, is_member: torch.Tensor, share: Share, others: Sequence[Share]) -> MembershipAudit:
    reference = "val patients"
    if (trial := trial_members(studies.patients, is_member)) is not None:
        is_member, reference = trial, "a third of the training patients, left out of a trial share"
        share = share_of(studies[is_member], noisy_means(studies[is_member]), share.corrects)
    scores = membership_scores(studies, share, others)
    return membership_audit(scores, studies.patients, is_member, reference)
