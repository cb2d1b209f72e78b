"""The two views of a case in a batch's report: its overview picture, and the data of the slice viewer."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from susan.cases.records import name_digest
from susan.doubts import Doubt
from susan.io.atomic import STATE_FOLDER, write_bytes
from susan.io.volume import Volume
from susan.reports.overview import draw_overview
from susan.reports.scene import Scene
from susan.reports.slice_data import encode_slices


@dataclass(frozen=True)
class CaseViews:
    """The content of a case's two files."""

    picture: bytes  # a JPEG
    slices: bytes = b""  # a script, which the viewer loads when the case is opened


@dataclass(frozen=True)
class StoredViews:
    """The addresses of a case's two files, as seen from a page in the output folder."""

    picture: str = ""
    slices: str = ""


def draw_case(scan: Volume, mask: Volume, labels: Sequence[str], doubts: Sequence[Doubt]) -> CaseViews:
    """Draw a mask on its scan.

    Args:
        scan: The scan, in any axis order.
        mask: Its labels, on the same voxels.
        labels: The names of labels 1 to N.
        doubts: The viewer opens at the first of these that has a place or a region, and otherwise at the joint.
    """
    scene = Scene(scan, mask, labels, doubts)
    return CaseViews(draw_overview(scene), encode_slices(scene))


def store_views(folder: Path, name: str, views: CaseViews) -> StoredViews:
    """Write the views of the output `name` below `folder`, under file names that give no patient away."""
    picture = _store(folder, f"pictures/{name_digest(name)}.jpeg", views.picture)
    slices = _store(folder, f"slices/{name_digest(name)}.js", views.slices)
    return StoredViews(picture, slices)


def _store(folder: Path, file: str, content: bytes) -> str:
    if not content:
        return ""
    address = f"{STATE_FOLDER}/{file}"
    write_bytes(folder / address, content)
    return address
