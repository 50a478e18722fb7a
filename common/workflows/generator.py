"""Inference and evaluation for the style replay generator."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.stats import wasserstein_distance
from torch import Tensor

from ..data.cardiac import LabelledScans, LabelMaps, Scan
from ..data.cardiac_inputs import is_label_name, is_volume
from ..data.cardiac_preprocessing import CardiacPreprocessing, centre_of, window
from ..data.files import OutputNames, files_under, loose_case, safe_name
from ..data.sites import ListedSite, Site
from ..data.volumes import stem, stem_path
from ..errors import InputError
from ..inference.painter import Painter
from ..networks.pix2pix import Pix2PixGenerator
from ..reports import figures
from ..reports.page import Picture, Section
from ..state.folder import ModelFolder
from ..state.style_bank import load_styles
from ..training.evaluator import CaseEvaluator
from . import paths
from .evaluate import write_evaluation

log = logging.getLogger(__name__)

_SHOWN_CASES = 8


class StyleSource:
    """The styles of a model folder that a run asks for: all of them, or those of the named sites."""

    def __init__(self, model_dir: str, generator: Pix2PixGenerator, styles: Any, painter: Painter, seed: int) -> None:
        self.model_dir, self.generator, self.painter, self.seed = model_dir, generator, painter, seed
        names = styles if isinstance(styles, list | tuple) else [styles]
        self._names = None if styles is None else [str(name) for name in names]

    def open(self) -> ModelFolder:
        folder = ModelFolder(self.model_dir)
        self.styles = load_styles(folder, self.generator, self._names)
        torch.manual_seed(self.seed)
        return folder

    def paint(self, label: Tensor, spacing: Sequence[float]) -> dict[str, Tensor]:
        return {name: self.painter(label, (spacing[1], spacing[2]), style) for name, style in self.styles.items()}


def _label_site(site: Site, output_dir: str | None) -> Site:
    if site.has_table:
        return site
    volumes = list(filter(is_volume, files_under(site.root, skip=output_dir)))
    labels = list(filter(is_label_name, volumes)) or volumes
    if not labels:
        raise InputError(f"dataset_dir {site.root} holds no label maps. Give a folder with cases.csv or NIfTI.")
    cases = [loose_case(path, site.root, stem(path)) for path in labels]
    cases = [replace(case, row=replace(case.row, cells={"label": case.row["image"]})) for case in cases]
    return ListedSite(site.dataset_dir, label_map=site.label_map, listed=cases)


@dataclass(frozen=True)
class Painting:
    """Writes one synthetic volume for each label map and style."""

    source: StyleSource
    site: Site
    output_dir: str | None

    def run(self) -> None:
        self.source.open()
        site = _label_site(self.site, self.output_dir)
        labels, names = LabelMaps(site, "all"), OutputNames()
        output = paths.apart_from_inputs(paths.output_folder(self.output_dir, self.source.model_dir), site)
        for case in site.cases:
            volume, label = labels.read(case)
            for style, image in self.source.paint(label, volume.spacing).items():
                name = names.claim(f"{stem_path(case.row['label'])}_{safe_name(style)}")
                volume.save_like(image.numpy(), output / f"{name}.nii.gz")
        log.info("Painted %d label maps in %d styles: %s", len(site.cases), len(self.source.styles), output)


def _heart_squares(scan: Scan, preprocessing: CardiacPreprocessing) -> np.ndarray:
    """The slices with a heart, cut and scaled as training has them."""
    assert scan.label is not None
    image, label = preprocessing.training_slices(
        scan.image.transpose(0, 1), scan.label.transpose(0, 1), scan.volume.spacing[1:]
    )
    return window(image[label.flatten(1).any(1)], centre_of(label), preprocessing.size)[:, 0].float().numpy()


def evaluate_styles(
    source: StyleSource, scans: LabelledScans, segmenter: CaseEvaluator, segmenter_dir: str, output_dir: str | None
) -> dict[str, Any]:
    """Compare real and synthetic volumes: by eye, by grey levels, and by how well a segmenter reads each."""
    folder, reader = source.open(), ModelFolder(segmenter_dir)
    readable = reader.lineage.model == "segmenter"
    if readable:
        reader.load(segmenter.network)
    elif reader.path != folder.path:
        raise InputError(
            f"segmenter_dir {reader.path} holds no segmenter. Name a folder that the cardiac bundle wrote."
        )
    scans.site.require(scans.split)
    output = paths.output_folder(output_dir, source.model_dir)

    rows: list[dict[str, Any]] = []
    shown: dict[str, list[np.ndarray]] = {}
    for scan in scans:
        assert scan.label is not None
        real = _heart_squares(scan, source.painter.preprocessing)
        for style, image in {"": scan.image, **source.paint(scan.label, scan.volume.spacing)}.items():
            painted = replace(scan, image=image)
            squares = _heart_squares(painted, source.painter.preprocessing)
            row: dict[str, Any] = {"patient": scan.case.patient, "phase": scan.case.phase, "style": style}
            row["grey_level_distance"] = wasserstein_distance(real[:, ::2, ::2].ravel(), squares[:, ::2, ::2].ravel())
            if readable:
                segmenter.data_loader = [painted]
                segmenter.run()
                row["dice"] = segmenter.recorder.curve_scores()["dice"]
            rows.append(row)
            if len(line := shown.setdefault(style, [])) < _SHOWN_CASES:
                line.append(squares[len(squares) // 2].copy())

    def means(style: str) -> dict[str, float | None]:
        own = [row for row in rows if row["style"] == style]
        return {
            k: float(np.mean([r[k] for r in own])) if k in own[0] else None for k in ("dice", "grey_level_distance")
        }

    styles = {style: means(style) for style in source.styles}
    scores = {"model": folder.lineage.hash, "split": scans.split, "real": means(""), "styles": styles}
    table = [["Images", "Dice of the segmenter", "Grey-level distance from the real images"]]
    table += [[style or "real", *means(style).values()] for style in shown]
    text = "The distance is Wasserstein's, on intensities from 0 to 1 around the heart."
    if not readable:
        text += " This folder holds no segmenter: name one with segmenter_dir to get Dice."
        log.warning("No Dice: %s holds no segmenter. Name one with segmenter_dir.", folder.path)
    grid = figures.image_grid({style or "real": line for style, line in shown.items()})
    picture = Picture.of(grid, "Real middle slices, and the same label maps in each style.")
    write_evaluation(output, scores, rows, [Section("Styles", text, table, [picture])], scans.site.synthetic)
    return scores
