"""Hearts in MONAI Label."""

from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

import numpy as np

from ...engine.scorer import Cells
from ...errors import InputError
from ...io.slicer_segments import is_segmentation
from ...labelling import LabellingTask, viewer_colours, viewer_segments
from ...shipped import CARDIAC, STARTER
from .reading.label_order import STRUCTURES, LabelOrder
from .reading.scans import read_image
from .reading.short_axis import ShortAxis
from .reading.slicer_segments import read_segmentation
from .segmenter import Segmenter
from .task import Cardiac

# 3D Slicer takes the two ventricles' colours from these names.
_STRUCTURE_NAMES = {"left ventricle of heart": "lv", "myocardium": "myo", "right ventricle of heart": "rv"}

_segmenter = lru_cache(4)(Segmenter)


class CardiacLabelling(Cardiac, LabellingTask):
    name, bundle, starter = "cardiac", CARDIAC, STARTER
    suffixes = (".nii.gz", ".nii", ".nrrd", ".mha")
    offer = {  # noqa: RUF012
        "type": "segmentation",
        "dimension": 3,
        "description": "Both ventricles and the myocardium in short-axis cine MR, 3-D or 4-D",
        "labels": {name: STRUCTURES[short] for name, short in _STRUCTURE_NAMES.items()},
        "label_colors": viewer_colours(_STRUCTURE_NAMES),
    }

    def require_readable(self, image: Path) -> None:
        read_image(ShortAxis.open(image))

    def predict(self, model_dir: Path, image: Path, scratch: Path) -> tuple[Path, Cells]:
        mask = (segmenter := _segmenter(model_dir)).segment(image)
        mask.save(file := scratch.with_suffix(".nii.gz"))
        names = {"label_names": self.offer["labels"], "label_colors": self.offer["label_colors"]}
        measured = {"confidence": mask.confidence, **asdict(mask.measurements)}
        return file, {"model": segmenter.model_hash, **names, **measured}

    def uncertainty(self, model_dir: Path, image: Path) -> float:
        volume = ShortAxis.open(image)
        return 1 - _segmenter(model_dir, mirrors=1).segment(volume.voxels(0)[0], spacing=volume.spacing).confidence[0]

    def accepted_label(self, image: Path, label: Path, info: Cells, scratch: Path) -> Path:
        drawn, grid = ShortAxis.open(label), ShortAxis.open(image)
        if is_segmentation(drawn):
            stored, named = read_segmentation(drawn, grid)
        else:
            drawn.require_grid_of(grid)
            stored, named = drawn.voxels(), False
        if len(stored) != grid.frame_count:
            raise InputError(
                f"The label has {len(stored)} frames, and {image.name} has {grid.frame_count}. "
                "Send them all, with those that are not drawn left empty."
            )
        values = _order({} if named else viewer_segments(info)).apply(stored, Path("The label"))
        if not values.any():
            raise InputError("The label has nothing drawn. Draw it, or go on to the next case.")
        grid.save_like(values, file := scratch.with_suffix(".nii.gz"))
        return file

    def rows(self, image: Path, label: Path) -> list[Cells]:
        frames = np.flatnonzero(ShortAxis.open(label).voxels().any((1, 2, 3)))
        return [{"image": image, "label": label, "frame": frame} for frame in frames]


def _order(segments: dict[int, str]) -> LabelOrder:
    known = {value: _STRUCTURE_NAMES.get(name.lower(), name.lower()) for value, name in segments.items()}
    if unknown := [name for name in known.values() if name not in STRUCTURES]:
        raise InputError(f"The segment {unknown[0]!r} is unknown. Keep only {', '.join(_STRUCTURE_NAMES)}.")
    return LabelOrder.stated(known or STRUCTURES)
