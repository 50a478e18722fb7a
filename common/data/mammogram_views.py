"""Which study a mammogram belongs to, and whether it is a standard 2-D view."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset
from pydicom.uid import UID

from ..errors import InputError, reading
from .dicom import looks_like_dicom, read_header, sop_class, text
from .files import files_under, loose_case
from .mammograms import is_picture
from .sites import Case

log = logging.getLogger(__name__)

_X_RAY_MODALITIES = ("MG", "DX", "CR", "OT", "")
_SPECIAL_VIEWS = {
    "tomosynthesis": r"tomo|\bdbt\b",
    "magnification": r"magnif|\bmag\b|\bspot\b",
    "specimen": r"specimen",
    "contrast subtraction": r"recombin|subtraction",
}
# Magnification, spot compression and specimen, in SNOMED CT and in the older SNOMED-RT.
_SPECIAL_CODES = {
    **dict.fromkeys(("399163009", "R-102D6", "399055006", "R-102D7"), "magnification"),
    **dict.fromkeys(("127457009", "G-8310"), "specimen"),
}
# A contact view is magnified by about 1.07, and a magnification stand by 1.5 or more.
_MAGNIFIED = 1.3


@dataclass(frozen=True)
class View:
    case: Case
    study: str = ""
    name: str = ""
    """Side and projection, where known."""
    left_out: str = ""
    """The file and the reason, if it is not a standard view."""
    error: str = ""

    @property
    def path(self) -> Path:
        return self.case.path("image")


def _special(words: str) -> str:
    return next((kind for kind, pattern in _SPECIAL_VIEWS.items() if re.search(pattern, words.lower())), "")


def _special_in_header(header: Dataset) -> str:
    kind = UID(sop_class(header)).name
    if "For Processing" in kind or text(header, "PresentationIntentType") == "FOR PROCESSING":
        return "for-processing"
    if int(header.get("NumberOfFrames") or 1) > 1 or "Tomosynthesis" in kind:
        return "tomosynthesis"
    if float(header.get("EstimatedRadiographicMagnificationFactor") or 1) >= _MAGNIFIED:
        return "magnification"
    views = header.get("ViewCodeSequence") or []
    codes = [*views, *(modifier for view in views for modifier in view.get("ViewModifierCodeSequence") or [])]
    for code in codes:
        if text(code, "CodeValue") in _SPECIAL_CODES:
            return _SPECIAL_CODES[text(code, "CodeValue")]
    # A picture synthesised from tomosynthesis is read like any other 2-D view.
    image_type = "" if "GENERATED_2D" in text(header, "ImageType") else text(header, "ImageType")
    stated = [text(header, keyword) for keyword in ("ViewPosition", "BodyPartExamined")]
    described = re.sub(r"(?i)tomo\w*", "", text(header, "SeriesDescription"))  # 2-D halves of a combo say Tomo too
    return _special(" ".join([image_type, described, *stated, *(text(code, "CodeMeaning") for code in codes)]))


def view_of(case: Case, header: Dataset | None = None) -> View:
    """What the row says comes first, then the file's DICOM header."""
    row = case.row
    study, side, projection, special = row["study"], row["laterality"][:1], row["view"], _special(row["view"])
    try:
        path = case.path("image")
        if not is_picture(path):
            with reading(path, "DICOM"):
                header = read_header(path) if header is None else header
                special = special or _special_in_header(header)
            study = study or text(header, "StudyInstanceUID")
            side = side or text(header, "ImageLaterality") or text(header, "Laterality")
            projection = projection or text(header, "ViewPosition")
    except InputError as error:
        return View(case, study, error=str(error))
    name = f"{side} {projection}".strip().upper()
    return View(case, study, name, f"{row['image']}: {special}, not a standard view" if special else "")


def find_views(root: Path, skip: str | Path | None = None) -> list[View]:
    """The mammograms under `root`. A picture file says nothing of its study, so each is a study of its own."""
    views, seen = [], set()
    for path in files_under(root, skip):
        alone = loose_case(path, root, path.name if path == root else path.relative_to(root).as_posix())
        if is_picture(path):
            views.append(view_of(alone))
        elif path.suffix.lower() == ".dcm" or looks_like_dicom(path):
            try:
                with reading(path, "DICOM"):
                    header = read_header(path)
                    if (
                        "Rows" not in header
                        and not text(header, "Modality")
                        and "DirectoryRecordSequence" not in header
                    ):
                        raise ValueError("it holds no image")
            except InputError as error:
                views.append(View(alone, error=str(error)))
                continue
            instance = text(header, "PatientID"), text(header, "SOPInstanceUID") or str(path)
            if "Rows" not in header or text(header, "Modality") not in _X_RAY_MODALITIES or instance in seen:
                log.info("Passed over %s: not a mammogram, or a copy of one", path)
                continue
            seen.add(instance)
            views.append(view_of(loose_case(path, root, text(header, "PatientID") or _unnamed(header, alone)), header))
    if not views:
        raise InputError(f"dataset_dir {root} holds no mammograms. Give DICOM, PNG, JPEG or TIFF files.")
    return views


def _unnamed(header: Dataset, alone: Case) -> str:
    return text(header, "StudyInstanceUID") or alone.patient
