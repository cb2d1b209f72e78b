"""What a batch remembers of each output, in OUTPUT/.susan."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from susan.errors import UsageError
from susan.io.atomic import STATE_FOLDER, read_json

FORMAT = 1


def record_path(folder: Path, name: str) -> Path:
    return folder / STATE_FOLDER / f"{name_digest(name)}.json"


def records(folder: Path) -> Iterator[dict[str, Any]]:
    return filter(None, map(read_record, (folder / STATE_FOLDER).glob("*.json")))


def read_record(path: Path) -> dict[str, Any]:
    """Without a readable record, an output counts as the user's own."""
    try:
        record = read_json(path)
    except (FileNotFoundError, NotADirectoryError, PermissionError, ValueError):
        return {}
    if record["format"] > FORMAT:
        raise UsageError(f"{path.parents[1]} was written by a newer release of SUSAN; upgrade to go on with it")
    return record


def name_digest(path: Path | str) -> str:
    """Paths can name patients, so records hold this instead."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()
