"""Pictures and volumes as (channels, slices, rows, columns), in one orientation however they are stored."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import ClassVar

import nibabel as nib
import numpy as np
import psutil

from ....errors import InputError, reading
from ....flags import Flag
from ....io.slicer_segments import is_segmentation, on_grid, read_segments
from ....io.volumes import Volume, is_volume
from ...segmentation.resampling import Shape
from ..flags import Fault
from ..plan import Plan
from .pictures import PictureFile, is_picture
from .series import SeriesVolume, series_in

type Segments = dict[int, str]
"""The name that a label file itself gives to each value."""

_THICK = 1.5
_MEMORY_SHARE = 0.2
"""Of the machine's, for one image. A few are read ahead."""
_LEAST_HOUNSFIELD = -20


class Source(ABC):
    """One image, from a file for each channel or one for all. Only the headers have been read."""

    path: Path
    shape: Shape
    spacing: tuple[float, float, float]
    faults: Sequence[Flag] = ()
    series: SeriesVolume | None = None
    mask_ending: ClassVar[str]

    @abstractmethod
    def _channels(self, grey: bool) -> np.ndarray: ...

    @abstractmethod
    def read_label(self, path: Path) -> tuple[np.ndarray, Segments]:
        """The stored values of a label map on this image's grid."""

    @abstractmethod
    def as_stored(self, array: np.ndarray) -> np.ndarray:
        """`array` (slices, rows, columns) in the file's own shape and orientation."""

    @abstractmethod
    def save_like(self, values: np.ndarray, path: Path) -> None: ...

    def require_memory(self, plan: Plan) -> None:
        """From the header, before anything is decoded."""
        own, planned = math.prod(self.shape), math.prod(plan.shape_for(self.shape, self.spacing))
        needed = 8 * (own * (plan.channels + 2) + planned * (plan.in_channels + 2 * len(plan.label_values)))
        if needed > (room := _MEMORY_SHARE * psutil.virtual_memory().total):
            raise InputError(
                f"{self.path} is too large for memory: its {' x '.join(map(str, self.shape))} voxels need about "
                f"{needed / 1e9:.1f} GB, and one image may take {room / 1e9:.1f} GB here. "
                "Crop it, or check its voxel size."
            )

    def read(self, grey: bool = False) -> np.ndarray:
        channels = self._channels(grey)
        if (channels == channels[:, :1, :1, :1]).all():
            raise InputError(f"{self.path} is blank: every voxel has one value. Replace it, or delete its row.")
        return channels

    def require_fit(self, plan: Plan) -> None:
        """As far as the header shows."""
        if isinstance(self, VolumeSource) != plan.volumes:
            kinds = ("a picture", "volumes") if plan.volumes else ("a volume", "pictures")
            raise InputError("{} is {}, and the model takes {}. Start another model.".format(self.path, *kinds))
        self.require_memory(plan)

    def read_for(self, plan: Plan) -> np.ndarray:
        """It refuses an image of another kind than the plan's."""
        self.require_fit(plan)
        if len(channels := self.read(plan.grey)) != plan.channels:
            raise InputError(
                f"{self.path} has {len(channels)} channels, and the model takes {plan.channels}. "
                "Give it the channels of the first site, in their order."
            )
        if any(not is_hounsfield(channels[number]) for number in plan.hounsfield):
            raise InputError(f"{self.path} is not in Hounsfield units, and the model takes CT. Export its own values.")
        return channels


def is_hounsfield(channel: np.ndarray) -> bool:
    """Fat and air are well below 0, which no magnitude image or standardised one is."""
    return bool(channel.min() < _LEAST_HOUNSFIELD)


class PictureSource(Source):
    mask_ending = "_seg.png"

    def __init__(self, files: Sequence[PictureFile]) -> None:
        self.files, self.path, self.shape, self.spacing = files, files[0].path, files[0].shape, (1.0, 1.0, 1.0)
        for file in files[1:]:
            self._require_grid(file)

    def _require_grid(self, other: PictureFile) -> None:
        if other.shape != self.shape:
            sizes = " and ".join("{2} x {1}".format(*shape) for shape in (other.shape, self.shape))
            raise InputError(f"{other.path} and {self.path} have different sizes ({sizes}). Save them alike.")
        if other.orientation != self.files[0].orientation:
            raise InputError(
                f"Viewers turn {other.path} and {self.path} differently (EXIF). Save both as they are shown."
            )

    def _channels(self, grey: bool) -> np.ndarray:
        return np.concatenate([file.pixels(grey) for file in self.files])[:, None]

    def read_label(self, path: Path) -> tuple[np.ndarray, Segments]:
        self._require_grid(file := PictureFile(path))
        return file.label_values()[None], {}

    def as_stored(self, array: np.ndarray) -> np.ndarray:
        return array[0]

    def save_like(self, values: np.ndarray, path: Path) -> None:
        self.files[0].save_like(values[0], path)


