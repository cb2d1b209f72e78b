"""The one runner for commands that turn each case into a file.

It skips what is finished, isolates a failure, and never overwrites a file that it did not write as it stands. It keeps
one record an output in OUTPUT/.susan.
"""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from susan.errors import ScanError, UsageError, unwrapped
from susan.io.atomic import STATE_FOLDER, read_json, write_bytes, write_json
from susan.io.case import Case, file_digest
from susan.io.outcome import Outcome
from susan.io.read import fingerprint
from susan.io.tables import write_table

FORMAT = 1
STATUSES = ("failed", "check", "ok", "skipped")  # in the order that they need attention
logger = logging.getLogger(__name__)


@dataclass
class Product:
    """What the work on one case gives."""

    content: bytes
    notes: list[str]
    doubts: list[str]
    picture: str


@dataclass
class Row:
    case: str
    status: str
    notes: str = ""
    mask: str = ""
    weights: str = ""
    picture: str = field(default="", repr=False)


class Batch:
    """`settings` is a digest of all that shapes a result apart from the case and the `weights`."""

    def __init__(self, folder: Path, suffix: str, weights: str, settings: str) -> None:
        self.folder, self.suffix, self.weights, self.settings = folder, suffix, weights, settings
        self.rows: list[Row] = []

    def process(self, case: Case, work: Callable[[], Product]) -> Row:
        try:
            with unwrapped():
                row = Row(case.name, "skipped", case.skipped) if case.skipped else self._produce(case, work)
        except UsageError:
            raise
        except Exception as error:
            logger.debug("%s failed", case.name, exc_info=True)
            cause = error.__cause__ or error
            notes = str(error) if isinstance(error, ScanError) else f"{type(cause).__name__}: {cause}"
            row = Row(case.name, "failed", notes)
        self.rows.append(row)
        return row

    def finish(self) -> list[Row]:
        """Write results.csv: this call's cases, and those of earlier calls whose file is still in the folder."""
        rows = {row.case: row for row in self.rows}
        for path in (self.folder / STATE_FOLDER).glob("*.json"):
            row = Row(**read_json(path)["row"])
            if (row.case not in rows or rows[row.case].status == "skipped") and (self.folder / row.mask).exists():
                rows[row.case] = row
        table = [rows[name] for name in sorted(rows)]
        write_table(self.folder / "results.csv", ("case", "status", "notes", "mask", "weights"), map(vars, table))
        return table

    def outcome(self, report: Path) -> Outcome:
        counts = Counter(row.status for row in self.rows)
        summary = ", ".join(f"{counts[status]} {status}" for status in STATUSES if counts[status]) or "No scans found"
        return Outcome(summary, report, int(counts["failed"] > 0 or not counts["ok"] + counts["check"]), self.rows)

    def _produce(self, case: Case, work: Callable[[], Product]) -> Row:
        name = case.name + self.suffix
        output = self.folder / name
        record_path = self.folder / STATE_FOLDER / f"{hashlib.sha256(name.encode(errors='replace')).hexdigest()}.json"
        record = read_json(record_path) if record_path.exists() else {}
        if record.get("format", FORMAT) > FORMAT:
            raise UsageError(f"{self.folder} was written by a newer release of SUSAN; upgrade to go on with it")
        present = file_digest(output) if output.exists() else None
        origin = str(case.path.resolve())
        try:
            scan = "" if case.fault else fingerprint(case)
        except ScanError:
            scan = ""  # reading it will fail too, and say why
        if present and record and record["scan"] != scan and record["origin"] != origin:
            raise ScanError(f"{name} belongs to another scan of that name, {record['origin']}; choose another OUTPUT")
        key = [scan, self.weights, self.settings]
        if present and present not in (record.get("output"), record.get("replaces")):
            row = Row(case.name, "check", f"{name} was edited or is not from this command, and is kept as it is", name)
            if record:
                write_json(record_path, record | {"row": asdict(row), "key": None})
            return row
        if present and present == record["output"] and key == record["key"]:
            return Row(**record["row"])
        try:
            product = work()
        except Exception:
            if scan != record.get("scan"):
                output.unlink(missing_ok=True)  # it shows a scan that is no longer there
            raise
        doubts = [*case.doubts, *product.doubts]
        notes = "; ".join(doubts + product.notes)
        row = Row(case.name, "check" if doubts else "ok", notes, name, self.weights, product.picture)
        # The record goes first and names the old file too: after a kill in between, that still counts as ours.
        digest = hashlib.sha256(product.content).hexdigest()
        record = {"format": FORMAT, "origin": origin, "scan": scan, "key": key, "output": digest, "replaces": present}
        write_json(record_path, record | {"row": asdict(row)})
        write_bytes(output, product.content)
        return row
