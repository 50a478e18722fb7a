"""For pipelines: load a model folder once, then segment, measure or grade. See docs/pipelines.md."""

from .errors import InputError
from .tasks.anatomy.measuring import Sizes
from .tasks.anatomy.segmenter import AnatomyMask, AnatomySegmenter
from .tasks.breast.grader import DensityGrader, Grade
from .tasks.cardiac.segmenter import Mask, Measurements, Segmenter

__all__ = [
    "AnatomyMask",
    "AnatomySegmenter",
    "DensityGrader",
    "Grade",
    "InputError",
    "Mask",
    "Measurements",
    "Segmenter",
    "Sizes",
]
