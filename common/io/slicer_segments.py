"""3D Slicer's segmentations (.seg.nrrd), which are cropped to what was drawn and may have layers."""

import re

import nibabel as nib
import numpy as np

from ..errors import InputError, reading
from .itk_volumes import ItkFile
from .volumes import Volume

_GRID_TOLERANCE_VOXELS = 0.1


def _segments(file: Volume) -> list[dict[str, str]]:
    if not isinstance(header := file.nifti.dataobj, ItkFile):
        return []
    segments: dict[str, dict[str, str]] = {}
    for key, value in header.segment_fields.items():
        if named := re.fullmatch(r"Segment(\d+)_(\w+)", key):
            # Before Slicer 4.11, each segment had a layer of its own.
            segments.setdefault(named[1], {"Layer": named[1], "LabelValue": "1", "Name": ""})[named[2]] = value
    return list(segments.values())


def is_segmentation(file: Volume) -> bool:
    return bool(_segments(file))


def read_segments(file: Volume) -> tuple[np.ndarray, list[tuple[str, int, int]]]:
    """The layers along a last axis, and each segment's name, layer and value."""
    with reading(file.path, "a Slicer segmentation"):
        layers = np.asarray(file.nifti.dataobj).reshape(*file.shape, -1)
        found = [(each["Name"], int(each["Layer"]), int(each["LabelValue"])) for each in _segments(file)]
        return layers, [(name, range(layers.shape[-1])[layer], value) for name, layer, value in found]


def on_grid(label: np.ndarray, file: Volume, image: Volume) -> np.ndarray:
    """`label`, which lies on `file`, in the shape and stored axis order of `image`."""
    to_image = np.linalg.inv(image.affine_mm) @ file.affine_mm
    drawn = np.argwhere(label)
    exact = nib.affines.apply_affine(to_image, drawn)
    places = exact.round().astype(int)
    same_voxels = abs(abs(np.linalg.det(to_image)) - 1) < 0.01 and (abs(exact - places) < _GRID_TOLERANCE_VOXELS).all()
    if not (same_voxels and (places >= 0).all() and (places < image.shape).all()):
        raise InputError(f"{file.path} and {image.path} are on different grids. Make that Slicer's source geometry.")
    whole = np.zeros(image.shape, label.dtype)
    whole[*places.T] = label[*drawn.T]
    return whole
