"""Reading a site for its plan."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ....errors import InputError
from ....io.read_ahead import evenly_spaced, read_ahead
from ....io.sites import Case
from ...segmentation.masks import structures_in
from ..plan import TOGETHER, Plan
from ..reading.classes import Classes, found_classes, joined, stated_classes
from ..reading.datasets import AnatomySite, image_paths
from ..reading.images import Segments, VolumeSource, open_source
from ..reading.labelled import LEARNT_FROM, LabelMaps, open_case, stored_label
from .budget import Budget
from .choices import Choices, Planner, choose_dimensions
from .survey import Survey, Surveyed

_MOST_SURVEYED = 48
_TOLERATED_LOSS = 0.05
UNPLANNED = Plan(volumes=True, spacing=(1e3, 1e3))
"""For opening files before there is a plan. Its grid is so coarse that only an image's own voxels take memory."""


def site_classes(site: AnatomySite) -> Classes:
    def labelled(case: Case) -> tuple[Path, np.ndarray, Segments]:
        return case.path("label"), *stored_label(case, open_case(case, UNPLANNED))

    def labels(member: AnatomySite) -> Iterator[tuple[Path, np.ndarray, Segments]]:
        member.require("train")
        return read_ahead(partial(labelled, case) for case in member.split(LEARNT_FROM))

    return joined([stated_classes(member) or found_classes(labels(member)) for member in site.members])


def _survey(labels: LabelMaps, with_values: bool) -> Survey:
    """Without values, no image is decoded."""

    def surveyed(case: Case) -> Surveyed:
        source = open_source(image_paths(case), plan)
        source.require_fit(plan)
        image = source.read_for(plan) if with_values else np.empty((0, *source.shape))
        return Surveyed.of(image, labels.read(case, source), source.spacing, plan.dimensions)

    plan, cases = labels.plan, labels.site.require("train")
    survey = Survey(list(read_ahead(partial(surveyed, case) for case in evenly_spaced(cases, _MOST_SURVEYED))))
    # A rare class may be in none of those images.
    for case in cases if len(cases) > _MOST_SURVEYED else ():
        if not (lacking := set(range(1, len(labels.classes))) - set(survey.classes)):
            break
        if lacking & set(structures_in(labels.read(case, open_case(case, plan)))):
            survey = Survey([*survey.images, surveyed(case)])
    return survey


def _from_headers(choices: Choices, cases: Sequence[Case]) -> None:
    sources = [open_case(case, UNPLANNED) for case in evenly_spaced(cases, _MOST_SURVEYED)]
    volumes = [source for source in sources if isinstance(source, VolumeSource)]
    choices.make(volumes=2 * len(volumes) > len(sources))
    choices.make(slice_axis=Counter(each.slice_axis for each in volumes).most_common(1)[0][0] if volumes else 2)
    choose_dimensions(choices, [each.shape for each in sources], [each.spacing for each in sources])
    if choices["volumes"]:
        choices.make(channels=len(sources[0].read()))
        return
    counts = {len(source.read()) for source in sources if source not in volumes}
    grey = counts == {1, 3} and len(image_paths(cases[0])) == 1
    choices.make("Colour pictures are turned grey, since some have no colour." * grey, grey=grey)
    choices.make(channels=len(sources[0].read(choices["grey"])))


def first_plan(site: AnatomySite, classes: Classes, given: dict[str, Any], budget: Budget) -> Choices:
    """`given` are the fields that the config sets."""
    choices = Choices(given)
    choices.make(label_values=list(classes.values()))
    _from_headers(choices, site.require("train"))
    stand_ins = {"windows": [None] * choices["channels"], "depth": 8 * (choices["dimensions"] == 3)}
    reading = replace(UNPLANNED, **stand_ins | choices.fields)
    if not (survey := _survey(LabelMaps(site, list(classes), reading), with_values=True)).classes:
        raise InputError(f"Nothing is drawn in the train label maps of {site.dataset_dir}. Check the label column.")
    named_ct = [name.strip().upper() in ("CT", "NONORM") for name in site.members[0].channel_names]
    Planner(choices, survey, list(classes), budget).choose(named_ct)
    return choices


def still_one_piece(site: AnatomySite, names: Sequence[str], plan: Plan) -> tuple[list[int], list[str]]:
    """A later site keeps the plan, unless its post-processing would remove what that site has drawn."""
    if not plan.one_piece:
        return [], []
    survey = _survey(LabelMaps(site, names, plan), with_values=False)
    scattered = [value for value in plan.one_piece if survey.lost_to_largest_piece(value) > _TOLERATED_LOSS]
    titles = ("the structures" if value == TOGETHER else names[value] for value in scattered)
    reasons = [f"Every piece of {title} is kept from now on, since this site draws several." for title in titles]
    return [value for value in plan.one_piece if value not in scattered], reasons
