"""PNG, JPEG and TIFF files. They have one slice, and their unit of length is the pixel."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from ....errors import InputError, reading
from ....io.results import writing

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif")
_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def _without_equal_colours(pixels: np.ndarray) -> np.ndarray:
    """(channels, rows, columns). Many programs save a grey picture in three colours."""
    return pixels[:1] if (pixels == pixels[:1]).all() else pixels


def _channels(picture: np.ndarray, grey: bool) -> np.ndarray:
    pixels = np.nan_to_num(np.atleast_3d(picture).transpose(2, 0, 1).astype(np.float32), posinf=0, neginf=0)
    pixels = _without_equal_colours(pixels) if len(pixels) == 3 else pixels
    return np.tensordot(_LUMINANCE, pixels, 1)[None] if grey and len(pixels) == 3 else pixels


class PictureFile:
    """Its header is checked at once. Pixels are taken as stored, whichever way a viewer is told to turn them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path, "a picture"), Image.open(path) as file:
            self.shape: tuple[int, ...] = (1, file.height, file.width)
            self.lossy = file.format in ("JPEG", "MPO") or file.info.get("compression") == "jpeg"
            self.orientation = file.getexif().get(ExifTags.Base.Orientation, 1)
            if file.format != "MPO" and (pages := getattr(file, "n_frames", 1)) > 1:
                raise InputError(f"{path} has {pages} pages, and no voxel size. Save it as NIfTI, or a file a page.")

    def pixels(self, grey: bool = False) -> np.ndarray:
        """(channels, rows, columns) as float32."""
        with reading(self.path, "a picture"), Image.open(self.path) as file:
            if len(file.getbands()) == 1 and file.mode != "P":
                return _channels(np.asarray(file), grey)
            return _channels(np.asarray(file.convert("RGB")), grey)

    def label_values(self) -> np.ndarray:
        """(rows, columns). In a palette of colours they are the indices, and what is transparent is 0."""
        if self.lossy:
            raise InputError(f"{self.path} is a JPEG, whose compression changes label values. Export it again as PNG.")
        with reading(self.path, "a label map"), Image.open(self.path) as file:
            if len(file.getbands()) == 1 and file.mode != "P":
                return np.asarray(file).astype(np.float32)
            *colours, alpha = np.asarray(file.convert("RGBA")).transpose(2, 0, 1)
            if len(levels := _without_equal_colours(np.array(colours) * (alpha > 0))) == 1:
                return levels[0].astype(np.float32)
            if file.mode == "P":
                return np.asarray(file, np.float32)
        raise InputError(f"{self.path} is in colour. Save the label map with one grey level or index for each class.")

    def save_like(self, values: np.ndarray, path: Path) -> None:
        """As PNG, which a viewer turns as it turns the picture."""
        turned = Image.Exif()
        turned.update({ExifTags.Base.Orientation: self.orientation} if self.orientation != 1 else {})
        with writing(path) as partial:
            Image.fromarray(values).save(partial, "png", **({"exif": turned} if turned else {}))


class PictureArray(PictureFile):
    """(rows, columns), then any channels. `path` only names it in messages."""

    def __init__(self, path: Path, array: np.ndarray) -> None:
        self.path, self._array, self.shape, self.orientation = path, array, (1, *array.shape[:2]), 1

    def pixels(self, grey: bool = False) -> np.ndarray:
        return _channels(self._array, grey)
