"""The files that `--formats regions` and `--formats surface` write for a mask."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from susan.io.nifti import encode_nifti
from susan.io.owned import is_as_written, write_owned
from susan.io.volume import Volume

REGIONS_SUFFIX = "_regions.nii.gz"
logger = logging.getLogger(__name__)


def write_exports(
    folder: Path, case: str, formats: Collection[str], mask: Volume, names: Sequence[str], subregions: Volume | None
) -> list[str]:
    """Write a case's files, but never over one that a person changed, and return their names.

    Args:
        mask: As it was read, with the `names` of its labels 1 to N.
        subregions: None where no knee was fitted. The map is then empty.
    """
    contents = {}
    if "regions" in formats:
        array = subregions.on(mask.grid) if subregions else np.zeros_like(mask.array)
        contents[REGIONS_SUFFIX] = encode_nifti(mask.with_array(array), "SUSAN subregions; see regions.csv")
    if "surface" in formats:
        from susan.knee.morphometry.meshes import encode_surfaces

        contents |= encode_surfaces(Volume(mask.array, mask.viewer_grid), names)
    for suffix, content in contents.items():
        if is_as_written(folder, case + suffix):
            write_owned(folder, case + suffix, content)
        else:
            logger.warning("%s was edited or is not from SUSAN, and is kept as it is", case + suffix)
    return [case + suffix for suffix in contents]
