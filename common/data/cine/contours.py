"""A hospital's own contours, from DICOM SEG, RTSTRUCT or polygon files, on the images of a cine."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
from matplotlib.path import Path as Outline
from pydicom import Dataset
from pydicom.pixels import pixel_array

from ...errors import InputError, reading
from ..dicom import text
from ..label_order import STRUCTURES
from ..tables import simplified
from .assembly import CineVolume
from .index import Image, flattened

POLYGON_FILE = re.compile(r"(?i).*-(\d+)-([io])contour.*\.txt")
"""Sunnybrook's names: the image's instance number, then i for the endocardium or o for the epicardium."""

_KINDS = {
    "": r"papil|atri|aort|scar|pericard|(?<![a-z])[lr]a(?![a-z])|(rv|right).*(epi|myo|wall)",
    "epi": r"epi",
    "myo": r"myo",
    "rv": r"rv|right",
    "lv": r"lv|left|endo",
}


@dataclass(frozen=True)
class Contour:
    kind: str
    """lv, myo, rv, or epi for all that lies inside the epicardium."""
    frame: int
    place: int
    pixels: np.ndarray
    path: Path


def filled(points: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The pixels whose centres lie inside a polygon of (column, row) points."""
    rows, columns = np.indices(shape)
    # Contours often run exactly through pixel centres; the nudge shares those evenly between inside and outside.
    centres = np.column_stack([columns.ravel() + 1e-4, rows.ravel() + 3e-4])
    return Outline(points).contains_points(centres).reshape(shape)


def _to_pixels(points: np.ndarray, position: Sequence, orientation: Sequence, pixel_mm: Sequence) -> np.ndarray:
    """Patient coordinates (..., 3) as (column, row) of an image."""
    return (
        (points - np.array(position, float))
        @ np.array(orientation, float).reshape(2, 3).T
        / np.array(pixel_mm, float)[::-1]
    )


class ContourReader:
    """
    Args:
        names: for a structure's name in the files, what it is: lv, myo, rv, epi, or nothing.
    """

    def __init__(self, cine: CineVolume, names: Mapping[str, str] | None = None) -> None:
        self.cine, self.notes = cine, list[str]()
        self._names = {simplified(name): str(kind or "").lower() for name, kind in (names or {}).items()}
        if unknown := set(self._names.values()) - set(_KINDS):
            raise InputError(f"structure_names: {unknown.pop()!r} is unknown. Use lv, myo, rv or epi.")
        self._places: dict[Image, tuple[int, int]] = {
            image: (frame, place) for frame, row in enumerate(cine.images) for place, image in enumerate(row) if image
        }
        self._by_reference = {(image.uid, image.frame or 0): image for image in self._places}

    def read(self, path: Path) -> list[Contour]:
        with reading(path, "contours"):
            if named := POLYGON_FILE.fullmatch(path.name):
                found = self._polygon_file(path, int(named[1]), "lv" if named[2].lower() == "i" else "epi")
            else:
                file = pydicom.dcmread(path, force=True)
                found = self._segmentation(file) if file.Modality == "SEG" else self._structure_set(file)
            return [Contour(kind, *self._places[image], pixels, path) for kind, image, pixels in found]

    def _kind(self, *names: str) -> str:
        for name in names:
            if simplified(name) in self._names:
                return self._names[simplified(name)]
        kinds = (kind for name in names for kind, words in _KINDS.items() if re.search(words, name.lower()))
        if not (kind := next(kinds, "")):
            self.notes.append(f"left out the structure {names[0]!r}; name it in structure_names to use it")
        return kind

    def _referenced(self, references: Sequence[Dataset]) -> Image | None:
        if not references:
            raise ValueError("a contour names no source image, so its phase is unknown")
        uid, frame = references[0].ReferencedSOPInstanceUID, int(references[0].get("ReferencedFrameNumber") or 1)
        if (image := self._by_reference.get((uid, frame - 1))) is None:
            self.notes.append("left out contours on images that are not in the short-axis stack")
        return image

    def _polygon_file(self, path: Path, number: int, kind: str) -> Iterator[tuple[str, Image, np.ndarray]]:
        images = [image for image in self._places if image.acquired[-1] == number]
        if len(images) != 1:
            raise InputError(
                f"{path} is for image {number}, and the stack has {len(images)} with that instance number."
            )
        yield kind, images[0], filled(np.loadtxt(path, ndmin=2), images[0].shape)

    def _structure_set(self, file: Dataset) -> Iterator[tuple[str, Image, np.ndarray]]:
        names = {item.ROINumber: text(item, "ROIName") for item in file.StructureSetROISequence}
        for region in file.ROIContourSequence:
            kind, masks = self._kind(names[region.ReferencedROINumber]), dict[Image, np.ndarray]()
            for contour in region.get("ContourSequence", []) if kind else ():
                closed = contour.ContourGeometricType.startswith("CLOSED")
                if closed and (image := self._referenced(contour.get("ContourImageSequence"))):
                    points = np.array(contour.ContourData, float).reshape(-1, 3)
                    inside = filled(_to_pixels(points, image.position, image.orientation, image.pixel_mm), image.shape)
                    masks[image] = masks.get(image, False) ^ inside  # a contour within another is a hole
            yield from ((kind, image, mask) for image, mask in masks.items())

    def _segmentation(self, file: Dataset) -> Iterator[tuple[str, Image, np.ndarray]]:
        kinds = {
            segment.SegmentNumber: self._kind(
                text(segment, "SegmentLabel"), segment.SegmentedPropertyTypeCodeSequence[0].CodeMeaning
            )
            for segment in file.SegmentSequence
        }
        shared = flattened(file.SharedFunctionalGroupsSequence)
        frames = pixel_array(file).reshape(-1, file.Rows, file.Columns)
        for stored, groups in zip(frames, file.PerFrameFunctionalGroupsSequence, strict=True):
            own = {**shared, **flattened([groups])}
            if not stored.any() or not (image := self._referenced(own.get("SourceImageSequence", []))):
                continue
            values = _on_grid_of(image, stored, own)
            if file.SegmentationType == "LABELMAP":
                masks = {number: values == number for number in kinds if number}
            else:
                masks = {own["ReferencedSegmentNumber"]: values > file.get("MaximumFractionalValue", 1) / 2}
            yield from ((kinds[number], image, mask) for number, mask in masks.items() if kinds[number] and mask.any())


