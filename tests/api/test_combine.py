import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

import susan
from builders import save, table
from how_to import commands, follow
from knee_masks import cut, dice, fine_knee, labels_on, motion
from susan.batch.runner import Batch, Product
from susan.cases.copies import MASK_SUFFIX
from susan.cases.provenance import batch_masks
from susan.doubts import Cause, Doubt
from susan.errors import UsageError
from susan.io.case import Case
from susan.io.labels import KNEE_NAMES, read_labels
from susan.io.nifti import encode_nifti
from susan.io.volume import Volume
from susan.knee.simulation.scans import Protocol, scan_knee
from susan.reports.case_views import CaseViews

ALONG = Doubt(Cause.PLANE, "the slices run along the cartilage")
MIRROR = np.diag([-1.0, 1, 1, 1])


def add_mask(folder, name, mask, doubts=(), side=""):
    """Record a mask in a batch as `segment` does. Its subject is its first folder."""
    subject = name.partition("/")[0]
    scan = save(folder.parent / "scans" / f"{name}.nii", mask.array, mask.grid.affine)
    case = Case(name, scan, subject=subject, exam="ses-1", visit=subject, series=name.rpartition("/")[2], side=side)
    product = Product(encode_nifti(mask), [], list(doubts), CaseViews(b""))
    assert Batch(folder, MASK_SUFFIX, "0" * 16, "", KNEE_NAMES[:6]).process(case, lambda: product).mask


def test_moved_series_become_one_measured_knee_once_and_a_rejected_one_leaves_it(shapes, tmp_path):
    knee = fine_knee(shapes)
    masks = tmp_path / "masks"
    output = tmp_path / "knees"
    add_mask(masks, "a/1/axial", cut(knee, "axial", moved=motion((3, 0, -2), (3, 2, -2))), [ALONG])
    add_mask(masks, "a/1/coronal", cut(knee, "coronal", moved=motion((-2, 2, 2), (-2, 3, 1))))
    add_mask(masks, "a/1/sagittal", cut(knee, "sagittal"))
    (row,) = susan.combine(masks, output).rows
    assert (row["case"], row["status"], row["subject"], row["exam"]) == ("a/1", "ok", "a", "ses-1")
    assert row["series"] == "axial + coronal + sagittal"
    path = output / row["mask"]
    assert dice(labels_on(read_labels(Case("", path)), knee.grid) == 2, knee.array == 2) > 0.87
    assert 1 < float(table(output / "measures.csv")[1]["thickness_mm"]) < 3

    written = path.stat().st_mtime_ns
    susan.combine(masks, output)
    assert path.stat().st_mtime_ns == written

    (masks / "ratings.csv").write_text("case,rating\na/1/axial,rejected\na/1/coronal,rejected\n")
    (row,) = susan.combine(masks, output).rows
    assert row["series"] == "sagittal"
    assert "a/1/axial was rejected" in row["notes"]
    assert batch_masks(output)[0][0].slicing.spacing_mm == pytest.approx(4)

    with pytest.raises(UsageError, match="holds the masks of single scans"):
        susan.combine(masks, masks)


def test_other_knees_are_left_out_and_series_that_disagree_are_named(shapes, tmp_path):
    knee = fine_knee(shapes)
    masks = tmp_path / "masks"
    coronal = cut(knee, "coronal")
    add_mask(masks, "a/sagittal", cut(knee, "sagittal"), [Doubt(Cause.NO_SIGNAL, "metal")])
    add_mask(masks, "a/mirrored", coronal.moved(MIRROR))
    add_mask(masks, "a/stranger", cut(fine_knee(shapes, 1), "coronal", moved=motion((8, 0, 5))))
    add_mask(masks, "a/bare", Volume(coronal.array * (coronal.array != 2), coronal.grid))
    add_mask(masks, "b/empty", Volume(0 * coronal.array, coronal.grid))
    outcome = susan.combine(masks, tmp_path / "knees")
    doubted, failed = outcome.rows
    assert (doubted["status"], failed["status"], outcome.exit_code) == ("check", "failed", 1)
    for text in ("a/mirrored is left out", "a/stranger is left out", "a/bare and a/sagittal disagree", ": metal"):
        assert text in doubted["notes"]
    assert "made from 2 series" in doubted["notes"]
    assert "neither femur nor tibia" in failed["notes"]


def test_a_series_with_no_side_joins_the_knee_that_it_overlaps(shapes, tmp_path):
    right = cut(fine_knee(shapes), "sagittal").moved(motion(shift=(80, 0, 0)))
    masks = tmp_path / "masks"
    add_mask(masks, "a/right", right, side="right")
    add_mask(masks, "a/left", right.moved(MIRROR), side="left")
    add_mask(masks, "a/unsaid", cut(fine_knee(shapes), "coronal").moved(MIRROR @ motion(shift=(82, 0, 0))))
    rows = susan.combine(masks, tmp_path / "knees").rows
    assert {row["case"]: row["series"] for row in rows} == {"a_left": "left + unsaid", "a_right": "right"}


def test_a_folder_that_is_no_batch_is_refused(tmp_path):
    with pytest.raises(UsageError, match="not the OUTPUT of `susan segment`"):
        susan.combine(tmp_path, tmp_path / "knees")


def test_the_how_to(tissues, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    thin, _ = scan_knee(tissues["sagittal"], Protocol("pd-fs", spacing_mm=1.2, thickness_mm=1.2, field_mm=120), 5)
    for name, axis, step in (("sagittal", 0, 4), ("coronal", 2, 7)):
        thick = ndimage.uniform_filter1d(thin.array, step - 1, axis)
        image = nib.Nifti1Image(thick, thin.grid.affine).slicer[(slice(None),) * axis + (slice(None, None, step),)]
        save(tmp_path / f"scans/sub-01/ses-1/{name}.nii", np.asarray(image.dataobj), image.affine)
    for command in commands("combine"):
        follow(command)
    (row,) = table(tmp_path / "knees/results.csv")
    assert row["case"] == "sub-01/ses-1"
    assert "made from 2 series" in row["notes"]
    assert (tmp_path / "knees/sub-01/ses-1_2_femoral_cartilage.vtk").exists()
