"""What a volume shows, as far as its header tells."""

import re
from collections.abc import Sequence
from enum import IntEnum


class Content(IntEnum):
    """The volumes of a case are listed in this order."""

    MAGNITUDE = 0
    SEPARATED = 1  # water, fat, in-phase or opposed-phase
    COMPLEX_PART = 2  # real or imaginary
    PHASE = 3
    MAP = 4  # of a fitted parameter, such as T2

    @property
    def is_anatomy(self) -> bool:
        return self < Content.PHASE

    @property
    def noun(self) -> str:
        """What messages call a volume that is no anatomy."""
        return "a phase image" if self is Content.PHASE else "a parameter map"


HOW_TO_CHOOSE = "to segment it all the same, set its use to yes in a case list"
COMPONENTS = {
    "magnitude": (Content.MAGNITUDE, ("M", "MAGNITUDE")),
    "water": (Content.SEPARATED, ("W", "WATER")),
    "fat": (Content.SEPARATED, ("F", "FAT")),
    "in-phase": (Content.SEPARATED, ("IP", "IN_PHASE")),
    "opposed-phase": (Content.SEPARATED, ("OP", "OPP_PHASE", "OPPOSED_PHASE", "OUT_PHASE", "OUT_OF_PHASE")),
    "real": (Content.COMPLEX_PART, ("R", "REAL")),
    "imaginary": (Content.COMPLEX_PART, ("I", "IMAGINARY")),
    "phase": (Content.PHASE, ("P", "PHASE", "PHASE_MAP")),
}
MAP_TYPE = re.compile(r"([TR][12]_?(STAR|\*|RHO)?|RHO|B[01]|FIELD|ADC|PARAMETRIC)_?MAP|ADC|FAT_FRAC(TION)?|QUANTITY")
UNITS = {  # as tables show them, with how headers spell them
    "ms": ("ms", "msec", "millisecond", "milliseconds"),
    "s": ("s", "sec", "second", "seconds"),
    "Hz": ("hz",),
    "1/s": ("/s", "1/s", "s-1"),
    "mm2/s": ("mm2/s", "mm^2/s"),
    "um2/s": ("um2/s",),
    "%": ("%",),
}


def classify(image_type: Sequence[str], unit: str = "") -> tuple[Content, str]:
    """Return what the words of a DICOM image type and the unit of the values stand for, and a name for it."""
    words = [re.sub(r"[ -]", "_", word.strip().upper()) for word in image_type]
    if named := next(filter(MAP_TYPE.fullmatch, words), None):
        return Content.MAP, re.sub("_?MAP", " map", named).replace("_", " ")
    found = [(content, name) for name, (content, spellings) in COMPONENTS.items() if set(spellings) & set(words)]
    content, name = max(found, default=(Content.MAGNITUDE, ""))
    return (Content.MAP, f"map in {unit}") if unit and content is not Content.PHASE else (content, name)


def physical_unit(text: str) -> str:
    """Return the usual spelling of a unit, or "" for text that names none, as on an ordinary image."""
    return next((unit for unit, spellings in UNITS.items() if text.strip().lower() in spellings), "")


def names_gradient_echo(sequence: str) -> bool | None:
    """Return whether a header's terms for the pulse sequence mean gradient echoes, or None where they do not say."""
    words = set(re.findall("[A-Z]+", sequence.upper()))
    if words & {"SE", "SPIN", "MESE", "BOTH"}:
        return False
    return True if words & {"GR", "GRE", "GRADIENT", "MEGRE"} else None


def why_skipped(noun: str) -> str:
    return f"{noun}, not an anatomical scan; {HOW_TO_CHOOSE}"
