"""The studies that cardiac inference is pointed at: a table's rows, a folder of volumes or DICOM, or one file."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from .... import log
from ....errors import InputError
from ....io.dicom import looks_like_dicom
from ....io.dicom_stacks.index import DicomStudy, index_dicom
from ....io.files import Failed, loose_case
from ....io.inputs import Inputs, inputs_under
from ....io.read_ahead import CaseSource
from ....io.sites import Case, Site
from ....io.tables import Row, listed
from ....io.volumes import is_label_name, is_volume, looks_like_labels, stem
from .cine.assembly import assemble
from .cine.stacks import choose_stack
from .scans import Scan, frame_of, paired, read_image
from .short_axis import ShortAxis
from .trigger_files import TriggerCine, cines_among


def _is_phase_name(path: Path) -> bool:
    """As dcm2niix and BIDS name what is no magnitude image."""
    return bool(re.search(r"_(ph|real|imaginary|part-(phase|real|imag))(_|$)", stem(path)))


def _is_earlier_cine(path: Path, root: Path) -> bool:
    """For results that were copied without their hidden record."""
    results = path.parent.parent.parent
    return path.name == "cine.nii.gz" and root in results.parents and (results / "volume_curves.csv").exists()


@dataclass(frozen=True)
class CardiacStudy:
    """One cine, or 3-D volumes of different phases."""

    scans: Sequence[Scan]
    unreadable: Sequence[str] = ()

    def to(self, device: torch.device) -> "CardiacStudy":
        return replace(self, scans=[scan.to(device) for scan in self.scans])


class DicomExport:
    """The MR studies among some files. `series` are numbers, UIDs or descriptions that choose between stacks."""

    def __init__(self, root: Path, inputs: Inputs, series: object = None) -> None:
        self.root, self.index = root, index_dicom(inputs.files, inputs.unreadable, ["MR"])
        self.series = [str(name) for name in listed(series) if name is not None]
        images = (image for study in self.index.studies.values() for image in study.images)
        if self.series and not any(image.series.is_among(self.series) for image in images):
            raise InputError(f"series: nothing in {root} has the number, UID or description {series}. Correct it.")
        self.studies = [study for study in self.index.studies.values() if study.has_images]
        for study in self.index.studies.values():
            if not study.has_images:
                log.info("Passed over study %s of %s: it has no MR images", study.uid, study.patient)

    def case(self, study: DicomStudy) -> Case:
        return Case(study.patient or study.uid, "", self.root, Row(f"study {study.uid}", {"study": study.uid}))

    def scan(self, study: DicomStudy) -> Scan:
        volume = assemble(choose_stack(study, self.series), study.unreadable)
        for note in volume.notes:
            log.info("%s: %s", study.patient, note)
        return Scan(self.case(study), volume, read_image(volume))


def _named_case(path: Path, root: Path, name: str | None = None) -> Case:
    """Files called X_ED and X_ES in one folder are two phases of the patient X."""
    named = re.fullmatch(r"(?i)(.+)[_.-](ED|ES)", stem(path))
    patient, phase = named.groups() if named else (name or stem(path), "")
    folder = Path(loose_case(path, root, "").row["image"]).parent
    return loose_case(path, root, patient, phase=phase, study=folder.as_posix() if folder.parts else "")


class CardiacInputs(CaseSource[CardiacStudy | Failed]):
    """`output_dir` is never searched, so that a second run does not take the first one's results for input."""

    def __init__(self, site: Site, output_dir: str | None = None, series: object = None) -> None:
        self.site, self.output_dir, self.series = site, output_dir, series

    def list_readers(self) -> list[Callable[[], CardiacStudy | Failed]]:
        if self.site.has_table:
            return [partial(_opened, group) for group in paired(self.site.cases)]
        root, volumes = self.site.root, []
        inputs = inputs_under(root, lambda path: is_volume(path) or looks_like_dicom(path), skip=self.output_dir)
        for path in filter(is_volume, inputs.files):
            if path != root and (is_label_name(path) or _is_phase_name(path)):
                log.info("Passed over %s: it is named like a label map or a phase image", path)
            elif _is_earlier_cine(path, root):
                log.info("Passed over %s: it is an earlier run's copy of a DICOM study", path)
            else:
                volumes.append(path)
        cines = cines_among(volumes)
        in_cines = {path for files in cines.values() for path in files.values()}
        cases = [_named_case(path, root) for path in volumes if path not in in_cines]
        export = DicomExport(root, replace(inputs, files=[p for p in inputs.files if not is_volume(p)]), self.series)
        if not (volumes or export.studies or export.index.unreadable):
            raise InputError(f"dataset_dir {self.site.location} holds no cardiac images in DICOM, NIfTI, NRRD or MHA.")
        return [
            *(partial(_opened, group, unlisted=root.is_dir()) for group in paired(cases)),
            *(partial(_joined, root, name, files) for name, files in cines.items()),
            *(partial(_assembled, export, study) for study in export.studies),
            *(partial(Failed, loose_case(path, root, ""), reason) for path, reason in export.index.unreadable.items()),
        ]


def _assembled(export: DicomExport, study: DicomStudy) -> CardiacStudy | Failed:
    try:
        return CardiacStudy([export.scan(study)])
    except InputError as error:
        return Failed(export.case(study), str(error), study.uid)


def _joined(root: Path, name: Path, files: dict[float, Path]) -> CardiacStudy | Failed:
    case = _named_case(next(iter(files.values())), root, name.name)
    try:
        cine = TriggerCine.join(name, files)
        return CardiacStudy([Scan(case, cine, read_image(cine))])
    except InputError as error:
        return Failed(case, str(error), case.row["study"])


def _opened(cases: Sequence[Case], unlisted: bool = False) -> CardiacStudy | Failed:
    """`unlisted` files were only found in a folder, and may turn out to be label maps."""
    scans, unreadable = [], []
    for case in cases:
        try:
            volume = ShortAxis.open(case.path("image"))
            # Beside another file, a cine stands for the one frame that its row names.
            scans.append(Scan(case, volume, read_image(volume, frame_of(case, volume) if len(cases) > 1 else None)))
        except InputError as error:
            unreadable.append(str(error))
    if unlisted and scans and all(looks_like_labels(scan.image.numpy()) for scan in scans):
        return Failed(cases[0], f"Passed over {scans[0].volume.path}: it is a label map", passed_over=True)
    return CardiacStudy(scans, unreadable) if scans else Failed(cases[0], "; ".join(unreadable), cases[0].row["study"])
