import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from scipy import ndimage

import susan
from builders import AXIS_ORDERS, affine, knee_labels, save, table
from susan.errors import UsageError
from susan.io.geometry import Grid
from susan.io.labels import KNEE_NAMES
from susan.io.volume import Volume
from susan.knee.morphometry.measures import Morphometry
from susan.knee.morphometry.measuring import Measures

MIRROR = np.diag([-1.0, 1, 1, 1])
FIGURES = ("volume_mm3", "thickness_mm", "covered_mm2", "denuded_mm2")


@pytest.fixture(scope="module")
def knee(shapes):
    """A right knee, whose medial side has negative x."""
    return knee_labels(shapes, shapes.mean_knee, spacing=1.0)


def measured(folder, array, matrix, order=None, **options):
    outcome = susan.measure(save(folder / "a_seg.nii.gz", array, matrix, order), folder / "out", **options)
    return {(row["label"], row["region"]): row for row in outcome.rows}


def across(knee):
    return (np.arange(knee.grid.shape[0]) * knee.grid.spacing[0] + knee.grid.affine[0, 3])[:, None, None]


def test_a_mirrored_knee_in_another_axis_order_has_the_same_medial_and_lateral_figures(knee, tmp_path):
    right = measured(tmp_path / "right", knee.array, knee.grid.affine)
    left = measured(tmp_path / "left", knee.array, MIRROR @ knee.grid.affine, AXIS_ORDERS[29])
    assert {row["side"] for row in right.values()} == {"right"} and {row["side"] for row in left.values()} == {"left"}
    for key in (key for key in right if key[0] in (2, 4)):
        assert [left[key][name] for name in FIGURES] == pytest.approx(
            [right[key][name] for name in FIGURES], 0.02, 0.02
        )
    parts = sum(right[2, region]["volume_mm3"] for region in ("medial", "lateral", "trochlea"))
    assert right[2, "all"]["volume_mm3"] == np.count_nonzero(knee.array == 2) == pytest.approx(parts, 0.001)


def test_a_hole_and_a_map_show_in_the_region_where_they_are(knee, tmp_path):
    plate = np.argwhere((knee.array == 4) & (across(knee) < 0))
    near = np.linalg.norm(np.indices(knee.array.shape).T - plate.mean(0), axis=-1).T < 6
    values = np.broadcast_to(np.where(across(knee) < 0, 30.0, 50.0), knee.array.shape)[::2].copy()
    values[:, ::3], values[:, 1::6] = np.nan, 0  # failed fits
    t2 = save(tmp_path / "t2.nii", values, knee.grid.affine @ np.diag([2, 1, 1, 1]))
    rows = measured(tmp_path, np.where(near & (knee.array == 4), 0, knee.array), knee.grid.affine, map=t2)
    assert rows[4, "medial"]["denuded_mm2"] == pytest.approx(np.pi * 6**2, rel=0.25)
    assert rows[4, "medial"]["thickness_total_mm"] < rows[4, "medial"]["thickness_mm"]
    assert rows[4, "lateral"]["denuded_mm2"] < 5
    assert (rows[4, "medial"]["map_median"], rows[4, "lateral"]["map_median"]) == (30, 50)
    save(t2, values, from_matvec(np.eye(3), (500, 0, 0)))
    outcome = susan.measure(tmp_path / "a_seg.nii.gz", tmp_path / "out", map=t2)
    assert outcome.exit_code == 1 and "one world space" in outcome.rows[0]["notes"] and outcome.rows[1]["thickness_mm"]


@pytest.mark.parametrize(
    ("numbers", "mend"),
    [((3, 4, 1, 2, 2), "1:3,2:4,3:1,4:2"), ((1, 3, 2, 4, 4), "1:1,2:3,3:2,4:4")],
)
def test_a_knee_that_is_numbered_otherwise_is_refused_with_the_mend(knee, tmp_path, numbers, mend):
    """The numbers are those of femur, its cartilage, tibia, and its medial and lateral cartilage."""
    parts = np.where((knee.array == 4) & (across(knee) > 0), 5, knee.array * (knee.array < 5))
    array = np.array([0, *numbers], np.uint8)[parts]
    (row,) = susan.measure(save(tmp_path / "a.nii", array, knee.grid.affine), tmp_path / "out").rows
    assert row["notes"].endswith(f"--label_map {mend}") and "volume_mm3" not in row
    rows = measured(tmp_path, array, knee.grid.affine, label_map=mend)
    assert rows[4, "all"]["volume_mm3"] == np.count_nonzero(knee.array == 4)


def test_the_whole_is_measured_where_medial_cannot_be_found(knee, tmp_path):
    whole = measured(tmp_path / "whole", knee.array, knee.grid.affine)
    rows = measured(tmp_path, knee.array * (knee.array > 2), knee.grid.affine)
    assert rows[4, "all"]["thickness_mm"] == pytest.approx(whole[4, "all"]["thickness_mm"], abs=0.02)
    assert "thickness_mm" not in rows[4, "medial"] and "medial cannot be told" in rows[4, "medial"]["notes"]
    assert rows[4, "all"]["side"] == "" and rows[2, "all"]["volume_mm3"] == 0


