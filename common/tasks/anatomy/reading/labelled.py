"""A site's labelled images: whole for scoring, and as tiles for training."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import InitVar, dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from .... import log
from ....io.cache import LabelledCases
from ....io.read_ahead import read_ahead
from ....io.sites import Case, split_name
from ...segmentation.drafts import require_corrected
from ...segmentation.masks import structures_in
from ...segmentation.resampling import resized_label
from ..plan import Plan
from ..tiles import tiles
from .classes import Numbering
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


def open_case(case: Case, plan: Plan) -> Source:
    (source := open_source(image_paths(case), plan)).require_memory(plan)
    return source


def stored_label(case: Case, source: Source) -> tuple[np.ndarray, Segments]:
    require_corrected(case)
    return source.read_label(case.path("label"))


class LabelMaps:
    """Reads label maps as the model's `classes`. Only rows of `splits` are opened to see which of them a site draws."""

    def __init__(
        self, site: AnatomySite, classes: Sequence[str], preprocessing: Plan, splits: str | Sequence[str] = LEARNT_FROM
    ) -> None:
        self.site, self.classes, self.plan, self.splits = site, classes, preprocessing, splits

    @cached_property
    def _numberings(self) -> list[tuple[AnatomySite, Numbering]]:
        model = dict(zip(self.classes, self.plan.label_values, strict=True))
        return [(member, Numbering.of(member, model)) for member in self.site.members]

    @cached_property
    def _numbering_of(self) -> dict[str, Numbering]:
        return {case.row.origin: numbering for member, numbering in self._numberings for case in member.cases}

    def _stated(self, case: Case) -> set[int] | None:
        return self._numbering_of[case.row.origin].drawn_in_row(case)

    def read(self, case: Case, source: Source) -> np.ndarray:
        label = self._numbering_of[case.row.origin].apply(*stored_label(case, source), case.path("label"))
        if stated := self._stated(case):
            label[~np.isin(label, list(stated))] = 0
        return label

    @cached_property
    def drawn(self) -> dict[str, frozenset[int]]:
        """For each row, the classes that it names; or else that its site names; or else that its site's maps have."""
        rows: dict[str, frozenset[int]] = {}
        for member, numbering in self._numberings:
            found = {0, *(numbering.places.values() if numbering.stated else ())}
            for case in () if numbering.stated else member.split(self.splits):
                found.update(structures_in(self.read(case, open_case(case, self.plan))))
                if len(found) == len(self.classes):
                    break
            if lacking := ", ".join(name for number, name in enumerate(self.classes) if number not in found):
                log.warning("%s does not draw %s, which stays out of its loss and scores", member.root, lacking)
            rows |= {case.row.origin: frozenset(self._stated(case) or found) for case in member.split(self.splits)}
        return rows


@dataclass
class LabelledScans(LabelledCases[Scan, Plan]):
    """`classes` are the model's names. Splits that share `labels` need them looked through only once."""

    site: AnatomySite
    classes: Sequence[str] = ()
    labels: InitVar[LabelMaps | None] = None

    def __post_init__(self, labels: LabelMaps | None) -> None:
        self._labels = labels

    def list_readers(self) -> list[Callable[[], Scan]]:
        splits = LEARNT_FROM if split_name(self.split) in LEARNT_FROM else "all"
        labels = self._labels or LabelMaps(self.site, self.classes, self.preprocessing, splits)
        # Asking what is drawn here settles it before any thread needs it.
        return [
            partial(self._read, case, labels, labels.drawn[case.row.origin]) for case in self.site.split(self.split)
        ]

    def _read(self, case: Case, labels: LabelMaps, drawn: frozenset[int]) -> Scan:
        scan = Scan.of(case, open_source(image_paths(case), self.preprocessing), self.preprocessing)
        return replace(scan, original=None, label=torch.from_numpy(labels.read(case, scan.source)), drawn=drawn)

    @property
    def settings(self) -> object:
        return self.preprocessing, self.classes, [(own.classes, own.description) for own in self.site.members]

    def study(self, scan: Scan) -> Tensor:
        return self.preprocessing.as_batch(scan.image)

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
