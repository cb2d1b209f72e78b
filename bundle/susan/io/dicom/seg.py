"""Write a mask as a DICOM segmentation of its series. It needs highdicom, which needs pydicom 3."""

import io
from collections.abc import Sequence

import highdicom
import numpy as np
from highdicom.seg import Segmentation, SegmentDescription
from pydicom.sr.coding import Code

from susan import __version__
from susan.errors import ScanError
from susan.io.dicom.headers import MAKER
from susan.io.dicom.quiet import quietly
from susan.io.dicom.seg_sources import read_sources, take_identity
from susan.io.segments import Segment
from susan.io.volume import Stored, Volume

SERIES_OFFSET = 1000  # from the number of the source series
ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")


def encode_dicom_seg(mask: Volume, source: Stored, segments: Sequence[Segment]) -> bytes:
    """Return a segmentation that refers to the slices of `source`, and has its patient's and study's tags.

    Raises:
        ScanError: The source's headers do not allow one.
    """
    with quietly():
        try:
            return _encode(mask.on(source.grid).T, source, segments)
        except (ValueError, AttributeError, TypeError, LookupError) as error:  # their text may quote a tag
            raise ScanError(f"its DICOM headers do not allow it ({type(error).__name__})") from None


def _encode(planes: np.ndarray, source: Stored, segments: Sequence[Segment]) -> bytes:
    images = read_sources(source)
    identity = take_identity(images)
    positions = None
    if len(images) == 1 and images[0].NumberOfFrames == len(planes):
        planes = planes[np.argsort([frame.index for frame in source.frames])]
    elif len(images) == 1:  # the file holds other echoes too
        positions = [highdicom.PlanePositionSequence("PATIENT", frame.position) for frame in source.frames]
    made = Segmentation(
        images,
        planes,
        "BINARY",
        [_describe(segment) for segment in segments],
        series_instance_uid=highdicom.UID(),
        series_number=max(int(images[0].get("SeriesNumber") or 0), 0) + SERIES_OFFSET,
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        manufacturer=MAKER,
        manufacturer_model_name=MAKER,
        software_versions=__version__,
        device_serial_number="none",
        series_description="SUSAN mask, for research use",
        content_label="SUSAN",
        specific_character_set="ISO_IR 192",
        plane_positions=positions,
        omit_empty_frames=False,  # so that it is read back on the whole grid
    )
    for keyword, text in identity.items():
        setattr(made, keyword, text)
    buffer = io.BytesIO()
    made.save_as(buffer)
    return buffer.getvalue()


def _describe(segment: Segment) -> SegmentDescription:
    category, kind, region = segment.terms
    return SegmentDescription(
        segment.label,
        segment.name[:64],
        _code(category),
        _code(kind),
        "AUTOMATIC",
        highdicom.AlgorithmIdentificationSequence("SUSAN", ARTIFICIAL_INTELLIGENCE, __version__),
        anatomic_regions=[_code(region)] if region else None,
        display_color=highdicom.color.CIELabColor.from_rgb(*segment.colour),
    )


def _code(term: tuple[str, str]) -> Code:
    return Code(term[0], "SCT", term[1])
