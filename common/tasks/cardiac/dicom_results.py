"""A heart's segmentations and function, for the PACS."""

from collections.abc import Sequence
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import UID

from ...io.dicom_results import finding_group, identity, source_header, write_structured_report
from ...io.dicom_stacks.index import Image
from ...io.dicom_stacks.segmentation import write_segmentation
from .measuring.volumetry import Function
from .reading.cine.assembly import CineVolume
from .reading.label_order import STRUCTURES

_SEGMENTS = {
    "lv": ("LV cavity", Code("87878005", "SCT", "Left ventricle")),
    "myo": ("LV myocardium", Code("49848007", "SCT", "Left Ventricle Myocardium")),
    "rv": ("RV cavity", Code("53085002", "SCT", "Right ventricle")),
}
_MILLILITRE, _PERCENT = Code("ml", "UCUM", "ml"), Code("%", "UCUM", "Percent")
_STROKE_VOLUME = Code("90096001", "SCT", "Stroke Volume")
_MEASUREMENTS = {
    "lv_edv_ml": (Code("8821-1", "LN", "Left Ventricular ED Volume"), _MILLILITRE),
    "lv_esv_ml": (Code("8823-7", "LN", "Left Ventricular ES Volume"), _MILLILITRE),
    "lv_sv_ml": (_STROKE_VOLUME, _MILLILITRE),
    "lv_ef_percent": (Code("8811-2", "LN", "Left ventricular ejection fraction by MR"), _PERCENT),
    # The standard lists LOINC's Left Ventricle Mass, 18087-7, only among its echocardiography codes.
    "lv_mass_g": (Code("122447", "DCM", "Wall Mass"), Code("g", "UCUM", "g")),
    "rv_edv_ml": (Code("8822-9", "LN", "Right Ventricular ED Volume"), _MILLILITRE),
    "rv_esv_ml": (Code("8824-5", "LN", "Right Ventricular ES Volume"), _MILLILITRE),
    "rv_sv_ml": (_STROKE_VOLUME, _MILLILITRE),
    "rv_ef_percent": (Code("8818-7", "LN", "Right ventricular ejection fraction by MR"), _PERCENT),
}


def write_phase(path: Path, cine: CineVolume, frame: int, mask: np.ndarray, phase: str, model: str) -> Dataset:
    about = {"content_label": f"HEART_{phase}", **identity(("ED", "ES").index(phase), f"Heart at {phase}")}
    return write_segmentation(path, cine, frame, mask, [_SEGMENTS[name] for name in STRUCTURES], model, **about)


def write_function_report(
    path: Path, function: Function, images: Sequence[Image], segmentations: Sequence[Dataset], qc: str, model: str
) -> None:
    """`images` are those of the two measured phases."""
    sources = {image.path: source_header(image.path) for image in images}
    references = [
        hd.sr.SourceImageForMeasurementGroup(
            sources[image.path].SOPClassUID, image.uid, None if image.frame is None else [image.frame + 1]
        )
        for image in images
        # One malformed identifier in the content makes a reader reject the whole report. The evidence lists all.
        if UID(image.uid).is_valid
    ]
    groups = []
    for side in ("lv", "rv"):
        site = _SEGMENTS[side][1]
        measurements = [
            hd.sr.Measurement(code, round(value, 1), unit, finding_sites=[hd.sr.FindingSite(site)])
            for name, (code, unit) in _MEASUREMENTS.items()
            if name.startswith(side) and (value := getattr(function, name)) is not None
        ]
        if measurements:
            groups.append(finding_group(site, references, qc, measurements=measurements))
    procedure = Code("241620005", "SCT", "Cardiac MRI")
    write_structured_report(path, [*sources.values(), *segmentations], groups, procedure, "Ventricular function", model)
