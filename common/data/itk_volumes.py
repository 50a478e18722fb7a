"""NRRD and MetaImage, through ITK."""

from pathlib import Path

import numpy as np

SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")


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
        self.shape = (*(self._io.GetDimensions(axis) for axis in axes), *components)
        self.ndim, self.dtype = len(self.shape), np.dtype(np.float32)
        self.affine_lps = np.eye(4)
        for axis in axes[:3]:
            direction = np.array(self._io.GetDirection(axis))[:3]
            self.affine_lps[: len(direction), axis] = direction * self._io.GetSpacing(axis)
            self.affine_lps[axis, 3] = self._io.GetOrigin(axis)

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        import itk

        dimensions, components = self._io.GetNumberOfDimensions(), self._io.GetNumberOfComponents()
        image_type = (itk.VectorImage if components > 1 else itk.Image)[itk.F, dimensions]
        reader = itk.ImageFileReader[image_type].New(FileName=str(self.path), ImageIO=self._io)
        reader.Update()
        array = itk.array_from_image(reader.GetOutput()).T
        return np.moveaxis(array, 0, -1) if components > 1 else array
