"""What limits a mask's figures is written into its file too, so that a copy without its batch still has it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace

import nibabel as nib

from susan.doubts import Cause, Doubt
from susan.errors import ScanError
from susan.io.case import NIFTI_SUFFIXES, Case, image_suffix
from susan.io.geometry import Slicing
from susan.io.read import reading

FORMAT = 1
START = b'{"susan_caveats":'
LIMITING = (Cause.GEOMETRY, Cause.PLANE)


def encode_caveats(doubts: Sequence[Doubt], slicing: Slicing | None, orientation: str) -> bytes:
    """Return the comment for a mask's NIfTI header. A mask that nothing limits has none."""
    limiting = [asdict(doubt) for doubt in doubts if doubt.cause in LIMITING]
    if not (limiting or orientation):
        return b""
    caveats = {"doubts": limiting, "slicing": slicing and asdict(slicing), "orientation": orientation}
    return json.dumps({"susan_caveats": FORMAT, **caveats}).encode()


def with_caveats(mask: Case) -> Case:
    """Return the case with the doubts, the slicing and the orientation in its file's header, if that has any."""
    if mask.fault or image_suffix(mask.path) not in NIFTI_SUFFIXES:
        return mask
    try:
        with reading():
            comments = [extension.get_content() for extension in nib.load(mask.path).header.extensions]  # type: ignore[attr-defined]
            found = [json.loads(text) for text in comments if isinstance(text, bytes) and text.startswith(START)]
    except ScanError:  # reading its voxels will say so
        return mask
    if not found:
        return mask
    doubts = tuple(map(Doubt.from_record, found[0]["doubts"]))
    slicing = Slicing.from_record(found[0]["slicing"]) if found[0]["slicing"] else None
    return replace(mask, doubts=doubts, slicing=slicing, orientation=found[0]["orientation"])
