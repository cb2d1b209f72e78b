"""Tell from a file's path whose scan it is, and from which visit."""

import re
from dataclasses import replace
from pathlib import Path

from susan.io.case import Case

SUBJECT = re.compile(r"(?<![a-z])(sub-[a-z0-9]+|(subject|patient)[_-]?\d+)", re.I)
SESSION = re.compile(r"(?<![a-z])ses-[a-z0-9]+", re.I)
VISIT = re.compile(
    r"(?<![a-z])((month|week|year|day|visit|session|timepoint|tp)[_-]?\d+|v\d\d|baseline|follow[_-]?up\d*)(?![a-z\d])"
    r"|(?<![a-z\d])\d+(month|week|year)s?(?![a-z])",
    re.I,
)
BIDS_FOLDER = re.compile(r"sub-[a-z]*\d[a-z\d]*|ses-[a-z\d]+", re.I)
BIDS_DEPTH = 3  # sub-X/ses-Y/anat


def identify_file(case: Case, base: Path) -> Case:
    """Return the case of a file below `base` with its subject, exam and series.

    Its name comes first. The folders above it count only where BIDS names them, as when one session is the input.
    """
    above = "/".join(filter(BIDS_FOLDER.fullmatch, base.parts[-BIDS_DEPTH:]))
    named = SUBJECT.search(case.name) or SUBJECT.search(above)
    subject = case.subject or (named[0].lower() if named else "")
    visit = SESSION.search(case.name) or SESSION.search(above) or VISIT.search(case.name)
    exam = case.exam or (visit[0] if visit else "")
    series = case.series or case.name.rpartition("/")[2]
    return replace(case, subject=subject, person=subject, exam=exam, visit=exam.lower(), series=series)
