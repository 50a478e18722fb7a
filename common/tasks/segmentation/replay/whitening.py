"""Domain-sensitive feature whitening (Li et al., Eq. 7 to 12)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from monai.networks import eval_mode
from torch import Tensor, nn

from .... import log, ranks
from ....errors import InputError
from ....methods.base import Method, NetworkStep
from .style_replay import StyleReplay

_EPSILON = 1e-5


def standardised_covariance(features: Tensor) -> Tensor:
    """Eq. 7 and 8: (count, channels, rows, columns) to each sample's channel correlations."""
    flat = features.flatten(2).mT.float()  # pixels before channels, as they lie in memory
    centred = flat - flat.mean(dim=1, keepdim=True)
    covariance = centred.mT @ centred / flat.shape[1]
    scale = (covariance.diagonal(dim1=1, dim2=2) + _EPSILON).rsqrt()
    return covariance * scale[:, :, None] * scale[:, None, :]


def pair_variance(real: Tensor, replayed: Tensor) -> Tensor:
    """Eq. 9 for each pair of covariances: the variance of two values is their half-difference squared."""
    return ((real - replayed) / 2).square()


def sensitive_entries(variance: Tensor, clusters: int, suppressed: int = 1) -> Tensor:
    """Eq. 10: marks, in the strict upper triangle, the `suppressed` k-means clusters of highest variance."""
    from sklearn.cluster import KMeans  # slow to import, and only this method needs it

    upper = torch.ones_like(variance, dtype=torch.bool).triu(1)
    values = variance[upper].double().cpu().numpy()[:, None]
    fitted = KMeans(min(clusters, len(values)), n_init=10, random_state=0).fit(values)
    highest = fitted.cluster_centers_[:, 0].argsort()[-suppressed:]
    mask = torch.zeros_like(variance)
    mask[upper] = torch.isin(torch.from_numpy(fitted.labels_), torch.from_numpy(highest.copy())).to(mask)
    return mask


def whitening_loss(covariance: Tensor, mask: Tensor) -> Tensor:
    """One term of Eq. 11, per marked entry; a plain sum would swamp the cross-entropy."""
    return (covariance.abs() * mask).sum(dim=(1, 2)).mean() / mask.sum().clamp_min(1)


def _halvings(network: nn.Module) -> list[nn.Module]:
    """Its max-pools or, without any, the strided convolutions that stand in for them."""
    layers = list(network.modules())
    pools: list[nn.Module] = [layer for layer in layers if isinstance(layer, nn.MaxPool2d)]
    return pools or [
        each for each in layers if isinstance(each, nn.Conv2d) and min(*each.stride, *each.kernel_size) > 1
    ]


@dataclass
class FeatureWhitening(Method):
    """Suppresses the channel correlations that differ most between an image and its replayed twin.

    Args:
        weight, clusters, pairs: the paper's lambda_d, k and N.
        suppress: `top`, the highest cluster, as in the paper; or `all_but_lowest`, as in RobustNet.
        layers: the max-pools to whiten after, counted from 0; None for all.
    """

    weight: float = 0.1
    clusters: int = 3
    pairs: int = 100
    suppress: str = "top"
    layers: Sequence[int] | None = None
    idle_at_first_site = True

    def __post_init__(self) -> None:
        if self.suppress not in ("top", "all_but_lowest"):
            raise InputError(f"whitening_suppress is {self.suppress!r}. Use top or all_but_lowest.")
        self.masks: dict[int, Tensor] = {}
        self._features: dict[int, Tensor] = {}

    def before_training(self, step: NetworkStep) -> None:
        replay = next((method for method in step.methods if isinstance(method, StyleReplay)), None)
        if replay is None:
            raise InputError("method: whitening compares images with replayed ones. Use style_replay+whitening.")
        pools = _halvings(step.network)
        layers = range(len(pools)) if self.layers is None else self.layers
        if not layers or not set(layers) <= set(range(len(pools))):
            raise InputError(f"whitening_layers must name some of the network's {len(pools)} max-pools, from 0.")
        if step.parent is None:
            return
        for layer in layers:
            step.until_trained.enter_context(pools[layer].register_forward_hook(partial(self._keep, layer)))
        self.masks = {layer: self._marked(step, layer, found) for layer, found in self._variances(step, replay).items()}

    def _marked(self, step: NetworkStep, layer: int, variance: Tensor) -> Tensor:
        mask = sensitive_entries(variance, self.clusters, 1 if self.suppress == "top" else self.clusters - 1)
        share = float(mask.sum()) / (len(mask) * (len(mask) - 1) / 2)
        step.findings[f"suppressed_share.{layer}"] = share
        log.info("Whitening suppresses %.1f%% of the correlations after max-pool %d", 100 * share, layer)
        return mask

    def extra_loss(self, images: Tensor, logits: Tensor) -> Tensor | None:
        if not self.masks:
            return None
        terms = [whitening_loss(standardised_covariance(self._features[n]), mask) for n, mask in self.masks.items()]
        # The batch is half real and half replayed, so twice its mean is the sum of Eq. 11's two terms.
        return self.weight * 2 * torch.stack(terms).mean()

    def _keep(self, layer: int, module: nn.Module, inputs: object, features: Tensor) -> None:
        self._features[layer] = features

    def _variances(self, step: NetworkStep, replay: StyleReplay) -> dict[int, Tensor]:
        found: dict[int, list[Tensor]] = {}
        with eval_mode(step.network):
            for batch in step.batches.draw(-(-self.pairs // step.batches.batch_size)):
                with step.hardware.autocast():
                    step.network(torch.cat([batch.image, replay.paint(batch.label)]))
                for layer, features in self._features.items():
                    variances = pair_variance(*standardised_covariance(features).chunk(2))
                    found.setdefault(layer, []).append(ranks.whole_batch(variances))
        return {layer: torch.cat(variances)[: self.pairs].mean(0) for layer, variances in found.items()}
