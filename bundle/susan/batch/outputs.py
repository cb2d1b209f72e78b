"""All that a batch writes: each case's file with its copies and measurements, then the tables and the report."""

import logging
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

from tqdm import tqdm

from susan.batch.anonymous import Key
from susan.batch.formats import Formats
from susan.batch.identities import Identities
from susan.batch.parts import FolderLease, Part
from susan.batch.report import write_batch_report
from susan.batch.runner import Batch, CaseRow, Product, batch_outcome
from susan.cases.provenance import batch_mask, batch_masks, masks_without_records
from susan.cases.records import read_record, record_path
from susan.errors import UsageError
from susan.io.case import Case
from susan.io.outcome import Outcome
from susan.workers import in_order

logger = logging.getLogger(__name__)


class Measurer(Protocol):
    """Measures the masks of one folder."""

    def of(self, mask: Case) -> object:
        """Measure one mask, unless that is done. Several threads may call this at once."""

    def write(self, masks: Sequence[Case]) -> object:
        """Write the tables and the page of all masks."""

    @property
    def pictures(self) -> Mapping[str, str]:
        """The address of each written case's thickness maps."""


OpenMeasures = Callable[[Path, Collection[str]], Measurer | None]  # it takes the locked folder, and the formats


class Outputs:
    """The files of a batch, and the order in which they are written.

    Args:
        batch: One without labels is of translations.
        cases: Those of all parts.
        formats: The names that `--formats` gave.
        are_scans: False where the cases are made from masks, and already have their subjects and exams.
    """

    def __init__(
        self,
        batch: Batch,
        cases: Sequence[Case],
        formats: Collection[str],
        part: Part,
        open_measures: OpenMeasures,
        are_scans: bool = True,
    ) -> None:
        if formats and not batch.labels:
            raise UsageError("--formats is for masks")
        self.batch = batch
        self.cases = cases
        self.part = part
        self.folder = batch.folder
        self._formats = Formats(formats, batch.labels, cases, fits_echoes=are_scans)
        if batch.anonymous and "dicom-seg" in formats:
            raise UsageError("a DICOM SEG keeps the patient's name, so --anonymise cannot go with it")
        self._are_scans = are_scans
        self._lease = FolderLease(self.folder, part)
        self._open_measures = open_measures

    def run(
        self,
        work: Callable[[int], Product],
        weights: str,
        settings: Mapping[str, object],
        each: Callable[[Callable[[int], CaseRow], Sequence[int]], Generator[CaseRow, None, None]] = in_order,
        inputs: Sequence[str] = (),
    ) -> Outcome:
        """Work through this part's cases, then write the tables and the report.

        Args:
            work: It takes the position of a case in `cases`. Several threads may call it at once.
            weights: The whole digest of the model, which the report shows with the `settings`.
            each: It maps a function over positions, in their order.
            inputs: For cases that are no scans, a digest of what each is made from.
        """

        def write(index: int) -> CaseRow:
            case = self.cases[index]
            follow = partial(self._follow, case)
            return self.batch.process(case, partial(work, index), follow, inputs[index] if inputs else "")

        with self._opened():
            own = self._own_positions()
            rows = []
            with tqdm(total=len(own), unit="scan", leave=False, disable=None) as bar, closing(each(write, own)) as done:
                for row in done:
                    rows.append(row)
                    if row.status in ("failed", "check"):
                        bar.clear()
                        logger.warning("%s: %s: %s", row.status, row.case, row.notes)
                    bar.update()
            return self._finish(rows, weights, settings)

    @contextmanager
    def _opened(self) -> Iterator[None]:
        self.batch.refuse_foreign()
        with self._lease.held():
            with self._lease.alone():
                self._key = Key(self.folder)
                if self.batch.anonymous:
                    self.cases = self._key.rename(self.cases)
                    self.batch.secret = self._key.secret
                    self.batch.seal_records()
                else:
                    self._key.refuse_names()
                if self._are_scans:
                    self.cases = Identities(self.folder, self.batch.secret).assign(self.cases)
                self._measures = self._open_measures(self.folder, self._formats.names) if self.batch.labels else None
            yield

    def _own_positions(self) -> list[int]:
        """Skipped cases are no work, and are dealt out last."""
        order = sorted(range(len(self.cases)), key=lambda index: bool(self.cases[index].skipped))
        return sorted(index for position, index in enumerate(order) if self.part.takes(position))

    def _finish(self, rows: list[CaseRow], weights: str, settings: Mapping[str, object]) -> Outcome:
        with self._lease.alone():
            if self.batch.anonymous:
                self._key.save()
            every = self.batch.with_other_parts(rows, self.part)
            is_last = self._lease.end()
            report = self._write_tables(every, weights, settings) if is_last and every is not None else None
        own = batch_outcome(rows, report)
        if self.part.count == 1:
            return own
        summary = f"Part {self.part.number} of {self.part.count}: {own.summary if rows else 'no scans'}"
        if every is None or report is None:
            summary += ". The tables and the report follow when all parts have ended."
            return replace(own, summary=summary, exit_code=int(any(row.status == "failed" for row in rows)))
        whole = batch_outcome(every, report)
        return replace(whole, summary=f"{summary}. All parts: {whole.summary}", rows=own.rows)

    def _write_tables(self, rows: list[CaseRow], weights: str, settings: Mapping[str, object]) -> Path:
        table = self.batch.finish(rows)
        pictures: Mapping[str, str] = {}
        if self._measures:
            masks = [mask for mask, _ in batch_masks(self.folder)] + masks_without_records(self.folder)
            self._measures.write(sorted(masks, key=lambda mask: mask.scan))
            pictures = self._measures.pictures
        return write_batch_report(self.folder, table, self.batch.labels, weights, settings, pictures)

    def _follow(self, case: Case, row: CaseRow) -> CaseRow:
        row = self._formats.write(self.folder, case, row)
        record = read_record(record_path(self.folder, row.mask)) if row.mask else {}
        if self._measures and record and (mask := batch_mask(self.folder, record)):
            self._measures.of(mask)
        return self._key.withhold(row) if self.batch.anonymous else row
