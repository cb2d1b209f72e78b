"""Turn a finished batch into a studies folder for MONAI Label."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from susan.batch.anonymous import Key
from susan.cases.provenance import batch_masks
from susan.cases.ratings import Rating
from susan.cases.selection import find_cases
from susan.cases.studies import Studies
from susan.errors import ScanError, UsageError
from susan.io.case import CORRECTED, Case, file_digest
from susan.io.labels import lay_labels, read_labels
from susan.io.outcome import Outcome
from susan.io.read import fingerprint, read_scan
from susan.io.volume import Volume
from susan.knee.menisci import knee_names

ORDER = (Rating.REJECTED, "check", "ok", CORRECTED)
SAVED_EVERY = 25  # cases
logger = logging.getLogger(__name__)


class Review:
    """Copies the scans and masks of a batch, rejected and doubtful ones first.

    Scans are recognised by their bytes: in `scans` where that is given, and otherwise where the batch read them.
    """

    def __init__(self, batch: Path, scans: Path | None) -> None:
        self.batch = batch
        self.masks = sorted(batch_masks(batch), key=lambda one: ORDER.index(_standing(one[0])))
        if not self.masks:
            raise UsageError(f"{batch} holds no masks from `susan segment`")
        self._key = Key(batch)
        self._sources = {} if scans else self._key.column("input")
        self._scans = dict(_by_bytes(find_cases(scans, batch), self._key)) if scans else {}

    def write(self, folder: Path) -> Outcome:
        """Add to the studies folder what it lacks. A case that cannot be taken is logged, and the rest go on."""
        studies = Studies(folder)
        counts = Counter[str]()
        try:
            for index, (mask, record) in enumerate(tqdm(self.masks, unit="scan", leave=False, disable=None), 1):
                try:
                    self._add(studies, mask, record)
                    counts[CORRECTED if studies.is_corrected(mask.scan) else _standing(mask)] += 1
                except ScanError as error:
                    logger.warning("not taken: %s: %s", mask.scan, error)
                    counts["not taken"] += 1
                if index % SAVED_EVERY == 0:
                    studies.save()
        finally:
            studies.save()
        summary = ", ".join(f"{count} {status}" for status, count in counts.items())
        return Outcome(f"{summary}. Serve them with `susan label` on {folder}", exit_code=int("not taken" in counts))

    def _add(self, studies: Studies, mask: Case, record: dict[str, Any]) -> None:
        digest = file_digest(mask.path)
        status = "check" if mask.rating == Rating.REJECTED else _standing(mask)  # the server takes `check` first
        echo = record["about"]["echo"] if "about" in record else (record["key"] or [None, None])[1]
        known = studies.about(mask.scan)
        if known and known["scan"] != [record["scan"], echo]:
            raise ScanError("STUDIES holds another scan of that name")
        if known and known["mask"] == digest and known["status"] == status and not mask.fault:
            return
        scan = read_scan(
            replace(self._scan_of(mask, record), echo=echo, skipped="", is_chosen=True, orientation=mask.orientation)
        )
        labels = read_labels(mask)
        about = {
            "name": mask.scan,
            "status": status,
            "notes": record["row"]["notes"],
            "labels": list(mask.label_names or knee_names(labels.array)),
            "scan": [record["scan"], echo],
            "mask": digest,
            "side": mask.side,
            "subject": record.get("about", {}).get("subject", ""),
            "view": scan.view_corners(),
        }
        studies.add(about, Volume(scan.array, scan.grid), Volume(lay_labels(labels, scan), scan.grid))

    def _scan_of(self, mask: Case, record: dict[str, Any]) -> Case:
        source = record.get("about", {}).get("source") or self._sources.get(mask.scan)
        if record["scan"] not in self._scans and source and Path(source).exists():
            self._scans |= _by_bytes(find_cases(Path(source), self.batch), self._key)
        if record["scan"] not in self._scans:
            raise ScanError("its scan was moved or changed, or the batch's key is gone; give its folder as --scans")
        return self._scans[record["scan"]]


def _standing(mask: Case) -> str:
    """Return a mask's place in `ORDER`. A person's rating overrules the verdict, but a correction stays one."""
    if mask.rating == Rating.REJECTED:
        return Rating.REJECTED
    if mask.rating == Rating.ACCEPTED and mask.verdict != CORRECTED:
        return "ok"
    return mask.verdict


def _by_bytes(cases: list[Case], key: Key) -> Iterator[tuple[str, Case]]:
    """Yield each case that can be read, after the fingerprint of its files."""
    for case in cases:
        with suppress(ScanError):
            digest = fingerprint(case)
            yield digest, case
            yield key.seal(digest), case
