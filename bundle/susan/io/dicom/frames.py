"""One slice of a DICOM file: where it lies, what it shows, and how its stored values are scaled."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from susan.io.content import Content, classify, names_gradient_echo, physical_unit
from susan.io.dicom.tags import Tags

PARAMETRIC_MAP_CLASS = "1.2.840.10008.5.1.4.1.1.30"
# What can tell repeats of one slice position apart, most telling first.
REPEAT_TAGS = {
    "EchoNumbers": "echo",
    "TemporalPositionIdentifier": "time point",
    "TemporalPositionIndex": "time point",
    "DiffusionBValue": "b",
    "InversionTime": "TI",
    "TriggerTime": "trigger time",
    "AcquisitionNumber": "acquisition",
    "StackID": "stack",
}
GE_COMPONENT_TAG = 0x0043102F
GE_COMPONENTS = {1: "PHASE", 2: "REAL", 3: "IMAGINARY"}


@dataclass(frozen=True)
class Scale:
    """What turns stored values into true ones: a line, or a table that starts at the stored value `first`."""

    slope: float = 1.0
    intercept: float = 0.0
    unit: str = ""
    table: tuple[float, ...] = ()
    first: int = 0

    def apply(self, stored: np.ndarray) -> np.ndarray:
        if self.table:
            return np.interp(stored, self.first + np.arange(len(self.table)), self.table, np.nan, np.nan)
        return stored if (self.slope, self.intercept) == (1, 0) else stored * self.slope + self.intercept


@dataclass(frozen=True)
class Frame:
    """One slice. Geometry is in DICOM's own left-posterior-superior millimetres."""

    path: Path
    index: int  # within its file
    instance: float  # the number of its file
    size: tuple[int, int]  # rows, columns
    position: tuple[float, ...]
    cosines: tuple[float, ...]
    pixel_mm: tuple[float, ...]  # between rows, between columns
    echo_ms: float
    is_gradient_echo: bool | None
    content: Content
    component: str  # a name for the content, such as "water"
    image_type: tuple[str, ...]
    repeats: tuple[float, ...]  # the values of REPEAT_TAGS
    scale: Scale
    is_compressed: bool
    first_rescale: Scale  # of the file's first frame, which ITK applies to all as it decompresses them

    @property
    def is_placed(self) -> bool:
        return (len(self.position), len(self.cosines), len(self.pixel_mm)) == (3, 6, 2)


def read_frames(path: Path, data: Dataset, is_compressed: bool) -> tuple[Frame, ...]:
    """Return the frames that the header `data` describes."""
    all_tags = Tags.of_frames(data)
    first_rescale = _rescale(all_tags[0])
    frames = []
    for index, tags in enumerate(all_tags):
        scale = _real_world_scale(tags) or _rescale(tags)
        image_type = tags.words("FrameType") or tags.words("ImageType")
        content, component = classify([*image_type[2:], *_other_type_words(tags, data)], scale.unit)
        frame = Frame(
            path=path,
            index=index,
            instance=tags.number("InstanceNumber"),
            size=(data.Rows, data.Columns),
            position=tags.numbers("ImagePositionPatient"),
            cosines=tags.numbers("ImageOrientationPatient"),
            pixel_mm=tags.numbers("PixelSpacing"),
            echo_ms=tags.number("EffectiveEchoTime") or tags.number("EchoTime"),
            is_gradient_echo=names_gradient_echo(tags.text("EchoPulseSequence") or tags.text("ScanningSequence")),
            content=content,
            component=component,
            image_type=image_type,
            repeats=tuple(map(tags.number, REPEAT_TAGS)),
            scale=scale,
            is_compressed=is_compressed,
            first_rescale=first_rescale,
        )
        frames.append(frame)
    return tuple(frames)


def _other_type_words(tags: Tags, data: Dataset) -> list[str]:
    words = list(tags.words("ComplexImageComponent"))
    if data.get("SOPClassUID") == PARAMETRIC_MAP_CLASS:
        words.append("PARAMETRIC_MAP")
    private = data.get(GE_COMPONENT_TAG)
    if private is not None and isinstance(private.value, int):
        words.append(GE_COMPONENTS.get(private.value, ""))
    return words


def _rescale(tags: Tags) -> Scale:
    unit = physical_unit(tags.text("RescaleType"))
    return Scale(tags.number("RescaleSlope") or 1.0, tags.number("RescaleIntercept"), unit)


def _real_world_scale(tags: Tags) -> Scale | None:
    """A real-world mapping starts from the stored values, and takes the place of any rescaling."""
    scales = []
    for item in tags.get("RealWorldValueMappingSequence") or ():
        mapping = Tags(item, *item.get("MeasurementUnitsCodeSequence", ()))
        scale = Scale(
            slope=mapping.number("RealWorldValueSlope"),
            intercept=mapping.number("RealWorldValueIntercept"),
            unit=physical_unit(mapping.text("CodeValue")) or physical_unit(tags.text("RescaleType")),
            table=mapping.numbers("RealWorldValueLUTData"),
            first=int(mapping.number("RealWorldValueFirstValueMapped")),
        )
        if scale.slope or scale.table:
            scales.append(scale)
    return max(scales, key=lambda scale: bool(scale.unit), default=None)
