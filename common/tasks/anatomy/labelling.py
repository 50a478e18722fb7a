"""Any anatomy in MONAI Label."""

from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from statistics import fmean

from ...engine.scorer import Cells
from ...errors import InputError
from ...labelling import LabellingTask, viewer_colours, viewer_segments
from ...shipped import ANATOMY
from .plan import Plan
from .reading import pictures
from .reading.classes import model_numbering
from .reading.images import open_source
from .segmenter import AnatomySegmenter
from .task import Anatomy

_segmenter = lru_cache(4)(AnatomySegmenter)


class AnatomyLabelling(Anatomy, LabellingTask):
    name, bundle, starter = "anatomy", ANATOMY, None

    def serve(self, model_dir: Path) -> None:
        self._plan: Plan = self.build(self.open(model_dir), "preprocessing")
        self._classes = dict(zip(self.classes, self._plan.label_values, strict=True))
        self.suffixes = (".nii.gz", ".nii", ".nrrd", ".mha") if self._plan.volumes else pictures.SUFFIXES
        structures = dict(list(self._classes.items())[1:])
        self.offer = {
            "type": "segmentation",
            "dimension": 3 if self._plan.volumes else 2,
            "description": f"Segments {', '.join(structures)}",
            "labels": structures,
            "label_colors": viewer_colours(structures),
        }

    def _file(self, scratch: Path) -> Path:
        return scratch.with_suffix(".nii.gz" if self._plan.volumes else ".png")

    def require_readable(self, image: Path) -> None:
        open_source([image], self._plan).read_for(self._plan)

    def predict(self, model_dir: Path, image: Path, scratch: Path) -> tuple[Path, Cells]:
        mask = (segmenter := _segmenter(model_dir)).segment(image)
        mask.save(file := self._file(scratch))
        names = {"label_names": self.offer["labels"], "label_colors": self.offer["label_colors"]}
        return file, {"model": segmenter.model_hash, **names, "confidence": mask.confidence, **asdict(mask.sizes)}

    def uncertainty(self, model_dir: Path, image: Path) -> float:
        return 1 - fmean(_segmenter(model_dir, mirrors=1).segment(image).confidence.values() or [0])

    def accepted_label(self, image: Path, label: Path, info: Cells, scratch: Path) -> Path:
        source = open_source([image], self._plan)
        stored, segments = source.read_label(label)
        numbers = model_numbering(self._classes).apply(stored, segments or viewer_segments(info), Path("The label"))
        if not numbers.any() and self._plan.always:
            raise InputError("The label has nothing drawn. Draw it, or go on to the next case.")
        source.save_like(self._plan.as_label_values(numbers), file := self._file(scratch))
        return file

    def rows(self, image: Path, label: Path) -> list[Cells]:
        """Every class was on offer, so one that a label lacks is absent."""
        return [{"image": image, "label": label, "structures": ";".join(self.classes)}]
