"""Drawn sites to try the bundle on: colour pictures of a disc with a cup, and small volumes of two adjoining balls."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
from PIL import Image
from scipy import ndimage

from ...io.phantom_tables import phantom_splits, write_phantom_table

type Drawn = tuple[np.ndarray, np.ndarray]
"""An image and its label map. A picture is of bytes, with any colours last."""

CAMERAS = {
    "orange": ((150, 60, 20), (220, 130, 60), (250, 210, 130)),
    "green": ((70, 90, 50), (110, 150, 90), (150, 210, 170)),
    "dark-cup": ((60, 60, 90), (190, 180, 200), (120, 110, 150)),
}
"""The colours of the background, the rim and the cup."""
SCANNERS = {"bright": (0.2, 0.6, 0.9), "faint": (0.4, 0.55, 0.7), "swapped": (0.2, 0.9, 0.6)}


def texture(random: np.random.Generator, shape: tuple[int, ...], grain: float = 3) -> np.ndarray:
    """Smooth noise with a deviation of 1."""
    field = ndimage.gaussian_filter(random.normal(size=shape), grain)
    return field / field.std()


def ball(shape: tuple[int, ...], centre: Iterable[float], radius: float) -> np.ndarray:
    offsets = (axis - middle for axis, middle in zip(np.indices(shape, sparse=True), centre, strict=True))
    return np.less(sum(offset**2 for offset in offsets), radius**2)


def draw_disc(random: np.random.Generator, camera: str = "orange", side: int = 64) -> Drawn:
    shape, centre, radius = (side, side), side * random.uniform(0.4, 0.6, 2), side * random.uniform(0.2, 0.28)
    cup = ball(shape, centre + radius * random.uniform(-0.1, 0.1, 2), radius * random.uniform(0.4, 0.65))
    label = ball(shape, centre, radius).astype(np.uint8) + cup
    image = np.array(CAMERAS[camera])[label] * (1 + 0.06 * texture(random, shape)[..., None])
    return (image + random.normal(0, 5, image.shape)).clip(0, 255).astype(np.uint8), label


def draw_balls(random: np.random.Generator, scanner: str = "bright", side: int = 24) -> Drawn:
    shape, centre, radius = (side,) * 3, side * random.uniform(0.45, 0.55, 3), side * random.uniform(0.17, 0.22)
    apart = 0.8 * radius * (direction := random.normal(size=3)) / np.linalg.norm(direction)
    label = np.maximum(ball(shape, centre - apart, radius), 2 * ball(shape, centre + apart, radius)).astype(np.uint8)
    image = np.array(SCANNERS[scanner])[label] + 0.03 * texture(random, shape) + random.normal(0, 0.03, shape)
    return (1000 * np.abs(image)).astype(np.int16), label


def write_site(
    folder: Path, draw: Callable[[np.random.Generator], Drawn], patients: tuple[int, int, int], seed: int = 0
) -> Path:
    """With so many train, val and test patients. Volumes get voxels of 1 mm."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for number, split in enumerate(phantom_splits(patients)):
        arrays, patient = draw(np.random.default_rng([seed, number])), f"phantom{number:02}"
        ending = ".png" if arrays[1].ndim == 2 else ".nii.gz"
        files = {"image": f"{patient}{ending}", "label": f"{patient}_gt{ending}"}
        for array, name in zip(arrays, files.values(), strict=True):
            if ending == ".png":
                Image.fromarray(array).save(folder / name)
            else:
                nib.save(nib.Nifti1Image(array, np.eye(4)), folder / name)
        rows.append({"patient": patient, "split": split, **files})
    write_phantom_table(folder, rows)
    return folder


def write_picture_sites(root: Path, patients: tuple[int, int, int] = (16, 2, 6)) -> list[Path]:
    return [write_site(root / n, partial(draw_disc, camera=n), patients, seed) for seed, n in enumerate(CAMERAS)]


def write_volume_sites(root: Path, patients: tuple[int, int, int] = (16, 2, 6)) -> list[Path]:
    return [write_site(root / n, partial(draw_balls, scanner=n), patients, seed) for seed, n in enumerate(SCANNERS)]
