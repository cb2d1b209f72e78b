"""Write files whole or not at all, one command at a time."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from susan.errors import UsageError

STATE_FOLDER = ".susan"


def write_bytes(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")  # one name, so that the next try replaces what a kill left
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def write_array(path: Path, array: np.ndarray) -> None:
    buffer = io.BytesIO()
    np.save(buffer, array)
    write_bytes(path, buffer.getvalue())


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create an output folder and hold it against other commands."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; the output is a folder")
    (folder / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / STATE_FOLDER / "lock").acquire(timeout=0)
    except Timeout:
        raise UsageError(f"another command is writing to {folder}") from None
    with lock:
        yield
