"""Measure masks into a table and a page, and keep each case's result for as long as it holds."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from susan import __version__
from susan.batch.anonymous import Key
from susan.cases.pairing import pair, pair_key
from susan.cases.provenance import described, only_one
from susan.cases.records import FORMAT, name_digest, read_record
from susan.cases.selection import choose_scans, find_cases, label_maps
from susan.errors import ScanError, UsageError
from susan.io.atomic import STATE_FOLDER, locked, write_json
from susan.io.case import Case
from susan.io.labels import read_labels
from susan.io.outcome import Outcome
from susan.io.read import fingerprint, read_volume
from susan.io.volume import Volume
from susan.knee.morphometry.measures import ALL, Morphometry
from susan.knee.morphometry.numbering import name_structures
from susan.knee.morphometry.report import FILES, Measured, write_measures
from susan.knee.morphometry.thickness_maps import thickness_maps
from susan.knee.shape.model import load_shape_model
from susan.reports.picture_store import store_picture
from susan.runtime.installation import shipped

UNCHECKED = "unchecked"  # the verdict on another tool's mask
logger = logging.getLogger(__name__)


class BadMap(Exception):
    """The mask is measured without it."""


class Measures:
    """The measurements in `folder`, which must be locked."""

    def __init__(self, folder: Path, label_map: Mapping[int, int] | None = None) -> None:
        self.folder = folder
        self.label_map = dict(label_map or {})
        self._cache = folder / STATE_FOLDER / "measures"
        for name in FILES:
            if (folder / name).exists() and not self._cache.exists():
                raise UsageError(f"{folder / name} is not from SUSAN, and would be lost; choose another OUTPUT")
        self._cache.mkdir(exist_ok=True)

    def of(self, mask: Case, values: Case | None = None) -> Measured:
        """`mask.scan` names the case. Where it cannot be measured, the one row says why."""
        verdict = mask.verdict or UNCHECKED
        path = self._cache / f"{name_digest(mask.scan)}.json"
        try:
            if mask.fault:
                raise ScanError(mask.fault)
            inputs = [fingerprint(mask), values and _of_map(fingerprint, values), sorted(self.label_map.items())]
            key = name_digest(repr([__version__, *inputs, mask.label_names, mask.value_names, mask.side, mask.view]))
            if (record := read_record(path)).get("key") == key:
                return replace(Measured(**record["measured"]), verdict=verdict)
            measured = self._measure(mask, values, verdict)
        except BadMap as error:
            measured = self.of(mask)
            rows = [row | {"notes": "; ".join(filter(None, [str(error), row["notes"]]))} for row in measured.rows]
            return replace(measured, rows=rows, lacks_map=True)
        except OSError:
            raise
        except Exception as error:  # as in a batch, one case never stops the rest
            logger.debug("%s failed", mask.scan, exc_info=True)
            cause = error if isinstance(error, ScanError) else f"{type(error).__name__}: {error}"
            return Measured(mask.scan, verdict, [{"region": ALL, "notes": f"not measured: {cause}"}], failed=True)
        write_json(path, {"format": FORMAT, "key": key, "measured": asdict(measured)})
        return measured

    def write(self, masks: Sequence[Case], maps: Mapping[str, Case] | None = None) -> Outcome:
        """`maps` is by case."""
        cases = tqdm(masks, "Measuring", unit="mask", leave=False, disable=None)
        measured = [self.of(mask, maps[mask.scan] if maps else None) for mask in cases]
        failed = [one for one in measured if one.failed or one.lacks_map]
        for one in failed:
            logger.warning("%s: %s", one.case, one.rows[0]["notes"])
        rows, page = write_measures(self.folder, measured, bool(maps))
        summary = f"{len(measured) - len(failed)} measured" + f", {len(failed)} failed" * bool(failed)
        return Outcome(summary, page, int(bool(failed)), rows)

    def _measure(self, mask: Case, values: Case | None, verdict: str) -> Measured:
        labels = read_labels(mask, label_map=self.label_map)
        labels = labels.within(mask.view) if mask.view else labels
        model = load_shape_model(shipped("shape.npz"))
        names = mask.label_names or name_structures(model, labels, self.label_map).names
        result = morphometry(labels, names, mask.side, _of_map(read_volume, values) if values else None).measure()
        if values and labels.array.any() and not any(row.get("map_voxels") for row in result.rows):
            raise BadMap("its map has no value inside the mask; both must lie in one world space")
        picture = thickness_maps(result.surfaces, result.rows[0]["slice_mm"])
        address = store_picture(self.folder, f"{mask.scan} thickness", picture)
        return Measured(mask.scan, verdict, result.rows, address, result.is_oriented)


def morphometry(labels: Volume, names: Sequence[str], side: str = "", values: Volume | None = None) -> Morphometry:
    return Morphometry(labels, names, load_shape_model(shipped("shape.npz")), side, values)


def measure_folder(
    masks: Path, output: Path, maps: Path | None, names: Sequence[str], label_map: Mapping[int, int]
) -> Outcome:
    found = [case for case in find_cases(masks, *filter(None, [maps])) if not maps or case.path != maps.absolute()]
    by_scan = defaultdict(list)
    for case in map(described, label_maps(found)):
        if not case.name.endswith("_synthetic"):
            case = replace(case, scan=case.scan or pair_key(case.name) or case.name)
            by_scan[case.scan].append(replace(case, label_names=tuple(names) or case.label_names))
    if not by_scan:
        raise UsageError(f"no mask in {masks}")
    cases = [only_one(by_scan[name]) for name in sorted(by_scan)]
    paired = _paired_maps(cases, maps, Key(masks).column("original")) if maps else None
    with locked(output):
        return Measures(output, label_map).write(cases, paired)


def _paired_maps(masks: list[Case], folder: Path, originals: Mapping[str, str]) -> dict[str, Case]:
    """The maps of an anonymised batch may have the names of its scans."""
    paths = {mask.path for mask in masks}
    maps = [case for case in choose_scans(find_cases(folder)) if not case.skipped and case.path not in paths]
    if len(masks) == len(maps) == 1 and (folder.is_file() or maps[0].frames):
        return {masks[0].scan: maps[0]}
    present = {pair_key(case.name) for case in maps}
    names = [mask.scan if mask.scan in present else originals.get(mask.scan, mask.scan) for mask in masks]
    pairing = pair([replace(mask, name=name) for mask, name in zip(masks, names, strict=True)], maps)
    if pairing.ambiguous or not pairing.pairs:
        unpaired = f"no map in {folder} has the name of a mask, such as {masks[0].scan}"
        raise UsageError("; ".join(pairing.ambiguous) or unpaired)
    missing = {mask.scan: replace(mask, fault="none has its name") for mask in pairing.only_left}
    return {mask.scan: values for mask, values in pairing.pairs} | missing


def _of_map(read: Callable[[Case], Any], case: Case) -> Any:
    try:
        return read(case)
    except ScanError as error:
        raise BadMap(f"its map: {str(error).partition('; choose one')[0]}") from None
