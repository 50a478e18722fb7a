"""Figures 5 and 6 of Li et al."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..data.augmentation import RandomGeometry
from ..data.batch import Batch
from ..data.cardiac import LabelledScans, LabelMaps, Scan
from ..data.sites import Site
from ..evaluation.segmentation import Preview
from ..inference.heart import HeartInferer
from ..reports import figures
from ..reports.page import Picture, Section
from ..state.experts import predictor
from ..state.style_bank import load_styles
from .finished import Finished


def _scans(site: Site, split: str, count: int) -> list[Scan]:
    """Evenly spaced in the table, so that no result chooses them."""
    readers = LabelledScans(LabelMaps(site, split), split).readers
    return [readers[len(readers) * number // count]() for number in range(min(count, len(readers)))]


@torch.no_grad()
def masks(experiment: Finished, arms: Sequence[str] | None = None, sites: Sequence[str] | None = None) -> Section:
    """Each arm's last model on the same slice of each site, or of those whose images may be shown."""
    scans = {name: _scans(site, split, 1)[0] for name, site, split in experiment.sites() if name in (sites or [name])}
    predicted: dict[str, list[Any]] = {"label": [scan.label for scan in scans.values()]}
    for name, folder in experiment.models(arms).items():
        network = predictor(folder, folder.build("segmenter")).eval()
        predicted[name] = [HeartInferer(folder.build("preprocessing"))(scan, network).masks for scan in scans.values()]
    images, outlines = {}, {}
    for number, (name, scan) in enumerate(scans.items()):
        assert scan.label is not None
        views = [
            Preview.of(scan.image[0], own[number][0], scan.label[0], scan.volume.spacing[1])
            for own in predicted.values()
        ]
        images[name], outlines[name] = (
            [view.image[1] for view in views],
            np.stack([view.predicted[1] for view in views]),
        )
    caption = f"From left to right: {'; '.join(predicted)}."
    return Section(
        "Masks", figures.CONTOUR_KEY, pictures=[Picture.exportable(figures.image_grid(images, outlines), caption)]
    )


@torch.no_grad()
def replay(experiment: Finished, arm: str = "paper", count: int = 6, sites: Sequence[str] | None = None) -> Section:
    """Held-out slices of each site, above their label maps painted in that site's stored style."""
    folder, rows = experiment.models([arm])[arm], {}
    preprocessing, styles = folder.build("preprocessing"), load_styles(folder, folder.build("generator"))
    torch.manual_seed(0)
    for (name, site, split), step in zip(experiment.sites(), folder.lineage.steps, strict=False):
        if (generator := styles.get(step["site"])) is None or name not in (sites or [name]):
            continue
        middles = []
        for scan in _scans(site, split, count):
            assert scan.label is not None
            both = preprocessing.training_slices(
                scan.image.transpose(0, 1), scan.label.transpose(0, 1), scan.volume.spacing[1:]
            )
            middles.append([slices[len(slices) // 2] for slices in both])
        batch = RandomGeometry(preprocessing.size)(Batch(*(torch.stack(part) for part in zip(*middles, strict=True))))  # type: ignore[arg-type]
        rows[name], rows[f"style {list(styles).index(step['site']) + 1}"] = (
            batch.image[:, 0].numpy(),
            generator(generator.condition(batch.label))[:, 0].numpy(),
        )
    return Section("Replay", pictures=[Picture.exportable(figures.image_grid(rows), "Real and replayed slices.")])
