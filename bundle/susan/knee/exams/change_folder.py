"""Find each knee's visits among masks, and write what changed between them."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from tqdm import tqdm

from susan.cases.ratings import Rating
from susan.errors import ScanError, UsageError
from susan.io.atomic import locked
from susan.io.case import Case
from susan.io.labels import read_labels
from susan.io.outcome import Outcome
from susan.io.owned import Table, refuse_foreign
from susan.knee.exams.change import CHANGES, Change, Visit, contrast_difference, measure_change
from susan.knee.exams.change_report import PAGE, ChangeCard, draw_change, write_change_page
from susan.knee.morphometry.measured import Measured
from susan.knee.morphometry.measures import ALL
from susan.knee.morphometry.measuring import Measures
from susan.workers import in_order

TABLE = "change.csv"
KEY = ("subject", "side", "from", "to", "label", "region")
COLUMNS = (
    *KEY,
    *("name", "thickness_change_mm", "smallest_detectable_mm", "thickness_from_mm", "thickness_to_mm"),
    *("thickness_total_change_mm", "denuded_change_mm2", "volume_change_mm3"),
)
RELAXATION_COLUMNS = [name for name in CHANGES.values() if name.endswith("_ms")]
LAST_COLUMNS = ("verdict", "notes", "exam", "series", "case", "from_case")
NO_VISITS = (
    "no knee has two exams. Visits are told apart by their DICOM studies, by sub-X/ses-Y in the paths of files, or by "
    "the columns subject and exam of a case list"
)
logger = logging.getLogger(__name__)


@dataclass(eq=False)
class MeasuredMask:
    case: Case
    measured: Measured

    @property
    def side(self) -> str:
        return self.case.side or self.measured.rows[0].get("side", "")

    @property
    def merit(self) -> tuple[bool, int, float]:
        """Of an exam's series, that one is best which is not doubted, resolves most regions, and has thin slices."""
        resolved = sum("thickness_mm" in row for row in self.measured.subregions)
        return self.measured.verdict != "check", resolved, -self.measured.rows[0].get("slice_mm", 0)


@dataclass(eq=False)
class Interval:
    """The first exam of a knee and a later one, each with all its series."""

    side: str
    before: list[MeasuredMask]
    after: list[MeasuredMask]


def write_changes(masks: Sequence[Case], output: Path, label_map: Mapping[int, int]) -> Outcome:
    """Write change.csv and change.html, which compare each later exam of a knee with its first.

    Raises:
        UsageError: Where no knee has two exams.
    """
    rejected = sum(mask.rating == Rating.REJECTED for mask in masks)
    masks = [mask for mask in masks if mask.rating != Rating.REJECTED]
    exams = defaultdict(set)
    for mask in masks:
        exams[mask.subject].add(mask.exam)
    followed = [mask for mask in masks if mask.subject and len(exams[mask.subject]) > 1]
    if not followed:
        raise UsageError(NO_VISITS)
    refuse_foreign(output, (TABLE, PAGE))
    with locked(output):
        measures = Measures(output, label_map)
        results = tqdm(in_order(measures.of, followed), "Measuring", len(followed), leave=False, disable=None)
        measured = [MeasuredMask(*both) for both in zip(followed, results, strict=True)]
        unusable = [one for one in measured if one.measured.failed]
        intervals = _find_intervals([one for one in measured if not one.measured.failed])
        if not intervals and not unusable:
            raise UsageError(NO_VISITS)
        cards = list(in_order(lambda interval: _compare(interval, measures), intervals))
        rows = [row for card in cards for row in card.rows]
        for one in unusable:
            rows.append(one.measured.in_table(one.measured.rows)[0] | {"to": one.case.exam, "verdict": "failed"})
        relaxation = [name for name in RELAXATION_COLUMNS if any(name in row for row in rows)]
        Table(TABLE, (*COLUMNS, *relaxation, *LAST_COLUMNS), KEY, RELAXATION_COLUMNS).write(output, rows)
        page = write_change_page(output, cards)
    failed = [row for row in rows if row["verdict"] == "failed"]
    for row in failed:
        logger.warning("failed: %s: %s", row["case"], row["notes"])
    compared = len(cards) + len(unusable) - len(failed)
    summary = f"{compared} pair{'s' * (compared != 1)} of visits compared"
    if failed:
        summary += f", {len(failed)} failed"
    if rejected:
        summary += f", {rejected} rejected and left out"
    return Outcome(summary, page, int(bool(failed)), rows)


