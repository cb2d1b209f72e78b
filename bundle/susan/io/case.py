"""A case: one image file or one DICOM series."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from susan.doubts import Doubt
from susan.io.dicom.frames import Frame
from susan.io.geometry import Slicing

NIFTI_SUFFIXES = (".nii.gz", ".nii")
PAIR_SUFFIXES = (".hdr", ".hdr.gz")  # NIfTI or Analyze, with the voxels in an .img file
ITK_SUFFIXES = (".mha", ".mhd", ".nrrd", ".nhdr")
CORRECTED = "corrected"
IDENTITY = ("subject", "exam", "series")  # the columns that every table has


@dataclass(frozen=True)
class Case:
    name: str  # the path below the input, without extension; unique within one input
    path: Path  # the file, or the folder of a series
    frames: tuple[Frame, ...] = ()  # of a DICOM series
    echo_files: tuple[Path, ...] = ()  # of a scan that has a NIfTI for each echo; `path` is the first
    is_dicom_seg: bool = False
    subject: str = ""
    exam: str = ""
    subject_is_numbered: bool = False  # the text is only this call's subject-NNN
    exam_is_numbered: bool = False
    # What tells people and visits apart within one input. They may name a patient, and are never written as they are.
    person: str = field(default="", repr=False)  # empty where nothing says whose scan it is
    visit: str = field(default="", repr=False)
    date: str = field(default="", repr=False)  # of a DICOM study, as YYYYMMDDHHMMSS or a start of that
    series: str = ""  # as tables show it
    side: str = ""
    orientation: str = ""  # the true axes of a file whose header is wrong or empty, as in "PIR"
    number: int | None = None
    description: str = ""  # as it may be shown
    whole_description: str = field(default="", repr=False)  # only for --series to match, since it may name a patient
    echo: int | None = None  # which volume to read where there are several, from 1
    skipped: str = ""  # why it is left out
    is_map: bool = False  # a parameter map, by its headers or its name
    can_be_chosen: bool = False  # it is skipped only until the user asks for this very case
    is_chosen: bool = False  # the user did, by a case list or by its series number
    fault: str = ""  # why it cannot be read, where that shows before reading
    doubts: tuple[Doubt, ...] = ()
    # Of a mask, as far as they are known:
    label_names: tuple[str, ...] = ()  # of labels 1 to N, by which Slicer's segments are numbered
    value_names: tuple[str, ...] = ()  # of the stored values 1 to N, where MONAI Label has those beside the file
    view: tuple[tuple[float, ...], ...] = ()  # two corners of what its scan shows, inside any blank margins
    batch: Path | None = None  # the OUTPUT that it lies in
    order: tuple[float, ...] = ()  # by which the exams of one subject are sorted, before their names
    slicing: Slicing | None = None  # of its scan, as the image showed it
    contrast: tuple[float, ...] = ()  # of its scan, as `describe_contrast` gives it
    weights: str = ""  # of the model that made it
    rating: str = ""  # what a person made of it in the report
    twin: Path | None = None  # a NIfTI mask on whose grid it is laid
    scan: str = ""  # the name of its scan's case
    verdict: str = ""  # ok or check while it is as SUSAN wrote it, and then CORRECTED

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that hold its headers."""
        return tuple(dict.fromkeys(frame.path for frame in self.frames)) or self.echo_files or (self.path,)

    @property
    def identity(self) -> dict[str, Any]:
        """The cells of `IDENTITY`. A case of no known subject is its own."""
        return {"subject": self.subject or self.name, "exam": self.exam, "series": self.series}

    @property
    def is_prediction(self) -> bool:
        return self.verdict not in ("", CORRECTED)


def image_suffix(path: Path) -> str:
    """Return the extension in lower case, or "" where the file is not NIfTI, Analyze, MetaImage or NRRD."""
    suffixes = NIFTI_SUFFIXES + PAIR_SUFFIXES + ITK_SUFFIXES
    return next((suffix for suffix in suffixes if path.name.lower().endswith(suffix)), "")


def image_stem(path: Path) -> str:
    return path.name[: len(path.name) - len(image_suffix(path))]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
