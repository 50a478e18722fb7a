"""The files that cardiac inference leaves."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path

import nibabel as nib
from torch import Tensor

from ... import log
from ...engine.scorer import Cells
from ...engine.writer import Writer
from ...io.files import Failed, safe_name
from ...io.results import write_csv, writing
from ...io.volumes import stem_path
from ...reports.page import write_report
from ..segmentation.masks import Masks
from .measuring.study import MeasuredStudy
from .measuring.volumetry import Function
from .pages import overview, study_sections
from .reading.cine.assembly import CineVolume
from .reading.inputs import CardiacStudy
from .reading.label_order import STRUCTURES
from .reading.scans import Scan
from .reading.short_axis import ShortAxis
from .reading.trigger_files import TriggerCine

_STROKE_VOLUMES = ("lv_sv_ml", "rv_sv_ml")
_FIGURES = tuple(field.name for field in fields(Function) if field.name not in _STROKE_VOLUMES)
_FIRST_COLUMNS = ("patient", "study", "ed_phase", "es_phase", *_FIGURES)
COLUMNS = (*_FIRST_COLUMNS, "qc", "mask", "model", *_STROKE_VOLUMES, "notes", "qc_codes")
CURVE_COLUMNS = ("patient", "study", "phase", "time_ms", *(f"{name}_ml" for name in STRUCTURES))
_DICOM_RESULTS = ("/cine.nii.gz", "/cine_seg.nii.gz", "/seg_ED.dcm", "/seg_ES.dcm", "/sr.dcm")


class CardiacWriter(Writer[CardiacStudy, Sequence[Masks]]):
    """Writes each study, and its page, as it arrives. It keeps only the numbers, so memory does not grow."""

    batch_files = ("measurements.csv", "volume_curves.csv", "report.html")

    def __init__(self, dicom: bool = True, pages: bool = True) -> None:
        super().__init__(dicom)
        self.pages = pages

    def reset(self) -> None:
        super().reset()
        self._curves: list[Cells] = []
        self._pages: list[str | None] = []

    def add(self, study: CardiacStudy, segmentations: Sequence[Masks]) -> None:
        segmented = list(zip(study.scans, segmentations, strict=True))
        measured, case = MeasuredStudy.of(segmented), study.scans[0].case
        if isinstance(cine := study.scans[0].volume, CineVolume):
            self.begin([case], case.row["study"], next(image.path for image in cine.images[0] if image))
            masks = [self._write_cine(study.scans[0], segmentations[0].masks)]
        else:
            self.begin([scan.case for scan in study.scans])
            masks = [name for scan, result in segmented for name in self._write_masks(scan, result.masks)]
        names = {"patient": case.patient, "study": case.row["study"]}
        errors, flags = list(study.unreadable), measured.flags
        if self.dicom and isinstance(cine, CineVolume) and measured.ends:
            errors += self.attempt(self._write_dicom, cine, measured, (self.output / masks[0]).parent)
        row = {**names, **asdict(measured.function), "mask": "; ".join(masks), "notes": "; ".join(measured.notes)}
        row |= {f"{name.lower()}_phase": phase.number for name, phase in measured.ends.items()}
        self.record(row, [*errors, *flags], failed=bool(errors))
        if measured.is_cine and not measured.withheld:
            self._curves += [
                {**names, "phase": frame, "time_ms": study.scans[0].volume.time_ms(frame)}
                | {f"{name}_ml": millilitres for name, millilitres in volumes.items()}
                for frame, volumes in enumerate(measured.curve)
            ]
        self._pages.append(self._write_page(measured, case.patient) if self.pages else None)

    def _write_page(self, measured: MeasuredStudy, patient: str) -> str:
        page = self.claim(f"patients/{safe_name(patient)}", [".html"])
        write_report(self.output, patient, study_sections(measured, self.rows[-1]), self.notice, page)
        return f"{page}.html"

    def fail(self, failed: Failed) -> None:
        if failed.passed_over:
            log.info("%s", failed.reason)
            return
        self.begin([failed.case], "" if failed.case.row["image"] else failed.study)
        self.record({"patient": failed.case.patient, "study": failed.study}, [failed.reason], failed=True)
        self._pages.append(None)

    def close(self) -> None:
        write_csv(self.output / "measurements.csv", self.rows, COLUMNS)
        write_csv(self.output / "volume_curves.csv", self._curves, CURVE_COLUMNS)
        write_report(self.output, "Cardiac measurements", [overview(self.rows, self._pages)], self.notice)

    def _write_cine(self, scan: Scan, masks: Tensor) -> str:
        folder = self.claim(f"{safe_name(scan.case.patient)}/{safe_name(scan.case.row['study'])}", _DICOM_RESULTS)
        scan.volume.save_like(masks.numpy(), self.output / folder / "cine_seg.nii.gz")
        with writing(self.output / folder / "cine.nii.gz") as unfinished:
            nib.save(scan.volume.nifti, unfinished)
        return f"{folder}/cine_seg.nii.gz"

    def _write_masks(self, scan: Scan, masks: Tensor) -> list[str]:
        """One for each file that `scan` was read from."""
        for note in scan.volume.notes:
            log.info("%s: %s", scan.volume.path, note)
        if not isinstance(scan.volume, TriggerCine):
            return [self._write_mask(scan.volume, masks, scan.case.row["image"])]
        return [
            self._write_mask(phase, mask[None], str(Path(scan.case.row["image"]).with_name(phase.path.name)))
            for phase, mask in zip(scan.volume.phases.values(), masks, strict=True)
        ]

    def _write_mask(self, volume: ShortAxis, masks: Tensor, relative: str) -> str:
        name = self.claim(stem_path(relative), ["_seg.nii.gz"]) + "_seg.nii.gz"
        volume.save_like(masks.numpy(), self.output / name)
        return name

    def _write_dicom(self, cine: CineVolume, measured: MeasuredStudy, folder: Path) -> None:
        from . import dicom_results  # highdicom is slow to import, and only DICOM input needs it

        write = partial(dicom_results.write_phase, cine=cine, model=self.model_hash)
        segmentations = [
            write(folder / f"seg_{n}.dcm", frame=p.frame, mask=p.mask, phase=n) for n, p in measured.ends.items()
        ]
        images = [image for phase in measured.ends.values() for image in cine.images[phase.frame] if image]
        dicom_results.write_function_report(
            folder / "sr.dcm", measured.function, images, segmentations, "; ".join(measured.flags), self.model_hash
        )
