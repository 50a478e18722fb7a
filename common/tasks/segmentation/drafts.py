"""Masks that a model has drawn for a person to correct. A table's `draft` cell holds the checksum of one."""

from pathlib import Path

from ...io.files import checksum
from ...io.sites import Case


def draft_cell(path: Path) -> str:
    return f"sha256:{checksum(path)}"


def require_corrected(case: Case) -> None:
    if case.row["draft"] and case.row["draft"].removeprefix("sha256:") == checksum(path := case.path("label")):
        raise case.row.error(f"{path} is an uncorrected draft. Correct it, or empty the draft cell if it is right.")
