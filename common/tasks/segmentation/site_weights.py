"""The segmentation default: each site keeps its own weights, and a study gets those of the sites that look like it."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from ... import log, ranks
from ...folder.lineage import same_site
from ...folder.model_folder import ModelFolder
from ...folder.shares import share_files, store_share
from ...io.cache import LabelledCases
from ...io.read_ahead import read_ahead
from ...methods.base import Method, NetworkStep
from ...networks.look import look_of
from ...networks.site_blend import change_between, hold_sites, own_weights, sites_of
from .site_look import SiteLook, audited_look

_MOST_CASES = 200


def _patient_looks(cases: LabelledCases) -> list[Tensor]:
    def looked_at(read: Callable[[], Any]) -> tuple[str, Tensor]:
        scan = read()
        return scan.case.patient, look_of(cases.study(scan))

    own = list(read_ahead(partial(looked_at, read) for read in cases.own_readers(_MOST_CASES)))
    by_patient: dict[str, list[Tensor]] = {}
    for patient, look in chain(*ranks.gathered(own)):
        by_patient.setdefault(patient, []).append(look)
    return [torch.stack(looks).mean(0) for looks in by_patient.values()]


def _stored_looks(parent: ModelFolder) -> dict[str, SiteLook]:
    """None still belongs to the weights once another method has trained them."""
    files = share_files(parent.lineage) if parent.lineage.trainings and parent.lineage.trainings[-1].share else {}
    return {site: SiteLook(**parent.tensors(file)) for site, file in files.items()}


class SiteWeights(Method):
    """Each site fine-tunes the first model, and adds the change. No site's change depends on another's."""

    idle_at_first_site = True

    def __init__(self, held_out: LabelledCases) -> None:
        self.held_out = held_out

    def prepare(self, step: NetworkStep) -> None:
        if step.parent:
            self._parent = deepcopy(step.network)
            step.parent.load(self._parent)

    @torch.no_grad()
    def before_training(self, step: NetworkStep) -> None:
        own = own_weights(step.network)
        for name, weight in own_weights(self._parent).items() if step.parent else ():
            own[name].copy_(weight)

    def stored_network(self, step: NetworkStep, trained: nn.Module) -> nn.Module:
        self._look = self._audited(step)
        if not step.parent:
            return trained
        first, looks, sites = own_weights(self._parent), _stored_looks(step.parent), sites_of(self._parent)
        changes = {name: sites.change(n) if sites else change_between(first, first) for n, name in enumerate(looks)}
        if (site := same_site(step.site_name)) in looks:
            log.info("This replaces the earlier weights of %s", step.site_name)
        looks[site], changes[site] = self._look, change_between(first, own_weights(trained))
        hold_sites(self._parent, [looks[name] for name in sorted(looks)], [changes[name] for name in sorted(looks)])
        return self._parent

    def _audited(self, step: NetworkStep) -> SiteLook:
        train, val = (_patient_looks(cases) for cases in (step.batches.dataset, self.held_out))
        # Only someone who has exactly these images can draw the same noise, and a resumed run does.
        random = torch.Generator().manual_seed(int(step.batches.dataset.samples.digest[:15], 16))
        looks = torch.stack([*train, *val])
        look, step.remarks["membership"] = audited_look(looks[: len(train)], looks[len(train) :], random)
        return look

    def hand_over(self, step: NetworkStep) -> None:
        if step.parent and not _stored_looks(step.parent):
            for file in share_files(step.parent.lineage).values():
                step.draft.drop(file)
        step.remarks["share"] = store_share(step.draft, step.site_name, self._look._asdict())
