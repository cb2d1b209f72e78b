"""Gather DICOM files into series. UIDs are followed where they hold, and geometry where an anonymiser broke them."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from susan.io.dicom.frames import Frame
from susan.io.dicom.headers import Instance
from susan.io.dicom.series import are_in_line, can_stack


@dataclass
class Series:
    """The files of one case, and the folder that holds them all."""

    folder: Path
    members: list[Instance]

    @property
    def frames(self) -> list[Frame]:
        return [frame for member in self.members for frame in member.frames]


def group_series(instances: Iterable[Instance]) -> list[Series]:
    """Return the series, ordered by folder and number."""
    by_tags: dict[tuple, dict[Path, Series]] = defaultdict(dict)
    for one in instances:
        key = one.patient, one.study, one.series, one.number or 0, "" if one.series else one.whole_description
        by_tags[key].setdefault(one.path.parent, Series(one.path.parent, [])).members.append(one)
    found = [series for key in sorted(by_tags) for series in _join_folders(list(by_tags[key].values()))]
    found = [part for series in _join_lone_slices(found) for part in _split_scans(series)]
    return sorted(found, key=lambda series: (series.folder, series.members[0].number or 0))


def _joined(parts: list[Series]) -> Series:
    folder = Path(os.path.commonpath([part.folder for part in parts]))
    return Series(folder, [member for part in parts for member in part.members])


def _join_folders(parts: list[Series]) -> list[Series]:
    """Folders that hold different slices of one series are one case. Copies stay apart, and so do whole scans."""
    if len(parts) == 1:
        return parts
    has_uid = bool(parts[0].members[0].series)
    slices = [{(frame.position, has_uid and frame.echo_ms) for frame in part.frames} for part in parts]
    if sum(map(len, slices)) > len(set().union(*slices)):
        return parts
    whole = _joined(parts)
    if can_stack(whole.frames):
        return [whole]
    scans = [part.frames[0] for part in parts if can_stack(part.frames)]
    is_one_series = has_uid and all(are_in_line(scans[0], frame) for frame in scans)
    return [whole] if is_one_series else parts


def _join_lone_slices(found: list[Series]) -> list[Series]:
    """Some anonymisers give every file new UIDs of its own."""
    kept = []
    lone = defaultdict(list)
    for series in found:
        first = series.members[0]
        if len(series.members) == len(first.frames) == 1:
            lone[series.folder, first.number, first.whole_description].append(first)
        else:
            kept.append(series)
    for (folder, _, _), members in lone.items():
        for series in _stacks(Series(folder, members)):
            if len({member.patient for member in series.members}) == 1 or can_stack(series.frames):
                kept.append(series)
            else:
                kept += [Series(folder, [member]) for member in series.members]
    return kept


def _split_scans(series: Series) -> list[Series]:
    """Without a UID or a number to tell them apart, several scans in a folder look like one series."""
    first = series.members[0]
    if (first.series and first.number) or not all(member.frames for member in series.members):
        return [series]
    parts = _stacks(series)
    return parts if len(parts) > 1 and all(can_stack(part.frames) for part in parts) else [series]


def _stacks(series: Series) -> list[Series]:
    """Return the groups of files whose slices lie one behind the other."""
    stacks: list[list[Instance]] = []
    for member in series.members:
        own = next((stack for stack in stacks if are_in_line(stack[0].frames[0], member.frames[0])), None)
        if own is None:
            stacks.append([member])
        else:
            own.append(member)
    return [Series(series.folder, stack) for stack in stacks]
