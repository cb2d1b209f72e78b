"""Let commands take nibabel images in place of files."""

from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from susan.errors import UsageError


@runtime_checkable
class SpatialImage(Protocol):
    """This stands for nibabel's class, which takes longer to import than all of `susan --help`."""

    affine: Any
    from_image: Any


def as_path(given: Path | str | SpatialImage, spare: Path) -> Path:
    """Return the path that was given or, for an image, save it as `spare` and return that."""
    if not isinstance(given, SpatialImage):
        return Path(given)
    import nibabel as nib

    nib.save(given.from_image(given), spare)  # a copy, as saving gives an image the file's name
    return spare


def need_output(output: object, *inputs: object) -> None:
    """Raise a `UsageError` where there is no output folder, unless an input is an image."""
    if output is None and not any(isinstance(one, SpatialImage) for one in inputs):
        raise UsageError("the output is missing: give a folder for the results")
