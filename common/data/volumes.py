"""Short-axis volumes: reading them in one axis order, and writing results back on their own grid."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

import nibabel as nib
import numpy as np

from ..errors import InputError, reading
from . import itk_volumes
from .atomic import replacing

SUFFIXES = (".nii.gz", ".nii", *itk_volumes.SUFFIXES)
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
MAX_VOXELS = 500_000_000
MAX_FRAMES = 1000
MAX_SLICES = 1000
MAX_WIDTH_MM = 1500

_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}
_GRID_TOLERANCE_VOXELS = 0.1
_LEAST_PIXEL_MM = 0.1


def stem(path: Path) -> str:
    return next((path.name[: -len(suffix)] for suffix in SUFFIXES if path.name.lower().endswith(suffix)), path.stem)


def stem_path(cell: str) -> str:
    """A table's relative path without its ending."""
    path = Path(cell.replace("\\", "/"))
    return (path.parent / stem(path)).as_posix()


def require_size(path: Path, shape: tuple[int, ...]) -> None:
    if np.prod(shape, dtype=float) > MAX_VOXELS:
        raise InputError(f"{path} has the shape {shape}, over the limit of {MAX_VOXELS:,} voxels. Crop it.")


@dataclass
class Volume:
    """A 3-D image or a 4-D cine. Its header is checked at once; its voxels are decoded on demand."""

    path: Path
    nifti: nib.Nifti1Image

    def __post_init__(self) -> None:
        shape = self.nifti.shape
        if len(shape) < 2 or 0 in shape or sum(n > 1 for n in shape[3:]) > 1:
            raise InputError(f"{self.path} has the shape {shape}. Give a 3-D volume or a 4-D cine.")
        require_size(self.path, shape)
        self.shape: tuple[int, ...] = (*shape, 1)[:3]
        self.frame_count = int(np.prod(shape[3:]))
        self.notes: list[str] = []
        """How the file was read."""
        self.flags: list[str] = []
        """What makes its measurements doubtful."""
        self._stored_spacing = self._find_spacing()
        slice_axis = self._find_slice_axis()
        self.axes = (slice_axis, *(axis for axis in range(3) if axis != slice_axis))
        """The stored axes that are slices, rows and columns."""
        self._require_cardiac_scale()
        if (self._stored_spacing == 1).all():
            self.flags.append("the header says 1 mm in every direction, so its spacing was probably lost")

    @classmethod
    def open(cls, path: Path) -> "Volume":
        with reading(path, "a volume"):
            if path.suffix.lower() in itk_volumes.SUFFIXES:
                file = itk_volumes.ItkFile(path)
                return cls(path, nib.Nifti1Image(file, LPS_TO_RAS @ file.affine_lps))  # type: ignore[arg-type]
            return cls(path, nib.load(path))  # type: ignore[arg-type]

    @property
    def spacing(self) -> tuple[float, float, float]:
        """Millimetres between slices, rows and columns."""
        slices, rows, columns = self._stored_spacing[list(self.axes)].tolist()
        return slices, rows, columns

    @property
    def slice_extents_mm(self) -> np.ndarray:
        """How much of the stack each slice stands for."""
        return np.full(self.shape[self.axes[0]], self.spacing[0])

    def time_ms(self, frame: int) -> float | None:
        """Since the first frame, where the header states a unit of time."""
        unit = {"sec": 1000, "msec": 1}.get(self.nifti.header.get_xyzt_units()[1])
        return frame * unit * float(self.nifti.header["pixdim"][4]) if unit else None

    def voxels(self, frame: int | None = None) -> np.ndarray:
        """(frames, slices, rows, columns) as float32. What is not a number takes the least finite value."""
        if frame is not None and not 0 <= frame < self.frame_count:
            raise InputError(f"{self.path} has no frame {frame}: it has {self.frame_count}, counted from 0.")
        with nullcontext() if isinstance(self.nifti.dataobj, np.ndarray) else reading(self.path, "a volume"):
            stored = np.asarray(self.nifti.dataobj).reshape(*self.shape, -1)
            chosen = stored if frame is None else stored[..., [frame]]
            array = np.array(chosen.transpose(3, *self.axes), dtype=np.float32, order="C")
        finite = np.isfinite(array)
        if not finite.all():
            array[~finite] = array[finite].min() if finite.any() else 0
        return array

    def as_stored(self, array: np.ndarray) -> np.ndarray:
        """`array` (frames, slices, rows, columns) in this volume's shape and axis order."""
        stored = array.transpose(np.argsort((3, *self.axes)))
        return stored.reshape(self.nifti.shape) if len(array) == self.frame_count else stored.squeeze(3)

    def save_like(self, array: np.ndarray, path: Path) -> None:
        """Write `array` (frames, slices, rows, columns) with this volume's shape, axis order and header."""
        header = self.nifti.header.copy()
        header.set_data_dtype(array.dtype)
        header["cal_min"] = header["cal_max"] = 0
        with replacing(path) as partial:
            nib.save(type(self.nifti)(self.as_stored(array), None, header), partial)

    def require_grid_of(self, image: "Volume") -> None:
        if self.shape != image.shape:
            difference = f"shapes {self.shape} and {image.shape}"
        elif not np.allclose(self.spacing, image.spacing, rtol=1e-3):
            difference = f"spacings {np.round(self.spacing, 3)} and {np.round(image.spacing, 3)} mm"
        elif (apart := np.abs(self._corners - image._corners).max()) > _GRID_TOLERANCE_VOXELS * min(image.spacing):
            difference = f"corners up to {apart:.1f} mm apart"
        else:
            return
        raise InputError(
            f"{self.path} and {image.path} are on different grids ({difference}). Resample the label onto the image."
        )

    def _require_cardiac_scale(self) -> None:
        width = max(self.shape[axis] * self._stored_spacing[axis] for axis in self.axes[1:])
        sizes = {
            "frames": (self.frame_count, MAX_FRAMES),
            "slices": (self.shape[self.axes[0]], MAX_SLICES),
            "mm of field of view": (width, MAX_WIDTH_MM),
        }
        for unit, (size, limit) in sizes.items():
            if not size <= limit:
                raise InputError(f"{self.path} has {size:.0f} {unit}, over the limit of {limit}. Check its header.")
        if min(self.spacing[1:]) < _LEAST_PIXEL_MM:
            raise InputError(f"{self.path} has pixels of {min(self.spacing[1:]):.2g} mm. Correct its header's units.")

    @cached_property
    def _corners(self) -> np.ndarray:
        axes = self.nifti.affine[:3, :3]
        indices = np.array(list(product(*[(0, n - 1) for n in self.shape])))
        return indices @ (axes / np.linalg.norm(axes, axis=0) * self._stored_spacing).T + self.nifti.affine[:3, 3]

    def _find_spacing(self) -> np.ndarray:
        axes = self.nifti.affine[:3, :3]
        spacing = np.linalg.norm(axes, axis=0)
        if not (np.isfinite(spacing).all() and spacing.all()):
            raise InputError(f"{self.path} has an affine without a voxel size. Repair its header.")
        directions = axes / spacing
        if np.abs(directions.T @ directions - np.eye(3)).max() > 0.02:
            raise InputError(f"{self.path} has a sheared grid. Resample it onto perpendicular axes.")
        pixdim = np.abs(self.nifti.header["pixdim"][1:4]).astype(float)
        # A pixdim of all ones was never filled in.
        if (pixdim > 0).all() and (pixdim != 1).any() and not np.allclose(pixdim, spacing, rtol=1e-3):
            self.notes.append("the affine disagrees with pixdim, so the spacing was taken from pixdim")
            spacing = pixdim
        return spacing * _MILLIMETRES.get(self.nifti.header.get_xyzt_units()[0], 1.0)

    def _find_slice_axis(self) -> int:
        """Short-axis slices are thick and few. Thickness decides; then their number; then the usual order."""
        _, middle, thickest = np.argsort(self._stored_spacing)
        if self._stored_spacing[thickest] > 1.5 * self._stored_spacing[middle]:
            return int(thickest)
        fewest, middle, _ = np.argsort(self.shape)
        return int(fewest) if self.shape[fewest] < 0.75 * self.shape[middle] else 2
