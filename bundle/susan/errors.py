"""Errors whose message is written for the user."""

from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED, RESUMES = 130, "\nInterrupted. The same command again resumes."  # the exit code and the message


class SusanError(Exception):
    """The work could not be done."""

    exit_code = 1


class ScanError(SusanError):
    """One scan or mask is refused; a batch goes on without it."""


class SkippedScan(ScanError):
    """The voxels show that it is no anatomical scan, so it is left out. That is no failure."""


class UsageError(SusanError):
    """The call is wrong: an option, a path, or data that cannot be trained on."""

    exit_code = 2


class DamagedFile(UsageError, ValueError):
    """A file that SUSAN wrote, or a config, cannot be parsed."""


def describe_failure(error: Exception, quotes: bool = True) -> str:
    """Return why one case failed, for its row. Without `quotes`, a library's text is left out: it may hold a tag."""
    cause = error.__cause__ or error
    if isinstance(error, ScanError):
        return str(error)
    if isinstance(cause, MemoryError) or "can't allocate memory" in str(cause):  # torch has no class for it
        return "this computer has too little free memory for it"
    return f"{type(cause).__name__}: {cause}" if quotes or isinstance(cause, OSError) else type(cause).__name__


@contextmanager
def unwrapped() -> Iterator[None]:
    """Raise our own error, or the system's, where MONAI has wrapped it in a RuntimeError that omits the message."""
    try:
        yield
    except RuntimeError as error:
        cause = error.__cause__
        while cause is not None:
            if isinstance(cause, SusanError | OSError):
                raise cause from None
            cause = cause.__cause__
        raise
