"""What earlier releases stored still opens. Each folder holds what inference reads of a tiny run."""

from pathlib import Path

import numpy as np

import susan
from builders import affine, save, voxels


def test_a_run_of_the_first_release_gives_the_mask_that_it_gave_then(knees, tmp_path):
    scan, run = knees / "source/images/knee000.nii.gz", Path(__file__).parent / "run-1"
    susan.segment(scan, tmp_path, model=run)
    assert np.allclose(
        np.bincount(voxels(tmp_path / "knee000_seg.nii.gz").ravel()), [38541, 6578, 33, 3547, 453], atol=10
    )
    assert susan.translate(scan, tmp_path, model=run, to="source").exit_code == 0


def test_a_synthesis_run_of_the_first_release_gives_the_image_that_it_gave_then(tmp_path):
    scan, run = save(tmp_path / "a.nii", matrix=affine((3.6, 1, 1))), Path(__file__).parent / "synthesis-1"
    susan.synthesis_apply(scan, tmp_path / "out", model=run)
    image = voxels(tmp_path / "out/a_synthetic.nii.gz")
    assert image.shape == (36, 17, 10) and np.allclose(image[::12, 8, 5], [215.0, 340.0, 413.0], atol=2)
