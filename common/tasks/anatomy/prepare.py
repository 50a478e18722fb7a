"""From images and their contours to a site with `cases.csv`. An image without contours gets a draft from the model."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ... import log
from ...engine.writer import report_failures
from ...errors import InputError
from ...folder.output import new_site_folder
from ...io.dicom import looks_like_dicom
from ...io.dicom_stacks.contours import ContourReader, masks_by_frame
from ...io.files import OutputNames
from ...io.inputs import inputs_under
from ...io.results import write_csv, write_json
from ...io.sites import Case, Site
from ...io.tables import comparable, simplified
from ..segmentation.drafts import Drafter, draft_cell
from .reading.classes import BACKGROUND, Classes, class_name, stated_classes
from .reading.datasets import DESCRIPTION, AnatomySite, channel_columns, image_paths
from .reading.images import VolumeSource
from .reading.inputs import AnatomyInputs, output_stem
from .reading.labelled import Scan
from .reading.series import series_among


class _ContourNames:
    """Gives each contour its class. Unless the classes are `fixed`, a new name adds one."""

    def __init__(self, classes: Classes, fixed: bool, stated: Mapping[str, str] | None) -> None:
        self.classes, self._fixed, self.left_out = classes, fixed, dict[str, None]()
        self._stated = {comparable(name): str(kind or "") for name, kind in (stated or {}).items()}

    def kind(self, name: str, coded: str = "") -> str:
        meant = self._stated.get(comparable(name), name or coded)
        if known := next((own for own in self.classes if simplified(own) == simplified(meant)), ""):
            return "" if known == BACKGROUND else known
        if self._fixed or not simplified(meant):
            self.left_out[name] = None
            return ""
        self.classes[known := class_name(meant)] = max(self.classes.values()) + 1
        return known


def _drawn(source: VolumeSource, files: Sequence[Path], names: _ContourNames) -> tuple[dict[str, np.ndarray], bool]:
    """Each class's mask, and whether a program drew them all."""
    assert source.series
    reader = ContourReader(source.series, names)
    contours = [contour for path in files for contour in reader.read(path)]
    for note in reader.notes:
        log.warning("%s: %s", source.path, note)
    by_hand = [contour for contour in contours if not contour.automatic]
    masks = masks_by_frame(by_hand or contours, source.series.shape[::-1]).get(0, {})
    return {name: source.oriented(mask.T) for name, mask in masks.items()}, not by_hand


def _label_map(masks: Mapping[str, np.ndarray], classes: Classes, shape: Sequence[int]) -> np.ndarray:
    """Where contours overlap, the smaller lies over the larger, as a lesion does in its organ."""
    label = np.full(shape, classes[BACKGROUND], np.min_scalar_type(max(classes.values())))
    for name in sorted(masks, key=lambda name: -masks[name].sum()):
        label[masks[name]] = classes[name]
    return label


def prepare(
    dataset: AnatomyInputs,
    model_classes: Sequence[str],
    contours_dir: str | None,
    structure_names: Mapping[str, str] | None,
    drafter: Drafter,
    output_dir: str,
) -> None:
    """The contours lie among the images, or in `contours_dir`. `model_classes` is empty without a model."""
    site, plan = dataset.site, dataset.plan
    assert isinstance(site, AnatomySite)
    of_model = dict(zip(model_classes, plan.label_values, strict=False))
    fixed = of_model or stated_classes(site)
    names, taken = _ContourNames(dict(fixed or {BACKGROUND: 0}), bool(fixed), structure_names), OutputNames()
    others = inputs_under(Site(contours_dir).root, looks_like_dicom).files if contours_dir else []
    apart = series_among(others, {})[1]

    def prepared(case: Case) -> list[dict[str, object]]:
        source, series, files = dataset.source(case), dataset.series.get(case.row.origin), list[Path]()
        if series:
            elsewhere = apart.studies.get((series.study.patient, series.study.uid))
            files = list(dict.fromkeys([*series.study.contours, *(elsewhere.contours if elsewhere else ())]))
        masks, is_draft = _drawn(source, files, names) if files and isinstance(source, VolumeSource) else ({}, True)
        if files and not masks:
            log.warning("Passed over %s: none of its study's contours is usable on it", series)
            return []
        if masks:
            label = _label_map(masks, names.classes, source.shape)
        else:
            if not model_classes:
                raise InputError(f"{source.path} has no contours, and a draft needs a model. Pass --model_dir.")
            label = plan.as_label_values(drafter(Scan.of(case, source, plan)).mask.numpy())
        name, ending = taken.claim(output_stem(case, source)), source.mask_ending.removeprefix("_seg")
        if series:
            source.save_like(source.read()[0], output / f"{name}{ending}")
        images = [f"{name}{ending}"] if series else [path.resolve() for path in image_paths(case)]
        source.save_like(label, file := output / f"{name}_gt{ending}")
        row = {"patient": case.patient, **dict(zip(channel_columns(), images, strict=False))}
        row |= {"label": f"{name}_gt{ending}", "structures": ";".join(masks or model_classes[1:])}
        return [row | {"split": case.row["split"], "draft": draft_cell(file) if is_draft else ""}]

    with new_site_folder(output_dir, site) as output:
        cases, unreadable = dataset.found
        failures, rows = [*unreadable.values(), *apart.unreadable.values()], []
        attempts = len(failures) + len(cases)
        for case in cases:
            try:
                rows += prepared(case)
            except InputError as error:
                failures.append(str(error))
                log.error("%s", error)
        if rows:
            write_json(output / DESCRIPTION, {"labels": names.classes})
            write_csv(output / "cases.csv", rows)
            drafts = sum(bool(row["draft"]) for row in rows)
            log.info("%s lists %d images; %d have draft masks to correct", output / "cases.csv", len(rows), drafts)
        elif not failures:
            raise InputError(f"No contour lies on any series of {site.root}. The log above says why.")
        report_failures(failures, attempts)