class VolumeSource(Source):
    """Its axes run towards the feet, the back and the patient's left, as radiologists view them.

    Args:
        slice_axis: as in `Plan`. With `own_slices`, a volume with thick slices keeps those instead.
    """

    mask_ending = "_seg.nii.gz"

    def __init__(self, files: Sequence[Volume], slice_axis: int = 2, own_slices: bool = True) -> None:
        self.file, self.path = files[0], files[0].path
        self.series = self.file if isinstance(self.file, SeriesVolume) else None
        self._orientation = nib.io_orientation(self.file.affine_mm)
        anatomical, sizes = self._orientation[:, 0].astype(int).tolist(), nib.affines.voxel_sizes(self.file.affine_mm)
        sizes = np.where(np.equal(self.file.shape, 1), np.inf, sizes)
        thick = sizes.max() > _THICK * np.median(sizes)
        self.slice_axis = anatomical[sizes.argmax()] if thick and own_slices else slice_axis
        order = (self.slice_axis, *(axis for axis in (2, 1, 0) if axis != self.slice_axis))
        self._axes = tuple(anatomical.index(axis) for axis in order)
        self._flips = tuple(place - 3 for place, axis in enumerate(self._axes) if self._orientation[axis, 1] > 0)
        self._turned = [self._aligned(file) for file in files]
        self.shape, self.spacing = tuple(self.file.shape[axis] for axis in self._axes), self._turned[0].spacing
        self.faults = [Fault.VOXEL_SIZES(*self.file.stated_spacings)] if self.file.stated_spacings else []
        header = self.file.nifti.header
        if self.spacing == (1, 1, 1) and not (header["qform_code"] or header["sform_code"]):
            self.faults = [Fault.SPACING_LOST()]

    def _aligned(self, file: Volume) -> Volume:
        """The file with this image's axes. Converters store one grid in different orders."""
        if not np.array_equal(own := nib.io_orientation(file.affine_mm), self._orientation):
            with reading(file.path, "a volume"):
                voxels = file.as_stored(file.voxels()).reshape(*file.shape, -1)
                turn = nib.orientations.ornt_transform(own, self._orientation)
                file = Volume(file.path, nib.Nifti1Image(voxels, file.affine_mm).as_reoriented(turn))
        (file := copy(file)).axes = self.file.axes
        file.require_grid_of(self.file)
        file.axes = self._axes
        return file

    def _channels(self, grey: bool) -> np.ndarray:
        return np.concatenate([np.flip(file.voxels(), self._flips) for file in self._turned])

    def read_label(self, path: Path) -> tuple[np.ndarray, Segments]:
        if is_segmentation(file := Volume.open(path)):
            layers, segments = read_segments(file)
            drawn = np.zeros(file.shape, np.float32)
            for number, (_, layer, value) in enumerate(segments, start=1):
                drawn[layers[..., layer] == value] = number
            names = {number: name for number, (name, *_) in enumerate(segments, start=1)}
            return self.oriented(on_grid(drawn, file, self.file)), names
        if file.frame_count > 1:
            raise InputError(
                f"{path} has {file.frame_count} channels. Save one label map, with a value for each class."
            )
        return np.flip(self._aligned(file).voxels()[0], self._flips), {}

    def oriented(self, stored: np.ndarray) -> np.ndarray:
        """Undo `as_stored`."""
        return np.flip(stored.transpose(self._axes), self._flips)

    def as_stored(self, array: np.ndarray) -> np.ndarray:
        return self._turned[0].as_stored(np.flip(array, self._flips)[None])

    def save_like(self, values: np.ndarray, path: Path) -> None:
        self._turned[0].save_like(np.flip(values, self._flips)[None], path)


def source_of(files: Sequence[Volume], plan: Plan) -> VolumeSource:
    return VolumeSource(files, plan.slice_axis, own_slices=plan.dimensions == 2)


def open_source(paths: Sequence[Path], plan: Plan) -> Source:
    """Each path is a picture, a volume, or the folder or file of one DICOM series."""
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist. Correct the path, or restore the file.")
    if all(map(is_picture, paths)):
        return PictureSource([PictureFile(path) for path in paths])
    return source_of([Volume.open(path) if is_volume(path) else series_in(path) for path in paths], plan)
