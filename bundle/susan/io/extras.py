"""Say which optional part of the installation is missing, before any work starts."""

from importlib.util import find_spec

from susan.errors import UsageError

MODULES = {"dicom-seg": "highdicom", "registration": "itk"}  # by the name of the extra that installs them


def require_extra(extra: str, purpose: str) -> None:
    """Raise a `UsageError` that says how to install `extra`, unless it is there. `purpose` is what needs it."""
    if not find_spec(MODULES[extra]):
        raise UsageError(f'{purpose} needs {MODULES[extra]}: in SUSAN\'s folder, run pip install ".[{extra}]"')
