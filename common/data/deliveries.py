"""ACDC and M&Ms as their challenges deliver them, read as if they had a `cases.csv`."""

import logging
import os
import re
from pathlib import Path

from ..errors import InputError, reading
from .tables import Row, read_table, simplified

log = logging.getLogger(__name__)

_PHASES = ("ED", "ES")
_MNMS_TABLE = re.compile(r"(?i).*m&?n?ms.*information.*\.(csv|xlsx)")
_ACDC_FOLDER = ("Info.cfg", "*/Info.cfg", "*/*/Info.cfg", "*/*/*/Info.cfg")


def _acdc_patients(root: Path) -> list[Path]:
    return sorted(path for pattern in _ACDC_FOLDER for path in root.glob(pattern))


def _mnms_tables(root: Path) -> list[Path]:
    """The CSV first: where a download has both, it is the later and fuller one."""
    found = [path for path in [*root.glob("*.*"), *root.glob("*/*.*")] if _MNMS_TABLE.fullmatch(path.name)]
    return sorted(found, key=lambda path: (path.suffix.lower(), path))


def is_delivery(root: Path) -> bool:
    return bool(_acdc_patients(root) or _mnms_tables(root))


def delivered_rows(root: Path, labelled: bool) -> list[Row]:
    """
    Args:
        labelled: give a row for each labelled phase. Otherwise give each whole cine, where there is one.
    """
    if patients := _acdc_patients(root):
        rows = [row for info in patients for row in _acdc_rows(root, info, labelled)]
    else:
        rows = _mnms_rows(root, _mnms_tables(root)[0], labelled)
    if not rows:
        raise InputError(
            f"{root} has a challenge's table but no {'labels' if labelled else 'images'}. Unpack them there."
        )
    return rows


def _nifti(folder: Path, name: str) -> Path:
    """Downloads come both packed and unpacked."""
    return folder / f"{name}.nii" if (folder / f"{name}.nii").is_file() else folder / f"{name}.nii.gz"


def _acdc_rows(root: Path, info: Path, labelled: bool) -> list[Row]:
    with reading(info, "ACDC's Info.cfg"):
        lines = [line.partition(":") for line in info.read_text(encoding="utf-8-sig").splitlines()]
    cells = {simplified(key): value.strip() for key, _, value in lines}
    folder, patient = info.parent, info.resolve().parent.name
    cells |= {"patient": patient, "split": "test" if "testing" in info.relative_to(root).parts else ""}

    def relative(name: str) -> str:
        return _nifti(folder, f"{patient}_{name}").relative_to(root).as_posix()

    if not labelled and (root / relative("4d")).is_file():
        return [Row(str(info), {**cells, "image": relative("4d")})]
    rows = []
    for phase in _PHASES:
        number = cells.get(phase.lower(), "")
        if not re.fullmatch(r"[0-9]{1,4}", number) or int(number) < 1:
            raise InputError(f"{info} must give {phase} as a frame number from 1, but has {number!r}. Correct it.")
        name = f"frame{int(number):02}"
        files = {"image": relative(name), "label": relative(f"{name}_gt")}
        rows.append(Row(f"{info}, {phase}", {**cells, **files, "phase": phase, "frame": str(int(number) - 1)}))
    return rows


def _mnms_rows(root: Path, table: Path, labelled: bool) -> list[Row]:
    files = {
        re.sub(r"\.nii(\.gz)?$", "", name): Path(folder, name).relative_to(root).as_posix()
        for folder, _, names in os.walk(root, followlinks=True)
        for name in names
    }
    rows: list[Row] = []
    listed = read_table(table, ["External code", *_PHASES])
    for row in listed:
        cells, cine = {**row.cells, "patient": row["External code"]}, f"{row['External code']}_sa"
        if not labelled and cine in files:
            rows.append(Row(row.origin, {**cells, "image": files[cine]}))
            continue
        for phase in _PHASES:
            name = cine if cine in files else f"{cine}_{phase}"
            if name in files and (f"{name}_gt" in files or not labelled):
                own = {"image": files[name], "label": files.get(f"{name}_gt", ""), "phase": phase, "frame": row[phase]}
                rows.append(Row(f"{row.origin}, {phase}", {**cells, **own}))
    log.info(
        "%s lists %d patients; the files of %d are here", table, len(listed), len({row["patient"] for row in rows})
    )
    return rows
