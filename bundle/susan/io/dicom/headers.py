"""Read what one DICOM file says about its frames. No name, ID or date leaves this module.

Scanners put those into file names too, so messages describe a file by its size.
"""

import hashlib
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import pydicom
from pydicom.dataset import Dataset

from susan.errors import ScanError

DIRECTORY_CLASS = "1.2.840.10008.1.3.10"
CAPTURE_CLASS = re.compile(r"1\.2\.840\.10008\.5\.1\.4\.1\.1\.7(\.\d)?$")
NOT_SCANS = {"SR": "a report", "DOC": "a report", "SEG": "a segmentation", "RTSTRUCT": "a segmentation"}
LOCALISER_NAME = re.compile(r"locali[sz]er|scout|survey|(3|tri)[- _]?pl(ane)?[- _]?loc", re.I)
NAMED_LOCALISER = "a localiser, by its description"
FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")  # how a file without the preamble starts
END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0\x00\x00\x00\x00"
# What can tell repeats of one slice position apart, most telling first.
REPEAT_TAGS = {
    "EchoNumbers": "echo",
    "TemporalPositionIdentifier": "time point",
    "TemporalPositionIndex": "time point",
    "DiffusionBValue": "b",
    "InversionTime": "TI",
    "TriggerTime": "trigger time",
    "AcquisitionNumber": "acquisition",
}
COMPONENTS = {"M": "magnitude", "P": "phase", "R": "real", "I": "imaginary"}
GE_COMPONENT_TAG = 0x0043102F
FUNCTIONAL_GROUPS = (
    *("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence", "FrameContentSequence"),
    *("MREchoSequence", "MRImageFrameTypeSequence", "MRDiffusionSequence", "PixelValueTransformationSequence"),
)


@dataclass(frozen=True)
class Frame:
    """One slice. Geometry is in DICOM's own left-posterior-superior millimetres."""

    path: Path
    index: int
    size: tuple[int, int]  # rows, columns
    position: tuple[float, ...]
    cosines: tuple[float, ...]
    pixel_mm: tuple[float, ...]  # between rows, between columns
    echo_ms: float
    component: str
    repeats: tuple[float, ...]  # the values of REPEAT_TAGS
    rescale: tuple[float, float]
    first_rescale: tuple[float, float]  # of the file's first frame


@dataclass(frozen=True)
class Instance:
    """One file. `person`, `study` and `series` are digests for grouping. The first two are never written."""

    path: Path
    person: str
    study: str
    series: str
    number: int | None
    description: str
    side: str
    modality: str
    skipped: str
    fault: str
    frames: tuple[Frame, ...]


def read_instance(path: Path) -> Instance | None:
    """None for a stray file or a DICOMDIR."""
    with path.open("rb") as file, warnings.catch_warnings(), pydicom.config.disable_value_validation():
        warnings.simplefilter("ignore")  # pydicom quotes the values it dislikes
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


def _instance(path: Path, data: Dataset, file: BinaryIO) -> Instance:
    skipped = _why_skipped(data)
    description = _description(data)
    fault = "" if skipped else _fault(path, data, file)
    frames = () if skipped or fault else _frames(path, data)
    if not skipped and LOCALISER_NAME.search(description):
        skipped = NAMED_LOCALISER
    if any(len(frame.position) != 3 or len(frame.cosines) != 6 or len(frame.pixel_mm) != 2 for frame in frames):
        fault = "a slice has no position, orientation or pixel spacing"
        frames = ()
    study = _digest(data, "StudyInstanceUID")
    side = str(data.get("Laterality") or data.get("ImageLaterality") or "")
    return Instance(
        path=path,
        person=_digest(data, "PatientID") or _digest(data, "PatientName") or study,
        study=study,
        series=_digest(data, "SeriesInstanceUID") or f"number {data.get('SeriesNumber')}",
        number=None if data.get("SeriesNumber") in (None, "") else int(data.SeriesNumber),
        description=description,
        side={"L": "left", "R": "right"}.get(side, ""),
        modality=str(data.get("Modality") or ""),
        skipped=skipped,
        fault=fault,
        frames=frames,
    )


def _digest(data: Dataset, keyword: str) -> str:
    value = str(data.get(keyword) or "")
    return hashlib.sha256(value.encode()).hexdigest() if value else ""


