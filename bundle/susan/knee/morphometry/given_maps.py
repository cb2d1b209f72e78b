"""Find the map that `--map` has for each mask, and lay it on that mask."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine

from susan.analysis.relaxation import fit_relaxation
from susan.batch.anonymous import MARK, Key
from susan.batch.identities import Identities
from susan.cases.pairing import pair_key
from susan.cases.selection import choose_scans, find_cases, is_file
from susan.errors import ScanError, UsageError
from susan.io.case import Case
from susan.io.content import Content
from susan.io.read import LEAST_ECHOES, open_case, read_echoes, read_map
from susan.io.volume import Volume
from susan.knee.morphometry.map_alignment import AlignedMap, UnusableMap, align_map

MAP_ENDING = re.compile(r"[_.-](t[12](star|rho)?[_-]?)?map$|[_.-]t2$", re.IGNORECASE)


@dataclass(frozen=True)
class LaidMap:
    """A map in a mask's world space. `quantities` are the sets of columns that it fills."""

    values: Volume
    quantities: tuple[str, ...]
    note: str


def find_maps(masks: Sequence[Case], folder: Path) -> dict[str, Case]:
    """Return the map of each mask that has one, by case: the one of its name, or else that of its exam.

    Where `folder` is a whole exam, only its maps and its series of echoes count. A map that cannot be the mask's has a
    `fault`.

    Raises:
        UsageError: Where no mask has a map.
    """
    own_files = {mask.path for mask in masks}
    cases = [case for case in choose_scans(find_cases(folder)) if case.path not in own_files]
    cases = [case for case in cases if case.is_map or not case.skipped]
    ranks = {case.name: _rank(case) for case in cases}
    maps = [case for case in cases if ranks[case.name]] or cases

    @cache
    def as_in(batch: Path | None) -> tuple[list[Case], dict[str, str]]:
        """Return the maps with the subjects that they would have in a batch, and its cases' original names."""
        if not batch:
            return maps, {}
        key = Key(batch)
        is_locked = key.mark.exists() and not key.secret
        return maps if is_locked else Identities(batch, key.secret).identify(maps), key.column("original")

    found = {}
    for mask in masks:
        candidates, originals = as_in(mask.batch)
        names = {pair_key(mask.scan), pair_key(originals.get(mask.scan, mask.scan))}
        own = [case for case in candidates if pair_key(MAP_ENDING.sub("", case.name)) in names]
        if not own or all(ranks[case.name] == 1 for case in own):  # the scanner's map serves all masks of its exam
            of_exam = [case for case in candidates if _is_of_exam(case, mask)]
            own = [case for case in of_exam if ranks[case.name] == 2] or own or of_exam
        if len(masks) == len(maps) == 1 and (folder.is_file() or maps[0].frames):
            own = candidates
        if own:
            best = max(ranks[case.name] for case in own)
            chosen = _only_map([case for case in own if ranks[case.name] == best], mask)
            is_anonymised = mask.batch and (mask.batch / MARK).exists()
            found[mask.scan] = replace(chosen, series="") if is_anonymised and not chosen.frames else chosen
    if not found:
        raise UsageError(f"no map in {folder} has the name or the exam of a mask, such as {masks[0].scan}")
    return found


def lay_map(case: Case, mask: Volume, is_knee: bool) -> LaidMap:
    """Read a map, or fit one to a series of echoes, and verify it against a knee's mask.

    Raises:
        UnusableMap: It says why the map gives no figures.
    """
    try:
        echoes = read_echoes(case) if _rank(case) == 1 else None
        if echoes:
            quantity, array = fit_relaxation(echoes)
            values = Volume(array, echoes.grid, unit="ms")
        else:
            quantity = ""
            values = read_map(case)
    except ScanError as error:
        raise UnusableMap(f"the map cannot be read: {error}") from None
    is_guessed = mask.is_posed and not values.is_posed
    if is_guessed:
        has_same_sizes = np.allclose(values.grid.spacing, mask.grid.spacing, 0.01)
        if not (is_knee and values.grid.shape == mask.grid.shape and has_same_sizes):
            raise UnusableMap("the map's header has no orientation, so its place in the scan is unknown")
        values = replace(values, grid=mask.grid)
    aligned = align_map(values, mask.sliced(), must_verify=is_guessed) if is_knee else AlignedMap(values)
    note = "the map has no orientation, and fits when it is laid on the mask's voxels" if is_guessed else ""
    if aligned.moved_mm:
        note = f"the map was moved by {aligned.moved_mm:.1f} mm to lie on the mask"
    if not _overlaps(aligned.values, mask):
        raise UnusableMap("the map has no value inside the mask; both must lie in one world space")
    return LaidMap(replace(aligned.values, unit=values.unit), ("map", quantity) if quantity else ("map",), note)


def _overlaps(values: Volume, mask: Volume) -> bool:
    voxels = np.argwhere(mask.array[:, ::2, ::2]) * (1, 2, 2)
    inside = np.rint(apply_affine(np.linalg.inv(values.grid.affine) @ mask.grid.affine, voxels)).astype(int)
    inside = inside[((inside >= 0) & (inside < values.grid.shape)).all(1)]
    return not len(voxels) or bool(np.nan_to_num(values.array[*inside.T]).any())


def _rank(case: Case) -> int:
    """Return 2 for what holds a map, 1 for echoes that one can be fitted to, and 0 for all else."""
    try:
        volumes = open_case(case)
    except ScanError:
        return 2 * case.is_map
    if case.is_map or any(volume.content is Content.MAP for volume in volumes):
        return 2
    return int(len({volume.echo_ms for volume in volumes} - {0}) >= LEAST_ECHOES)


def _is_of_exam(case: Case, mask: Case) -> bool:
    is_other_side = bool(case.side and mask.side) and case.side != mask.side
    return bool(mask.subject) and (case.subject, case.visit) == (mask.subject, mask.visit) and not is_other_side


def _only_map(cases: list[Case], mask: Case) -> Case:
    case = replace(cases[0], orientation=mask.orientation if is_file(cases[0]) else "")
    if cases[1:]:
        return replace(case, fault=f"{len(cases)} maps fit this case; give --map a case list that chooses one")
    # Subjects that are numbered for DICOM cannot be compared with those that the paths of files name.
    are_comparable = mask.subject and case.subject and bool(case.frames) == mask.series.isdecimal()
    if are_comparable and mask.batch and case.subject != mask.subject:
        return replace(case, fault="it is another patient's")
    return case
