"""MONAI Label's studies folder: scans at its top, predictions in labels/original and corrections in labels/final."""

import hashlib
import re
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from susan.cases.pairing import pair_key
from susan.cases.records import FORMAT, read_record
from susan.errors import ScanError, UsageError
from susan.io.atomic import read_json, write_bytes, write_json
from susan.io.case import CORRECTED, NIFTI_SUFFIXES, Case, file_digest, image_suffix
from susan.io.nifti import encode_nifti
from susan.io.volume import Volume

DATASTORE = "datastore_v2.json"
RECORDS = "susan"  # the folder of our own records
TAGS = ("original", "final")  # the folders of predictions and of corrections
EXTENSION = ".nii.gz"
NAME_LENGTH = 80


def studies_root(path: Path) -> Path | None:
    """Return the studies folder that `path` is, or in whose labels it lies, if there is one."""
    candidates = [path, *(one.parent for one in (path, *path.parents[:2]) if one.name == "labels")]
    return next((one for one in candidates if (one / DATASTORE).is_file()), None)


def studies_cases(root: Path, found: list[Case]) -> list[Case]:
    """Give the files that were `found` the names of their cases, and leave one mask a case: the last correction."""
    objects = _read_datastore(root)["objects"]
    records = _read_records(root)
    cases = []
    masks = defaultdict(list)
    for case in found:
        key = case.path.name.removesuffix(image_suffix(case.path))
        if case.path.parent.parent == root / "labels":
            if case.path.parent.name in TAGS:
                masks[key.removesuffix(".seg")].append(case)
        else:
            about = records.get(key, {}) if case.path.parent == root else {}
            cases.append(replace(case, **{name: about[name] for name in ("name", "subject", "side") if name in about}))
    for key, own in masks.items():
        mask = max(own, key=lambda one: (one.path.parent.name == "final", one.path.stat().st_mtime))
        cases.append(_mask_case(mask, key, objects.get(key, {}), records.get(key, {})))
    return cases


def studies_labels(root: Path) -> set[str]:
    """Return the names of the labels in the batches that went into a studies folder."""
    return {name for about in _read_records(root).values() for name in about["labels"]}


class Studies:
    """Adds cases, which a running server sees at its next start. A correction that was made here is never replaced."""

    def __init__(self, root: Path) -> None:
        self.root = root
        if root.is_file() or (not (root / DATASTORE).exists() and any(root.glob("[!.]*"))):
            raise UsageError(f"STUDIES is a new folder, or one of MONAI Label's; got {root}")
        root.mkdir(parents=True, exist_ok=True)
        self._known = {about["name"]: (key, about) for key, about in _read_records(root).items()}
        self._added: dict[str, dict[str, Any]] = {}
        self.save()

    def about(self, name: str) -> dict[str, Any]:
        """Return what is recorded of a case, or nothing where its scan is not here."""
        key, about = self._known.get(name, ("", {}))
        return about if (self.root / (key + EXTENSION)).exists() else {}

    def is_corrected(self, name: str) -> bool:
        return bool(self._masks(self._known[name][0], "final"))

    def add(self, about: dict[str, Any], scan: Volume, mask: Volume) -> None:
        """Write a case's scan and mask.

        `about` has the case's "name", "status" and "labels", and whatever else is to be kept.

        Raises:
            ScanError: Where the mask is a correction, and the case was corrected here too.
        """
        plain = re.sub(r"[^A-Za-z0-9_]+", "-", about["name"])[-NAME_LENGTH:]  # MONAI Label cuts ids at a dot
        new_key = f"{about['status']}-{len(self._known) + 1:05}-{plain}"
        key, before = self._known.get(about["name"], (new_key, {}))
        content = encode_nifti(mask)
        ours = before.get("written", [])
        is_correction = about["status"] == CORRECTED
        edited = [tag for tag in TAGS if any(file_digest(path) not in ours for path in self._masks(key, tag))]
        if is_correction and edited:
            raise ScanError("it was corrected both in OUTPUT and in STUDIES; the latter is kept")
        # As in a batch, the record goes first, and names the old masks too.
        about = about | {"format": FORMAT, "written": [*ours, hashlib.sha256(content).hexdigest()]}
        write_json(self.root / RECORDS / f"{key}.json", about | {"mask": None})
        self._known[about["name"]] = (key, about)
        self._added[key] = about
        write_bytes(self.root / (key + EXTENSION), encode_nifti(scan))
        for tag in TAGS if is_correction else ("original",):
            if tag not in edited:
                write_bytes(self.root / "labels" / tag / (key + EXTENSION), content)
        write_json(self.root / RECORDS / f"{key}.json", about)

    def save(self) -> None:
        """Tell MONAI Label of the added cases. If it writes over this, it still finds their files."""
        now = int(time.time())
        with FileLock(self.root / ".lock"):  # the server's own
            store = _read_datastore(self.root)
            for key, about in self._added.items():
                info = {"name": key + EXTENSION, "ts": now}
                entry = store["objects"].setdefault(key, {"image": {"ext": EXTENSION, "info": info}, "labels": {}})
                # The random strategy weighs each scan by the time since it was last chosen.
                entry["image"]["info"]["strategy"] = {"random": {"ts": 0 if about["status"] == "check" else now - 3600}}
                names = {"params": {"label_names": {name: label for label, name in enumerate(about["labels"], 1)}}}
                entry["labels"]["original"] = {"ext": EXTENSION, "info": info | names}
                if about["status"] == CORRECTED:
                    entry["labels"]["final"] = {"ext": EXTENSION, "info": info}
            write_json(self.root / DATASTORE, store)
        self._added.clear()

    def _masks(self, key: str, tag: str) -> list[Path]:
        paths = (self.root / "labels" / tag / (key + suffix) for suffix in (*NIFTI_SUFFIXES, ".nrrd", ".seg.nrrd"))
        return [path for path in paths if path.exists()]


def _read_datastore(root: Path) -> dict[str, Any]:
    if not (root / DATASTORE).exists():
        return {"name": "SUSAN", "description": "Masks to review", "images_dir": ".", "objects": {}}
    try:
        return read_json(root / DATASTORE)
    except ValueError:
        raise UsageError(f"{root / DATASTORE} is damaged, or MONAI Label is writing it just now") from None


def _read_records(root: Path) -> dict[str, dict[str, Any]]:
    """Return our records by their keys. MONAI Label's index cannot hold them, as a server writes over it."""
    return {path.stem: record for path in (root / RECORDS).glob("[!.]*.json") if (record := read_record(path))}


def _mask_case(mask: Case, key: str, entry: dict[str, Any], about: dict[str, Any]) -> Case:
    tag = mask.path.parent.name
    info = entry.get("labels", {}).get(tag, {}).get("info", {})
    info = info if info.get("name") == mask.path.name else {}
    if tag == "final":
        verdict = CORRECTED
    elif "status" in info.get("params", {}) or not about:  # the server's own prediction
        verdict = info.get("params", {}).get("status", "check")
    else:
        verdict = about["status"] if file_digest(mask.path) in about["written"] else CORRECTED
    name = about.get("name", key)
    return replace(
        mask,
        name=f"labels/{pair_key(name)}",
        scan=name,
        verdict=verdict,
        subject=about.get("subject", mask.subject),
        side=about.get("side", ""),
        view=tuple(map(tuple, about.get("view", ()))),
        label_names=tuple(about.get("labels", ())),
        # Slicer stores the segments as 1 to N in the order of this list, whatever its "idx" says.
        value_names=tuple(one["name"] for one in info.get("label_info") or ()),
    )