def _description(data: Dataset) -> str:
    """Sites type patients' details into it."""
    details = " ".join(str(data.get(keyword) or "") for keyword in ("PatientName", "PatientID", "PatientBirthDate"))
    words = re.findall(r"[^\W_]{3,}", details)
    description = str(data.get("SeriesDescription") or "")
    return re.sub(rf"(?<![a-z])({'|'.join(words)})(?![a-z])", "*", description, flags=re.I) if words else description


def _why_skipped(data: Dataset) -> str:
    modality = str(data.get("Modality"))
    if modality in NOT_SCANS:
        return NOT_SCANS[modality]
    if CAPTURE_CLASS.match(str(data.get("SOPClassUID"))) or "SCREEN SAVE" in _image_type(data):
        return "a screen capture"
    if "LOCALIZER" in _image_type(data):
        return "a localiser"
    if "Rows" not in data and "Image Storage" not in data.SOPClassUID.name:
        return "a DICOM object without an image"
    return ""


def _fault(path: Path, data: Dataset, file: BinaryIO) -> str:
    """`file` stands at the pixel data. ITK would fill what is missing of it with zeros."""
    if (data.get("SamplesPerPixel") or 1) > 1 or data.get("PhotometricInterpretation") == "PALETTE COLOR":
        return "a colour (RGB) image, not an MR volume"
    syntax = data.file_meta.get("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    if "BitsAllocated" not in data:
        whole = False
    elif syntax.is_deflated:  # unpacking it has shown that it is whole
        whole = True
    elif syntax.is_compressed:
        whole = END_OF_FRAGMENTS in file.read()
    else:
        needed = int(data.get("NumberOfFrames") or 1) * data.Rows * data.Columns * data.BitsAllocated // 8
        whole = path.stat().st_size - file.tell() >= needed + (8 if syntax.is_implicit_VR else 12)
    return "" if whole else f"a file of {path.stat().st_size} bytes is cut off: its header claims more pixels"


def _frames(path: Path, data: Dataset) -> tuple[Frame, ...]:
    shared = (data.get("SharedFunctionalGroupsSequence") or [Dataset()])[0]
    groups = data.get("PerFrameFunctionalGroupsSequence") or [Dataset()]
    frames: list[Frame] = []
    for index, own in enumerate(groups):
        places = [group[name][0] for group in (own, shared) for name in FUNCTIONAL_GROUPS if group.get(name)] + [data]
        rescale = float(_find(places, "RescaleSlope") or 1), float(_find(places, "RescaleIntercept") or 0)
        frame = Frame(
            path=path,
            index=index,
            size=(data.Rows, data.Columns),
            position=tuple(map(float, _find(places, "ImagePositionPatient") or ())),
            cosines=tuple(map(float, _find(places, "ImageOrientationPatient") or ())),
            pixel_mm=tuple(map(float, _find(places, "PixelSpacing") or ())),
            echo_ms=float(_find(places, "EffectiveEchoTime") or _find(places, "EchoTime") or 0),
            component=str(_find(places, "ComplexImageComponent") or _component(data)).lower(),
            repeats=tuple(float(_find(places, keyword) or 0) for keyword in REPEAT_TAGS),
            rescale=rescale,
            first_rescale=frames[0].rescale if frames else rescale,
        )
        frames.append(frame)
    return tuple(frames)


def _find(places: list[Dataset], keyword: str) -> Any:
    return next((place.get(keyword) for place in places if place.get(keyword) not in (None, "")), None)


def _image_type(data: Dataset) -> list[str]:
    value = data.get("ImageType") or []
    return [value] if isinstance(value, str) else list(value)


def _component(data: Dataset) -> str:
    """Magnitude, phase, a Dixon water or fat image and the like."""
    private = data.get(GE_COMPONENT_TAG)
    if private is not None and private.value in (1, 2, 3):
        return list(COMPONENTS.values())[private.value]
    kinds = {**COMPONENTS, "W": "water", "F": "fat", "IP": "in-phase", "OP": "opposed-phase"}
    kinds |= {name.upper().replace("-", "_"): name for name in kinds.values()} | {"OUT_PHASE": "opposed-phase"}
    return " ".join(dict.fromkeys(kinds[word] for word in _image_type(data)[2:] if word in kinds))
