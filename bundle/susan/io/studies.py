"""MONAI Label's studies folder: scans at its top, predictions in labels/original and corrections in labels/final."""

import re
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from susan.errors import UsageError
from susan.io.atomic import read_json, write_bytes, write_json
from susan.io.case import CORRECTED, Case, file_digest, image_suffix
from susan.io.nifti import encode_nifti
from susan.io.pairing import pair_key
from susan.io.volume import Volume

DATASTORE = "datastore_v2.json"
FORMAT = 1  # of our entry in each image's info
EXTENSION = ".nii.gz"
NAME_LENGTH = 80


def studies_root(path: Path) -> Path | None:
    """The studies folder that `path` is, or in whose labels it lies."""
    candidates = [path, *(one.parent for one in (path, *path.parents[:2]) if one.name == "labels")]
    return next((one for one in candidates if (one / DATASTORE).is_file()), None)


def studies_cases(root: Path, found: list[Case]) -> list[Case]:
    """Gives the files that were `found` the names of their cases, and leaves one mask a case: the last correction."""
    objects, cases, masks = _read(root)["objects"], [], defaultdict(list)
    for case in found:
        key = case.path.name.removesuffix(image_suffix(case.path))
        if case.path.parent.parent == root / "labels":
            if case.path.parent.name in ("final", "original"):
                masks[key.removesuffix(".seg")].append(case)
        else:
            about = _about(objects.get(key)) if case.path.parent == root else {}
            cases.append(replace(case, **{name: about[name] for name in ("name", "subject", "side") if name in about}))
    for key, own in masks.items():
        mask = max(own, key=lambda one: (one.path.parent.name == "final", one.path.stat().st_mtime))
        cases.append(_mask_case(mask, key, objects.get(key, {})))
    return cases


class Studies:
    """Adds cases, also while the server runs. A correction is never replaced."""

    def __init__(self, root: Path) -> None:
        self.root = root
        if root.is_file() or (not (root / DATASTORE).exists() and any(root.glob("[!.]*"))):
            raise UsageError(f"STUDIES is a new folder, or one of MONAI Label's; got {root}")
        root.mkdir(parents=True, exist_ok=True)
        self._known = {_about(entry).get("name"): (key, _about(entry)) for key, entry in _read(root)["objects"].items()}
        self._count = len(_read(root)["objects"])
        self._entries: dict[str, dict[str, Any]] = {}
        self.save()

    def about(self, name: str) -> dict[str, Any]:
        """What is recorded of a case that is here."""
        key, about = self._known.get(name, ("", {}))
        return about if (self.root / (key + EXTENSION)).exists() else {}

    def add(self, about: dict[str, Any], scan: Volume, mask: Volume) -> None:
        """`about` has the case's "name", "status" and "labels", and whatever else is to be kept."""
        if about["name"] in self._known:
            key, before = self._known[about["name"]]
        else:
            self._count += 1
            plain = re.sub(r"[^A-Za-z0-9_]+", "-", about["name"])[-NAME_LENGTH:]  # MONAI Label cuts ids at a dot
            key, before = f"{about['status']}-{self._count:05}-{plain}", {}
        original, final = (self.root / "labels" / tag / (key + EXTENSION) for tag in ("original", "final"))
        content, info = encode_nifti(mask), {"name": key + EXTENSION, "ts": int(time.time())}
        write_bytes(self.root / (key + EXTENSION), encode_nifti(scan))
        if not (before and original.exists() and file_digest(original) != before["written"]):
            write_bytes(original, content)
            before = {"written": file_digest(original)}
        if about["status"] == CORRECTED and not any(final.parent.glob(f"{key}.*")):
            write_bytes(final, content)
        # The random strategy weighs each scan by the time since it was last chosen.
        chosen = {"strategy": {"random": {"ts": info["ts"] - 3600}}} if about["status"] == "ok" else {}
        image = info | chosen | {"susan": about | {"format": FORMAT, "written": before["written"]}}
        names = {name: label for label, name in enumerate(about["labels"], 1)}
        self._entries[key] = {"image": image, "original": info | {"params": {"label_names": names}}}

    def save(self) -> None:
        with FileLock(self.root / ".lock"):  # the server's own
            store = _read(self.root)
            for key, new in self._entries.items():
                entry = store["objects"].setdefault(key, {"image": {"ext": EXTENSION, "info": {}}, "labels": {}})
                entry["image"]["info"] |= new["image"]
                entry["labels"]["original"] = {"ext": EXTENSION, "info": new["original"]}
            write_json(self.root / DATASTORE, store)
        self._entries.clear()


def _read(root: Path) -> dict[str, Any]:
    if not (root / DATASTORE).exists():
        return {"name": "SUSAN", "description": "Masks to review", "images_dir": ".", "objects": {}}
    try:
        return read_json(root / DATASTORE)
    except ValueError:
        raise UsageError(f"{root / DATASTORE} is damaged, or MONAI Label is writing it just now") from None


def _about(entry: dict[str, Any] | None) -> dict[str, Any]:
    about = entry["image"]["info"].get("susan", {}) if entry else {}
    if about.get("format", FORMAT) > FORMAT:
        raise UsageError("the studies folder was written by a newer release of SUSAN; upgrade to go on with it")
    return about


def _mask_case(mask: Case, key: str, entry: dict[str, Any]) -> Case:
    about, tag = _about(entry), mask.path.parent.name
    info = entry.get("labels", {}).get(tag, {}).get("info", {})
    info = info if info.get("name") == mask.path.name else {}
    if tag == "final":
        verdict = CORRECTED
    elif "status" in info.get("params", {}) or not about:  # the server's own prediction
        verdict = info.get("params", {}).get("status", "check")
    else:
        verdict = about["status"] if file_digest(mask.path) == about["written"] else CORRECTED
    name = about.get("name", key)
    return replace(
        mask,
        name=f"labels/{pair_key(name)}",
        scan=name,
        verdict=verdict,
        subject=about.get("subject", mask.subject),
        side=about.get("side", ""),
        label_names=tuple(about.get("labels", ())),
        # Slicer stores the segments as 1 to N in the order of this list, whatever its "idx" says.
        value_names=tuple(one["name"] for one in info.get("label_info") or ()),
    )
