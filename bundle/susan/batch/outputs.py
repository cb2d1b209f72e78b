"""All that a batch writes: each case's file with its copies and measurements, then the tables and the report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from susan.batch.anonymous import Key
from susan.batch.formats import Formats
from susan.batch.parts import FolderLease, Part
from susan.batch.report import write_batch_report
from susan.batch.runner import Batch, Product, Row, batch_outcome
from susan.cases.provenance import batch_mask, batch_masks
from susan.cases.records import read_record, record_path
from susan.errors import UsageError
from susan.io.case import Case
from susan.io.outcome import Outcome


class Measurer(Protocol):
    """Measures the masks of one folder."""

    def of(self, mask: Case) -> object: ...

    def write(self, masks: Sequence[Case]) -> object: ...


class Outputs:
    """`cases` are those of all parts. A batch without labels is one of translations."""

    def __init__(
        self,
        batch: Batch,
        cases: Sequence[Case],
        formats: object,
        part: Part,
        open_measures: Callable[[Path], Measurer | None],
    ) -> None:
        if formats and not batch.labels:
            raise UsageError("--formats is for masks")
        self.batch = batch
        self.cases = cases
        self.part = part
        self.folder = batch.folder
        self._formats = Formats(formats, batch.labels, cases)
        self._key = Key(self.folder)
        if batch.anonymous and "dicom-seg" in self._formats.formats:
            raise UsageError("a DICOM SEG keeps the patient's name, so --anonymise cannot go with it")
        self._turn = FolderLease(self.folder, part)
        self._open_measures = open_measures

    @contextmanager
    def opened(self) -> Iterator[None]:
        self.batch.refuse_foreign()
        with self._turn.held():
            with self._turn.alone():
                self.batch.mark.touch()
                if self.batch.anonymous:
                    self.cases = self._key.renamed(self.cases)
                else:
                    self._key.refuse_names()
                self._measures = self._open_measures(self.folder) if self.batch.labels else None
            yield

    def own(self) -> list[int]:
        """The positions of this part's cases. Skipped ones are no work, and are dealt out last."""
        order = sorted(range(len(self.cases)), key=lambda index: bool(self.cases[index].skipped))
        return sorted(index for position, index in enumerate(order) if self.part.takes(position))

    def write(self, index: int, work: Callable[[], Product]) -> Row:
        """Several threads may call this at once."""
        return self.batch.process(self.cases[index], work, partial(self._follow, self.cases[index]))

    def finish(self, rows: list[Row], weights: str, settings: Mapping[str, Any]) -> Outcome:
        with self._turn.alone():
            if self.batch.anonymous:
                self._key.save()
            every = self.batch.with_other_parts(rows, self.part)
            report = self._write_tables(every, weights, settings) if self._turn.end() and every is not None else None
        if self.part.count == 1:
            return batch_outcome(rows, report)
        own = (
            f"Part {self.part.number} of {self.part.count}: {batch_outcome(rows, None).summary if rows else 'no scans'}"
        )
        if every is None or report is None:
            has_failed = any(row.status == "failed" for row in rows)
            return Outcome(
                f"{own}. The tables and the report follow when all parts have ended.", None, int(has_failed), rows
            )
        whole = batch_outcome(every, report)
        return replace(whole, summary=f"{own}. All parts: {whole.summary}", rows=rows)

    def _write_tables(self, rows: list[Row], weights: str, settings: Mapping[str, Any]) -> Path:
        table = self.batch.finish(rows)
        if self._measures:
            self._measures.write([mask for mask, _ in batch_masks(self.folder)])
        return write_batch_report(self.folder, table, self.batch.labels, weights, dict(settings))

    def _follow(self, case: Case, row: Row) -> Row:
        row = self._formats.write(self.folder, case, row)
        record = read_record(record_path(self.folder, row.mask)) if row.mask else {}
        if self._measures and record and (mask := batch_mask(self.folder, record)):
            self._measures.of(mask)
        return self._key.withheld(row) if self.batch.anonymous else row
