"""A chosen stack of DICOM images as one 4-D volume."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .....flags import Flag
from .....io.dicom_stacks.index import Image
from .....io.dicom_stacks.planes import Plane
from .....io.dicom_stacks.stack import decoded, nifti_on
from .....io.volumes import require_size
from ...flags import Doubt
from ..short_axis import ShortAxis
from . import completeness
from .stacks import Run, Stack

_EVEN = 0.1  # of the slice spacing
_SAME_GRID_PIXELS = 2


@dataclass
class CineVolume(ShortAxis):
    """Its voxels are (frames, slices, rows, columns), with DICOM's own rows and columns."""

    images: list[list[Image | None]]
    """The source of each frame of each slice; None where there was none and a neighbour stands in."""
    depths_mm: list[float]
    """Where each slice really is; NaN for a missing one."""
    planes: list[Plane]
    """Each slice's grid here. It is its images' own, unless those had to be resampled."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.axes = (2, 1, 0)

    def source_of(self, frame: int, place: int) -> str:
        image = self.images[frame][place]
        return image.path.name if image and image.frame is None else super().source_of(frame, place)

    @property
    def slice_extents_mm(self) -> np.ndarray:
        """Each real slice reaches halfway to its neighbours, however unevenly they are spaced."""
        depths, step = np.array(self.depths_mm), self.spacing[0]
        real = np.isfinite(depths)
        gaps = np.concatenate([[step], np.diff(depths[real]), [step]])
        extents = np.zeros(len(depths))
        extents[real] = (gaps[:-1] + gaps[1:]) / 2
        return extents


def assemble(stack: Stack, unreadable: Sequence[Path] = ()) -> CineVolume:
    """`unreadable` are files that may have belonged to it."""
    own = [run.first.plane for run in stack.runs]
    usual = max(own, key=lambda plane: sum(plane.matches(other, _SAME_GRID_PIXELS) for other in own))
    if usual.height_of(own[-1].position) < usual.height_of(own[0].position):
        stack.runs, own = stack.runs[::-1], own[::-1]
    planes = [plane if usual.matches(plane, _SAME_GRID_PIXELS) else usual.at_depth_of(plane.position) for plane in own]
    first, normal, flags = planes[0], planes[0].normal, list[Flag]()
    depths = np.array([normal @ plane.position for plane in planes])
    step, places = _regular_grid(depths, flags)
    if stack.long_axis_cosine < 0.25:
        flags.append(Doubt.UNUSUAL_PLANE())

    phase_count = Counter(len(run.images) for run in stack.runs).most_common(1)[0][0]
    reference = next(run for run in stack.runs if len(run.images) == phase_count)
    folder = reference.first.path.parent
    require_size(folder, (*first.shape, places[-1] + 1, phase_count))
    nearest = [int(np.abs(np.array(places) - place).argmin()) for place in range(places[-1] + 1)]
    phases = [_phases(run, reference) for run in stack.runs]
    pixels = decoded([image for images in phases for image in images])
    for images, plane in zip(phases, planes, strict=True):
        for image in (image for image in set(images) if not plane.matches(image.plane, _SAME_GRID_PIXELS)):
            picture = pixels[image].astype(np.float32)
            pixels[image] = image.plane.resampled(picture, plane, order=5).clip(min(0.0, float(picture.min())))
    voxels = np.array([[pixels[phases[run][phase]] for run in nearest] for phase in range(phase_count)])

    nifti = nifti_on(first, step, voxels.T)
    nifti.header.set_xyzt_units("mm", None if reference.first.trigger_ms is None else "msec")
    if reference.first.trigger_ms is not None:
        nifti.header["pixdim"][4] = np.median(np.diff([image.trigger_ms or 0 for image in reference.images]))
    real = [place in places for place in range(len(nearest))]
    runs = [run if there else None for run, there in zip(nearest, real, strict=True)]
    sources = [[None if run is None else phases[run][phase] for run in runs] for phase in range(phase_count)]
    real_depths = [np.nan if run is None else float(depths[run]) for run in runs]
    volume = CineVolume(folder, nifti, sources, real_depths, [planes[run] for run in nearest])
    volume.notes += stack.notes
    if moved := [place + 1 for place, one, other in zip(places, own, planes, strict=True) if one != other]:
        volume.notes.append(f"slice {completeness.some_of(moved)} had another grid, and was resampled")
    missing = completeness.missing_images(stack, depths)
    volume.lost_ends = completeness.lost_ends(stack, depths, unreadable)
    if unreadable:
        named = f" ({completeness.some_of(path.name for path in unreadable)} cannot be read)"
        missing = [fault.reworded(fault + named) for fault in missing]
        volume.lost_ends = {end: reason + named for end, reason in volume.lost_ends.items()}
    if not missing and any(len(run.images) != phase_count for run in stack.runs):
        flags.append(Doubt.UNEVEN_PHASES(phase_count))
    volume.faults += missing
    volume.flags += flags
    return volume


def _regular_grid(depths: np.ndarray, flags: list[Flag]) -> tuple[float, list[int]]:
    """The spacing, and each slice's place on it. The header's own thickness and spacing are often wrong."""
    gaps = np.diff(depths)
    multiples = gaps / np.sort(gaps)[(len(gaps) - 1) // 2]
    if np.abs(multiples - multiples.round()).max() > _EVEN or multiples.min() < 1 - _EVEN:
        flags.append(Doubt.UNEVEN_SLICES())
        return float(gaps.mean()), list(range(len(depths)))
    places = [0, *np.cumsum(multiples.round()).astype(int).tolist()]
    return float(gaps.sum() / places[-1]), places


def _phases(run: Run, reference: Run) -> list[Image]:
    """As many images as `reference` has, each the nearest in time."""
    if len(run.images) == len(reference.images):
        return list(run.images)
    own, wanted = (np.array([image.trigger_ms for image in each.images], dtype=float) for each in (run, reference))
    if np.isnan([*own, *wanted]).any():
        own, wanted = np.linspace(0, 1, len(own)), np.linspace(0, 1, len(wanted))
    return [run.images[int(np.abs(own - moment).argmin())] for moment in wanted]
