"""What the headers of a DICOM tree say, image by image. No pixels are decoded here."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.uid import UID

from ... import log
from ...errors import InputError, reading
from ..dicom import dicom_among, flattened, read_header, sop_class, text
from ..tables import normalised
from ..volumes import require_size
from .planes import GEOMETRY, Plane

MAX_FRAMES_PER_FILE = 20_000

_GE_IMAGE_KIND = 0x0043102F  # 0 for magnitude
_NOT_MAGNITUDE = re.compile(r"\\(P|R|I|PHASE|REAL|IMAGINARY|VELOCITY|[^\\]*MAP)(\\|$)")


@dataclass(frozen=True, slots=True)
class Series:
    uid: str
    number: str
    description: str

    def is_among(self, names: Sequence[str]) -> bool:
        return any(name.casefold() in (self.number, self.uid, self.description.casefold()) for name in names)

    def __str__(self) -> str:
        return f"series {self.number or self.uid}" + (f" ({self.description})" if self.description else "")


@dataclass(frozen=True, slots=True)
class Image:
    """One picture: a file, or one frame of an enhanced multi-frame file."""

    path: Path
    frame: int | None
    uid: str
    series: Series
    plane: Plane
    rescale: tuple[float, float]
    contrast: tuple[str, ...]
    """Equal for images of the same pulse sequence and reconstruction."""
    other_kind: str
    """Why it cannot be part of a cine, if so."""
    echo_ms: float
    trigger_ms: float | None
    temporal_index: float
    acquired: tuple[str, str, float, float, float]
    """Sorts in the order of acquisition."""
    stated_phases: int
    stated_images: int
    """In the whole acquisition."""
    heartbeat_ms: float
    """These three are 0 where the header does not say."""

    @property
    def instance(self) -> int:
        return int(self.acquired[-1])


@dataclass
class DicomStudy:
    patient: str
    uid: str
    images: list[Image] = field(default_factory=list)
    contours: list[Path] = field(default_factory=list)
    """SEG and RTSTRUCT files."""
    passed_over: Counter[str] = field(default_factory=Counter)
    has_images: bool = False
    """Of a modality that was asked for."""
    unreadable: list[Path] = field(default_factory=list)
    """Files that lie with its images, and so may be some of them."""


@dataclass
class DicomIndex:
    studies: dict[tuple[str, str], DicomStudy] = field(default_factory=dict)
    unreadable: dict[Path, str] = field(default_factory=dict)


def index_dicom(paths: Iterable[Path], unreadable: Mapping[Path, str], modalities: Sequence[str]) -> DicomIndex:
    """`unreadable` are the files that are already known to be so."""
    index, seen = DicomIndex(unreadable=dict(unreadable)), set()
    for path in dicom_among(paths):
        try:
            with reading(path, "DICOM"):
                header = read_header(path)
                if "DirectoryRecordSequence" in header:
                    continue
                if "Rows" not in header and "Image Storage" in UID(sop_class(header)).name:
                    raise ValueError("it ends before its image")
                if "StudyInstanceUID" not in header:
                    raise ValueError("it is empty, or names no study")
                key = normalised(text(header, "PatientID")), str(header.StudyInstanceUID)
                study = index.studies.setdefault(key, DicomStudy(*key))
                instance = (*key, text(header, "SeriesInstanceUID"), text(header, "SOPInstanceUID") or path)
                if instance in seen:
                    study.passed_over["a second copy of an image"] += 1
                else:
                    _add(study, path, header, modalities)
                    seen.add(instance)
        except InputError as error:
            index.unreadable[path] = str(error)
            log.warning("%s", error)
    _assign_unreadable(index)
    return index


def _assign_unreadable(index: DicomIndex) -> None:
    """To the studies in the file's own folder or, failing that, to the only one in the nearest folder above."""
    direct: dict[Path, list[DicomStudy]] = {}
    within: dict[Path, list[DicomStudy]] = {}
    for study in index.studies.values() if index.unreadable else ():
        folders = {image.path.parent for image in study.images}
        for holders, own in ((direct, folders), (within, {above for f in folders for above in (f, *f.parents)})):
            for folder in own:
                holders.setdefault(folder, []).append(study)
    for path in index.unreadable:
        nearest = next((within[folder] for folder in path.parents if folder in within), [])
        for study in direct.get(path.parent, nearest if len(nearest) == 1 else []):
            study.unreadable.append(path)


