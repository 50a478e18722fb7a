"""The studies that cardiac inference is pointed at: a table's rows, a folder of volumes or DICOM, or one file."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ..errors import InputError
from .cardiac import Scan, frame_of, read_image
from .cine.assembly import assemble
from .cine.index import DicomStudy, index_dicom
from .cine.stacks import choose_stack, is_wanted
from .files import Failed, files_under, loose_case
from .read_ahead import CaseSource
from .sites import Case, Site
from .tables import Row
from .volumes import SUFFIXES, Volume, stem

log = logging.getLogger(__name__)


def is_volume(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def is_label_name(path: Path) -> bool:
    return bool(re.search(r"[_.-](gt|seg|label|mask)$", stem(path), re.IGNORECASE))


@dataclass(frozen=True)
class CardiacStudy:
    """One cine, or 3-D volumes of different phases."""

    scans: Sequence[Scan]
    unreadable: Sequence[str] = ()

    def to(self, device: torch.device) -> "CardiacStudy":
        return replace(self, scans=[scan.to(device) for scan in self.scans])


class DicomExport:
    """The MR studies among some files.

    Args:
        series: what chooses between stacks that fit equally; see `choose_stack`.
    """

    def __init__(self, root: Path, files: Sequence[Path], series: Any = None) -> None:
        self.root, self.index = root, index_dicom(files)
        self.series = [
            str(name) for name in (series if isinstance(series, list | tuple) else [series]) if name is not None
        ]
        images = (image for study in self.index.studies.values() for image in study.images)
        if self.series and not any(is_wanted(image.series, self.series) for image in images):
            raise InputError(f"series: nothing in {root} has the number, UID or description {series}. Correct it.")
        self.studies = [study for study in self.index.studies.values() if study.has_mr]
        for study in self.index.studies.values():
            if not study.has_mr:
                log.info("Passed over study %s of %s: it has no MR images", study.uid, study.patient)

    def case(self, study: DicomStudy) -> Case:
        return Case(study.patient or study.uid, "", self.root, Row(f"study {study.uid}", {"study": study.uid}))

    def scan(self, study: DicomStudy) -> Scan:
        volume = assemble(choose_stack(study, self.series))
        for note in volume.notes:
            log.info("%s: %s", study.patient, note)
        return Scan(self.case(study), volume, read_image(volume))


def _named_case(path: Path, root: Path) -> Case:
    """Files called X_ED and X_ES in one folder are two phases of the patient X."""
    named = re.fullmatch(r"(?i)(.+)[_.-](ED|ES)", stem(path))
    patient, phase = named.groups() if named else (stem(path), "")
    folder = "" if path == root or path.parent == root else path.parent.relative_to(root).as_posix()
    return loose_case(path, root, patient, phase=phase, study=folder)


def _paired(cases: Sequence[Case]) -> list[list[Case]]:
    """ED and ES rows of one study together. Where that is ambiguous, each row stands alone."""
    studies: dict[object, dict[str, Case]] = {}
    for case in cases:
        key = (case.patient, case.row["study"]) if case.phase else case.row.origin
        studies.setdefault(key, {}).setdefault(case.row["image"], case)
    groups = []
    for by_file in studies.values():
        together = list(by_file.values())
        distinct = len({case.phase for case in together}) == len(together)
        if not distinct:
            log.warning("%s has a phase twice, so its files are not paired. Add a study column.", together[0].patient)
        groups += [together] if distinct else [[case] for case in together]
    return groups


class CardiacInputs(CaseSource[CardiacStudy | Failed]):
    """
    Args:
        output_dir: never searched, so that a second run does not take the first one's results for input.
    """

    def __init__(self, site: Site, output_dir: str | None = None, series: Any = None) -> None:
        self.site, self.output_dir, self.series = site, output_dir, series

    def list_readers(self) -> list[Callable[[], CardiacStudy | Failed]]:
        if self.site.has_table:
            return [partial(_opened, group) for group in _paired(self.site.cases)]
        root, cases = self.site.root, []
        files = list(files_under(root, skip=self.output_dir))
        for path in filter(is_volume, files):
            if is_label_name(path) and path != root:
                log.info("Passed over %s: it is named like a label map", path)
            else:
                cases.append(_named_case(path, root))
        export = DicomExport(root, [path for path in files if not is_volume(path)], self.series)
        if not (cases or export.studies or export.index.unreadable):
            raise InputError(f"dataset_dir {root} holds no cardiac images. Give DICOM, NIfTI, NRRD or MetaImage files.")
        return [
            *(partial(_opened, group) for group in _paired(cases)),
            *(partial(_assembled, export, study) for study in export.studies),
            *(partial(Failed, loose_case(path, root, ""), reason) for path, reason in export.index.unreadable.items()),
        ]


def _assembled(export: DicomExport, study: DicomStudy) -> CardiacStudy | Failed:
    try:
        return CardiacStudy([export.scan(study)])
    except InputError as error:
        return Failed(export.case(study), str(error), study.uid)


def _opened(cases: Sequence[Case]) -> CardiacStudy | Failed:
    scans, unreadable = [], []
    for case in cases:
        try:
            volume = Volume.open(case.path("image"))
            # Beside another file, a cine stands for the one frame that its row names.
            scans.append(Scan(case, volume, read_image(volume, frame_of(case, volume) if len(cases) > 1 else None)))
        except InputError as error:
            unreadable.append(str(error))
    return CardiacStudy(scans, unreadable) if scans else Failed(cases[0], "; ".join(unreadable), cases[0].row["study"])
