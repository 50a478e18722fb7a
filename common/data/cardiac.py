"""A cardiac site's labelled volumes: whole for scoring, and as slices for training."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from .batch import Batch
from .cardiac_preprocessing import CardiacPreprocessing
from .label_order import LabelOrder
from .sites import Case, Site
from .volumes import Volume

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scan:
    """`image` and `label` are (frames, slices, rows, columns); the label has the standard numbering."""

    case: Case
    volume: Volume
    image: Tensor
    label: Tensor | None = None


def read_image(volume: Volume, frame: int | None = None) -> Tensor:
    voxels = volume.voxels(frame)
    if voxels.min() == voxels.max():
        raise InputError(f"{volume.path} is blank: every voxel has one value. Replace it, or delete its row.")
    return torch.from_numpy(voxels)


def frame_of(case: Case, volume: Volume) -> int:
    """The frame of `volume` that the row is about."""
    if volume.frame_count == 1:
        return 0
    if not case.row["frame"].isdecimal():
        raise case.row.error(f"{volume.path.name} has {volume.frame_count} frames. Name one in a frame column.")
    return int(case.row["frame"])


def _stored_label(case: Case) -> tuple[Volume, np.ndarray]:
    volume = Volume.open(case.path("label"))
    return volume, volume.voxels(frame_of(case, volume))


class LabelMaps:
    """Reads label maps in the standard numbering.

    Args:
        splits: the rows that may be opened to work out each site's own numbering.
    """

    def __init__(self, site: Site, splits: str | list[str]) -> None:
        self.site, self.splits = site, splits

    @cached_property
    def _orders(self) -> dict[str, LabelOrder]:
        orders = {}
        for part in self.site.parts:
            cases = part.split(self.splits)
            if not cases:
                continue
            if part.label_map:
                order, source = LabelOrder.stated(part.label_map), "label_map"
            else:
                labels = ((volume.path, label) for volume, label in map(_stored_label, cases))
                order, source = LabelOrder.from_anatomy(labels), "the anatomy"
            log.info("Label order of %s, from %s: %s", part.root, source, order)
            orders.update({case.row.origin: order for case in cases})
        return orders

    def read(self, case: Case) -> tuple[Volume, Tensor]:
        volume, stored = _stored_label(case)
        return volume, torch.from_numpy(self._orders[case.row.origin].apply(stored, volume.path))


class LabelledScans:
    """The volumes of one split, read one at a time."""

    def __init__(self, labels: LabelMaps, split: str) -> None:
        self.labels, self.site, self.split = labels, labels.site, split

    def __len__(self) -> int:
        return len(self.site.split(self.split))

    def __iter__(self) -> Iterator[Scan]:
        for case in self.site.split(self.split):
            volume = Volume.open(case.path("image"))
            label_volume, label = self.labels.read(case)
            label_volume.require_grid_of(volume)
            yield Scan(case, volume, read_image(volume, frame_of(case, volume)), label)


class CardiacSlices:
    """Every training slice, preprocessed once."""

    def __init__(self, scans: LabelledScans, preprocessing: CardiacPreprocessing) -> None:
        self.scans, self.site, self.preprocessing = scans, scans.site, preprocessing

    def load(self) -> Batch:
        self.site.require(self.scans.split)
        images, labels = [], []
        for scan in self.scans:
            if scan.label is None or not scan.label.any():
                raise scan.case.row.error(f"{scan.case.row['label']} is empty. Draw it, or delete the row.")
            image, label = self.preprocessing.training_slices(
                scan.image.transpose(0, 1), scan.label.transpose(0, 1), scan.volume.spacing[1:]
            )
            images.append(image)
            labels.append(label)
        return Batch(torch.cat(images), torch.cat(labels))
