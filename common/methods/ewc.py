"""Elastic weight consolidation (Gupta et al., Eq. 4 and 5)."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext

import torch
from monai.networks import eval_mode
from torch import Tensor, nn

from ..data.batch import Batch
from ..losses.partial_labels import merge_undrawn
from .base import NetworkStep
from .importance import ImportancePenalty


def empirical_fisher(
    network: nn.Module, batches: Iterable[Batch], autocast: Callable[[], AbstractContextManager] = nullcontext
) -> dict[str, Tensor]:
    """The diagonal of Eq. 4: the mean squared gradient of each sample's log-likelihood under its recorded label.

    A sample is one image; a slice's log-likelihood is the mean over its pixels. Squaring a batch's gradient
    instead would let samples cancel.
    """
    names, weights = zip(*network.named_parameters(), strict=True)
    total: list[Tensor] = [torch.zeros_like(weight) for weight in weights]
    count = 0
    with eval_mode(network), torch.enable_grad():
        for batch in batches:
            for index in range(len(batch)):
                sample = batch.take(slice(index, index + 1))
                with autocast():
                    logits = merge_undrawn(network(sample.image).float(), sample.drawn)
                loss = nn.functional.cross_entropy(logits, sample.label.view(1, *logits.shape[2:]))
                gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
                torch._foreach_addcmul_(total, gradients, gradients)
            count += len(batch)
    return {name: value / count for name, value in zip(names, total, strict=True)}


class ElasticWeightConsolidation(ImportancePenalty):
    """
    Args:
        strength: lambda in Eq. 5.
        samples: at most this many training images estimate the Fisher information; None for all.
    """

    file = "fisher.pt"

    def __init__(self, strength: float, samples: int | None = None) -> None:
        super().__init__(strength)
        self.samples = samples

    def site_importance(self, step: NetworkStep) -> dict[str, Tensor]:
        return empirical_fisher(step.network, step.batches.plain(self.samples), step.hardware.autocast)
