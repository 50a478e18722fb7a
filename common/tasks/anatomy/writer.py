"""The files that inference leaves."""

from collections.abc import Sequence
from pathlib import Path

from pydicom.sr.coding import Code

from ... import log
from ...engine.scorer import Cells
from ...engine.writer import Writer
from ...io.files import Failed
from ...io.results import write_csv
from ...reports.page import Link, Section, write_report
from .inferer import Segmented
from .measuring import UNITS, Sizes
from .overlays import colour_key, overlay
from .plan import Plan
from .reading.classes import column_name
from .reading.inputs import output_stem
from .reading.labelled import Scan

# Nothing says which anatomy a class is, so its code is the most general one, and its label has the name.
_TISSUE = Code("85756007", "SCT", "Tissue")


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.0f}" if value >= 100 else f"{value:.3g}"


class AnatomyWriter(Writer[Scan, Segmented]):
    """Writes each image's mask and page as it arrives. It keeps only the numbers, so memory does not grow."""

    batch_files = ("measurements.csv", "report.html")

    def __init__(self, classes: Sequence[str], preprocessing: Plan, dicom: bool = True, pages: bool = True) -> None:
        super().__init__(dicom)
        self.classes, self.plan, self.pages = classes, preprocessing, pages

    def reset(self) -> None:
        super().reset()
        self._pages: list[str | None] = []
        self._units: dict[str, None] = {}

    def add(self, scan: Scan, found: Segmented) -> None:
        source, case = scan.source, scan.case
        self.begin([case])
        wanted, errors = output_stem(case, source), list[str]()
        name = self.claim(wanted, [source.mask_ending, *(["_seg.dcm"] if source.series else [])])
        source.save_like(self.plan.as_label_values(found.mask.numpy()), self.output / f"{name}{source.mask_ending}")
        if source.series and self.dicom:
            errors = self.attempt(self._write_dicom, scan, found, self.output / f"{name}_seg.dcm")
        sizes = Sizes.of(source, found, self.classes, self.plan)
        self._units[sizes.unit] = None
        row: Cells = {"patient": case.patient, "image": case.row["image"], "mask": f"{name}{source.mask_ending}"}
        row |= {f"{column_name(name)}_{sizes.unit}": value for name, value in sizes.values.items()}
        self.record(row, [*errors, *sizes.flags], failed=bool(errors))
        self._pages.append(
            self._write_page(scan, found, sizes, self.claim(f"pages/{wanted}", [".html"])) if self.pages else None
        )

    def _write_dicom(self, scan: Scan, found: Segmented, path: Path) -> None:
        # highdicom is slow to import, and only DICOM input needs it.
        from ...io.dicom_results import identity
        from ...io.dicom_stacks.segmentation import write_segmentation

        assert scan.source.series
        mask, segments = scan.source.as_stored(found.mask.numpy()).T, [(name, _TISSUE) for name in self.classes[1:]]
        write_segmentation(path, scan.source.series, 0, mask, segments, self.model_hash, **identity(0, "Segmentation"))

    def _write_page(self, scan: Scan, found: Segmented, sizes: Sizes, name: str) -> str:
        verdict = f"Flagged: {self.rows[-1]['qc']}." if self.rows[-1]["qc"] else "Nothing was flagged."
        table = [["Class", UNITS[sizes.unit]], *([own, _figure(value)] for own, value in sizes.values.items())]
        outlines = Section("Outlines", colour_key(self.classes), pictures=[overlay(scan, found.mask, self.plan)])
        sections = [Section("Measurements", verdict, table), outlines, Section("Source", f"Model {self.model_hash}")]
        write_report(self.output, scan.case.row["image"], sections, self.notice, name)
        return f"{name}.html"

    def fail(self, failed: Failed) -> None:
        if failed.passed_over:
            log.info("%s", failed.reason)
            return
        self.begin([failed.case])
        self.record({"patient": failed.case.patient, "image": failed.case.row["image"]}, [failed.reason], failed=True)
        self._pages.append(None)

    def close(self) -> None:
        units = self._units or ["ml" if self.plan.volumes else "px"]
        titles = {
            f"{column_name(name)}_{unit}": f"{name} ({UNITS[unit]})" for unit in units for name in self.classes[1:]
        }
        columns = ("patient", "image", *titles, "qc", "qc_codes", "mask", "model")
        write_csv(self.output / "measurements.csv", self.rows, columns)
        table: list[list[object]] = [["Image", *titles.values(), "Flags"]]
        for row, page in zip(self.rows, self._pages, strict=True):
            name = Link(row["image"], page) if page else row["image"]
            table.append([name, *(_figure(row.get(column)) for column in titles), row["qc"]])
        text = (
            f"Flagged: {sum(bool(row['qc']) for row in self.rows)} of {len(self.rows)}. Each name opens its outlines."
        )
        write_report(self.output, "Measurements", [Section("Images", text, table)], self.notice)
