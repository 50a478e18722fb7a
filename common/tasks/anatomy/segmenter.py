"""Segmenting and measuring arrays and files of any anatomy."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import nibabel as nib
import numpy as np

from ...errors import InputError
from ...io.files import loose_case
from ...io.volumes import Volume
from ...task import ImageSource, LoadedModel
from .inferer import Segmented, WindowInferer
from .measuring import Sizes
from .plan import Plan
from .reading.images import PictureSource, Source, open_source, source_of
from .reading.labelled import Scan
from .reading.pictures import PictureArray
from .task import Anatomy

_ARRAY = Path("the array")


@dataclass(frozen=True)
class AnatomyMask:
    _source: Source = field(repr=False)
    _values: np.ndarray = field(repr=False)
    sizes: Sizes
    confidence: dict[str, float]
    """For each class in the mask, the Dice that the model's own probabilities lead it to expect."""

    @property
    def labels(self) -> np.ndarray:
        """In the image's own shape and axis order, with the first site's label values."""
        return self._source.as_stored(self._values)

    def save(self, path: str | Path) -> None:
        """As NIfTI, or as PNG for a picture. It replaces only a result of this product that nobody has changed."""
        endings = (".png",) if isinstance(self._source, PictureSource) else (".nii.gz", ".nii")
        if not str(path).endswith(endings):
            raise InputError(f"{path} has the wrong ending for this mask. End it with {' or '.join(endings)}.")
        if Path(path).resolve() == self._source.path.resolve():
            raise InputError(f"{path} is the image itself, which is never overwritten. Choose another name.")
        self._source.save_like(self._values, Path(path))


def _array_source(image: np.ndarray, affine: np.ndarray | None, plan: Plan) -> Source:
    axes = 3 if plan.volumes else 2
    if image.ndim not in (axes, axes + 1) or image.dtype.kind not in "uif":
        raise InputError(
            f"The array holds {image.dtype} in the shape {image.shape}. Give {axes} axes, then any channels."
        )
    if not plan.volumes:
        return PictureSource([PictureArray(_ARRAY, image)])
    if affine is None or np.shape(affine) != (4, 4):
        raise InputError("A volume's array needs its 4 x 4 affine, as nibabel gives it, for its spacing and its sides.")
    return source_of([Volume(_ARRAY, nib.Nifti1Image(np.asarray(image, np.float32), np.asarray(affine)))], plan)


class AnatomySegmenter(LoadedModel):
    """Gives the same masks as the `inference` of `segmentation-incremental`.

    An image is a file, the folder of one DICOM series, a list of those with one for each channel, or an array with any
    channels on its last axis.

    Args:
        device: by default the GPU, where there is one.
        mirrors: how many mirrored views to average at most.
    """

    def __init__(
        self, model_dir: str | Path, *, device: str | None = None, precision: str = "auto", mirrors: int = 4
    ) -> None:
        super().__init__(task := Anatomy(), model_dir, device, precision)
        self._inferer = WindowInferer(self._preprocessing, mirrors)
        self.classes: dict[str, int] = dict(zip(task.classes, self._preprocessing.label_values, strict=True))
        """Each one's value in a mask, by its name."""

    def segment(self, image: ImageSource | Sequence[str | Path], *, affine: np.ndarray | None = None) -> AnatomyMask:
        plan, names = self._preprocessing, list(self.classes)
        if isinstance(image, np.ndarray):
            source = _array_source(image, affine, plan)
        elif affine is not None:
            raise InputError(f"{image} has a geometry of its own. Give affine only with an array.")
        else:
            paths = [image] if isinstance(image, str | Path) else image
            source = open_source([Path(path).expanduser() for path in paths], plan)
        scan = Scan.of(loose_case(_ARRAY, Path(), ""), source, plan)
        with self._predicting() as network:
            found: Segmented = self._inferer(scan.to(self._hardware.device), network)
        confidence = {names[number]: value for number, value in found.confidence.items()}
        return AnatomyMask(
            source, plan.as_label_values(found.mask.numpy()), Sizes.of(source, found, names, plan), confidence
        )
