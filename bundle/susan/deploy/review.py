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
from susan.cases.selection import find_cases
from susan.cases.studies import Studies
from susan.errors import ScanError, UsageError
from susan.io.case import CORRECTED, Case, file_digest
from susan.io.labels import read_labels
from susan.io.outcome import Outcome
from susan.io.read import fingerprint, read_scan
from susan.io.volume import Volume
from susan.knee.menisci import knee_names

ORDER = ("check", "ok", CORRECTED)
SAVED_EVERY = 25  # cases
logger = logging.getLogger(__name__)


class Review:
    """Scans are recognised by their bytes: in `scans` where that is given, else where the batch read them."""

    def __init__(self, batch: Path, scans: Path | None) -> None:
        self.batch = batch
        self.masks = sorted(batch_masks(batch), key=lambda one: ORDER.index(one[0].verdict))
        if not self.masks:
            raise UsageError(f"{batch} holds no masks from `susan segment`")
        self._sources = {} if scans else Key(batch).column("input")
        self._scans = dict(_by_bytes(find_cases(scans, batch))) if scans else {}

    def write(self, folder: Path) -> Outcome:
        studies = Studies(folder)
        counts = Counter[str]()
        try:
            for index, (mask, record) in enumerate(tqdm(self.masks, unit="scan", leave=False, disable=None), 1):
                try:
                    self._add(studies, mask, record)
                    counts[CORRECTED if studies.is_corrected(mask.scan) else mask.verdict] += 1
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
        echo = record["about"]["echo"] if "about" in record else (record["key"] or [None, None])[1]
        known = studies.about(mask.scan)
        origin = {"scan": [record["scan"], echo], "mask": file_digest(mask.path)}
        if known and known["scan"] != origin["scan"]:
            raise ScanError("STUDIES holds another scan of that name")
        if known and known["mask"] == origin["mask"] and not mask.fault:
            return
        case = replace(self._scan_of(mask, record), echo=echo, skipped="")
        scan = read_scan(case)
        labels = read_labels(mask)
        names = mask.label_names or knee_names(labels.array)
        about = {"name": mask.scan, "status": mask.verdict, "notes": record["row"]["notes"], "labels": list(names)}
        about |= origin | {"side": mask.side, "subject": record.get("about", {}).get("subject", "")}
        about["view"] = scan.view_corners()
        studies.add(about, Volume(scan.array, scan.grid), Volume(labels.on(scan.grid), scan.grid))

    def _scan_of(self, mask: Case, record: dict[str, Any]) -> Case:
        source = record.get("about", {}).get("source") or self._sources.get(mask.scan)
        if record["scan"] not in self._scans and source and Path(source).exists():
            self._scans |= _by_bytes(find_cases(Path(source), self.batch))
        if record["scan"] not in self._scans:
            raise ScanError("its scan was moved or changed; give the folder that holds it as --scans")
        return self._scans[record["scan"]]


def _by_bytes(cases: list[Case]) -> Iterator[tuple[str, Case]]:
    for case in cases:
        with suppress(ScanError):
            yield fingerprint(case), case
