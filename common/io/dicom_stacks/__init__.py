"""Parallel DICOM images as a volume: their headers, pixels, contours and segmentations."""
