"""Write the further files of each case in a batch: its mask in other formats, and the map fitted to its echoes."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from susan.analysis.relaxation import fit_relaxation
from susan.batch.runner import CaseRow
from susan.cases.copies import MASK_SUFFIX, RELAXATION_SUFFIXES, SLICER_SUFFIX, update_copies
from susan.doubts import Cause, Doubt
from susan.errors import UsageError, describe_failure
from susan.io.atomic import stop_if_disk_is_full
from susan.io.case import Case
from susan.io.extras import require_extra
from susan.io.labels import read_labels
from susan.io.nifti import encode_nifti
from susan.io.read import LEAST_ECHOES, chosen_volume, read_echoes, read_volume
from susan.io.segments import Segment
from susan.io.slicer import encode_slicer
from susan.io.volume import Volume
from susan.reports.pictures import colour

COPIES = ("slicer", "dicom-seg", "mesh")
MEASURED = ("regions", "surface")  # which the measurements write
RELAXATION = "relaxation"  # no option: every series of echoes gets it


def parse_formats(given: object) -> list[str]:
    """Return the names in `--formats`, which Fire may have split at their commas already."""
    names = given if isinstance(given, list | tuple) else str(given or "").split(",")
    return [str(name).strip().lower() for name in names if name]


def check_formats(names: Collection[str], known: Sequence[str]) -> None:
    """Raise a `UsageError` where `--formats` has a name that is not `known`."""
    if unknown := sorted(set(names) - set(known)):
        raise UsageError(f"--formats takes {', '.join(known)}, separated by commas; got {unknown[0]!r}")


class Formats:
    """Each is made from the NIfTI mask as it stands, so that asking for one later segments nothing again."""

    def __init__(
        self, names: Collection[str], labels: Sequence[str], cases: Sequence[Case], fits_echoes: bool = True
    ) -> None:
        check_formats(names, ("nifti", *COPIES, *MEASURED))
        self.names = set(names)
        self.fits_echoes = fits_echoes
        self.segments = [Segment(label, name, colour(label)) for label, name in enumerate(labels, 1)]
        if "dicom-seg" in names:
            if others := [case.name for case in cases if not (case.frames or case.skipped or case.fault)]:
                raise UsageError(f"--formats dicom-seg is for DICOM series, which it refers to; {others[0]} is not one")
            require_extra("dicom-seg", "--formats dicom-seg")

    def write(self, folder: Path, case: Case, row: CaseRow) -> CaseRow:
        """Bring a case's further files up to date, and return its row with what went wrong."""
        is_gone = row.status == "failed" and not (folder / (case.name + MASK_SUFFIX)).exists()  # so its copies go too
        if not (is_gone or row.mask.endswith(MASK_SUFFIX)):
            return row
        try:
            wanted = self.names & set(COPIES)
            if self.fits_echoes and not is_gone and chosen_volume(case)[1] >= LEAST_ECHOES:
                wanted.add(RELAXATION)
            kept = update_copies(folder, case.name, wanted, partial(self._encode, folder, case))
            texts = [f"{name} was edited or is not from this command, and is kept as it is" for name in kept]
        except Exception as error:  # as in the batch, one case never stops the rest
            stop_if_disk_is_full(error)
            texts = [f"its further files were not written: {describe_failure(error, quotes=False)}"]
        return row.doubted([Doubt(Cause.FILES, text) for text in texts])

    def _encode(self, folder: Path, case: Case, formats: set[str]) -> dict[str, bytes]:
        mask = read_labels(Case(case.name, folder / (case.name + MASK_SUFFIX)), len(self.segments))
        as_viewed = Volume(mask.array, mask.viewer_grid)
        files = {}
        if "slicer" in formats:
            files[SLICER_SUFFIX] = encode_slicer(as_viewed, self.segments)
        if "dicom-seg" in formats:
            from susan.io.dicom.seg import encode_dicom_seg

            files["_seg.dcm"] = encode_dicom_seg(mask, chosen_volume(case)[0], self.segments)
        if "mesh" in formats:
            from susan.io.mesh import encode_stl

            for segment in (segment for segment in self.segments if np.any(mask.array == segment.label)):
                files[f"_{segment.label}_{segment.name.replace(' ', '_')}.stl"] = encode_stl(as_viewed, segment.label)
        if RELAXATION in formats and (echoes := read_echoes(case)):
            quantity, values = fit_relaxation(echoes)
            fitted = read_volume(case).with_array(values)
            files[RELAXATION_SUFFIXES[quantity]] = encode_nifti(fitted, f"SUSAN {quantity} in ms; 0 where no fit")
        return files
