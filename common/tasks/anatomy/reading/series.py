"""DICOM series as volumes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os.path import commonpath
from pathlib import Path

import numpy as np

from .... import log
from ....errors import InputError
from ....io.dicom_stacks.index import DicomIndex, DicomStudy, Image, index_dicom
from ....io.dicom_stacks.planes import Plane
from ....io.dicom_stacks.stack import decoded, nifti_on
from ....io.files import files_under
from ....io.volumes import Volume, require_size

_MODALITIES = ("CT", "MR", "PT")
_LEAST_SLICES = 3
_EVEN = 0.1  # of the slice spacing
_PARALLEL = np.cos(np.radians(1))


@dataclass
class SeriesVolume(Volume):
    images: Sequence[Sequence[Image]]
    planes: Sequence[Plane]
    """These two are as in `DicomVolume`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.axes = (2, 1, 0)


class _Undecoded:
    """Stands for the voxels until they are needed, so that a series' size is known first."""

    def __init__(self, images: Sequence[Image]) -> None:
        self._images, self.dtype = list(images), np.dtype(np.float32)
        self.shape, self.ndim = (*images[0].plane.shape[::-1], len(images)), 3

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        pixels = decoded(self._images)
        return np.array([pixels[image] for image in self._images], np.float32).T


@dataclass(frozen=True)
class DicomSeries:
    study: DicomStudy
    images: Sequence[Image]

    @property
    def location(self) -> Path:
        """The folder, or the one file, that holds it."""
        return Path(commonpath({image.path for image in self.images}))

    def __str__(self) -> str:
        return f"{self.images[0].series} in {self.location}"

    def volume(self) -> SeriesVolume:
        if self.study.unreadable:
            raise InputError(
                f"{self.study.unreadable[0]} cannot be read, and may be a slice of {self}. Export it again."
            )
        normal = self.images[0].plane.normal
        images = sorted(self.images, key=lambda image: normal @ image.plane.position)
        first, gaps = images[0].plane, np.diff([normal @ image.plane.position for image in images])
        if gaps.min() < 0.01:
            raise InputError(f"{self} has several images at one place, such as phases or echoes. Export one volume.")
        if np.ptp(gaps) > _EVEN * gaps.mean():
            spread = f"{gaps.min():.3g} to {gaps.max():.3g} mm apart"
            raise InputError(f"The slices of {self} are {spread}, so some are probably missing. Export it again.")
        if not all(first.matches(image.plane, 0.5) for image in images):
            raise InputError(
                f"The slices of {self} are tilted or on different grids. Resample it, and save it as NIfTI."
            )
        require_size(self.location, (*first.shape, len(images)))
        nifti = nifti_on(first, float(gaps.mean()), _Undecoded(images))
        nifti.header.set_xyzt_units("mm")
        return SeriesVolume(self.location, nifti, [images], [image.plane for image in images])


def series_among(paths: Iterable[Path], unreadable: Mapping[Path, str]) -> tuple[list[DicomSeries], DicomIndex]:
    """Each stack of parallel slices, without the localisers."""
    index, found = index_dicom(paths, unreadable, _MODALITIES), []
    for study in index.studies.values():
        by_series: dict[object, list[Image]] = {}
        for image in study.images:
            by_series.setdefault(image.series, []).append(image)
        for series, images in by_series.items():
            # Scanners often put one picture of the planned slices into the series.
            usual = images[len(images) // 2].plane.normal
            stacks = (
                [i for i in images if abs(i.plane.normal @ n) > _PARALLEL] for n in (usual, images[0].plane.normal)
            )
            if len(stack := max(stacks, key=len)) >= max(_LEAST_SLICES, len(images) - 1):
                found.append(DicomSeries(study, stack))
            else:
                study.passed_over[f"{series}: no stack of parallel slices"] += len(images)
        for reason in study.passed_over:
            log.info("Passed over in %s: %s", study.patient or study.uid, reason)
    return found, index


def series_in(path: Path) -> SeriesVolume:
    """The one series in a folder or a file."""
    found, index = series_among(files_under(path), {})
    if not found and index.unreadable:
        raise InputError(next(iter(index.unreadable.values())))
    if len(found) != 1:
        raise InputError(
            f"{path} holds {len(found)} DICOM series of CT, MR or PET slices. Give one series or one image."
        )
    return found[0].volume()
