"""The one runner for commands that turn each case into a file.

It skips what is finished, isolates a failure, and never overwrites a file that it did not write as it stands. It keeps
one record an output in OUTPUT/.susan.
"""

import hashlib
import logging
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from susan.batch.identities import seal
from susan.batch.parts import Part
from susan.batch.sameness import Sample
from susan.cases.provenance import masks_without_records
from susan.cases.records import FORMAT, name_digest, read_record, read_records, record_path
from susan.cases.selection import NO_SCANS
from susan.doubts import Cause, Doubt, Verdict
from susan.errors import ScanError, SkippedScan, UsageError, describe_failure, unwrapped
from susan.io.atomic import STATE_FOLDER, stop_if_disk_is_full, write_bytes, write_json
from susan.io.case import IDENTITY, Case, file_digest
from susan.io.geometry import Slicing
from susan.io.outcome import Outcome
from susan.io.owned import Table, refuse_foreign
from susan.io.read import fingerprint, read_scan
from susan.reports.case_views import CaseViews, store_views

STATUSES = ("failed", "check", "ok", "skipped")  # in the order that they need attention
RESULTS = Table("results.csv", ("case", "status", "notes", "mask", "weights", *IDENTITY), key=("case",))
DIGEST_LENGTH = 16  # of a mask's digest in a row
TRAINED_ON = {
    "source": "the model has seen this scan, with labels",
    "target": "the model has seen this scan, unlabelled",
}
Record = dict[str, Any]
logger = logging.getLogger(__name__)


class AnotherScan(ScanError):
    """The case's name belongs to the output of another scan."""


@dataclass
class Product:
    """What the work on one case gives.

    Args:
        content: The bytes of its file.
        notes: What informs, and raises no doubt.
        view: The scan's `view_corners`.
        slicing: How the scan was acquired, as its image shows.
        sample: By which the scan is known again, should its file change.
        trained_on: "source" or "target", where the model has seen the scan.
        contrast: That of the scan, by which two visits' protocols are compared.
    """

    content: bytes
    notes: list[str]
    doubts: list[Doubt]
    views: CaseViews
    view: list[list[float]] = field(default_factory=list)
    slicing: Slicing | None = None
    sample: Sample | None = None
    trained_on: str = ""
    contrast: list[float] = field(default_factory=list)


@dataclass
class CaseRow:
    """One case in results.csv and in the report. `picture` and `slices` are addresses from that page."""

    case: str
    status: str
    notes: str = ""
    mask: str = ""
    weights: str = ""
    picture: str = field(default="", repr=False)
    slices: str = field(default="", repr=False)
    digest: str = field(default="", repr=False)
    subject: str = ""
    exam: str = ""
    series: str = ""
    is_stranger: bool = field(default=False, repr=False)  # refused, as its name belongs to another scan

    def doubted(self, doubts: Sequence[Doubt]) -> "CaseRow":
        """Return the row with further doubts before its notes."""
        verdict = Verdict(doubts, [self.notes])
        return replace(self, status=verdict.status, notes=verdict.notes) if doubts and self.mask else self