def _find_intervals(masks: Sequence[MeasuredMask]) -> list[Interval]:
    by_subject = defaultdict(list)
    for mask in masks:
        by_subject[mask.case.subject].append(mask)
    intervals = []
    for _, own in sorted(by_subject.items()):
        sides = {mask.side for mask in own} - {""}
        knees: dict[str, dict[str, list[MeasuredMask]]] = defaultdict(lambda: defaultdict(list))
        for mask in sorted(own, key=_visit_order if all(one.case.order for one in own) else _name_order):
            side = mask.side or (min(sides) if len(sides) == 1 else "")
            knees[side][mask.case.visit or mask.case.exam].append(mask)
        for side, visits in sorted(knees.items()):
            first, *later = visits.values()
            intervals += [Interval(side, first, exam) for exam in later]
        if len(knees) > 1 and all(len(visits) == 1 for visits in knees.values()):
            intervals += _across_sides([exam for visits in knees.values() for exam in visits.values()])
    return intervals


def _across_sides(exams: Sequence[list[MeasuredMask]]) -> list[Interval]:
    """Pair a subject's two visits although their bones are of different sides, so that they get a row that says so."""
    first, *later = sorted(exams, key=lambda exam: _visit_order(exam[0]))
    visit = first[0].case.visit or first[0].case.exam
    return [Interval("", first, exam) for exam in later if (exam[0].case.visit or exam[0].case.exam) != visit]


def _visit_order(mask: MeasuredMask) -> tuple[object, ...]:
    return mask.case.order, _name_order(mask)


def _name_order(mask: MeasuredMask) -> tuple[object, ...]:
    """Sort by the exam's name, with its numbers by value."""
    parts = re.split(r"(\d+)", mask.case.exam.lower())
    return tuple(int(part) if index % 2 else part for index, part in enumerate(parts))


def _compare(interval: Interval, measures: Measures) -> ChangeCard:
    before, after = _choose_series(interval)
    verdicts = {before.measured.verdict, after.measured.verdict}
    named = {"subject": after.case.subject, "side": interval.side, "from": before.case.exam, "to": after.case.exam}
    named |= {"exam": after.case.exam, "series": after.case.series}
    named |= {"case": after.case.scan, "from_case": before.case.scan}
    try:
        visits = [
            Visit(
                one.case, one.measured, read_labels(one.case, label_map=measures.label_map), measures.surface(one.case)
            )
            for one in (before, after)
        ]
        change = measure_change(*_with_relaxation(visits, interval))
        verdict = "check" if "check" in verdicts or change.notes else "unchecked" if "unchecked" in verdicts else "ok"
    except ScanError as error:
        change = Change([{"region": ALL, "notes": str(error)}], notes=[str(error)])
        verdict = "failed"
    rows = [named | row | {"verdict": verdict} for row in change.rows]
    return ChangeCard(rows, change.notes, draw_change(measures.folder, after.case.scan, change.surface))


def _choose_series(interval: Interval) -> tuple[MeasuredMask, MeasuredMask]:
    """Return the best series of each visit among those that are most alike."""

    def rank(both: tuple[MeasuredMask, MeasuredMask]) -> tuple[object, ...]:
        least = min(one.merit for one in both)
        return least[:2], -round(contrast_difference(both[0].case, both[1].case)), least[2]

    return max(product(interval.before, interval.after), key=rank)


def _with_relaxation(visits: Sequence[Visit], interval: Interval) -> list[Visit]:
    """Take each visit's T2 from its series of echoes, where its thickness comes from another series."""
    completed = []
    for visit, exam in zip(visits, (interval.before, interval.after), strict=True):
        fitted = {
            (row["label"], row["region"]): {name: row[name] for name in row if name in CHANGES and name.endswith("_ms")}
            for one in exam
            for row in (*one.measured.rows, *one.measured.subregions)
            if "t2_ms" in row or "t2star_ms" in row
        }
        rows, subregions = (
            [fitted.get((row["label"], row["region"]), {}) | row for row in own]
            for own in (visit.measured.rows, visit.measured.subregions)
        )
        completed.append(replace(visit, measured=replace(visit.measured, rows=rows, subregions=subregions)))
    return completed
