"""A hospital's own contours, from DICOM SEG or RTSTRUCT, on the images of a stack."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from pydicom import Dataset
from pydicom.pixels import pixel_array

from ...errors import InputError, reading
from ..dicom import flattened, read_file, text
from .index import Image
from .outlines import filled
from .planes import GEOMETRY, Plane
from .stack import DicomVolume

_ON_SLICE = 0.25  # of the slice spacing
_PARALLEL = np.cos(np.radians(5))


class Names(Protocol):
    left_out: dict[str, None]

    def kind(self, name: str, coded: str = "") -> str:
        """The structure that a contour's name or code means. Empty leaves it out."""


@dataclass(frozen=True)
class Contour:
    kind: str
    frame: int
    place: int
    pixels: np.ndarray
    path: Path
    automatic: bool = False
    """By its own header, no person drew it."""


def _references(datasets: Iterable[Dataset]) -> list[Dataset]:
    """Every item in these data sets, at any depth, that names an image."""
    sequences = (element for dataset in datasets for element in dataset.iterall() if element.VR == "SQ")
    named = ("SourceImageSequence", "ContourImageSequence", "ReferencedInstanceSequence", "ReferencedImageSequence")
    return [item for sequence in sequences if sequence.keyword in named for item in sequence.value]


class ContourReader:
    """A contour's position gives its slice. The images that it references, in any legal place, give its phase."""

    def __init__(self, volume: DicomVolume, names: Names) -> None:
        self.volume, self._names, self._notes = volume, names, dict[str, None]()
        self._places: dict[Image, tuple[int, int]] = {
            image: (frame, place) for frame, row in enumerate(volume.images) for place, image in enumerate(row) if image
        }
        self._by_uid: dict[str, list[Image]] = {}
        for image in self._places:
            self._by_uid.setdefault(image.uid, []).append(image)

    @property
    def notes(self) -> list[str]:
        unknown = (f"left out the structure {n!r}; name it in structure_names to use it" for n in self._names.left_out)
        return [*unknown, *self._notes]

    def read(self, path: Path) -> list[Contour]:
        with reading(path, "contours"):
            file = read_file(path)
            return list((self._segmentation if file.Modality == "SEG" else self._structure_set)(file, path))

    def _images(self, references: Sequence[Dataset]) -> list[Image] | None:
        """Those that are in the stack; None where nothing is referenced."""
        found = []
        for item in references:
            numbers = [int(number) - 1 for number in text(item, "ReferencedFrameNumber").split("\\") if number]
            images = self._by_uid.get(text(item, "ReferencedSOPInstanceUID"), [])
            found += [image for image in images if not numbers or (image.frame or 0) in numbers]
        return found if references else None

    def _place_of(self, points: np.ndarray, path: Path) -> int | None:
        """The slice on which all `points` lie; None if they lie beyond the stack or across it."""
        heights = np.array([plane.height_of(points) for plane in self.volume.planes]) / self.volume.spacing[0]
        place = int(np.abs(heights.mean(1)).argmin())
        if np.ptp(heights[place]) > 1 or heights[0].mean() < -0.5 or heights[-1].mean() > 0.5:
            return None
        if abs(heights[place].mean()) > _ON_SLICE:
            raise InputError(f"{path} has contours between the slices. Export them on the images' own grid.")
        return place

    def _source(self, place: int | None, images: list[Image] | None, path: Path, time: Any = None) -> Image | None:
        """The image that a contour at `place` was drawn on, given the `images` that it may have been drawn on."""
        if place is None or images == []:
            self._notes["left out contours on images that are not in the stack"] = None
            return None
        here = [image for image in images or () if self._places[image][1] == place]
        frames = {self._places[image][0] for image in here or images or ()}
        frames = frames if len(self.volume.images) > 1 else {0}
        if len(frames) != 1 and time is not None:
            times = [row[place].trigger_ms if row[place] else None for row in self.volume.images]  # type: ignore[union-attr]
            frames = {frame for frame, own in enumerate(times) if own is not None and abs(own - float(time)) < 1}
        if len(frames) != 1:
            why = f"references {len(frames)} phases at once" if frames else "references no source image"
            raise InputError(f"{path} {why}, so the phase of its contours is unknown. Export a file for each phase.")
        return self.volume.images[frames.pop()][place]

    def _on_volume(self, kind: str, image: Image, mask: np.ndarray, plane: Plane, path: Path) -> Contour:
        frame, place = self._places[image]
        grid = self.volume.planes[place]
        pixels = mask if grid.matches(plane, 0.25) else plane.resampled(mask.astype(np.uint8), grid, order=0) > 0
        return Contour(kind, frame, place, pixels, path)

    def _structure_set(self, file: Dataset, path: Path) -> Iterator[Contour]:
        names = {item.ROINumber: text(item, "ROIName") for item in file.StructureSetROISequence}
        listed = _references(file.get("ReferencedFrameOfReferenceSequence") or [])
        for region in file.ROIContourSequence:
            kind, outlines = self._names.kind(names[region.ReferencedROINumber]), dict[Image, list[np.ndarray]]()
            for contour in region.get("ContourSequence", []) if kind else ():
                if contour.ContourGeometricType.startswith("CLOSED"):
                    points = np.array(contour.ContourData, float).reshape(-1, 3)
                    images = self._images(contour.get("ContourImageSequence") or listed)
                    if image := self._source(None if images == [] else self._place_of(points, path), images, path):
                        outlines.setdefault(image, []).append(image.plane.to_pixels(points))
            for image, own in outlines.items():
                yield self._on_volume(kind, image, filled(own, image.plane.shape), image.plane, path)

    def _segmentation(self, file: Dataset, path: Path) -> Iterator[Contour]:
        segments = {segment.SegmentNumber: segment for segment in file.SegmentSequence}
        is_label_map = file.SegmentationType == "LABELMAP"
        kinds = {
            number: self._names.kind(text(each, "SegmentLabel"), each.SegmentedPropertyTypeCodeSequence[0].CodeMeaning)
            for number, each in segments.items()
            if number or not is_label_map
        }
        shared = file.get("SharedFunctionalGroupsSequence") or []
        listed = _references(shared) or file.get("SourceImageSequence") or []
        listed = listed or _references(file.get("ReferencedSeriesSequence") or [])
        frames = pixel_array(file).reshape(-1, file.Rows, file.Columns)
        for stored, groups in zip(frames, file.PerFrameFunctionalGroupsSequence, strict=True):
            own = flattened([*shared, groups])
            if is_label_map:
                masks = {number: stored == number for number in kinds}
            else:
                masks = {own["ReferencedSegmentNumber"]: stored > file.get("MaximumFractionalValue", 1) / 2}
            if not (masks := {number: mask for number, mask in masks.items() if kinds[number] and mask.any()}):
                continue
            images = self._images(_references([groups]) or listed)
            plane = self._plane_of_frame(own, stored.shape, images, path)
            place = None
            if plane and images != [] and abs(plane.normal @ self.volume.planes[0].normal) > _PARALLEL:
                place = self._place_of(plane.to_patient(np.array([stored.shape[::-1]]) / 2), path)
            if (image := self._source(place, images, path, own.get("NominalCardiacTriggerDelayTime"))) and plane:
                for number, mask in masks.items():
                    automatic = text(segments[number], "SegmentAlgorithmType") == "AUTOMATIC"
                    yield replace(self._on_volume(kinds[number], image, mask, plane, path), automatic=automatic)

    @staticmethod
    def _plane_of_frame(own: Mapping, shape: tuple[int, int], images: list[Image] | None, path: Path) -> Plane | None:
        """A SEG frame may be cropped, flipped or finer than its source. Without a position, it is the source's grid."""
        if all(own.get(keyword) for keyword in GEOMETRY):
            return Plane.of(own, shape)
        if images is None or len(images) > 1 or (images and images[0].plane.shape != shape):
            raise InputError(f"{path} has frames without a position or one source image. Export it again.")
        return images[0].plane if images else None


def masks_by_frame(contours: Sequence[Contour], shape: tuple[int, ...]) -> dict[int, dict[str, np.ndarray]]:
    """For each frame that has contours, each kind's mask of `shape` (slices, rows, columns)."""
    drawn: dict[tuple[int, str, int], Contour] = {}
    masks: dict[int, dict[str, np.ndarray]] = {}
    for contour in contours:
        earlier = drawn.setdefault((contour.frame, contour.kind, contour.place), contour)
        if earlier.path != contour.path and not np.array_equal(earlier.pixels, contour.pixels):
            if contour.automatic:
                continue  # either will do as a draft
            raise InputError(f"{earlier.path} and {contour.path} draw {contour.kind} differently. Keep one.")
        mask = masks.setdefault(contour.frame, {}).setdefault(contour.kind, np.zeros(shape, bool))
        mask[contour.place] |= contour.pixels
    return masks