class Batch:
    """The outputs of one folder.

    Args:
        suffix: What follows a case's name in that of its file.
        weights: A digest of the model.
        settings: A digest of all else that shapes a result, apart from the case.
        labels: The names of labels 1 to N, which the records keep.
        anonymous: Whether the records may hold nothing that leads to a scan. `secret` must then be set before any work.
    """

    def __init__(
        self,
        folder: Path,
        suffix: str,
        weights: str,
        settings: str,
        labels: Sequence[str] = (),
        anonymous: bool = False,
    ) -> None:
        self.folder = folder
        self.suffix = suffix
        self.weights = weights
        self.settings = settings
        self.labels = list(labels)
        self.anonymous = anonymous
        self.secret = ""

    def refuse_foreign(self) -> None:
        """Raise a `UsageError` where the folder's table or report is not ours."""
        refuse_foreign(self.folder, (RESULTS.name, "report.html"))

    def process(
        self,
        case: Case,
        work: Callable[[], Product],
        then: Callable[[CaseRow], CaseRow] = lambda row: row,
        inputs: str = "",
    ) -> CaseRow:
        """Do the `work` on a case unless it is finished, and return its row. No failure of one case is raised.

        Args:
            then: It follows whether or not there was work to do, and may amend the row.
            inputs: For a case that is no scan, a digest of what it is made from.
        """
        try:
            with unwrapped():
                row = CaseRow(case.name, "skipped", case.skipped) if case.skipped else self._produce(case, work, inputs)
        except UsageError:
            raise
        except SkippedScan as reason:
            row = CaseRow(case.name, "skipped", str(reason))
        except AnotherScan as error:
            return then(CaseRow(case.name, "failed", str(error), is_stranger=True, **case.identity))
        except Exception as error:
            stop_if_disk_is_full(error)
            logger.debug("%s failed", case.name, exc_info=True)
            is_kept = (self.folder / (case.name + self.suffix)).exists()
            row = CaseRow(
                case.name, "failed", describe_failure(error) + "; the earlier file is left as it is" * is_kept
            )
        return then(replace(row, **case.identity))

    def with_other_parts(self, rows: list[CaseRow], part: Part) -> list[CaseRow] | None:
        """Store this part's rows. Return those of all parts once each has ended, in this call or an earlier one."""
        folder = self.folder / STATE_FOLDER / "parts"
        key = [self.suffix, self.weights, self.settings]
        if part.count == 1:
            shutil.rmtree(folder, ignore_errors=True)
            return rows
        own = {"format": FORMAT, "key": key, "rows": [*map(asdict, rows)]}
        write_json(folder / f"{part.number}-of-{part.count}.json", own)
        found = map(read_record, sorted(folder.glob(f"*-of-{part.count}.json"), key=lambda path: path.stat().st_mtime))
        ended = [one["rows"] for one in found if one.get("key") == key]
        return [CaseRow(**row) for own in ended for row in own] if len(ended) == part.count else None

    def finish(self, done: list[CaseRow]) -> list[CaseRow]:
        """Write results.csv: the cases that were `done`, and those of earlier calls whose file is still there."""
        rows = {row.case + self.suffix: row for row in done if not row.is_stranger}
        for record in read_records(self.folder):
            row = CaseRow(**record["row"])
            if (row.mask not in rows or rows[row.mask].status == "skipped") and (self.folder / row.mask).exists():
                rows[row.mask] = replace(row, subject=row.subject or row.case)
        for mask in masks_without_records(self.folder):
            notes = "SUSAN's record of this mask is damaged; segment its scan again"
            name = mask.path.relative_to(self.folder).as_posix()
            rows.setdefault(name, CaseRow(mask.scan, "check", notes, name, **mask.identity))
        table = sorted(rows.values(), key=lambda row: (row.case, row.mask))
        table = sorted([*table, *(row for row in done if row.is_stranger)], key=lambda row: row.case)
        RESULTS.write(self.folder, map(vars, table))
        return table

    def seal_records(self) -> None:
        """Seal the digests in the records of a batch that was anonymised before 0.7.0."""
        for record in list(read_records(self.folder)):
            if not record.get("is_sealed"):
                record |= {"origin": self._seal(record["origin"]), "scan": self._seal(record["scan"])}
                record |= {"key": None, "is_sealed": True}
                write_json(record_path(self.folder, record["row"]["mask"]), record)

    def _produce(self, case: Case, work: Callable[[], Product], inputs: str) -> CaseRow:
        if case.fault:
            raise ScanError(case.fault)
        name = case.name + self.suffix
        path = record_path(self.folder, name)
        record = read_record(path)
        present = self._digest(name)
        origin = self._seal(name_digest(case.path.resolve()))
        scan = self._seal(inputs or fingerprint(case))
        if present and record and record["scan"] != scan and not inputs:
            _refuse_another_scan(case, name, record, origin)
        key = [scan, case.echo, self.weights, self.settings, case.side, case.orientation]
        is_damaged = path.exists() and not record
        if present and present not in (record.get("output"), record.get("replaces")) and not is_damaged:
            return self._keep(case, record)
        if present and present == record.get("output") and key == record["key"]:
            row = replace(CaseRow(**record["row"]), **case.identity)
            if record.get("about") != self._about(case):
                write_json(path, record | {"about": self._about(case), "row": asdict(row)})
            return row

        product = work()
        digest = hashlib.sha256(product.content).hexdigest()
        doubts = [*case.doubts, *product.doubts]
        verdict = Verdict(doubts, [*product.notes, TRAINED_ON.get(product.trained_on, "")])
        views = store_views(self.folder, name, product.views)
        row = CaseRow(case.name, verdict.status, verdict.notes, name, self.weights, views.picture, views.slices)
        row = replace(row, digest=digest[:DIGEST_LENGTH], **case.identity)
        record = {
            "format": FORMAT,
            "origin": origin,
            "scan": scan,
            "is_sealed": self.anonymous,
            "key": key,
            "output": digest,
            "replaces": None if is_damaged else present,
            "row": asdict(row),
            "about": self._about(case),
            "doubts": [*map(asdict, doubts)],
            "view": product.view,
            "slicing": product.slicing and asdict(product.slicing),
            "sample": product.sample and asdict(product.sample),
            "contrast": product.contrast,
            "trained_on": product.trained_on,
        }
        # The record goes first and names the old file too: after a kill in between, that still counts as ours.
        write_json(path, record)
        if self._digest(name) not in (None, digest, record["replaces"]):  # it was saved while the work went on
            return self._keep(case, record)
        write_bytes(self.folder / name, product.content)
        return row

    def _keep(self, case: Case, record: Record) -> CaseRow:
        """Leave a file that is the user's as it is."""
        name = case.name + self.suffix
        doubt = Doubt(Cause.FILES, f"{name} was edited or is not from this command, and is kept as it is")
        row = CaseRow(case.name, "", mask=name, **case.identity).doubted([doubt])
        if record:
            write_json(
                record_path(self.folder, name), record | {"row": asdict(row), "key": None, "about": self._about(case)}
            )
        return row

    def _digest(self, name: str) -> str | None:
        return file_digest(self.folder / name) if (self.folder / name).exists() else None

    def _seal(self, digest: str) -> str:
        return seal(self.secret, digest) if self.anonymous else digest

    def _about(self, case: Case) -> dict[str, object]:
        about = {"labels": self.labels, "side": case.side, "echo": case.echo, "orientation": case.orientation}
        about |= {"subject": case.subject, "exam": case.exam, "series": case.series}
        place = {} if self.anonymous else {"source": str(case.path.resolve())}
        return {**about, "visit": case.visit, "order": list(case.order), **place}