def _on_grid_of(image: Image, stored: np.ndarray, geometry: Mapping) -> np.ndarray:
    """A SEG frame may be cropped, flipped or finer than its source."""
    rows, columns = np.indices(image.shape)[..., None]
    along_row, along_column = np.reshape(image.orientation, (2, 3))
    points = image.position + columns * along_row * image.pixel_mm[1] + rows * along_column * image.pixel_mm[0]
    plane = (geometry[keyword] for keyword in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"))
    column, row = np.moveaxis(_to_pixels(points, *plane).round().astype(int), -1, 0)
    return np.pad(stored, 1)[(row + 1).clip(0, stored.shape[0] + 1), (column + 1).clip(0, stored.shape[1] + 1)]


def label_maps(contours: Sequence[Contour], shape: tuple[int, ...]) -> dict[int, np.ndarray]:
    """A label map of `shape` (slices, rows, columns) for each frame that has contours."""
    drawn: dict[tuple[int, str, int], Contour] = {}
    masks: dict[int, dict[str, np.ndarray]] = {}
    for contour in contours:
        earlier = drawn.setdefault((contour.frame, contour.kind, contour.place), contour)
        if earlier.path != contour.path and not np.array_equal(earlier.pixels, contour.pixels):
            raise InputError(
                f"{earlier.path} and {contour.path} draw {contour.kind} differently on one image. Keep one."
            )
        mask = masks.setdefault(contour.frame, {}).setdefault(contour.kind, np.zeros(shape, bool))
        mask[contour.place] |= contour.pixels
    labels = {}
    for frame, by_kind in sorted(masks.items()):
        label = np.zeros(shape, np.uint8)
        # An epicardium says where the myocardium is only once the cavity is taken out of it.
        for kind in ("rv", "myo", *(("epi", "lv") if "lv" in by_kind else ())):
            if kind in by_kind:
                label[by_kind[kind]] = STRUCTURES.get(kind, STRUCTURES["myo"])
        if label.any():
            labels[frame] = label
    return labels
