"""Clinical results: volumes, quality control, and DICOM for the PACS."""
