import shutil
import subprocess
from collections import Counter

import highdicom
import numpy as np
import pydicom
import pytest
import slicerio
from nibabel.affines import apply_affine
from scipy.spatial import KDTree

import susan
from builders import AXIS_ORDERS, PATIENT, affine, dicom_series, noise, read, save
from phantom import simulate_knee
from susan.cases.selection import choose_scans, find_cases
from susan.errors import UsageError
from susan.io.dicom.seg import encode_dicom_seg
from susan.io.geometry import LPS_TO_RAS, Grid
from susan.io.labels import read_labels
from susan.io.mesh import TRIANGLE, encode_stl
from susan.io.read import chosen_volume
from susan.io.segments import Segment
from susan.io.volume import Volume


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    """Oblique, with two echoes, and without frame of reference, slice thickness, study ID, date or accession number."""
    folder, (scan, _) = tmp_path_factory.mktemp("dicom") / "knee", simulate_knee(20, "target", 64)
    matrix = affine((1, 1, 1), (0.1, 0.05, -0.1)) @ scan.grid.affine[:, [1, 2, 0, 3]]
    for echo in (10, 40):
        tags = {"SeriesInstanceUID": "1.2.3.4", "EchoTime": echo, "SliceThickness": None}
        dicom_series(folder, scan.array.transpose(1, 2, 0), matrix, f"e{echo}", **tags)
    return folder


def world_voxels(array, to_ras):
    indices = np.argwhere(array)
    return np.column_stack([apply_affine(to_ras, indices), array[*indices.T]])


def same_in_world(mask, array, to_lps):
    ours, theirs = world_voxels(mask.array, mask.grid.affine), world_voxels(array, LPS_TO_RAS @ to_lps)
    assert len(ours) == len(theirs) > 0
    assert KDTree(theirs).query(ours)[0].max() < 0.05


def seg_volume(path):
    volume = highdicom.seg.segread(path).get_volume(combine_segments=True)
    return volume.array, volume.affine


def triangles(content):
    return np.frombuffer(content[84:], TRIANGLE)["corners"].astype(float)


def test_every_format_holds_the_mask_at_its_world_positions(run, series, tmp_path):
    (row,) = susan.segment(series, tmp_path, model=run, echo=2, formats="nifti,slicer,dicom-seg,mesh").rows
    mask, found = read(tmp_path / row.mask), slicerio.read_segmentation(str(tmp_path / "knee.seg.nrrd"))
    same_in_world(mask, found["voxels"], found["ijkToLPS"])
    same_in_world(mask, *seg_volume(tmp_path / "knee_seg.dcm"))
    seg = pydicom.dcmread(tmp_path / "knee_seg.dcm")
    (referenced,) = seg.ReferencedSeriesSequence
    assert (seg.StudyInstanceUID, seg.PatientID, referenced.SeriesInstanceUID) == (
        "1.2.3",
        PATIENT["PatientID"],
        "1.2.3.4",
    )
    second_echo = {pydicom.dcmread(path).SOPInstanceUID for path in series.glob("e40*")}
    assert {one.ReferencedSOPInstanceUID for one in referenced.ReferencedInstanceSequence} == second_echo
    corners = triangles((tmp_path / "knee_1_femur.stl").read_bytes()).reshape(-1, 3) * (-1, -1, 1)
    femur = world_voxels(mask.array == 1, mask.grid.affine)[:, :3]
    assert KDTree(femur).query(corners)[0].max() < 7


@pytest.mark.parametrize("order", AXIS_ORDERS[::13])
def test_a_mesh_is_closed_faces_outward_and_is_smoother_than_its_voxels(order):
    grid = Grid((50, 50, 16), affine((0.8, 0.8, 2.5), (0.2, 0.1, 0))).reordered(order)
    centre = apply_affine(grid.affine, (np.array(grid.shape) - 1) / 2)
    radii = np.linalg.norm(apply_affine(grid.affine, np.moveaxis(np.indices(grid.shape), 0, -1)) - centre, axis=-1)
    corners = triangles(encode_stl(Volume((radii < 15).astype(np.uint8), grid), 1)) - centre * (-1, -1, 1)
    edges = Counter((tuple(one[i]), tuple(one[i - 1])) for one in corners for i in range(3))
    assert all(count == edges[second, first] == 1 for (first, second), count in list(edges.items()))
    area = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1).sum() / 2
    assert np.linalg.det(corners).sum() / 6 == pytest.approx(4 / 3 * np.pi * 15**3, rel=0.03)
    assert area == pytest.approx(4 * np.pi * 15**2, rel=0.05)


