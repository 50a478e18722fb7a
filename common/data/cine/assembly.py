"""A chosen stack of DICOM images as one 4-D volume."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
from pydicom.pixels import pixel_array

from ...errors import InputError, reading
from ..volumes import LPS_TO_RAS, Volume, require_size
from .index import Image
from .stacks import Run, Stack

_EVEN = 0.1  # of the slice spacing


@dataclass
class CineVolume(Volume):
    """Its voxels are (frames, slices, rows, columns), with DICOM's own rows and columns."""

    images: list[list[Image | None]]
    """The source of each frame of each slice; None where there was none and a neighbour stands in."""
    depths_mm: list[float]
    """Where each slice really is; NaN for a missing one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.axes = (2, 1, 0)

    @property
    def slice_extents_mm(self) -> np.ndarray:
        """Each real slice reaches halfway to its neighbours, which bridges gaps by linear interpolation."""
        depths, step = np.array(self.depths_mm), self.spacing[0]
        real = np.isfinite(depths)
        gaps = np.concatenate([[step], np.diff(depths[real]), [step]])
        extents = np.zeros(len(depths))
        extents[real] = (gaps[:-1] + gaps[1:]) / 2
        return extents


def assemble(stack: Stack) -> CineVolume:
    first, flags = stack.runs[0].first, list[str]()
    normal = first.normal / np.linalg.norm(first.normal)
    depths = np.array([run.depth(normal) for run in stack.runs])
    step, places = _regular_grid(depths, flags)
    drift = np.array([run.first.position for run in stack.runs]) - first.position - np.outer(depths - depths[0], normal)
    if np.linalg.norm(drift, axis=1).max() > 2 * min(first.pixel_mm):
        flags.append("the slices are shifted against each other")
    if stack.long_axis_cosine < 0.25:
        flags.append("the slices do not lie in a usual short-axis plane")

    phase_count = Counter(len(run.images) for run in stack.runs).most_common(1)[0][0]
    reference = next(run for run in stack.runs if len(run.images) == phase_count)
    if uneven := [
        str(place + 1) for place, run in zip(places, stack.runs, strict=True) if len(run.images) != phase_count
    ]:
        flags.append(f"slice {', '.join(uneven)} does not have {phase_count} phases; the nearest in time stand in")
    require_size(first.path.parent, (*first.shape, places[-1] + 1, phase_count))
    nearest = [int(np.abs(np.array(places) - place).argmin()) for place in range(places[-1] + 1)]
    phases = [_phases(run, reference) for run in stack.runs]
    pixels = _decoded([image for images in phases for image in images])
    voxels = np.array([[pixels[phases[run][phase]] for run in nearest] for phase in range(phase_count)])

    affine = np.eye(4)
    along_row, along_column = np.reshape(first.orientation, (2, 3))
    axes = [along_row * first.pixel_mm[1], along_column * first.pixel_mm[0], normal * step, first.position]
    affine[:3] = np.column_stack(axes)
    nifti = nib.Nifti1Image(voxels.T, LPS_TO_RAS @ affine)
    nifti.header.set_xyzt_units("mm", None if reference.first.trigger_ms is None else "msec")
    if reference.first.trigger_ms is not None:
        nifti.header["pixdim"][4] = np.median(np.diff([image.trigger_ms or 0 for image in reference.images]))
    real = [place in places for place in range(len(nearest))]
    volume = CineVolume(
        first.path.parent,
        nifti,
        [
            [phases[run][phase] if there else None for run, there in zip(nearest, real, strict=True)]
            for phase in range(phase_count)
        ],
        [float(depths[run]) if there else np.nan for run, there in zip(nearest, real, strict=True)],
    )
    volume.notes += stack.notes
    volume.flags += flags
    return volume


def _regular_grid(depths: np.ndarray, flags: list[str]) -> tuple[float, list[int]]:
    """The spacing, and each slice's place on it. The header's own thickness and spacing are often wrong."""
    gaps = np.diff(depths)
    multiples = gaps / np.sort(gaps)[(len(gaps) - 1) // 2]
    if np.abs(multiples - multiples.round()).max() > _EVEN or multiples.min() < 1 - _EVEN:
        flags.append("the slices are unevenly spaced")
        return float(gaps.mean()), list(range(len(depths)))
    places = [0, *np.cumsum(multiples.round()).astype(int).tolist()]
    if missing := places[-1] + 1 - len(places):
        flags.append(f"missing slices: {missing}, bridged from their neighbours")
    return float(gaps.sum() / places[-1]), places


def _phases(run: Run, reference: Run) -> list[Image]:
    """As many images as `reference` has, each the nearest in time."""
    if len(run.images) == len(reference.images):
        return list(run.images)
    own, wanted = (np.array([image.trigger_ms for image in each.images], dtype=float) for each in (run, reference))
    if np.isnan([*own, *wanted]).any():
        own, wanted = np.linspace(0, 1, len(own)), np.linspace(0, 1, len(wanted))
    return [run.images[int(np.abs(own - moment).argmin())] for moment in wanted]


def _decoded(images: list[Image]) -> dict[Image, np.ndarray]:
    def path_of(image: Image) -> Path:
        return image.path

    pixels = {}
    for path, in_file in groupby(sorted(images, key=path_of), key=path_of):
        with reading(path, "a DICOM image"):
            stored = pixel_array(pydicom.dcmread(path, force=True))
        for image in in_file:
            picture = stored if image.frame is None else stored[image.frame]
            if picture.shape != image.shape:
                raise InputError(f"{path} does not hold the picture that its header describes. Export it again.")
            slope, intercept = image.rescale
            pixels[image] = (
                picture if (slope, intercept) == (1, 0) else (picture * slope + intercept).astype(np.float32)
            )
    return pixels