def batch_outcome(rows: list[CaseRow], report: Path | None) -> Outcome:
    """Count the rows by status. A batch fails where a case did, or none got a file."""
    counts = Counter(row.status for row in rows)
    summary = ", ".join(f"{counts[status]} {status}" for status in STATUSES if counts[status]) or NO_SCANS
    cells = [{name: getattr(row, name) for name in RESULTS.columns} for row in rows]
    return Outcome(summary, report, int(counts["failed"] > 0 or not counts["ok"] + counts["check"]), cells)


def trained_on(path: Path) -> dict[Path, str]:
    """Return "with labels" or "unlabelled" for each mask whose model had seen its scan. `path` is in a batch folder."""
    found = {}
    for folder in (path.resolve(), *path.resolve().parents):
        for record in read_records(folder):
            # Records from before 0.7.0 say it only in their notes.
            older = (side for side, note in TRAINED_ON.items() if note in record["row"]["notes"])
            if side := record.get("trained_on", next(older, "")):
                found[folder / record["row"]["mask"]] = "with labels" if side == "source" else "unlabelled"
    return found


def _refuse_another_scan(case: Case, name: str, record: Record, origin: str) -> None:
    """Only a scan that lies where the recorded one did, and shows the same image, may take its place."""
    sample = record.get("sample")
    if record["origin"] != origin or not sample or not Sample(**sample).matches(Sample.of(read_scan(case))):
        raise AnotherScan(
            f"{name} belongs to another scan of that name, and is kept. Choose another OUTPUT for this one, "
            "rename it, or delete that file"
        )
