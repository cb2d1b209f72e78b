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
    """Return the path of the record of the output with that `name`."""
    return folder / STATE_FOLDER / f"{name_digest(name)}.json"


def read_records(folder: Path) -> Iterator[dict[str, Any]]:
    """Yield every record of an output folder that can be read."""
    return filter(None, map(read_record, (folder / STATE_FOLDER).glob("*.json")))


def read_record(path: Path) -> dict[str, Any]:
    """Return a record, or an empty one where it cannot be read. Its output then counts as the user's own.

    Raises:
        UsageError: Where a newer release wrote it.
    """
    try:
        record = read_json(path)
    except (FileNotFoundError, NotADirectoryError, PermissionError, ValueError):
        return {}
    if record["format"] > FORMAT:
        raise UsageError(f"{path.parents[1]} was written by a newer release of SUSAN; upgrade to go on with it")
    return record


def name_digest(path: Path | str) -> str:
    """Return the hash that records hold in place of a path, as paths can name patients."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()
