"""The one runner for commands that turn each case into a file.

It skips what is finished, isolates a failure, and never overwrites a file that it did not write as it stands. It keeps
one record an output in OUTPUT/.susan.
"""

import hashlib
import logging
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from susan.batch.parts import Part
from susan.cases.records import FORMAT, name_digest, read_record, record_path, records
from susan.cases.selection import NO_SCANS
from susan.doubts import Doubt, Verdict
from susan.errors import ScanError, UsageError, unwrapped
from susan.io.atomic import STATE_FOLDER, stop_if_disk_is_full, write_bytes, write_json
from susan.io.case import Case, file_digest
from susan.io.outcome import Outcome
from susan.io.read import fingerprint
from susan.io.tables import write_table
from susan.reports.picture_store import store_picture

STATUSES = ("failed", "check", "ok", "skipped")  # in the order that they need attention
TRAINED_ON = {
    "source": "the model has seen this scan, with labels",
    "target": "the model has seen this scan, unlabelled",
}
logger = logging.getLogger(__name__)


@dataclass
class Product:
    """What the work on one case gives."""

    content: bytes
    notes: list[str]
    doubts: list[Doubt]
    picture: str
    view: list[list[float]] = field(default_factory=list)  # the scan's `view_corners`


@dataclass
class Row:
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


class Batch:
    """`settings` is a digest of all that shapes a result apart from the case and the `weights`.

    Records hold the names of the `labels`, and unless the batch is `anonymous`, where each scan was read.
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
        self.labels = list(labels)
        self.anonymous = anonymous
        self.folder = folder
        self.suffix = suffix
        self.weights = weights
        self.settings = settings
        self.mark = folder / STATE_FOLDER / "batch"

    def refuse_foreign(self) -> None:
        for name in ("results.csv", "report.html"):
            if (self.folder / name).exists() and not self.mark.exists():
                raise UsageError(f"{self.folder / name} is not from a batch, and would be lost; choose another OUTPUT")

    def process(self, case: Case, work: Callable[[], Product], then: Callable[[Row], Row] = lambda row: row) -> Row:
        """`then` follows whether or not there was work to do, and may amend the row."""
        try:
            with unwrapped():
                row = Row(case.name, "skipped", case.skipped) if case.skipped else self._produce(case, work)
        except UsageError:
            raise
        except Exception as error:
            stop_if_disk_is_full(error)
            logger.debug("%s failed", case.name, exc_info=True)
            cause = error.__cause__ or error
            notes = str(error) if isinstance(error, ScanError) else f"{type(cause).__name__}: {cause}"
            kept = (self.folder / (case.name + self.suffix)).exists()
            row = Row(case.name, "failed", notes + ("; the earlier file is left as it is" if kept else ""))
        return then(row)

    def with_other_parts(self, rows: list[Row], part: Part) -> list[Row] | None:
        """Store this part's rows. Returns those of all parts once each has ended, in this call or an earlier one."""
        folder = self.folder / STATE_FOLDER / "parts"
        key = [self.suffix, self.weights, self.settings]
        if part.count == 1:
            shutil.rmtree(folder, ignore_errors=True)
            return rows
        write_json(
            folder / f"{part.number}-of-{part.count}.json", {"format": FORMAT, "key": key, "rows": [*map(asdict, rows)]}
        )
        found = map(read_record, sorted(folder.glob(f"*-of-{part.count}.json"), key=lambda path: path.stat().st_mtime))
        ended = [one["rows"] for one in found if one.get("key") == key]
        return [Row(**row) for own in ended for row in own] if len(ended) == part.count else None

    def finish(self, done: list[Row]) -> list[Row]:
        """Write results.csv: the cases that were `done`, and those of earlier calls whose file is still there."""
        rows = {row.case + self.suffix: row for row in done}
        for record in records(self.folder):
            row = Row(**record["row"])
            if (row.mask not in rows or rows[row.mask].status == "skipped") and (self.folder / row.mask).exists():
                rows[row.mask] = row
        table = sorted(rows.values(), key=lambda row: (row.case, row.mask))
        write_table(self.folder / "results.csv", ("case", "status", "notes", "mask", "weights"), map(vars, table))
        return table

    def _produce(self, case: Case, work: Callable[[], Product]) -> Row:
        name = case.name + self.suffix
        output = self.folder / name
        path = record_path(self.folder, name)
        record = read_record(path)
        present = file_digest(output) if output.exists() else None
        if case.fault:
            raise ScanError(case.fault)
        origin = name_digest(case.path.resolve())
        scan = fingerprint(case)
        if present and record and record["scan"] != scan and record["origin"] != origin:
            raise ScanError(f"{name} belongs to another scan of that name; choose another OUTPUT")
        key = [scan, case.echo, self.weights, self.settings]
        if present and present not in (record.get("output"), record.get("replaces")):
            row = Row(case.name, "check", f"{name} was edited or is not from this command, and is kept as it is", name)
            if record:
                write_json(path, record | {"row": asdict(row), "key": None})
            return row
        if present and present == record["output"] and key == record["key"]:
            if record.get("about") != self._about(case):
                write_json(path, record | {"about": self._about(case)})
            return Row(**record["row"])
        if present and scan != record["scan"]:
            output.unlink()  # it shows a scan that is no longer there, whether or not the new one can be read
        product = work()
        verdict = Verdict([*case.doubts, *product.doubts], product.notes)
        picture = store_picture(self.folder, name, product.picture)
        row = Row(case.name, verdict.status, verdict.notes, name, self.weights, picture)
        # The record goes first and names the old file too: after a kill in between, that still counts as ours.
        digest = hashlib.sha256(product.content).hexdigest()
        record = {"format": FORMAT, "origin": origin, "scan": scan, "key": key, "output": digest, "replaces": present}
        write_json(path, record | {"row": asdict(row), "about": self._about(case), "view": product.view})
        write_bytes(output, product.content)
        return row

    def _about(self, case: Case) -> dict[str, object]:
        about: dict[str, object] = {"labels": self.labels, "side": case.side, "echo": case.echo}
        if self.anonymous:
            return about
        return about | {"source": str(case.path.resolve()), "subject": case.subject}


def batch_outcome(rows: list[Row], report: Path | None) -> Outcome:
    counts = Counter(row.status for row in rows)
    summary = ", ".join(f"{counts[status]} {status}" for status in STATUSES if counts[status]) or NO_SCANS
    return Outcome(summary, report, int(counts["failed"] > 0 or not counts["ok"] + counts["check"]), rows)


def trained_on(path: Path) -> dict[Path, str]:
    """For each mask whose model had seen its scan, "with labels" or "unlabelled". `path` is in a batch folder."""
    return {
        folder / record["row"]["mask"]: note.rpartition(", ")[2]
        for folder in (path.resolve(), *path.resolve().parents)
        for record in records(folder)
        for note in TRAINED_ON.values()
        if note in record["row"]["notes"]
    }
