"""Refitting a classifier's last layer, held in place by sums that add up across sites."""

from itertools import chain

import numpy as np
import torch
from monai.networks import eval_mode
from scipy.optimize import minimize
from torch import Tensor, nn

from .. import ranks
from .base import Method, NetworkStep

MOMENTS = "feature_moments.pt"


def fitted_change(features: Tensor, logits: Tensor, grades: Tensor, stiffness: Tensor) -> Tensor:
    """The d that minimises the mean cross-entropy of `logits` + grade * (`features` @ d), plus d' `stiffness` d / 2."""
    steps = torch.arange(logits.shape[1], dtype=features.dtype)

    def shifted(change: np.ndarray) -> Tensor:
        return logits + (features @ torch.from_numpy(change))[:, None] * steps

    def loss_and_gradient(change: np.ndarray) -> tuple[float, np.ndarray]:
        pull, own = stiffness.numpy() @ change, shifted(change)
        gradient = features.T @ (own.softmax(1) @ steps - grades) / len(grades)
        return float(nn.functional.cross_entropy(own, grades)) + change @ pull / 2, gradient.numpy() + pull

    def hessian(change: np.ndarray) -> np.ndarray:
        probabilities = shifted(change).softmax(1)
        variance = probabilities @ steps.square() - (probabilities @ steps).square()
        return (features.T @ (features * variance[:, None]) / len(grades) + stiffness).numpy()

    start = np.zeros(features.shape[1])
    return torch.from_numpy(minimize(loss_and_gradient, start, method="trust-exact", jac=True, hess=hessian).x)


class HeadFit(Method):
    """After the first site the features stay as they are, and only the density score that is read from them changes.

    The second moments of a site's features tell exactly how far any such change moves that site's scores, in the
    mean square. So the score is free to learn, also how strictly the new readers grade, wherever the new site's
    features differ from the old ones. An update takes one pass over the images, and no training steps.

    Args:
        strength: what an earlier site's mean squared change of score costs, beside the new site's cross-entropy.
        ridge: keeps the change small where the new site has few images.
        samples: at most this many training images are used; None for all.
    """

    idle_at_first_site = True

    def __init__(self, strength: float, ridge: float, samples: int | None = 20_000) -> None:
        self.strength, self.ridge, self.samples = strength, ridge, samples

    def prepare(self, step: NetworkStep) -> None:
        self._head = [layer for layer in step.network.modules() if isinstance(layer, nn.Linear)][-1]
        self._stored = step.parent.tensors(MOMENTS)["moments"] if step.parent else None
        if step.parent:
            step.parent.require_unbroken("head_fit")
            step.skip_training()

    def _seen(self, step: NetworkStep) -> tuple[Tensor, Tensor, Tensor]:
        """All ranks' features, with a last one that is always 1, and their logits and grades."""
        inputs: list[Tensor] = []
        with (
            eval_mode(step.network),
            step.hardware.autocast(),
            self._head.register_forward_pre_hook(lambda _, given: inputs.append(given[0].cpu())),
        ):
            outputs = [(step.network(b.image).cpu(), b.label.cpu()) for b in step.batches.plain(self.samples)]
        own = [(features, *rest) for features, rest in zip(inputs, outputs, strict=True)]
        features, logits, grades = map(torch.cat, zip(*chain(*ranks.gathered(own)), strict=True))
        return nn.functional.pad(features.double(), (0, 1), value=1), logits.double(), grades

    @torch.no_grad()
    def after_training(self, step: NetworkStep) -> None:
        features, logits, grades = self._seen(step)
        self._moments = features.T @ features / len(features)
        if self._stored is None:
            return
        mean = self._stored / self._stored[-1, -1]
        variance = (mean.diagonal() - mean[-1].square())[:-1].mean().clamp_min(1e-12)
        stiffness = self.strength * self._stored + self.ridge / len(features) * variance * torch.eye(len(mean))
        change = fitted_change(features, logits, grades, stiffness)
        moved = float(change @ mean @ change) ** 0.5
        step.findings["Change of score at the earlier sites, as a root mean square in logits"] = moved
        # An ordinal head has one score. Any other has a logit for each grade, which moves by that grade.
        factors = torch.arange(self._head.out_features) if self._head.out_features > 1 else torch.ones(1)
        self._head.weight.add_((factors[:, None] * change[:-1]).to(self._head.weight))
        self._head.bias.add_((factors * change[-1]).to(self._head.bias))

    def hand_over(self, step: NetworkStep) -> None:
        step.draft.put(MOMENTS, {"moments": self._moments + (0 if self._stored is None else self._stored)})
