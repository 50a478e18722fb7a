"""Every problem in a site, and the plan that it would get."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...io.site_check import SiteCheck
from ...io.sites import Case, ListedSite
from ..segmentation.masks import structures_in
from .plan import Plan
from .planning.budget import Budget
from .planning.planner import UNPLANNED, first_plan, site_classes
from .reading.classes import values_in
from .reading.datasets import AnatomySite
from .reading.labelled import LabelMaps, open_case, stored_label

_GRID_TITLES = ("Slices", "Rows", "Columns", "Slice spacing", "Pixel size")


@dataclass(frozen=True)
class _Readable(ListedSite, AnatomySite): ...


def _as_first_site(site: AnatomySite, found: SiteCheck) -> LabelMaps:
    """Plans from the cases that can be read."""
    sound: list[Case] = []
    for case in site.cases:
        with found.noting():
            (source := open_case(case, UNPLANNED)).read()
            values_in(stored_label(case, source)[0], case.path("label"))
            sound.append(case)
    readable = _Readable(site.dataset_dir, classes=site.classes, listed=sound)
    choices = first_plan(readable, classes := site_classes(readable), {}, Budget())
    found.summary += [("Plan", reason) for reason in choices.reasons]
    return LabelMaps(readable, list(classes), Plan(**choices.fields))


def check_site(site: AnatomySite, found: SiteCheck, names: Sequence[str], plan: Plan) -> None:
    """Against a model's class `names` and `plan`. Without names, the site would be a first one."""
    labels, grids, present = LabelMaps(site, names, plan) if names else _as_first_site(site, found), [], []
    for case in labels.site.cases:
        with found.noting():
            (source := open_case(case, labels.plan)).read_for(labels.plan)
            grids.append([*source.shape, *source.spacing[:2]])
            found.notes += source.faults
            present += [labels.classes[number] for number in structures_in(labels.read(case, source))]
    for title, *own in zip(_GRID_TITLES, *grids, strict=True) if grids else ():
        found.summary.append((title, f"{min(own):.4g} to {max(own):.4g}"))
    found.count("Images with each class", present)
