"""A cardiac site's labelled volumes: whole for scoring, and as slices for training."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import InitVar, dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from .... import log
from ....io.cache import LabelledCases
from ....io.read_ahead import read_ahead
from ....io.sites import Case, Site
from ....io.slicer_segments import is_segmentation
from ....io.tables import simplified
from ...segmentation.drafts import require_corrected
from ...segmentation.masks import window
from ..preprocessing import CardiacPreprocessing
from .deliveries import WHOLE_CINE
from .label_order import STRUCTURES, LabelOrder, structures_in
from .short_axis import ShortAxis
from .slicer_segments import read_segmentation

_STANDARD = LabelOrder.stated(STRUCTURES)
_PHASE_NAMES = {
    **dict.fromkeys(("ed", "enddiastole", "enddiastolic", "diastole"), "ED"),
    **dict.fromkeys(("es", "endsystole", "endsystolic", "systole"), "ES"),
}


def phase_of(case: Case) -> str:
    """ED, ES, or empty for any other."""
    return _PHASE_NAMES.get(simplified(case.row["phase"]), "")


@dataclass(frozen=True)
class Scan:
    """`image` and `label` are (frames, slices, rows, columns); the label has the standard numbering."""

    case: Case
    volume: ShortAxis
    image: Tensor
    label: Tensor | None = None
    cine: "Scan | None" = None
    """For scoring: what inference segments, where that is a whole cine and not this one frame of it."""
    frame: int = 0
    """Within `cine`."""

    def to(self, device: torch.device) -> "Scan":
        return replace(self, image=self.image.to(device), cine=self.cine and self.cine.to(device))

    def training_slices(self, preprocessing: CardiacPreprocessing) -> tuple[Tensor, Tensor]:
        assert self.label is not None
        image, label = self.image.transpose(0, 1), self.label.transpose(0, 1)
        return preprocessing.training_slices(image, label, self.volume.spacing[1:])

    @property
    def drawn(self) -> list[str]:
        return [] if self.label is None else drawn_in(self.label)


def drawn_in(label: Tensor) -> list[str]:
    """A heart has every structure, so one that its label map lacks altogether was not drawn."""
    return [name for name, value in STRUCTURES.items() if (label == value).any()]


def read_image(volume: ShortAxis, frame: int | None = None) -> Tensor:
    return torch.from_numpy(volume.voxels(frame, may_be_blank=False))


def frame_of(case: Case, volume: ShortAxis) -> int:
    """The frame of `volume` that the row is about."""
    if volume.frame_count == 1:
        return 0
    if not case.row["frame"].isdecimal():
        raise case.row.error(f"{volume.path.name} has {volume.frame_count} frames. Name one in a frame column.")
    return int(case.row["frame"])


def paired(cases: Sequence[Case]) -> list[list[Case]]:
    """ED and ES rows of one study together, a row for each file. Where that is ambiguous, each stands alone."""
    studies: dict[object, dict[str, Case]] = {}
    for case in cases:
        key = (case.patient, case.row["study"]) if phase_of(case) else case.row.origin
        studies.setdefault(key, {}).setdefault(case.row["image"], case)
    groups = []
    for by_file in studies.values():
        together = list(by_file.values())
        distinct = len({phase_of(case) for case in together}) == len(together)
        if not distinct:
            log.warning("%s has a phase twice, so its files are not paired. Add a study column.", together[0].patient)
        groups += [together] if distinct else [[case] for case in together]
    return groups


@dataclass(frozen=True)
class StoredLabel:
    path: Path
    grid: ShortAxis
    values: np.ndarray
    """(1, slices, rows, columns) of `grid`."""
    named: bool = False
    """The file names its structures, and `values` already have the standard numbering."""


def stored_label(case: Case) -> StoredLabel:
    volume = ShortAxis.open(path := case.path("label"))
    require_corrected(case)
    if is_segmentation(volume):
        grid = ShortAxis.open(case.path("image")) if case.row["image"] else volume
        return StoredLabel(path, grid, *read_segmentation(volume, grid))
    return StoredLabel(path, volume, volume.voxels(frame_of(case, volume)))


def _order_of(site: Site, cases: list[Case]) -> tuple[LabelOrder, str]:
    if site.label_map:
        return LabelOrder.stated(site.label_map), "label_map"
    if len(stated := {case.row["label_map"] for case in cases}) == 1 and (cell := stated.pop()):
        return LabelOrder.stated(dict(re.findall(r"(\w+)\s*=\s*(\w+)", cell)) or cell), "the label_map column"
    unnamed = ((label.path, label.values) for label in map(stored_label, cases) if not label.named)
    if (first := next(unnamed, None)) is None:
        return _STANDARD, "the segments' names"
    labels = chain([first], unnamed)
    if len(drawn := {name for case in cases for name in structures_in(case.row)}) == 1:
        return LabelOrder.of_one_structure(drawn.pop(), labels), "the structures column"
    return LabelOrder.from_anatomy(labels, site.complain), "the anatomy"


class LabelMaps:
    """Reads label maps in the standard numbering. Only rows of `splits` are opened to work out a site's own."""

    def __init__(self, site: Site, splits: str | list[str]) -> None:
        self.site, self.splits = site, splits

    @cached_property
    def orders(self) -> dict[str, LabelOrder]:
        orders = {}
        for site in self.site.members:
            cases = site.split(self.splits)
            if not cases:
                continue
            order, source = _order_of(site, cases)
            log.info("Label order of %s, from %s: %s", site.root, source, order)
            orders.update({case.row.origin: order for case in cases})
        return orders

    def read(self, case: Case) -> tuple[ShortAxis, Tensor]:
        stored = stored_label(case)
        label = (_STANDARD if stored.named else self.orders[case.row.origin]).apply(stored.values, stored.path)
        label[~np.isin(label, [STRUCTURES[name] for name in structures_in(case.row)])] = 0
        if not label.any():
            raise case.row.error(f"{stored.path} has nothing drawn at this phase. Draw it, or delete the row.")
        return stored.grid, torch.from_numpy(label)


