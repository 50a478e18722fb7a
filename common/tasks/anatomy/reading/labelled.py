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
from ..plan import Plan, resized_label, structures_in
from ..tiles import tiles
from .classes import Classes, Numbering
from .datasets import AnatomySite, image_paths
from .images import Segments, Source, open_source

LEARNT_FROM = ("train", "val")


@dataclass(frozen=True)
class Scan:
    case: Case
    source: Source
    image: Tensor
    """(channels, slices, rows, columns), as the plan prepares it for the network."""
    original: Tensor | None
    """The same on the source's grid, with its own values. Scoring holds many scans at once, and goes without."""
    label: Tensor | None = None
    """On the source's grid, with the model's classes."""
    drawn: frozenset[int] = frozenset()
    """The classes that the label map would show if the image had them."""

    @classmethod
    def of(cls, case: Case, source: Source, plan: Plan) -> "Scan":
        original = torch.from_numpy(source.read_for(plan))
        return cls(case, source, plan.prepared(original, source.spacing), original)

    def to(self, device: torch.device) -> "Scan":
        return replace(self, image=self.image.to(device))


def stored_label(case: Case, source: Source) -> tuple[np.ndarray, Segments]:
    require_corrected(case)
    return source.read_label(case.path("label"))


class LabelMaps:
    """Reads one site's label maps as the model's classes. Only rows of `splits` are opened to see which it draws."""

    def __init__(self, site: AnatomySite, classes: Classes, plan: Plan, splits: str | Sequence[str]) -> None:
        self.site, self.plan, self.splits, self.numbering = site, plan, splits, Numbering.of(site, classes)

    def _numbered(self, case: Case, source: Source) -> np.ndarray:
        return self.numbering.apply(*stored_label(case, source), case.path("label"))

    def classes_in(self, case: Case) -> list[int]:
        (source := open_source(image_paths(case), self.plan)).require_memory(self.plan)
        return structures_in(self._numbered(case, source))

    @cached_property
    def drawn(self) -> frozenset[int]:
        """Those that the site names or, where it names none, those that any of its label maps has."""
        names = list(self.numbering.model)
        found = {0, *(self.numbering.places.values() if self.numbering.stated else ())}
        for case in () if self.numbering.stated else self.site.split(self.splits):
            found.update(self.classes_in(case))
            if len(found) == len(names):
                break
        if lacking := [name for number, name in enumerate(names) if number not in found]:
            log.warning(
                "%s does not draw %s, which stays out of its loss and scores", self.site.root, ", ".join(lacking)
            )
        return frozenset(found)

    def scan(self, case: Case, with_original: bool = False) -> Scan:
        scan = Scan.of(case, open_source(image_paths(case), self.plan), self.plan)
        label, drawn = self._numbered(case, scan.source), frozenset(self.numbering.drawn_in_row(case) or self.drawn)
        if len(drawn) < len(self.numbering.model):
            label[~np.isin(label, list(drawn))] = 0
        return replace(
            scan, original=scan.original if with_original else None, label=torch.from_numpy(label), drawn=drawn
        )


@dataclass
class LabelledScans(LabelledCases[Scan, Plan]):
    """`classes` are the model's names."""

    site: AnatomySite
    classes: Sequence[str] = ()
    with_originals: bool = False

    def list_readers(self) -> list[Callable[[], Scan]]:
        classes = dict(zip(self.classes, self.preprocessing.label_values, strict=True))
        splits = LEARNT_FROM if split_name(self.split) in LEARNT_FROM else "all"
        labels: dict[str, LabelMaps] = {}
        for member in self.site.members:
            # Asking what is drawn here settles it before any thread needs it.
            if member.split(self.split) and (own := LabelMaps(member, classes, self.preprocessing, splits)).drawn:
                labels |= {case.row.origin: own for case in member.split(self.split)}
        return [
            partial(labels[case.row.origin].scan, case, self.with_originals) for case in self.site.split(self.split)
        ]

    @property
    def settings(self) -> object:
        return self.preprocessing, self.classes, [(own.classes, own.description) for own in self.site.members]

    def _tiled(self, read: Callable[[], Scan]) -> tuple[str, dict[str, Tensor]]:
        scan, plan = read(), self.preprocessing
        assert scan.label is not None
        chunk = tiles(plan, scan.image, resized_label(scan.label, tuple(scan.image.shape[1:])))
        drawn = torch.tensor([number in scan.drawn for number in range(len(self.classes))])
        return scan.case.patient, {**chunk, "drawn": drawn.repeat(len(chunk["image"]), 1)}

    def chunks(self) -> Iterator[dict[str, Tensor]]:
        numbers: dict[str, int] = {}
        for patient, chunk in read_ahead(partial(self._tiled, read) for read in self.readers):
            yield {**chunk, "patient": torch.full((len(chunk["image"]),), numbers.setdefault(patient, len(numbers)))}
