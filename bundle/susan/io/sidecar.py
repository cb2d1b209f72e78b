"""What the JSON file beside a NIfTI says of it, as BIDS and dcm2niix write it, and what its name says."""

import re
from dataclasses import dataclass
from pathlib import Path

from susan.io.atomic import read_json
from susan.io.case import image_stem
from susan.io.content import Content, classify, names_gradient_echo, physical_unit

MAP_SUFFIX = re.compile(r"(^|_)(([TR][12](star|rho)?|PD|S0|M0|MTR|MWF|Chi|TB1)map|T1rho|ADC|fieldmap)$")
PHASE_NAME = re.compile(r"_part-phase(_|$)|(^|_)(phase[12]?|phasediff)$")
SEQUENCE_SUFFIX = re.compile(r"_(MESE|MEGRE)$")
LONGEST_ECHO_S = 1.0  # BIDS has seconds, so larger numbers can only be milliseconds


@dataclass(frozen=True)
class Sidecar:
    times_ms: tuple[float, ...] = ()  # one for each volume of the file
    content: Content = Content.MAGNITUDE
    unit: str = ""
    is_gradient_echo: bool | None = None


def sidecar_path(image: Path) -> Path:
    return image.with_name(image_stem(image) + ".json")


def read_sidecar(image: Path) -> Sidecar:
    """Return what is known of `image`. Where it has no readable sidecar, only its name tells anything."""
    try:
        fields = dict(read_json(sidecar_path(image)))
    except (OSError, ValueError, TypeError, RecursionError):
        fields = {}
    stem = image_stem(image)
    times_ms = _times_ms(fields.get("EchoTimes", fields.get("EchoTime")))
    unit = physical_unit(str(fields.get("Units")))
    image_type = fields.get("ImageType")
    content, named = classify(list(map(str, image_type)) if isinstance(image_type, list) else [], unit)
    # Converters name a file after its series, and scanners call the source echoes a map too.
    if content is Content.MAGNITUDE and not named and len(times_ms) < 2:
        if MAP_SUFFIX.search(stem):
            content = Content.MAP
        elif PHASE_NAME.search(stem) or fields.get("Units") == "rad" or (fields and stem.endswith("_ph")):
            content = Content.PHASE
    sequence = [fields.get("ScanningSequence"), fields.get("PulseSequenceType"), SEQUENCE_SUFFIX.findall(stem)]
    return Sidecar(times_ms, content, unit, names_gradient_echo(str(sequence)))


def _times_ms(stated: object) -> tuple[float, ...]:
    try:
        times = [float(str(time)) for time in (stated if isinstance(stated, list) else [stated])]
    except ValueError:
        return ()
    if not times or not all(0 < time < float("inf") for time in times):
        return ()
    scale = 1000 if max(times) < LONGEST_ECHO_S else 1
    return tuple(round(time * scale, 6) for time in times)