def _add(study: DicomStudy, path: Path, header: Dataset, modalities: Sequence[str]) -> None:
    series = Series(*(text(header, key) for key in ("SeriesInstanceUID", "SeriesNumber", "SeriesDescription")))
    modality = text(header, "Modality")
    if modality in ("SEG", "RTSTRUCT"):
        study.contours.append(path)
    if modality not in (*modalities, "") or "Rows" not in header:
        study.passed_over[f"{series}: not {' or '.join(modalities)} images"] += 1
        return
    study.has_images = True
    count = int(header.get("NumberOfFrames") or 1)
    if count > MAX_FRAMES_PER_FILE:
        raise InputError(f"{path} has {count} frames, over the limit of {MAX_FRAMES_PER_FILE:,}. Export fewer.")
    require_size(path, (header.Rows, header.Columns, count))
    per_frame = header.get("PerFrameFunctionalGroupsSequence") or []
    shared = flattened(header.get("SharedFunctionalGroupsSequence") or [])
    if count > 1 and len(per_frame) != count:
        study.passed_over[f"{series}: several frames without a position for each"] += 1
        return
    for frame in range(count):
        own = {**shared, **flattened(per_frame[frame : frame + 1])}
        if image := _image(path, frame if count > 1 else None, series, header, own):
            study.images.append(image)
        else:
            study.passed_over[f"{series}: no position in the patient, or in colour"] += 1


def _image(path: Path, frame: int | None, series: Series, header: Dataset, own: dict[str, Any]) -> Image | None:
    def first(*keywords: str) -> Any:
        values = (own.get(keyword, header.get(keyword)) for keyword in keywords)
        return next((value for value in values if value is not None and value != ""), None)

    def number(*keywords: str, default: float = 0.0) -> float:
        return default if (value := first(*keywords)) is None else float(value)

    geometry = {keyword: first(keyword) for keyword in GEOMETRY}
    if None in geometry.values() or header.get("SamplesPerPixel", 1) != 1:
        return None
    plane = Plane.of(geometry, (int(header.Rows), int(header.Columns)))
    square = abs(np.linalg.norm(np.cross(plane.orientation[:3], plane.orientation[3:])) - 1) < 0.02
    if not (square and np.isfinite(plane.position).sum() == 3 and len(plane.pixel_mm) == 2 and min(plane.pixel_mm) > 0):
        raise InputError(f"{path} has an impossible orientation, position or pixel size. Export it again.")
    trigger = first("NominalCardiacTriggerDelayTime", "TriggerTime")
    # Scanners append a slice's own count of lines to the name, as in tfi2d1_14.
    sequence = re.sub(r"_?\d+$", "", str(first("SequenceName", "PulseSequenceName") or ""))
    kinds = ("ScanningSequence", "EchoNumbers", "ComplexImageComponent")
    image_type = "\\".join(map(str, first("FrameType", "ImageType") or ()))
    other_kind = _other_kind(header, image_type, first)
    moment = re.sub(r"[^\d.]", "", str(first("FrameAcquisitionDateTime", "AcquisitionDateTime") or ""))
    date = moment[:8] or str(first("AcquisitionDate", "SeriesDate") or "")
    time = moment[8:] or str(first("AcquisitionTime", "SeriesTime") or "").replace(":", "")
    return Image(
        path=path,
        frame=frame,
        uid=text(header, "SOPInstanceUID"),
        series=series,
        plane=plane,
        rescale=(number("RescaleSlope", default=1.0), number("RescaleIntercept")),
        contrast=(sequence, image_type, other_kind, *(str(first(kind)) for kind in kinds)),
        other_kind=other_kind,
        echo_ms=number("EffectiveEchoTime", "EchoTime"),
        trigger_ms=None if trigger is None else float(trigger),
        temporal_index=number("TemporalPositionIndex", "TemporalPositionIdentifier"),
        acquired=(date, time, number("SeriesNumber"), number("AcquisitionNumber"), number("InstanceNumber")),
        stated_phases=int(number("CardiacNumberOfImages")),
        stated_images=int(number("ImagesInAcquisition")),
        heartbeat_ms=number("RRIntervalTimeNominal", "NominalInterval"),
    )


def _other_kind(header: Dataset, image_type: str, first: Callable[..., Any]) -> str:
    inversion_ms = np.max(np.array(first("InversionTimes", "InversionTime") or 0, float))
    if inversion_ms > 0 or first("InversionRecovery") == "YES" or "IR" in text(header, "ScanningSequence"):
        return "inversion recovery"
    private = header.get(_GE_IMAGE_KIND) if text(header, "Manufacturer").startswith("GE") else None
    magnitude = first("ComplexImageComponent") in (None, "MAGNITUDE", "MIXED") and not _NOT_MAGNITUDE.search(image_type)
    return "" if magnitude and getattr(private, "value", 0) in (0, None, b"", b"\0\0") else "not magnitude images"