def test_copies_follow_the_mask_and_a_correction_is_kept_and_is_what_is_read(run, knees, tmp_path):
    scan, out = knees / "target/images/knee010.nii.gz", tmp_path / "out"
    nifti, nrrd = out / "knee010_seg.nii.gz", out / "knee010.seg.nrrd"

    def segment(**options):
        return susan.segment(scan, out, model=run, **options).rows[0]

    def femur_dice():
        return susan.evaluate(out, knees / "target/labels/knee010.nii.gz", tmp_path / "scores").rows[0]["dice"]

    segment()
    written, before = nifti.stat().st_mtime_ns, femur_dice()
    segment(formats=["slicer", "mesh"])
    assert nifti.stat().st_mtime_ns == written and femur_dice() == before and 0 < before < 1
    original, mask = nifti.read_bytes(), read(nifti)
    save(nifti, (mask.array == 1).astype(np.uint8), mask.grid.affine)
    segment()
    assert slicerio.read_segmentation(str(nrrd))["voxels"].max() == 1 and len(list(out.glob("*.stl"))) == 1
    nifti.write_bytes(original)
    found = slicerio.read_segmentation(str(nrrd))
    slicerio.write_segmentation(
        str(nrrd), found | {"voxels": read(knees / "target/labels/knee010.nii.gz").array.astype(np.uint8)}
    )
    correction, row = nrrd.read_bytes(), segment(contrast="source", formats="slicer")
    assert nrrd.read_bytes() == correction and row.status == "check" and "seg.nrrd was edited" in row.notes
    assert femur_dice() == 1


@pytest.mark.parametrize(("formats", "cause"), [("dicom-seg", "knee010 is not one"), ("slicer,stl", "got 'stl'")])
def test_a_wrong_format_is_refused_before_any_work(run, knees, tmp_path, formats, cause):
    with pytest.raises(UsageError, match=cause):
        susan.segment(knees / "target/images", tmp_path / "out", model=run, formats=formats)
    assert not (tmp_path / "out").exists()


def test_a_real_series_gives_a_valid_dicom_seg(real_data, tmp_path):
    source = real_data / "knee-scans/multi-echo-dicom"
    (row,) = susan.segment(source, tmp_path, echo=1, formats="slicer,dicom-seg,mesh").rows
    mask, found = read(tmp_path / row.mask), slicerio.read_segmentation(str(tmp_path / f"{row.case}.seg.nrrd"))
    assert row.status == "ok" and len(list(tmp_path.glob("*.stl"))) == 4
    same_in_world(mask, found["voxels"], found["ijkToLPS"])
    same_in_world(mask, *seg_volume(tmp_path / f"{row.case}_seg.dcm"))
    if not shutil.which("dciodvfy"):
        pytest.skip("dciodvfy is not installed")

    def errors(path):
        lines = subprocess.run(["dciodvfy", path], capture_output=True, text=True).stderr.splitlines()
        assert lines
        return {line for line in lines if line.startswith("Error")}

    assert errors(tmp_path / f"{row.case}_seg.dcm") <= errors(min(source.iterdir()))


def test_every_vendors_series_can_be_referred_to(real_data, tmp_path):
    folders = [*real_data.glob("dicom-cases/readable/*/series"), *real_data.glob("dicom-cases/ambiguous/*")]
    cases = [case for folder in folders for case in choose_scans(find_cases(folder), echo=2) if case.frames]
    assert len(cases) == len(folders) > 1
    for case in cases:
        source, _ = chosen_volume(case)
        mask = Volume((noise(source.grid.shape) > 990).astype(np.uint8), source.grid)
        (tmp_path / "a.dcm").write_bytes(encode_dicom_seg(mask, source, [Segment(1, "é", (0, 0, 0))]))
        same_in_world(mask, *seg_volume(tmp_path / "a.dcm"))
        assert np.array_equal(read_labels(find_cases(tmp_path / "a.dcm")[0]).on(source.grid), mask.array)
