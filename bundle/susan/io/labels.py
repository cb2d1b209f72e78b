"""Label names, and reading label maps."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from susan.errors import ScanError, UsageError
from susan.io.case import Case
from susan.io.read import open_case, read_volume, reading
from susan.io.segments import TERMS
from susan.io.slicer import merged_segments, segment_label
from susan.io.volume import Volume

MAX_LABEL = 255
MAX_LABELS = 100  # different ones in a map
KNEE_NAMES = tuple(TERMS)
DEFAULT_LABELS, WITH_PATELLA = 4, 6  # how many of them a knee's mask has, unless it has the menisci too
ROUNDING = 0.25  # scaled storage leaves labels a few hundredths off; further off, it is an image or a probability
# Names go into configs, where other characters would be evaluated.
_NAME = re.compile(r"\w[\w -]*")


def label_names(labels: str | Sequence[str]) -> list[str]:
    """The names of labels 1 to N, from a list or from text such as "myo,lv,rv"."""
    names = [str(name).strip() for name in (labels if isinstance(labels, list | tuple) else str(labels).split(","))]
    for name in names:
        if not _NAME.fullmatch(name) or name.isdigit():
            raise UsageError(f"--labels takes names of letters, digits, space, _ and -, as in myo,lv,rv; got {name!r}")
        if name.lower() == "background":
            raise UsageError("--labels names labels 1 to N: leave the background out")
    if len(set(names)) < len(names) or not 0 < len(names) <= MAX_LABELS:
        raise UsageError(f"--labels takes 1 to {MAX_LABELS} different names; got {', '.join(names)}")
    return names


def written_labels(labels: str | Sequence[str], knee: bool, patella: bool, menisci: bool = False) -> list[str]:
    """Return the names of the labels in a mask. A knee model knows more than it writes by default."""
    for option, value in (("--patella", patella), ("--menisci", menisci)):
        if type(value) is not bool or (value and not knee):
            raise UsageError(f"{option} is True or False, and is for the shipped knee model and those adapted from it")
    if not knee:
        return label_names(labels)
    return list(KNEE_NAMES if menisci else label_names(labels)[: WITH_PATELLA if patella else DEFAULT_LABELS])


def parse_label_map(text: str | None, option: str = "--label_map") -> dict[int, int]:
    """Return the renumbering in a text such as "25:0,8:1", which reads the stored 25 as background and 8 as 1."""
    if text is None:
        return {}
    pairs = [re.fullmatch(r"\s*(\d+)\s*:+\s*(\d+)\s*", item) for item in str(text).split(",")]
    mapping = {int(found[1]): int(found[2]) for found in pairs if found}
    if len(mapping) < len(pairs) or max(mapping.values()) > MAX_LABEL:
        raise UsageError(f"{option} takes STORED:LABEL pairs, each stored value once, as in 25:0,8:1; got {text!r}")
    return mapping


def read_labels(case: Case, highest: int = MAX_LABEL, label_map: Mapping[int, int] | None = None) -> Volume:
    """Return a uint8 label map with values from 0 to `highest`, on the grid of the case's twin if it fits there."""
    layers = open_case(replace(case, orientation=""))
    if layers[0].fields:
        with reading():
            volume = merged_segments(layers, case.label_names)
        if case.orientation and not case.is_dicom_seg:
            volume = replace(volume, grid=volume.grid.restated(case.orientation), file_grid=volume.grid, is_posed=True)
    elif len(layers) > 1:
        raise ScanError(
            f"not a label map: it holds {len(layers)} volumes; save one volume with a number for each label"
        )
    else:
        volume = read_volume(case)
    stored = volume.array
    if stored.dtype.kind == "f":
        if not np.isfinite(stored).all():
            raise ScanError("not a label map: it holds non-finite values")
        stored = np.rint(stored)
        error = np.abs(volume.array - stored)
        if error.max() > ROUNDING:
            raise ScanError(f"not a label map: it holds the value {volume.array.flat[error.argmax()]:.3g}")
    # Label maps are mostly long runs, and only the first voxel of each is worth sorting.
    flat = stored.ravel("K")
    values = np.unique(np.append(flat[0], flat[1:][flat[1:] != flat[:-1]]))
    mapping = {int(value): int(value) for value in values}
    if not layers[0].fields:
        named = {value: name for value, name in enumerate(case.value_names, 1) if value in mapping}
        mapping |= {value: segment_label(name, case.label_names) for value, name in named.items()}
    mapping = {value: (label_map or {}).get(label, label) for value, label in mapping.items()}
    if len(mapping) > MAX_LABELS + 1:
        raise ScanError(f"not a label map: it holds {len(mapping)} different values, as an image does")
    unknown = [value for value, label in mapping.items() if not 0 <= label <= highest]
    if unknown:
        raise ScanError(
            f"holds the undeclared label {', '.join(map(str, unknown[:8]))}, but labels are 0 to {highest}; "
            f"renumber with --label_map (as in {unknown[0]}:0)"
        )
    volume.array = stored.astype(np.uint8)
    for value, label in mapping.items():
        if value != label:
            volume.array[stored == value] = label
    if case.twin:
        with suppress(ScanError):  # it was drawn on other voxels, and stays on those
            twin = read_volume(Case(case.name, case.twin, orientation=case.orientation))
            return twin.with_array(lay_labels(volume, twin))
    return volume


def lay_labels(labels: Volume, scan: Volume) -> np.ndarray:
    """Return the array of a label map on the voxels of `scan`, which may be a mask too.

    The two are matched as their files lie, whatever axes the user gave either. ITK may place a NIfTI elsewhere than
    nibabel does, so both readings are tried: ITK's first for labels in its own formats.

    Raises:
        ScanError: They are on different grids in every reading.
    """
    readings = [(labels.stored_grid, scan.stored_grid), (labels.viewer_grid, scan.viewer_grid)]
    if labels.header is None:
        readings.reverse()
    readings.append((labels.stored_grid, scan.grid))
    errors = []
    for is_cropped in sorted({False, labels.is_cropped}):  # a whole grid that fits is surer than a box inside one
        for own, target in readings:
            try:
                return Volume(labels.array, own, is_cropped=is_cropped).on(target)
            except ScanError as error:
                errors.append(error)
    raise errors[-len(readings)]


def usual_names(labels: Collection[int]) -> list[str]:
    """Of labels 1 to the highest of those in some maps, where the user gave none."""
    if sorted(labels) in ([1, 2, 3, 4], [1, 2, 3, 4, 5, 6]):
        return list(KNEE_NAMES[: len(labels)])
    return [f"label {label}" for label in range(1, max(labels, default=1) + 1)]


def are_knee(names: Sequence[str]) -> bool:
    return tuple(names[:4]) == KNEE_NAMES[:4]
