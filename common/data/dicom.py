"""DICOM headers."""

from pathlib import Path
from typing import Any

import pydicom

# Anonymisers leave invalid dates and identifiers in most exports; a warning for each would bury the log.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE


def read_header(path: Path) -> pydicom.Dataset:
    """Older exports lack the preamble, so it is not required; other files then come back nearly empty."""
    return pydicom.dcmread(path, stop_before_pixels=True, force=True)


def looks_like_dicom(path: Path) -> bool:
    """By its first bytes, whatever its name: the preamble's marker, or a first element of group 2 or 8."""
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or (len(start) == 132 and start[:2] in (b"\x02\x00", b"\x08\x00"))


def text(header: pydicom.Dataset, keyword: str) -> str:
    """An element as text, with several values joined by a backslash; empty if it is absent."""
    value: Any = header.get(keyword)
    if isinstance(value, pydicom.multival.MultiValue):
        return "\\".join(map(str, value))
    return "" if value is None else str(value).strip()


def sop_class(header: pydicom.Dataset) -> str:
    return text(header, "SOPClassUID") or text(header.file_meta, "MediaStorageSOPClassUID")
