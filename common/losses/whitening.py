"""Domain-sensitive feature whitening (Li et al., Eq. 7 to 11)."""

import torch
from torch import Tensor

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
