"""Make cases of NIfTI, MetaImage and NRRD files. The files of one scan's echoes are one case."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from susan.cases.pairing import is_label
from susan.errors import ScanError
from susan.io.case import Case, image_stem
from susan.io.content import Content, why_skipped
from susan.io.read import open_case
from susan.io.sidecar import read_sidecar

ECHO_PART = re.compile(r"_(echo-?|e)\d+(?=_|$)")  # as BIDS and dcm2niix write it


def file_cases(paths: Sequence[Path], base: Path) -> list[Case]:
    """Return the cases of the image files `paths`, named by their place below `base`."""

    def name(path: Path, stem: str) -> str:
        return (path.parent.relative_to(base) / "_").as_posix()[:-1] + stem

    sidecars = {path: read_sidecar(path) for path in paths}
    scans: dict[tuple[str, Content], list[Path]] = defaultdict(list)
    for path, sidecar in sidecars.items():
        if len(sidecar.times_ms) == 1 and not sidecar.unit:
            scans[name(path, ECHO_PART.sub("", image_stem(path))), sidecar.content].append(path)
    cases = []
    for (common, _), echoes in scans.items():
        if len({sidecars[path].times_ms for path in echoes}) == len(echoes) > 1:
            echoes.sort(key=lambda path: sidecars[path].times_ms)
            cases.append(Case(common, echoes[0], echo_files=tuple(echoes)))
    joined = {path for case in cases for path in case.echo_files}
    cases += [Case(name(path, image_stem(path)), path) for path in paths if path not in joined]
    return [_mark_derived(case, sidecars[case.path].content) for case in cases]


def mark_skipped(case: Case, content: Content) -> Case:
    """Return the case of a parameter map or a phase image, which is skipped until it is chosen."""
    return replace(case, skipped=why_skipped(content.noun), is_map=content is Content.MAP, can_be_chosen=True)


def _mark_derived(case: Case, content: Content) -> Case:
    if content.is_anatomy or is_label(case.name):
        return case
    with suppress(ScanError):
        if len(volumes := open_case(case)) > 1 and volumes[0].content.is_anatomy:
            return case  # the echoes that a map is made from, under its name
    return mark_skipped(case, content)
