"""Make the headers of a series fit for a DICOM segmentation to refer to, whatever an anonymiser left of them."""

from collections.abc import Sequence

import pydicom
from pydicom import valuerep
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.uid import EnhancedMRImageStorage, MRImageStorage, generate_uid

from susan.io.case import file_digest
from susan.io.dicom.tags import PLACEHOLDER, Tags
from susan.io.volume import Stored

# DICOM lets these be empty but not absent, and anonymisers remove them all the same.
IDENTITY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
SHARED_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
PARSERS = {"DA": valuerep.DA, "TM": valuerep.TM, "DT": valuerep.DT, "DS": float, "IS": int}
PATTERNED = ("AS", "CS", "DA", "TM", "DT", "UI")
CHOICES = {
    "PatientSex": ("M", "F", "O"),
    "PatientIdentityRemoved": ("YES", "NO"),
    "LossyImageCompression": ("00", "01"),
}


def read_sources(source: Stored) -> list[Dataset]:
    """Return the header of each file, with invalid tags emptied and with one valid set of UIDs."""
    paths = list(dict.fromkeys(frame.path for frame in source.frames))
    images: list[Dataset] = [pydicom.dcmread(path, stop_before_pixels=True, force=True) for path in paths]
    seed = file_digest(paths[0])  # so that a UID that is made up stays the same from call to call
    for image in images:
        image.remove_private_tags()
        image.walk(_make_valid)
        _complete(image, source)
    for keyword in SHARED_UIDS:
        uid = images[0].get(keyword) or generate_uid(entropy_srcs=[seed, keyword])
        for image in images:
            setattr(image, keyword, uid)
    if len({image.get("SOPInstanceUID") for image in images} - {None, ""}) < len(images):
        for index, image in enumerate(images):
            image.SOPInstanceUID = generate_uid(entropy_srcs=[seed, str(index)])
    return images


def take_identity(images: Sequence[Dataset]) -> dict[str, str]:
    """Empty the tags that highdicom checks, and would quote in a warning. Return what the first image had in them."""
    identity = {keyword: "\\".join(Tags(images[0]).words(keyword)) for keyword in IDENTITY}
    for image in images:
        for keyword in IDENTITY:
            image.pop(keyword, None)
            setattr(image, keyword, "")
    return identity


def _make_valid(parent: Dataset, element: DataElement) -> None:
    if element.is_empty:
        return
    values = list(element.value) if isinstance(element.value, MultiValue) else [element.value]
    known = element.tag in pydicom.datadict.DicomDictionary
    kind = pydicom.datadict.dictionary_VR(element.tag) if known else element.VR  # pydicom reads a bad number as text
    if kind == "PN":  # a name would keep the bytes of its old character set
        element.value = "\\".join(map(str, values))
    elif not all(_is_valid(element.keyword, kind, str(value)) for value in values):
        parent.add_new(element.tag, kind, None)


def _is_valid(keyword: str, kind: str, text: str) -> bool:
    if keyword in CHOICES:
        return text in CHOICES[keyword]
    try:
        if kind in PARSERS:
            PARSERS[kind](text)
        if kind in PATTERNED:
            valuerep.validate_value(kind, text, pydicom.config.RAISE)
    except ValueError:
        return False
    return not (kind == "UI" and PLACEHOLDER.fullmatch(text))


def _complete(image: Dataset, source: Stored) -> None:
    """Add what highdicom needs, and anonymisers or vendors leave out."""
    is_enhanced = "PerFrameFunctionalGroupsSequence" in image
    image.SOPClassUID = image.get("SOPClassUID") or (EnhancedMRImageStorage if is_enhanced else MRImageStorage)
    image.Modality = image.get("Modality") or "MR"
    if not image.get("SliceThickness"):
        image.SliceThickness = round(float(source.grid.spacing[2]), 6)
    image.SpacingBetweenSlices = round(float(source.grid.spacing[2]), 6)
    for own in image.get("PerFrameFunctionalGroupsSequence", [])[:1]:
        image.SharedFunctionalGroupsSequence = image.get("SharedFunctionalGroupsSequence") or [Dataset()]
        for keyword in ("PixelMeasuresSequence", "PlaneOrientationSequence"):
            if keyword in own:  # the reader has made sure that all frames share it
                image.SharedFunctionalGroupsSequence[0].add(own[keyword])
