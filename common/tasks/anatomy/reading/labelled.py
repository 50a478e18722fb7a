"""A site's labelled images: whole for scoring, and as tiles for training."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from .... import log
from ....io.cache import LabelledCases
from ....io.read_ahead import read_ahead
from ....io.sites import Case, split_name
from ...segmentation.drafts import require_corrected
from ..plan import Plan, resized_label
from ..tiles import tiles
from .classes import Classes, Numbering
from .datasets import AnatomySite, image_paths
from .images import Segments, Source, open_source

LEARNT_FROM = ("train", "val")


@dataclass(frozen=True)
class Scan:
    """`image` is (channels, slices, rows, columns), and `label` holds the model's classes."""

    case: Case
    source: Source
    image: Tensor
    label: Tensor | None = None
    drawn: frozenset[int] = frozenset()
    """The classes that the label map would show if the image had them."""

    @classmethod
    def of(cls, case: Case, source: Source, plan: Plan) -> "Scan":
        return cls(case, source, torch.from_numpy(source.read_for(plan)))

    def to(self, device: torch.device) -> "Scan":
        return replace(self, image=self.image.to(device))


def stored_label(case: Case, source: Source) -> tuple[np.ndarray, Segments]:
    require_corrected(case)
    return source.read_label(case.path("label"))


class LabelMaps:
    """Reads one site's label maps as the model's classes. Only rows of `splits` are opened to see which it draws."""

    def __init__(self, site: AnatomySite, classes: Classes, plan: Plan, splits: str | Sequence[str]) -> None:
        self.site, self.plan, self.splits, self.numbering = site, plan, splits, Numbering.of(site, classes)

    def numbered(self, case: Case, source: Source) -> np.ndarray:
        source.require_memory(self.plan)
        return self.numbering.apply(*stored_label(case, source), case.path("label"))

    @cached_property
    def drawn(self) -> frozenset[int]:
        """Those that the site names or, where it names none, those that any of its label maps has."""
        names = list(self.numbering.model)
        found = {0, *(self.numbering.places.values() if self.numbering.stated else ())}
        for case in () if self.numbering.stated else self.site.split(self.splits):
            found |= set(
                np.flatnonzero(
                    np.bincount(self.numbered(case, open_source(image_paths(case), self.plan)).ravel())
                ).tolist()
            )
            if len(found) == len(names):
                break
        if lacking := [name for number, name in enumerate(names) if number not in found]:
            log.warning(
                "%s does not draw %s, which stays out of its loss and scores", self.site.root, ", ".join(lacking)
            )
        return frozenset(found)

    def scan(self, case: Case) -> Scan:
        scan = Scan.of(case, open_source(image_paths(case), self.plan), self.plan)
        label, drawn = self.numbered(case, scan.source), frozenset(self.numbering.drawn_in_row(case) or self.drawn)
        if len(drawn) < len(self.numbering.model):
            label[~np.isin(label, list(drawn))] = 0
        return replace(scan, label=torch.from_numpy(label), drawn=drawn)


@dataclass
class LabelledScans(LabelledCases[Scan, Plan]):
    """`classes` are the model's names."""

    site: AnatomySite
    classes: Sequence[str] = ()

    def list_readers(self) -> list[Callable[[], Scan]]:
        classes = dict(zip(self.classes, self.preprocessing.label_values, strict=True))
        splits = LEARNT_FROM if split_name(self.split) in LEARNT_FROM else "all"
        labels: dict[str, LabelMaps] = {}
        for member in self.site.members:
            # Asking what is drawn here settles it before any thread needs it.
            if member.split(self.split) and (own := LabelMaps(member, classes, self.preprocessing, splits)).drawn:
                labels |= {case.row.origin: own for case in member.split(self.split)}
        return [partial(labels[case.row.origin].scan, case) for case in self.site.split(self.split)]

    @property
    def settings(self) -> object:
        return self.preprocessing, self.classes, [(own.classes, own.description) for own in self.site.members]

    def _tiled(self, read: Callable[[], Scan]) -> tuple[str, dict[str, Tensor]]:
        scan, plan = read(), self.preprocessing
        assert scan.label is not None
        image = plan.prepared(scan.image, scan.source.spacing)
        chunk = tiles(plan, image, resized_label(scan.label, tuple(image.shape[1:])))
        drawn = torch.tensor([number in scan.drawn for number in range(len(self.classes))])
        return scan.case.patient, {**chunk, "drawn": drawn.repeat(len(chunk["image"]), 1)}

    def chunks(self) -> Iterator[dict[str, Tensor]]:
        numbers: dict[str, int] = {}
        for patient, chunk in read_ahead(partial(self._tiled, read) for read in self.readers):
            yield {**chunk, "patient": torch.full((len(chunk["image"]),), numbers.setdefault(patient, len(numbers)))}