@dataclass
class LabelledScans(LabelledCases[Scan, CardiacPreprocessing]):
    """With `cines`, each volume gets its whole cine, wherever inference would segment that."""

    labels: InitVar[LabelMaps | None] = None
    cines: bool = False

    def __post_init__(self, labels: LabelMaps | None) -> None:
        self._labels = labels or LabelMaps(self.site, self.split)

    def list_readers(self) -> list[Callable[[], Scan]]:
        cases = self.site.split(self.split)
        alone = {group[0].path("image") for group in paired(cases) if len(group) == 1} if self.cines else set()
        # Asking for the orders here settles them before any thread needs them.
        return [partial(self._read, case, alone) for case in cases if self._labels.orders]

    def _read(self, case: Case, alone: set[Path]) -> Scan:
        volume = ShortAxis.open(case.path("image"))
        label_volume, label = self._labels.read(case)
        label_volume.require_grid_of(volume)
        scan = Scan(case, volume, read_image(volume, frame := frame_of(case, volume)), label)
        if volume.frame_count > 1 and volume.path in alone:
            return replace(scan, cine=Scan(case, volume, read_image(volume)), frame=frame)
        return _within_delivered_cine(scan) if self.cines and case.row[WHOLE_CINE] else scan

    @property
    def settings(self) -> object:
        return self.preprocessing, list(self._labels.orders.values())

    def study(self, scan: Scan) -> Tensor:
        image, middle = scan.training_slices(self.preprocessing)[0], self.preprocessing.size
        return window(image, (middle, middle), self.preprocessing.window_side())

    def _sliced(self, read: Callable[[], Scan]) -> tuple[Scan, dict[str, Tensor]]:
        scan = read()
        image, label = scan.training_slices(self.preprocessing)
        return scan, {"image": image, "label": label, "drawn": _drawn_by_slice(scan)}

    def chunks(self) -> Iterator[dict[str, Tensor]]:
        notes = Counter[str]()
        numbers: dict[str, int] = {}
        for scan, chunk in read_ahead(partial(self._sliced, read) for read in self.readers):
            notes.update([*scan.volume.notes, *scan.volume.flags, *scan.volume.faults])
            notes.update(f"{name} is not drawn, and stays out of the loss" for name in STRUCTURES.keys() - scan.drawn)
            patient = numbers.setdefault(scan.case.patient, len(numbers))
            yield {**chunk, "patient": torch.full((len(chunk["image"]),), patient)}
        for note, count in notes.items():
            log.warning("In %d of %d volumes, %s", count, len(self), note)


def _within_delivered_cine(scan: Scan) -> Scan:
    """A challenge's labelled volumes are frames of its cine, though M&Ms-2 does not say which."""
    volume = ShortAxis.open(scan.case.path(WHOLE_CINE))
    cine = Scan(scan.case, volume, read_image(volume))
    if cine.image.shape[1:] == scan.image.shape[1:]:
        for frame, image in enumerate(cine.image):
            if torch.allclose(image, scan.image[0], rtol=1e-3, atol=0.51):
                return replace(scan, cine=cine, frame=frame)
    log.warning("%s is no frame of %s, so it is scored by itself", scan.volume.path, volume.path)
    return scan


def _drawn_by_slice(scan: Scan) -> Tensor:
    assert scan.label is not None
    present, label = scan.drawn, scan.label[0]
    drawn = torch.tensor([True, *(name in present for name in STRUCTURES)]).repeat(len(label), 1)
    if scan.case.row["structures"]:
        # Clinical contours often skip the epicardium on some slices. A cavity without any wall shows where.
        cavity, wall = ((label == STRUCTURES[name]).flatten(1).any(1) for name in ("lv", "myo"))
        drawn[cavity & ~wall, STRUCTURES["myo"]] = False
    return drawn
