"""Write a mask as a DICOM segmentation of its series. It needs highdicom, which needs pydicom 3."""

import io
import warnings
from collections.abc import Sequence

import highdicom
import numpy as np
import pydicom
from highdicom.seg import Segmentation, SegmentDescription
from pydicom.sr.coding import Code

from susan import __version__
from susan.errors import ScanError
from susan.io.segments import Segment
from susan.io.volume import Stored, Volume

# DICOM lets these be empty but not absent, and anonymisers remove them all the same.
BLANKS = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
SERIES_OFFSET = 1000  # from the number of the source series
ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")


def encode_dicom_seg(mask: Volume, source: Stored, segments: Sequence[Segment]) -> bytes:
    with warnings.catch_warnings(action="ignore"), pydicom.config.disable_value_validation():
        try:
            return _encoded(mask.on(source.grid).T, source, segments)
        except (ValueError, AttributeError, TypeError) as error:  # their text, like the warnings', may quote a tag
            raise ScanError(f"its DICOM headers do not allow it ({type(error).__name__})") from None


def _encoded(planes: np.ndarray, source: Stored, segments: Sequence[Segment]) -> bytes:
    paths = dict.fromkeys(frame.path for frame in source.frames)
    positions = None
    images = [_completed(pydicom.dcmread(path, stop_before_pixels=True, force=True), source) for path in paths]
    if len(images) == 1 and images[0].NumberOfFrames == len(planes):
        planes = planes[np.argsort([frame.index for frame in source.frames])]
    elif len(images) == 1:  # the file holds other echoes too
        positions = [highdicom.PlanePositionSequence("PATIENT", frame.position) for frame in source.frames]
    made = Segmentation(
        images,
        planes,
        "BINARY",
        [_described(segment) for segment in segments],
        series_instance_uid=highdicom.UID(),
        series_number=int(images[0].get("SeriesNumber") or 0) + SERIES_OFFSET,
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        manufacturer="SUSAN",
        manufacturer_model_name="SUSAN",
        software_versions=__version__,
        device_serial_number="none",
        series_description="SUSAN mask, for research use",
        content_label="SUSAN",
        specific_character_set="ISO_IR 192",
        plane_positions=positions,
    )
    buffer = io.BytesIO()
    made.save_as(buffer)
    return buffer.getvalue()


def _completed(image: pydicom.Dataset, source: Stored) -> pydicom.Dataset:
    """With what highdicom needs, and anonymisers or vendors leave out."""
    for keyword in BLANKS:
        image.setdefault(keyword, "")
    if not image.get("FrameOfReferenceUID"):
        image.FrameOfReferenceUID = pydicom.uid.generate_uid(entropy_srcs=[image.SeriesInstanceUID])
    if not image.get("SliceThickness"):
        image.SliceThickness = round(float(source.grid.spacing[2]), 6)
    for own in image.get("PerFrameFunctionalGroupsSequence", [])[:1]:
        shared = image.setdefault("SharedFunctionalGroupsSequence", [pydicom.Dataset()])[0]
        for keyword in ("PixelMeasuresSequence", "PlaneOrientationSequence"):
            if keyword in own:  # the reader has made sure that all frames share it
                shared.add(own[keyword])
    return image


def _described(segment: Segment) -> SegmentDescription:
    category, kind, region = segment.terms
    return SegmentDescription(
        segment.label,
        segment.name[:64],
        _coded(category),
        _coded(kind),
        "AUTOMATIC",
        highdicom.AlgorithmIdentificationSequence("SUSAN", ARTIFICIAL_INTELLIGENCE, __version__),
        anatomic_regions=[_coded(region)] if region else None,
        display_color=highdicom.color.CIELabColor.from_rgb(*segment.colour),
    )


def _coded(term: tuple[str, str]) -> Code:
    return Code(term[0], "SCT", term[1])
