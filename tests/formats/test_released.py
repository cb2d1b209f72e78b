"""What earlier releases stored still opens. run-1 is what inference reads of a tiny 0.1.0 run."""

from pathlib import Path

import numpy as np

import susan
from builders import voxels


def test_a_run_of_the_first_release_gives_the_mask_that_it_gave_then(knees, tmp_path):
    scan, run = knees / "source/images/knee000.nii.gz", Path(__file__).parent / "run-1"
    susan.segment(scan, tmp_path, model=run)
    assert np.allclose(
        np.bincount(voxels(tmp_path / "knee000_seg.nii.gz").ravel()), [38541, 6578, 33, 3547, 453], atol=10
    )
    assert susan.translate(scan, tmp_path, model=run, to="source").exit_code == 0
