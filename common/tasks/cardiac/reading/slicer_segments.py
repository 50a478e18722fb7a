"""A heart's label map from a segmentation of 3D Slicer's."""

import numpy as np

from .... import log
from ....errors import InputError
from ....io.slicer_segments import on_grid, read_segments
from ....io.volumes import Volume
from .structure_names import StructureNames, painted


def read_segmentation(file: Volume, image: Volume) -> tuple[np.ndarray, bool]:
    """The label map as (1, slices, rows, columns) of `image`, and whether its names gave it the standard numbering."""
    (layers, segments), names, masks = read_segments(file), StructureNames(), dict[str, np.ndarray]()
    for name, layer, value in segments:
        if kind := names.kind(name):
            masks[kind] = masks.get(kind, False) | (layers[..., layer] == value)
    if not masks and layers.shape[-1] > 1:
        raise InputError(f"{file.path} has layers, and no segment called LV, myocardium or RV. Name them in Slicer.")
    if masks and names.left_out:
        log.warning("%s: left out the segments %s", file.path, ", ".join(map(repr, names.left_out)))
    label = on_grid(painted(masks, file.shape) if masks else layers[..., 0], file, image)
    return label.transpose(image.axes)[None], bool(masks)
