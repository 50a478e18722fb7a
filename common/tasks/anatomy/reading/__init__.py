"""Pictures, volumes, DICOM series and their label maps, as sites keep them."""
