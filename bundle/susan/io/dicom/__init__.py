"""DICOM series to volumes, and masks to DICOM."""
