"""NRRD and MetaImage, through ITK."""

import math
import re
import zlib
from pathlib import Path

import numpy as np

SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")

_CHUNK_BYTES = 1 << 22
_PACKED = re.compile(rb"(?im)^(encoding: *gz|CompressedData *= *true)")
_HEADER_END = re.compile(rb"\r?\n\r?\n|ElementDataFile *=.*\n")
_DATA_FILE = re.compile(rb"(?im)^(?:data ?file:|ElementDataFile *=) *+(?!LOCAL\s)(.*?)\s*$")


class ItkFile:
    """The header at once, and the voxels as (x, y, z, time) when NumPy asks for them."""

    def __init__(self, path: Path) -> None:
        import itk  # slow to load, and most sites never need it

        self.path = path
        self._io = (itk.NrrdImageIO if path.suffix.lower() in (".nrrd", ".nhdr") else itk.MetaImageIO).New()
        self._io.SetFileName(str(path))
        self._io.ReadImageInformation()
        axes = range(self._io.GetNumberOfDimensions())
        # 3D Slicer stores a cine's frames as the components of a 3-D image.
        components = [self._io.GetNumberOfComponents()] if self._io.GetNumberOfComponents() > 1 else []
        one_slice = [1] if components and len(axes) == 2 else []
        self.shape = (*(self._io.GetDimensions(axis) for axis in axes), *one_slice, *components)
        self.ndim, self.dtype = len(self.shape), np.dtype(np.float32)
        self.affine_lps = np.eye(4)
        for axis in axes[:3]:
            direction = np.array(self._io.GetDirection(axis))[:3]
            self.affine_lps[: len(direction), axis] = direction * self._io.GetSpacing(axis)
            self.affine_lps[axis, 3] = self._io.GetOrigin(axis)

    @property
    def segment_fields(self) -> dict[str, str]:
        """What 3D Slicer has written into the header of a segmentation."""
        found = self._io.GetMetaDataDictionary()
        return {key: str(found[key]) for key in found.GetKeys() if key.startswith("Segment")}

    def _require_intact(self) -> None:
        """ITK does not look at the checksum of compressed voxels."""
        with self.path.open("rb") as file:
            start = file.read(_CHUNK_BYTES)
        header = start[: end.end()] if (end := _HEADER_END.search(start)) else start
        detached = _DATA_FILE.search(header)
        path = self.path.parent / detached[1].decode() if detached else self.path
        if not (_PACKED.search(header) and path.is_file()):
            return
        stream, size = zlib.decompressobj(wbits=zlib.MAX_WBITS | 32), 0
        with path.open("rb") as file:
            file.seek(0 if detached else len(header))
            while not stream.eof and (chunk := stream.unconsumed_tail or file.read(_CHUNK_BYTES)):
                size += len(stream.decompress(chunk, _CHUNK_BYTES))
        if not stream.eof or size < math.prod(self.shape):
            raise ValueError("it is too short for the voxels that its header claims")

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        import itk

        self._require_intact()
        dimensions, components = self._io.GetNumberOfDimensions(), self._io.GetNumberOfComponents()
        image_type = (itk.VectorImage if components > 1 else itk.Image)[itk.F, dimensions]
        reader = itk.ImageFileReader[image_type].New(FileName=str(self.path), ImageIO=self._io)
        reader.Update()
        array = itk.array_from_image(reader.GetOutput()).T
        return np.moveaxis(array, 0, -1) if components > 1 else array