@pytest.mark.parametrize(("depth_mm", "bow_mm"), [(0, 0), (7, 0), (14, 5)])
def test_cartilage_that_a_blank_margin_cuts_is_named(knee, tmp_path, depth_mm, bow_mm):
    _, y, z = np.indices(knee.array.shape)  # millimetres
    seen = y >= y[knee.array == 2].min() + depth_mm + bow_mm * ((z - z[knee.array == 2].mean()) / 30) ** 2
    rows = measured(tmp_path, knee.array * seen, knee.grid.affine)
    assert [rows[2, region]["cut_off"] for region in ("all", "medial", "trochlea")] == [
        depth_mm > 0,
        depth_mm > 0,
        False,
    ]


def test_a_field_of_view_that_cuts_cartilage_and_slices_that_miss_it_are_named(knee, tmp_path):
    rows = measured(tmp_path / "cut", knee.array[:78], knee.grid.affine)
    assert [rows[4, region]["cut_off"] for region in ("all", "medial", "lateral")] == [True, False, True]
    rows = measured(tmp_path / "padded", np.pad(knee.array, 3), knee.grid.affine)
    assert [rows[label, "all"]["cut_off"] for label in range(1, 6)] == [True, False, True, False, False]
    rows = measured(tmp_path, knee.array[..., ::4], knee.grid.affine @ np.diag([1, 1, 4, 1]))
    assert "thickness_mm" not in rows[4, "medial"] and "axial slices" in rows[4, "medial"]["notes"]


def test_a_header_that_contradicts_the_bones_is_noted(knee, shapes):
    (row, *_) = Morphometry(knee, KNEE_NAMES, shapes, "left").measure().rows
    assert row["side"] == "right" and "the header says left" in row["notes"]


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([(1, 1, 1), (4, 0.5, 0.5), (2, 2, 2)]), st.floats(0, 3))
def test_any_mask_has_its_volumes(shapes, seed, spacing, smooth):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).random((30, 24, 9)), smooth)
    array = np.digitize(field, np.quantile(field, [0.3, 0.6, 0.7, 0.9])).astype(np.uint8)
    rows = Morphometry(Volume(array, Grid(array.shape, affine(spacing))), KNEE_NAMES[:4], shapes).measure().rows
    volumes = [row["volume_mm3"] for row in rows if row["region"] == "all"]
    assert volumes == pytest.approx(np.bincount(array.ravel())[1:] * np.prod(spacing))


def test_names_stay_text_a_bad_mask_stops_nothing_and_work_is_not_repeated(tmp_path, monkeypatch):
    for name in ("=1+1", "<script>"):
        save(tmp_path / "in" / f"{name}.nii", np.ones((4, 5, 6), np.uint8))
    save(tmp_path / "in/image.nii")
    for _ in range(2):
        outcome = susan.measure(tmp_path / "in", tmp_path / "out", labels="liver")
        rows = {row["case"]: row for row in table(tmp_path / "out/measures.csv")}
        assert outcome.exit_code == 1 and "not measured" in rows.pop("image")["notes"]
        assert {case: row["volume_mm3"] for case, row in rows.items()} == {"'=1+1": "360", "<script>": "360"}
        assert "<script>" not in outcome.report.read_text() and rows["<script>"]["verdict"] == "unchecked"
        monkeypatch.delattr(Measures, "_measure", raising=False)


def test_a_table_of_the_users_is_not_overwritten(tmp_path):
    (tmp_path / "measures.csv").write_text("mine")
    with pytest.raises(UsageError, match="would be lost"):
        susan.measure(save(tmp_path / "a.nii", np.ones((4, 5, 6), np.uint8)), tmp_path)


def test_compare_gives_the_agreement_of_thickness(knee, tmp_path):
    for number in range(3):
        scale = 0.9 + 0.1 * number
        save(tmp_path / f"truth/{number}.nii.gz", knee.array, np.diag([scale] * 3 + [1]) @ knee.grid.affine)
        outer = (knee.array == 4) & (ndimage.distance_transform_edt(knee.array != 3) > 1.2)
        save(tmp_path / f"thin/{number}.nii.gz", knee.array * ~outer, np.diag([scale] * 3 + [1]) @ knee.grid.affine)
    susan.compare(tmp_path / "truth", tmp_path / "out", f"thin={tmp_path / 'thin'}")
    rows = table(tmp_path / "out/comparison_agreement.csv")
    rows = {(row["label"], row["region"]): row for row in rows if row["measure"] + row["slice_mm"] == "thickness_mmall"}
    assert [float(rows["2", "medial"][key]) for key in ("bias", "slope", "icc")] == pytest.approx([0, 1, 1], abs=0.01)
    assert float(rows["4", "lateral"]["high"]) < -0.3 and float(rows["4", "lateral"]["icc"]) < 0.3
