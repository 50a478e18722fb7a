"""A network that holds each site's change to its weights, and blends them for each study by the study's look."""

import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor, nn

from .look import look_of, look_size

type Weights = dict[str, Tensor]
type Change = tuple[Tensor, Tensor, Tensor]
"""The kernels' change in bytes, the size of a byte's step in each kernel, and the change of all else."""

_NAME = "sites"
_BLENDED = 4
"""No more sites serve one study, so its cost does not grow with them."""
_SHARPNESS = 4.0
_BREADTH = 0.7
"""How far a wide spread counts against a site. At 0, a varied or tiny site would draw the others' studies."""
_TRUSTED_PATIENTS = 16
"""Smaller sites have noisy looks and brittle weights, so a study that looks like them is shared more evenly."""
_FIRST_MODEL = math.log(20) / 2 - _SHARPNESS * math.log(4)
"""It claims every study as a site of 20 patients at a distance of 4 would. A site's own studies lie at about 1."""


class Sites(nn.Module):
    """A row for each site: its look and number of patients, and its change to the first model's weights."""

    centres: Tensor
    spreads: Tensor
    patients: Tensor
    kernels: Tensor
    steps: Tensor
    others: Tensor

    def __init__(self, weights: Weights, count: int, look_size: int) -> None:
        super().__init__()
        device = next(iter(weights.values())).device
        rows = (torch.zeros(look_size), torch.ones(look_size), torch.ones(()), *change_between(weights, weights))
        for name, row in zip(("centres", "spreads", "patients", "kernels", "steps", "others"), rows, strict=True):
            self.register_buffer(name, row.to(device).expand(count, *row.shape).clone())

    def change(self, row: int) -> Change:
        return self.kernels[row], self.steps[row], self.others[row]

    def shares(self, look: Tensor) -> tuple[Tensor, Tensor]:
        """Those of the nearest sites, and their rows. What is left of 1 stays with the first model."""
        distances = ((look - self.centres) / self.spreads).square().mean(1) + 1e-6
        claims = self.patients.log() / 2 - _SHARPNESS * (distances.log() + _BREADTH * self.spreads.log().mean(1))
        claims, rows = claims.topk(min(_BLENDED, len(self.centres)))
        together = (claims.logsumexp(0) - _FIRST_MODEL).sigmoid()
        trust = ((claims.softmax(0) * self.patients[rows]).sum() / _TRUSTED_PATIENTS).clamp(0.5, 1.0)
        return together * (trust * claims).softmax(0), rows

    def applied(self, weights: Weights, shares: Tensor, rows: Tensor) -> Weights:
        """`weights` with those shares of these rows' changes."""
        kernels, others = _by_kind(weights)
        steps = (shares[:, None] * self.steps[rows]).unbind(1)
        parts = self.kernels[rows].split([kernel.numel() for kernel in kernels.values()], 1)
        changes = [(step[:, None] * part).sum(0) for step, part in zip(steps, parts, strict=True)]
        changes += (shares[:, None] * self.others[rows]).sum(0).split([other.numel() for other in others.values()])
        pairs = zip((kernels | others).items(), changes, strict=True)
        return {name: weight + change.view(weight.shape) for (name, weight), change in pairs}


def _by_kind(weights: Weights) -> tuple[Weights, Weights]:
    """Biases and batch norm's statistics are few, and too sensitive to be rounded."""
    return {n: w for n, w in weights.items() if w.ndim > 1}, {n: w for n, w in weights.items() if w.ndim <= 1}


def change_between(old: Weights, new: Weights) -> Change:
    kernels, others = _by_kind({name: new[name].detach() - weight.detach() for name, weight in old.items()})
    steps = torch.stack([kernel.abs().max() / 127 for kernel in kernels.values()])
    rounded = [(k / step.clamp_min(1e-30)).round().flatten() for k, step in zip(kernels.values(), steps, strict=True)]
    return torch.cat(rounded).to(torch.int8), steps, torch.cat([steps[:0], *(o.flatten() for o in others.values())])


def own_weights(network: nn.Module) -> Weights:
    """Its parameters and statistics, without the sites' changes."""
    tensors = (*network.named_parameters(), *network.named_buffers())
    return {name: t for name, t in tensors if t.is_floating_point() and not name.startswith(f"{_NAME}.")}


def sites_of(network: object) -> Sites | None:
    return found if isinstance(found := getattr(network, _NAME, None), Sites) else None


def _hold(network: nn.Module, count: int, size: int) -> None:
    if sites_of(network):
        del network.sites, network.forward
    if count:
        network.sites = Sites(own_weights(network), count, size)
        network.forward = partial(_forward, network)


def hold_sites(network: nn.Module, looks: Sequence[Sequence[Tensor]], changes: Sequence[Change]) -> None:
    """From now on the network blends these changes. Each look is a centre, a spread and a number of patients."""
    _hold(network, len(looks), len(looks[0][0]))
    columns = (*zip(*looks, strict=True), *zip(*changes, strict=True))
    for buffer, column in zip(network.get_submodule(_NAME).buffers(), columns, strict=True):
        buffer.copy_(torch.stack([row.to(buffer.device) for row in column]))


def make_room(network: nn.Module, state: Mapping[str, Tensor], prefix: str = "", *_: object) -> None:
    """For as many sites as `state` has, which is about to be loaded."""
    _hold(network, *state.get(f"{prefix}{_NAME}.centres", torch.empty(0, 0)).shape)


def allow_sites(network: nn.Module, count: int, channels: int) -> None:
    """`load_state_dict` then takes any number of sites. MONAI's tools fill only what is there, hence `count`."""
    _hold(network, count, look_size(channels))
    network.register_load_state_dict_pre_hook(make_room)


@torch.no_grad()
def settle(network: nn.Module) -> bool:
    """Make it a plain network again, with the mean of the first model and each site's. False if it was one."""
    if sites := sites_of(network):
        rows = torch.arange(len(sites.centres), device=sites.centres.device)
        weights = own_weights(network)
        for name, mean in sites.applied(weights, torch.ones_like(rows) / (len(rows) + 1), rows).items():
            weights[name].copy_(mean)
        _hold(network, 0, 0)
    return bool(sites)


def _weights_for(network: nn.Module, sites: Sites, look: Tensor) -> Weights:
    return sites.applied(own_weights(network), *sites.shares(look))


def _forward(network: nn.Module, image: Tensor, study: Tensor | None = None, blended: bool = False) -> Tensor:
    """`image` is part of `study`. Without one, or with a blank one, the batch is the study."""
    if blended or not (sites := sites_of(network)):
        return type(network).forward(network, image)
    look = look_of(image) if study is None else torch.where(study.sum() > 0, look_of(study), look_of(image))
    return torch.func.functional_call(network, _weights_for(network, sites, look), (image, None, True))


def for_study[Network](network: Network, study: Tensor) -> Network:
    """A plain network with the study's blend, for all its windows and mirror images. `network` stays as it is."""
    if not (isinstance(network, nn.Module) and (sites := sites_of(network))):
        return network
    own, blend = own_weights(network), _weights_for(network, sites, look_of(study))
    # What the memo holds is put in place of a copy.
    plain = deepcopy(network, {id(sites): sites} | {id(own[name]): weight for name, weight in blend.items()})
    _hold(plain, 0, 0)
    return plain
