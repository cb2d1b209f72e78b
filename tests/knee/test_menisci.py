"""Label 8 is the lateral meniscus in SUSAN's masks, and a lesion in public label maps."""

import numpy as np
import pytest

from builders import save
from susan.cases.selection import find_cases
from susan.io.labels import KNEE_NAMES
from susan.io.segments import Segment
from susan.io.slicer import encode_slicer
from susan.io.volume import Volume
from susan.knee.cohort import Cohort
from susan.knee.menisci import knee_names, split_menisci
from susan.knee.prior import fit_mask
from susan.knee.shape.cohort import read_knee
from susan.knee.shape.template import NAMES
from susan.knee.simulation.scans import labels_of


@pytest.fixture(scope="module")
def maps(layered_knee, shapes):
    joined = Volume(labels_of(layered_knee.codes, 7), layered_knee.grid)
    lesion = joined.array.copy()
    lesion[*(slice(at - 3, at + 3) for at in np.argwhere(lesion == 1).mean(0).astype(int))] = 8
    return joined, split_menisci(joined, fit_mask(shapes, joined)), lesion


def test_only_two_menisci_are_named_so(maps):
    joined, split, lesion = maps
    assert knee_names(split) == KNEE_NAMES
    assert knee_names(lesion) == knee_names(joined.array) == KNEE_NAMES[:6]


def test_without_a_fit_no_side_is_guessed(maps):
    assert np.array_equal(split_menisci(maps[0], None), maps[0].array * (maps[0].array < 7))


def test_a_shape_model_and_adapting_read_either_numbering(maps, tmp_path):
    joined, split, lesion = maps
    save(tmp_path / "split.nii", split, joined.grid.affine)
    save(tmp_path / "lesion.nii", lesion, joined.grid.affine)
    segments = [Segment(label, name, (0, 0, 0)) for label, name in enumerate(KNEE_NAMES, 1)]
    (tmp_path / "slicer.seg.nrrd").write_bytes(encode_slicer(Volume(split, joined.grid), segments))
    cohort = Cohort(None, None, [*NAMES, "cartilage defect"], needs_target=False, drawn_source=True)
    cases = find_cases(tmp_path)
    assert len(cases) == 3
    for case in cases:
        for read in (read_knee, cohort.read_stored_labels):
            assert np.array_equal(read(case).on(joined.grid), joined.array), case.name
