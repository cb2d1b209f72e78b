"""Write files whole or not at all, one command at a time."""

import errno
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from susan.errors import DamagedFile, UsageError

STATE_FOLDER = ".susan"


def write_bytes(path: Path, content: bytes) -> None:
    """Create or replace a file in one step, with any folders above it, so that nobody sees half of it."""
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


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def write_array(path: Path, array: np.ndarray) -> None:
    buffer = io.BytesIO()
    np.save(buffer, array)
    write_bytes(path, buffer.getvalue())


def stop_if_disk_is_full(error: Exception) -> None:
    """Raise `error` again if the disk is full, as every further case would be worked on in vain."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        raise error


def read_json(path: Path) -> Any:
    """Return a file's content, or raise a `DamagedFile` that names it."""
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise DamagedFile(f"{path} is damaged or cut off: {error}") from None


@contextmanager
def locked(folder: Path, name: str = "lock", shared_with: str | None = None) -> Iterator[FileLock]:
    """Create an output folder and hold it against other commands, except those whose lock ends in `shared_with`."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; the output is a folder")
    state = folder / STATE_FOLDER
    state.mkdir(parents=True, exist_ok=True)
    with gate_lock(folder):
        for held in held_locks(state):
            is_shared = shared_with and held.endswith(shared_with)
            if held == name or not is_shared:
                raise UsageError(f"another command is writing to {folder}")
        lock = FileLock(state / name)
        lock.acquire()
    try:
        yield lock
    finally:
        lock.release()


def gate_lock(folder: Path) -> FileLock:
    """Return the lock that is held while the folder's other locks are looked at."""
    return FileLock(folder / STATE_FOLDER / "gate")


def held_locks(state: Path) -> list[str]:
    """Return the names of the locks in `state` that some command holds."""
    held = []
    for path in state.glob("lock*"):
        try:
            with FileLock(path, timeout=0):
                pass
        except Timeout:
            held.append(path.name)
    return held
