"""From a DICOM export and its contours to a site with `cases.csv`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ... import log
from ...engine.writer import report_failures
from ...errors import InputError
from ...folder.output import new_site_folder
from ...io.dicom import looks_like_dicom
from ...io.dicom_stacks.index import DicomStudy
from ...io.files import OutputNames, safe_name
from ...io.inputs import Inputs, inputs_under
from ...io.results import write_csv
from ...io.sites import Site
from ..segmentation.drafts import Drafter, draft_cell
from .measuring.support import picture_faults
from .measuring.volumetry import end_phases, volumes_ml
from .reading.cine.assembly import CineVolume
from .reading.cine.contours import POLYGON_FILE, HeartContourReader, label_maps
from .reading.inputs import DicomExport
from .reading.label_order import STRUCTURES
from .reading.scans import Scan
from .reading.structure_names import Stated, StructureNames

_NUMBERING = " ".join(f"{name}={value}" for name, value in STRUCTURES.items())


def _drafts(drafter: Drafter, scan: Scan) -> dict[int, np.ndarray]:
    masks = drafter(scan).masks.numpy()
    ends = end_phases([volumes_ml(mask, scan.volume) for mask in masks])
    if ends is None:
        raise InputError(f"{scan.case.patient}: the model finds no beating LV in {scan.case.row.origin}. Draw it.")
    return {frame: masks[frame] for frame in ends}


def _polygon_owners(files: Sequence[Path], export: DicomExport) -> tuple[dict[int, list[Path]], list[str]]:
    """Polygon files name no study. Each goes to the one whose folders or identifier its own path shares most."""
    words = [{s.patient, *(name for image in s.images for name in image.path.parent.parts)} for s in export.studies]
    owned: dict[int, list[Path]] = {}
    orphans = {}
    for path in (path for path in files if POLYGON_FILE.fullmatch(path.name)):
        shared = [len(known & set(path.parent.parts)) for known in words]
        if shared.count(max(shared)) == 1:
            owned.setdefault(shared.index(max(shared)), []).append(path)
        else:
            orphans[path.parent] = f"{path.parent} could belong to several studies. Move it beside its images."
    return owned, list(orphans.values())


def _write_phases(scan: Scan, labels: Mapping[int, np.ndarray], draft: bool, output: Path, folder: str) -> list[dict]:
    ends = end_phases([volumes_ml(label, scan.volume) for label in labels.values()])
    phases = {list(labels)[index]: name for name, index in zip(("ED", "ES"), ends, strict=True)} if ends else {}
    rows = []
    for frame, label in labels.items():
        name = f"{folder}/{phases.get(frame, f'phase{frame:02}')}"
        files = {"image": f"{name}.nii.gz", "label": f"{name}_gt.nii.gz"}
        scan.volume.save_like(scan.image[[frame]].numpy(), output / files["image"])
        scan.volume.save_like(label[None], output / files["label"])
        drawn = [structure for structure, value in STRUCTURES.items() if draft or (label == value).any()]
        rows.append(
            {"patient": scan.case.patient, "study": scan.case.row["study"], "phase": phases.get(frame), "frame": frame}
            | {**files, "structures": " ".join(drawn), "label_map": _NUMBERING}
            | {"draft": draft_cell(output / files["label"]) if draft else ""}
        )
    return rows


def prepare(
    site: Site, contours_dir: str | None, series: object, structure_names: Stated, drafter: Drafter, output_dir: str
) -> None:
    """The contours lie among the images, or in `contours_dir`."""
    roots = [site.root, *([Site(contours_dir).root] if contours_dir else [])]
    with new_site_folder(output_dir, site) as output:
        found = [inputs_under(root, looks_like_dicom, skip=output) for root in roots]
        files = list(dict.fromkeys(path for inputs in found for path in inputs.files))
        unreadable = {path: why for inputs in found for path, why in inputs.unreadable.items()}
        export = DicomExport(site.root, Inputs(files, unreadable), series)
        if not export.studies:
            raise InputError(f"dataset_dir {site.root} holds no MR study in DICOM. Give the folder from the PACS.")
        _write_site(export, files, structure_names, drafter, output)


def _write_site(
    export: DicomExport, files: list[Path], structure_names: Stated, drafter: Drafter, output: Path
) -> None:
    polygons, orphans = _polygon_owners(files, export)
    failures, rows, names = [*orphans, *export.index.unreadable.values()], [], OutputNames()
    attempts = len(failures) + len(export.studies)

    def prepared(study: DicomStudy, contour_files: Sequence[Path]) -> list[dict]:
        scan = export.scan(study)
        assert isinstance(scan.volume, CineVolume)
        if faults := scan.volume.faults or picture_faults(scan.image.numpy(), scan.volume):
            raise InputError(f"In study {study.uid} of {study.patient}, {'; '.join(faults)}. Export all of it again.")
        reader = HeartContourReader(scan.volume, StructureNames(structure_names))
        contours = [found for path in contour_files for found in reader.read(path)]
        drawn = [contour for contour in contours if not contour.automatic]
        labels = label_maps(drawn or contours, scan.image.shape[1:])
        notes = [*scan.volume.flags, *scan.volume.lost_ends.values(), *reader.notes]
        if len(drawn) < len(contours):
            notes.append("its automatic segments " + ("are left out" if drawn else "are drafts, to be corrected"))
        for note in dict.fromkeys(notes):
            log.warning("%s: %s", study.patient, note)
        if contour_files and not labels:
            raise InputError(f"{contour_files[0]} has no usable contour: {'; '.join(reader.notes)}.")
        labels = labels or _drafts(drafter, scan)
        folder = names.claim(f"{safe_name(scan.case.patient)}/{safe_name(study.uid)}")
        return _write_phases(scan, labels, not drawn, output, folder)

    for number, study in enumerate(export.studies):
        try:
            rows += prepared(study, [*study.contours, *polygons.get(number, [])])
        except InputError as error:
            failures.append(str(error))
            log.error("%s", error)
    if rows:
        write_csv(output / "cases.csv", rows)
        drafts = sum(bool(row["draft"]) for row in rows)
        log.info("%s lists %d volumes; %d have draft masks to correct", output / "cases.csv", len(rows), drafts)
    report_failures(failures, attempts)
