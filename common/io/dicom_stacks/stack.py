"""From the images of a stack to voxels."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

import nibabel as nib
import numpy as np
from pydicom.pixels import pixel_array

from ...errors import InputError, reading
from ..dicom import read_file
from ..volumes import LPS_TO_RAS
from .index import Image
from .planes import Plane


class DicomVolume(Protocol):
    """Its voxels are (frames, slices, rows, columns), with DICOM's own rows and columns."""

    @property
    def images(self) -> Sequence[Sequence[Image | None]]:
        """The source of each frame of each slice."""

    @property
    def planes(self) -> Sequence[Plane]: ...

    @property
    def spacing(self) -> tuple[float, float, float]: ...


def nifti_on(first: Plane, step_mm: float, voxels: Any) -> nib.Nifti1Image:
    """`voxels` begin with columns, rows and slices. The slices follow `first` along its normal."""
    affine = np.eye(4)
    along_row, along_column = np.reshape(first.orientation, (2, 3))
    axes = [along_row * first.pixel_mm[1], along_column * first.pixel_mm[0], first.normal * step_mm, first.position]
    affine[:3] = np.column_stack(axes)
    return nib.Nifti1Image(voxels, LPS_TO_RAS @ affine)


def decoded(images: list[Image]) -> dict[Image, np.ndarray]:
    def path_of(image: Image) -> Path:
        return image.path

    pixels = {}
    for path, in_file in groupby(sorted(images, key=path_of), key=path_of):
        with reading(path, "a DICOM image"):
            stored = pixel_array(read_file(path))
        for image in in_file:
            picture = stored if image.frame is None else stored[image.frame]
            if picture.shape != image.plane.shape:
                raise InputError(f"{path} does not hold the picture that its header describes. Export it again.")
            slope, intercept = image.rescale
            pixels[image] = picture if image.rescale == (1, 0) else (picture * slope + intercept).astype(np.float32)
    return pixels
