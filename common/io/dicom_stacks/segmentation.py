"""A mask as a DICOM SEG."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage

from ... import __version__
from ..dicom_results import MAKER, RESEARCH, source_header
from ..results import writing
from .index import Image
from .planes import Plane
from .stack import DicomVolume

ANATOMICAL_STRUCTURE = Code("91723000", "SCT", "Anatomical Structure")


def _stand_in(header: Dataset, plane: Plane) -> Dataset:
    """A plain single-frame image on `plane`. highdicom cannot take only some of a file's frames."""
    single = deepcopy(Dataset({element.tag: element for element in header if element.tag.group != 0x5200}))
    single.pop("NumberOfFrames", None)
    single.file_meta, single.SOPClassUID = header.file_meta, MRImageStorage
    single.SOPInstanceUID, (single.Rows, single.Columns) = hd.UID(), plane.shape
    for keyword, values in (
        ("ImageOrientationPatient", plane.orientation),
        ("ImagePositionPatient", plane.position),
        ("PixelSpacing", plane.pixel_mm),
    ):
        setattr(single, keyword, [round(value, 8) for value in values])
    return single


def write_segmentation(
    path: Path,
    volume: DicomVolume,
    frame: int,
    mask: np.ndarray,
    segments: Sequence[tuple[str, Code]],
    model: str,
    **about: Any,
) -> Dataset:
    """A binary SEG that references one frame's images alone. `segments` name the values from 1 on."""
    placed = [(place, image) for place, image in enumerate(volume.images[frame]) if image]
    headers = {path: source_header(path) for path in {image.path for _, image in placed}}
    stand_ins = [_stand_in(headers[image.path], volume.planes[place]) for place, image in placed]
    first = stand_ins[0]
    first.FrameOfReferenceUID = first.get("FrameOfReferenceUID") or hd.UID()
    first.SliceThickness = first.get("SliceThickness") or round(volume.spacing[0], 4)
    # highdicom also wants one series and one exact plane; the true references are put back below.
    for other in stand_ins[1:]:
        for keyword in ("SeriesInstanceUID", "FrameOfReferenceUID", "ImageOrientationPatient", "PixelSpacing"):
            setattr(other, keyword, first.get(keyword))
    algorithm = hd.AlgorithmIdentificationSequence(
        MAKER, Code("123110", "DCM", "Artificial Intelligence"), f"{__version__} model {model[:12]}"
    )
    segmentation = hd.seg.Segmentation(
        source_images=stand_ins,
        pixel_array=mask[[place for place, _ in placed]],
        segmentation_type="BINARY",
        segment_descriptions=[
            hd.seg.SegmentDescription(number, label, ANATOMICAL_STRUCTURE, code, "AUTOMATIC", algorithm)
            for number, (label, code) in enumerate(segments, start=1)
        ],
        device_serial_number=model[:12],
        content_description=f"{RESEARCH}: not for diagnosis",
        omit_empty_frames=False,
        transfer_syntax_uid=ExplicitVRLittleEndian,
        **about,
    )
    sources = {stand_in.SOPInstanceUID: image for stand_in, (_, image) in zip(stand_ins, placed, strict=True)}
    resampled = {image for place, image in placed if not image.plane.matches(volume.planes[place], 0.25)}
    _point_at_sources(segmentation, sources, headers, resampled)
    with writing(path) as partial:
        segmentation.save_as(partial)
    return segmentation


def _point_at_sources(
    segmentation: Dataset, sources: Mapping[str, Image], headers: Mapping[Path, Dataset], resampled: set[Image]
) -> None:
    def refer(item: Dataset, path: Path) -> Dataset:
        item.ReferencedSOPClassUID = headers[path].SOPClassUID
        item.ReferencedSOPInstanceUID = headers[path].SOPInstanceUID
        return item

    # highdicom puts one item in several places, so all are looked up before any is changed.
    sequences = (element for element in segmentation.iterall() if element.keyword == "SourceImageSequence")
    items = [item for sequence in sequences for item in sequence.value]
    for item, image in [(item, sources[item.ReferencedSOPInstanceUID]) for item in items]:
        refer(item, image.path)
        if image.frame is not None:
            item.ReferencedFrameNumber = image.frame + 1
        if image in resampled and "SpatialLocationsPreserved" in item:
            item.SpatialLocationsPreserved = "NO"
    by_series: dict[str, Dataset] = {}
    for path in sorted(headers):
        uid = headers[path].SeriesInstanceUID
        if uid not in by_series:
            by_series[uid] = Dataset()
            by_series[uid].SeriesInstanceUID, by_series[uid].ReferencedInstanceSequence = uid, []
        by_series[uid].ReferencedInstanceSequence.append(refer(Dataset(), path))
    segmentation.ReferencedSeriesSequence = list(by_series.values())
