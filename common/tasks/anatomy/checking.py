"""Every problem in a site, and the plan that it would get."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...io.site_check import SiteCheck
from ...io.sites import Case
from .plan import Plan
from .planning.budget import Budget
from .planning.planner import UNPLANNED, first_plan, site_classes
from .reading.classes import values_in
from .reading.datasets import AnatomySite, image_paths
from .reading.images import open_source
from .reading.labelled import LabelMaps, stored_label


@dataclass(frozen=True)
class _Readable(AnatomySite):
    listed: Sequence[Case] = ()

    def _own_cases(self) -> list[Case]:
        return list(self.listed)


def check_site(site: AnatomySite, found: SiteCheck, names: Sequence[str], plan: Plan) -> None:
    """Against a model's class `names` and `plan`. Without names, the site would be a first one."""
    sound, grids = [], []
    for case in site.cases:
        with found.noting():
            (source := open_source(image_paths(case), UNPLANNED)).require_memory(UNPLANNED)
            grids.append([*source.shape, *source.spacing[:2]])
            found.notes += source.faults
            source.read()
            values_in(stored_label(case, source)[0], case.path("label"))
            sound.append(case)
    titles = ("Slices", "Rows", "Columns", "Slice spacing", "Pixel size")
    found.summary += [
        (title, f"{min(own):.4g} to {max(own):.4g}") for title, *own in zip(titles, *grids, strict=True) if own
    ]
    if not sound:
        return
    readable = _Readable(site.dataset_dir, classes=site.classes, listed=sound)
    with found.noting():
        if not names:
            choices = first_plan(readable, classes := site_classes(readable), {}, Budget())
            names, plan = list(classes), Plan(**choices.fields)
            found.summary += [("Plan", reason) for reason in choices.reasons]
        labels, present = LabelMaps(readable, dict(zip(names, plan.label_values, strict=True)), plan, "all"), []
        for case in sound:
            with found.noting():
                present += [names[number] for number in labels.classes_in(case)]
                labels.numbering.drawn_in_row(case)
                open_source(image_paths(case), plan).read_for(plan)
        found.count("Images with each class", present)
