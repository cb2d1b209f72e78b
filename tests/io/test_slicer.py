import re

import numpy as np
import pytest
import slicerio
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from nibabel.orientations import apply_orientation

import susan
from builders import AXIS_ORDERS, affine, noise, only_case, save
from susan.errors import ScanError
from susan.io.geometry import LPS_TO_RAS, Grid
from susan.io.labels import read_labels
from susan.io.segments import Segment
from susan.io.slicer import encode_slicer
from susan.io.volume import Volume
from susan.training.cohort import Cohort

NAMES = ["femur", "femoral cartilage", "tibia", "tibial cartilage"]
GRID = Grid((16, 14, 12), affine(angles=(0.3, -0.2, 0.1)))
MASK = np.pad(noise((6, 5, 4)) % 5, ((3, 7), (4, 5), (6, 2))).astype(np.uint8)


def saved(path, layers, grid, segments):
    """As Slicer would. `segments` are (name, layer, value)."""
    path.parent.mkdir(parents=True, exist_ok=True)
    entries = [
        {"id": f"s{n}", "name": name, "layer": layer, "labelValue": value}
        for n, (name, layer, value) in enumerate(segments)
    ]
    slicerio.write_segmentation(
        str(path), {"voxels": layers, "ijkToLPS": LPS_TO_RAS @ grid.affine, "segments": entries}
    )
    return path


def corrected(
    path, array=MASK, order=AXIS_ORDERS[0], names=("Femur", "femoral_cartilage", "Tibia", "Tibial Cartilage")
):
    """Cropped, renumbered, and in two layers that overlap."""
    part = array[3:9, 4:9, 6:10]
    grid = Grid(part.shape, GRID.affine @ from_matvec(np.eye(3), (3, 4, 6))).reordered(order)
    part = apply_orientation(part, order)
    layers = np.stack(
        [np.select([np.isin(part, (1, 2)), part == 3], [9, 1]), np.select([part == 2, part == 4], [1, 2])]
    )
    return saved(path, layers.astype(np.uint8), grid, zip(names, (0, 1, 0, 1), (9, 1, 1, 2), strict=True))


@given(st.sampled_from(AXIS_ORDERS))
def test_a_cropped_renumbered_layered_file_gives_the_mask(tmp_path_factory, order):
    path = corrected(tmp_path_factory.mktemp("slicer") / "a.seg.nrrd", order=order)
    assert np.array_equal(read_labels(only_case(path)).on(GRID), MASK)


@pytest.mark.parametrize("axis", range(3))
def test_a_file_that_is_cropped_to_one_slice_gives_the_mask(tmp_path, axis):
    corner, shape, expected = np.array([3, 4, 6]), np.where(np.arange(3) == axis, 1, 4), np.zeros_like(MASK)
    part = expected[*map(slice, corner, corner + shape)]
    part += 3
    path = saved(tmp_path / "a.seg.nrrd", part // 3, GRID.box(corner, shape), [("tibia", 0, 1)])
    assert np.array_equal(read_labels(only_case(path)).on(GRID), expected)


def test_what_we_write_has_its_voxels_names_and_terms_in_another_reader(tmp_path):
    segments = [Segment(label, name, (255, 0, 51)) for label, name in enumerate(NAMES, 1)]
    (tmp_path / "a.seg.nrrd").write_bytes(encode_slicer(Volume(MASK, GRID), segments))
    found = slicerio.read_segmentation(str(tmp_path / "a.seg.nrrd"))
    assert np.array_equal(found["voxels"], MASK) and np.allclose(LPS_TO_RAS @ found["ijkToLPS"], GRID.affine)
    assert [(one["labelValue"], one["name"]) for one in found["segments"]] == list(enumerate(NAMES, 1))
    cartilage = found["segments"][1]
    assert cartilage["color"] == [1, 0, 0.2] and cartilage["terminology"]["type"][1] == "309312004"
    assert cartilage["terminology"]["anatomicRegion"][1] == "310652005"


def test_our_own_numbers_outlast_a_renumbering_even_for_a_knees_names(tmp_path):
    path = tmp_path / "a.seg.nrrd"
    path.write_bytes(
        encode_slicer(Volume(MASK % 3, GRID), [Segment(1, "tibia", (0, 0, 0)), Segment(2, "größe", (0, 0, 0))])
    )
    path.write_bytes(
        path.read_bytes()
        .replace(b"0_LabelValue:=1", b"0_LabelValue:=2")
        .replace(b"1_LabelValue:=2", b"1_LabelValue:=1")
    )
    assert np.array_equal(read_labels(only_case(path)).array, np.array([0, 2, 1])[MASK % 3])


def test_unnamed_segments_keep_their_values_and_an_unknown_name_is_refused(tmp_path):
    path = saved(tmp_path / "a.seg.nrrd", MASK, GRID, [(f"Segment_{n}", 0, n) for n in range(1, 5)])
    assert np.array_equal(read_labels(only_case(path)).array, MASK)
    saved(path, MASK, GRID, [("femur", 0, 2), ("cyst", 0, 1)])
    with pytest.raises(ScanError, match="'cyst' is none of femur"):
        read_labels(only_case(path))


def test_training_and_scoring_take_it_on_either_side(tmp_path):
    names = ["a", "b", "c", "d"]
    corrected(tmp_path / "set/labels/x.seg.nrrd", names=names)
    save(tmp_path / "set/images/x.nii", noise(GRID.shape), GRID.affine)
    (member,) = Cohort(tmp_path / "set", None, names, needs_target=False).source
    assert np.array_equal(read_labels(member.label).on(GRID), MASK)
    wider = MASK.copy()
    wider[0, :3, 0] = 3  # outside the cropped box
    save(tmp_path / "masks/x_seg.nii", wider, GRID.affine, AXIS_ORDERS[11])
    expected = [1, 1, 2 * (MASK == 3).sum() / (2 * (MASK == 3).sum() + 3), 1]
    for first, second in (("set", "masks"), ("masks", "set")):
        scored = susan.evaluate(tmp_path / first, tmp_path / second, tmp_path / "out", labels=names)
        compared = susan.compare(tmp_path / first, tmp_path / "out", f"m={tmp_path / second}", labels=names)
        assert [row["dice"] for row in scored.rows] == [row["dice"] for row in compared.rows] == pytest.approx(expected)


def test_segments_without_an_id_are_read_too(tmp_path):
    path = corrected(tmp_path / "a.seg.nrrd")
    content, removed = re.subn(rb"Segment\d_ID:=.*\n", b"", path.read_bytes())
    path.write_bytes(content)
    assert removed == 4 and np.array_equal(read_labels(only_case(path)).on(GRID), MASK)


def test_a_file_on_other_voxels_is_refused(tmp_path):
    labels = read_labels(only_case(corrected(tmp_path / "a.seg.nrrd")))
    for step in (0.5, 40):
        with pytest.raises(ScanError, match="on different grids"):
            labels.on(Grid(GRID.shape, GRID.affine @ from_matvec(np.eye(3), (step, 0, 0))))
