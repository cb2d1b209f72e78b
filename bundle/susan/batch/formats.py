"""Write a batch's masks in further formats."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from susan.batch.runner import Row
from susan.cases.copies import MASK_SUFFIX, SLICER_SUFFIX, update_copies
from susan.errors import ScanError, UsageError
from susan.io.atomic import stop_if_disk_is_full
from susan.io.case import Case
from susan.io.extras import require_extra
from susan.io.labels import read_labels
from susan.io.read import chosen_volume
from susan.io.segments import Segment
from susan.io.slicer import encode_slicer
from susan.reports.pictures import colour

FORMATS = ("nifti", "slicer", "dicom-seg", "mesh")


class Formats:
    """Each is made from the NIfTI mask as it stands, so that asking for one later segments nothing again."""

    def __init__(self, formats: object, labels: Sequence[str], cases: Sequence[Case]) -> None:
        names = formats if isinstance(formats, list | tuple) else str(formats or "nifti").split(",")
        self.formats = {str(name).strip().lower() for name in names} - {"nifti"}
        self.segments = [Segment(label, name, colour(label)) for label, name in enumerate(labels, 1)]
        if unknown := sorted(self.formats - set(FORMATS)):
            raise UsageError(f"--formats takes {', '.join(FORMATS)}, separated by commas; got {unknown[0]!r}")
        if "dicom-seg" in self.formats:
            if others := [case.name for case in cases if not (case.frames or case.skipped or case.fault)]:
                raise UsageError(f"--formats dicom-seg is for DICOM series, which it refers to; {others[0]} is not one")
            require_extra("dicom-seg", "--formats dicom-seg")

    def write(self, folder: Path, case: Case, row: Row) -> Row:
        """Returns the case's row, with what went wrong."""
        is_gone = row.status == "failed" and not (folder / (case.name + MASK_SUFFIX)).exists()  # so its copies go too
        if not (is_gone or row.mask.endswith(MASK_SUFFIX)):
            return row
        try:
            kept = update_copies(folder, case.name, self.formats, partial(self._encode, folder, case))
            doubts = [f"{name} was edited or is not from this command, and is kept as it is" for name in kept]
        except Exception as error:  # as in the batch, one case never stops the rest
            stop_if_disk_is_full(error)
            cause = error if isinstance(error, ScanError | OSError) else type(error).__name__
            doubts = [f"the other formats were not written: {cause}"]
        notes = "; ".join(filter(None, [*doubts, row.notes]))
        return replace(row, status="check", notes=notes) if doubts and row.mask else row

    def _encode(self, folder: Path, case: Case, formats: set[str]) -> dict[str, bytes]:
        mask = read_labels(Case(case.name, folder / (case.name + MASK_SUFFIX)), len(self.segments))
        files = {}
        if "slicer" in formats:
            files[SLICER_SUFFIX] = encode_slicer(mask, self.segments)
        if "dicom-seg" in formats:
            from susan.io.dicom.seg import encode_dicom_seg

            files["_seg.dcm"] = encode_dicom_seg(mask, chosen_volume(case)[0], self.segments)
        if "mesh" in formats:
            from susan.io.mesh import encode_stl

            present = [segment for segment in self.segments if np.any(mask.array == segment.label)]
            files |= {f"_{one.label}_{one.name.replace(' ', '_')}.stl": encode_stl(mask, one.label) for one in present}
        return files
