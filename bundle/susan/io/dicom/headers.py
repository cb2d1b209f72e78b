"""Read what one DICOM file says about itself. No name, ID or birth date leaves this module in a form that is shown.

Scanners put those into file names too, so messages describe a file by its size.
"""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import pydicom
from pydicom.dataset import Dataset
from pydicom.uid import UID

from susan.errors import ScanError
from susan.io.dicom.descriptions import shown_description
from susan.io.dicom.frames import Frame, read_frames
from susan.io.dicom.quiet import quietly
from susan.io.dicom.tags import Tags

DIRECTORY_CLASS = "1.2.840.10008.1.3.10"
CAPTURE_CLASS = re.compile(r"1\.2\.840\.10008\.5\.1\.4\.1\.1\.7(\.\d)?$")
SCREEN_CAPTURE, SEGMENTATION = "a screen capture", "a segmentation"
NOT_SCANS = {"SR": "a report", "DOC": "a report", "SEG": SEGMENTATION, "RTSTRUCT": SEGMENTATION}
LOCALISER_NAME = re.compile(r"locali[sz]er|scout|survey|(3|tri)[- _]?pl(ane)?[- _]?loc", re.I)
MAKER = "SUSAN"  # the manufacturer of our own segmentations
FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")  # how a file without the preamble starts
END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0\x00\x00\x00\x00"
SIDES = {"L": "left", "R": "right"}


@dataclass(frozen=True)
class Instance:
    """One file. `patient`, `study` and `series` are digests for grouping, and are empty where the tags are."""

    path: Path = field(repr=False)
    patient: str = field(repr=False)
    study: str = field(repr=False)
    series: str
    date: str = field(repr=False)
    number: int | None
    description: str  # as it may be shown
    whole_description: str = field(repr=False)
    side: str
    modality: str
    is_capture: bool  # stored as secondary capture, which a whole volume can be too
    is_our_mask: bool
    skipped: str
    fault: str
    frames: tuple[Frame, ...] = field(repr=False)

    @property
    def is_named_localiser(self) -> bool:
        return bool(LOCALISER_NAME.search(self.whole_description))


def read_instance(path: Path) -> Instance | None:
    """Return None for a stray file or a DICOMDIR.

    Raises:
        ScanError: The file is DICOM, but damaged.
    """
    with path.open("rb") as file, quietly():
        start = file.read(132)
        declared = start[128:] == b"DICM" or path.suffix.lower() in (".dcm", ".ima")
        if not declared and start[:2] not in FIRST_GROUPS:
            return None
        file.seek(0)
        try:
            data = pydicom.dcmread(file, stop_before_pixels=True, force=True)
            if data.file_meta.get("MediaStorageSOPClassUID") == DIRECTORY_CLASS:
                return None
            return _instance(path, data, file)
        except Exception:  # pydicom raises many kinds, and their text may hold a tag's value
            if not declared:
                return None
            raise ScanError(f"a damaged or cut-off DICOM file of {path.stat().st_size} bytes") from None


def text_digest(text: str) -> str:
    """Return a digest of `text`, or "" for none."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest() if text else ""


def _instance(path: Path, data: Dataset, file: BinaryIO) -> Instance:
    tags = Tags.of_frames(data)[0]
    syntax = data.file_meta.get("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    skipped = _why_skipped(data, tags)
    fault = "" if skipped else _fault(path, data, syntax, file)
    frames = () if skipped or fault else read_frames(path, data, syntax.is_compressed)
    if not all(frame.is_placed for frame in frames):
        fault = "a slice has no position, orientation or pixel spacing"
        frames = ()
    is_capture = bool(CAPTURE_CLASS.match(tags.text("SOPClassUID")))
    description = "\\".join(tags.words("SeriesDescription"))
    sides = (tags.text(keyword) for keyword in ("Laterality", "ImageLaterality", "FrameLaterality"))
    modality = tags.text("Modality")
    return Instance(
        path=path,
        patient=text_digest(tags.text("PatientID") or tags.text("PatientName")),
        study=text_digest(tags.text("StudyInstanceUID")),
        series=text_digest(tags.text("SeriesInstanceUID")),
        date=_study_date(tags),
        number=int(tags.number("SeriesNumber")) if tags.numbers("SeriesNumber") else None,
        description=shown_description(description, f"{tags.text('PatientName')} {tags.text('PatientID')}"),
        whole_description=description,
        side=next((SIDES[side] for side in sides if side in SIDES), ""),
        modality=modality if re.fullmatch("[A-Z]{2,3}", modality) else "",
        is_capture=is_capture,
        is_our_mask=modality == "SEG" and tags.text("Manufacturer") == MAKER,
        skipped=skipped or (SCREEN_CAPTURE if is_capture and not frames else ""),
        fault=fault,
        frames=frames,
    )


def _study_date(tags: Tags) -> str:
    date = re.sub(r"\D", "", tags.text("StudyDate"))
    time = re.sub(r"\D", "", tags.text("StudyTime"))
    return date + time[:6] if len(date) == 8 else ""


def _why_skipped(data: Dataset, tags: Tags) -> str:
    if tags.text("Modality") in NOT_SCANS:
        return NOT_SCANS[tags.text("Modality")]
    if "SCREEN SAVE" in tags.words("ImageType"):
        return SCREEN_CAPTURE
    if "LOCALIZER" in tags.words("ImageType"):
        return "a localiser"
    if "Rows" not in data and "Image Storage" not in data.SOPClassUID.name:
        return "a DICOM object without an image"
    return ""


def _fault(path: Path, data: Dataset, syntax: UID, file: BinaryIO) -> str:
    """`file` stands at the pixel data. ITK would fill what is missing of it with zeros."""
    if (data.get("SamplesPerPixel") or 1) > 1 or data.get("PhotometricInterpretation") == "PALETTE COLOR":
        return "a colour (RGB) image, not an MR volume"
    if "MOSAIC" in Tags(data).words("ImageType"):
        return "a Siemens mosaic, with all slices tiled into one image; convert it to NIfTI, as dcm2niix does"
    count = int(data.get("NumberOfFrames") or 1)
    if "BitsAllocated" not in data or len(data.get("PerFrameFunctionalGroupsSequence") or ()) > count:
        whole = False
    elif syntax.is_deflated:  # unpacking it has shown that it is whole
        whole = True
    elif syntax.is_compressed:
        whole = END_OF_FRAGMENTS in file.read()
    else:
        needed = count * data.Rows * data.Columns * data.BitsAllocated // 8
        whole = path.stat().st_size - file.tell() >= needed + (8 if syntax.is_implicit_VR else 12)
    return "" if whole else f"a file of {path.stat().st_size} bytes is cut off: its header claims more pixels"
