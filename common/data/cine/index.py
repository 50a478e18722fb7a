"""What the headers of a DICOM tree say, image by image. No pixels are decoded here."""

import logging
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset

from ...errors import InputError, reading
from ..dicom import looks_like_dicom, read_header, text
from ..volumes import require_size

log = logging.getLogger(__name__)

MAX_FRAMES_PER_FILE = 20_000


@dataclass(frozen=True, slots=True)
class Series:
    uid: str
    number: str
    description: str

    def __str__(self) -> str:
        return f"series {self.number or self.uid}" + (f" ({self.description})" if self.description else "")


@dataclass(frozen=True, slots=True)
class Image:
    """One picture: a file, or one frame of an enhanced multi-frame file."""

    path: Path
    frame: int | None
    uid: str
    series: Series
    orientation: tuple[float, ...]
    """Unit vectors along a row, then along a column."""
    position: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    shape: tuple[int, int]
    rescale: tuple[float, float]
    contrast: tuple[str, ...]
    """Equal for images of the same pulse sequence and reconstruction."""
    trigger_ms: float | None
    temporal_index: float
    acquired: tuple[str, str, float, float, float]
    """Sorts in the order of acquisition."""

    @property
    def normal(self) -> np.ndarray:
        return np.cross(self.orientation[:3], self.orientation[3:])


@dataclass
class DicomStudy:
    patient: str
    uid: str
    images: list[Image] = field(default_factory=list)
    contours: list[Path] = field(default_factory=list)
    """SEG and RTSTRUCT files."""
    passed_over: Counter[str] = field(default_factory=Counter)
    has_mr: bool = False


@dataclass
class DicomIndex:
    studies: dict[tuple[str, str], DicomStudy] = field(default_factory=dict)
    unreadable: dict[Path, str] = field(default_factory=dict)


def index_dicom(paths: Iterable[Path]) -> DicomIndex:
    index, seen = DicomIndex(), set()
    for path in paths:
        try:
            with reading(path, "DICOM"):
                if path.suffix.lower() != ".dcm" and not looks_like_dicom(path):
                    continue
                header = read_header(path)
                if "DirectoryRecordSequence" in header:
                    continue
                key = text(header, "PatientID"), str(header.StudyInstanceUID)
                study = index.studies.setdefault(key, DicomStudy(*key))
                instance = (*key, text(header, "SeriesInstanceUID"), text(header, "SOPInstanceUID") or path)
                if instance in seen:
                    study.passed_over["a second copy of an image"] += 1
                else:
                    _add(study, path, header)
                    seen.add(instance)
        except InputError as error:
            index.unreadable[path] = str(error)
            log.warning("%s", error)
    return index


def _add(study: DicomStudy, path: Path, header: Dataset) -> None:
    series = Series(*(text(header, key) for key in ("SeriesInstanceUID", "SeriesNumber", "SeriesDescription")))
    modality = text(header, "Modality")
    if modality in ("SEG", "RTSTRUCT"):
        study.contours.append(path)
    if modality not in ("MR", "") or "Rows" not in header:
        study.passed_over[f"{series}: not MR images"] += 1
        return
    study.has_mr = True
    count = int(header.get("NumberOfFrames") or 1)
    if count > MAX_FRAMES_PER_FILE:
        raise InputError(
            f"{path} has {count} frames, over the limit of {MAX_FRAMES_PER_FILE:,}. Export the cine alone."
        )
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


def flattened(groups: Iterable[Dataset]) -> dict[str, Any]:
    """The attributes in an enhanced file's functional groups, by keyword."""
    macros = (macro for group in groups for macro in group if macro.VR == "SQ" and macro.keyword and macro.value)
    return {element.keyword: element.value for macro in macros for element in macro.value[0]}


def _image(path: Path, frame: int | None, series: Series, header: Dataset, own: dict[str, Any]) -> Image | None:
    def first(*keywords: str) -> Any:
        values = (own.get(keyword, header.get(keyword)) for keyword in keywords)
        return next((value for value in values if value is not None and value != ""), None)

    def number(*keywords: str, default: float = 0.0) -> float:
        return default if (value := first(*keywords)) is None else float(value)

    geometry = [first(keyword) for keyword in ("ImageOrientationPatient", "ImagePositionPatient", "PixelSpacing")]
    if None in geometry or header.get("SamplesPerPixel", 1) != 1:
        return None
    orientation, position, pixel_mm = (tuple(map(float, values)) for values in geometry)
    perpendicular = abs(np.linalg.norm(np.cross(orientation[:3], orientation[3:])) - 1) < 0.02
    if not (perpendicular and np.isfinite(position).sum() == 3 and len(pixel_mm) == 2 and min(pixel_mm) > 0):
        raise InputError(f"{path} has an impossible orientation, position or pixel size. Export it again.")
    trigger = first("NominalCardiacTriggerDelayTime", "TriggerTime")
    # Scanners append a slice's own count of lines to the name, as in tfi2d1_14.
    sequence = re.sub(r"_?\d+$", "", str(first("SequenceName", "PulseSequenceName") or ""))
    kinds = ("ScanningSequence", "EchoNumbers", "ComplexImageComponent")
    inversion = "inversion recovery" if number("InversionTime") > 0 else ""
    image_type = "\\".join(map(str, first("FrameType", "ImageType") or ()))
    moment = re.sub(r"[^\d.]", "", str(first("FrameAcquisitionDateTime", "AcquisitionDateTime") or ""))
    date = moment[:8] or str(first("AcquisitionDate", "SeriesDate") or "")
    time = moment[8:] or str(first("AcquisitionTime", "SeriesTime") or "").replace(":", "")
    return Image(
        path=path,
        frame=frame,
        uid=text(header, "SOPInstanceUID"),
        series=series,
        orientation=orientation,
        position=position,
        pixel_mm=pixel_mm,
        shape=(header.Rows, header.Columns),
        rescale=(number("RescaleSlope", default=1.0), number("RescaleIntercept")),
        contrast=(inversion, sequence, image_type, *(str(first(kind)) for kind in kinds)),
        trigger_ms=None if trigger is None else float(trigger),
        temporal_index=number("TemporalPositionIndex", "TemporalPositionIdentifier"),
        acquired=(date, time, number("SeriesNumber"), number("AcquisitionNumber"), number("InstanceNumber")),
    )
