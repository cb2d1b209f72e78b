import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel.affines import apply_affine

import susan
from builders import AXIS_ORDERS, affine, knee_labels, save, table, voxels
from susan.cases.caveats import encode_caveats
from susan.doubts import Cause, Doubt
from susan.io.atomic import write_bytes
from susan.io.geometry import Grid, Slicing
from susan.io.labels import KNEE_NAMES
from susan.io.nifti import encode_nifti
from susan.io.volume import Volume
from susan.knee.morphometry.maps import SampledMap
from susan.knee.morphometry.measures import Morphometry

MIRROR = np.diag([-1.0, 1, 1, 1])


@pytest.fixture(scope="module")
def knee(shapes):
    """A right knee, whose medial side has negative x."""
    return knee_labels(shapes, shapes.mean_knee, spacing=1.0)


@pytest.fixture(scope="module")
def morphometry(knee, shapes):
    return Morphometry(knee, KNEE_NAMES[:6], shapes)


def t2_map(labels):
    """Cartilage has 45 ms, between marrow of 120 and other tissue of 75."""
    values = np.choose(labels.clip(max=6), [75, 120, 45, 120, 45, 120, 45])
    return (values * np.random.default_rng(0).normal(1, 0.12, labels.shape)).astype(np.float32)


def by_region(rows):
    return {(row["label"], row["region"]): row for row in rows}


def test_subregions_lie_where_they_are_named_and_are_the_same_in_a_mirrored_knee(knee, tmp_path):
    save(tmp_path / "in/left.nii.gz", knee.array, MIRROR @ knee.grid.affine, AXIS_ORDERS[29])
    save(tmp_path / "in/right.nii.gz", knee.array, knee.grid.affine)
    outcome = susan.measure(tmp_path / "in", out := tmp_path / "out", formats="regions")
    left, right = ({row.region: row for row in outcome.subregions if row.case == case} for case in ("left", "right"))
    assert len(right) == 15 and list(table(out / "subregions.csv")[0]) == list(table(out / "measures.csv")[0])
    for name, row in right.items():
        assert [left[name].thickness_mm, left[name].total_mm2] == pytest.approx([row.thickness_mm, row.total_mm2], 0.04)
    for plate in ("MT", "LT"):
        area = sum(right[part + plate].total_mm2 for part in "capei")
        assert right["c" + plate].total_mm2 / area == pytest.approx(0.2, abs=0.01)

    array = voxels(out / "right_regions.nii.gz")
    assert np.mean((array > 0) == np.isin(knee.array, (2, 4))) > 0.9999
    names = {row["name"]: int(row["value"]) for row in table(out / "regions.csv")}
    points = {name: apply_affine(knee.grid.affine, np.argwhere(array == value)) for name, value in names.items()}
    x, y = ({name: own[:, axis].mean() for name, own in points.items()} for axis in (0, 1))
    assert x["eMT"] < x["cMT"] < x["iMT"] < x["iLT"] < x["cLT"] < x["eLT"] and x["cMF"] < 0 < x["cLF"]
    assert y["aMT"] > y["cMT"] > y["pMT"] and y["aLT"] > y["cLT"] > y["pLT"] and y["TrF"] > y["cLF"] > y["pLF"]
    back = apply_affine(knee.grid.affine, np.argwhere(knee.array == 1))[:, 1].min()
    notch = points["cMF"][:, 1].max()
    assert (notch - points["cMF"][:, 1].min()) / (notch - back) == pytest.approx(0.6, abs=0.05)


def test_coronal_slices_give_the_central_femur_and_axial_ones_no_figure_even_once_resampled(knee, shapes):
    coronal = Volume(knee.array[:, ::3], Grid(knee.array[:, ::3].shape, knee.grid.affine * (1, 3, 1, 1)))
    rows = by_region(Morphometry(coronal, KNEE_NAMES[:4], shapes).measure().subregions)
    assert all("thickness_mm" in rows[key] for key in ((2, "cMF"), (2, "cLF"), (4, "cMT")))
    assert "volume_mm3" not in rows[2, "pMF"] and "coronal slices run along it" in rows[2, "pMF"]["notes"]
    rows = by_region(Morphometry(knee, KNEE_NAMES[:6], shapes, slicing=Slicing((0, 0, 1), 4)).measure().rows)
    for key in ((4, "all"), (4, "medial"), (2, "all")):
        assert not {"volume_mm3", "thickness_mm"} & rows[key].keys() and "4 mm axial" in rows[key]["notes"]
    assert rows[6, "all"]["thickness_mm"] > 1


def test_a_mask_without_an_orientation_gets_its_regions_and_no_side(knee):
    image = nib.Nifti1Image(knee.array, None)
    outcome = susan.measure(image)
    rows = by_region(outcome.rows)
    assert rows[4, "medial"].thickness_mm > 1 and {row.side for row in outcome.rows} == {""}
    surface = outcome.surfaces["tibial cartilage"]
    assert np.nanmean(surface.thickness) == pytest.approx(rows[4, "all"].thickness_mm, abs=0.15)
    assert list(pd.DataFrame(outcome.rows)["label"])[:2] == [1, 2] and outcome.report is None
    assert "<img" in outcome._repr_html_() and {"measure", "shape_fit"} <= set(dir(susan))


def test_a_map_is_verified_aligned_or_refused(knee, shapes, tmp_path):
    values = t2_map(knee.array)
    other = knee_labels(shapes, shapes.sample(np.random.default_rng(3)), np.diag([0.85] * 3 + [1]), 1.0)
    moved = affine((1, 1, 1), (0.03, 0, 0.04), (4, 9, -11)) @ knee.grid.affine
    maps = {
        "sound": (values, knee.grid.affine),
        "moved": (values, moved),
        "other": (t2_map(other.array), other.grid.affine),
    }
    for name in (*maps, "unposed", "without"):
        save(tmp_path / f"masks/{name}_seg.nii.gz", knee.array, knee.grid.affine)
    for name, (array, matrix) in maps.items():
        save(tmp_path / f"maps/{name}_T2map.nii", array, matrix)
    nib.save(nib.Nifti1Image(values[:-3], None), tmp_path / "maps/unposed_T2map.nii")
    outcome = susan.measure(tmp_path / "masks", tmp_path / "out", map=tmp_path / "maps")
    rows = {row.case: row for row in outcome.rows if (row.label, row.region) == (4, "medial")}
    assert [rows[name].map_median for name in ("sound", "moved")] == pytest.approx([45, 45], abs=1.5)
    assert rows["sound"].notes == rows["without"].notes == "" and "was moved by 1" in rows["moved"].notes
    assert "another knee" in rows["other"].notes and "no orientation" in rows["unposed"].notes
    assert not any("map_median" in rows[name] for name in ("other", "unposed", "without"))
    assert outcome.summary == "3 measured, 1 of them without a map, 2 failed"


def test_failed_fits_are_counted_and_a_region_that_the_map_half_covers_has_no_figure(knee, morphometry):
    values = t2_map(knee.array)
    values[np.random.default_rng(1).random(values.shape) < 0.02] = 5000
    values[70:] = 0
    rows = by_region(morphometry.measure([SampledMap(Volume(values, knee.grid), morphometry.mask)]).rows)
    medial, lateral = rows[4, "medial"], rows[4, "lateral"]
    assert medial["map_mean"] == pytest.approx(45, abs=0.5) and medial["map_coverage"] == 1 and not medial["notes"]
    assert medial["map_failed_voxels"] / medial["map_voxels"] == pytest.approx(0.02, abs=0.01)
    assert "map_mean" not in lateral and f"covers only {lateral['map_coverage']:.0%}" in lateral["notes"]


def test_t2_has_layers_and_leaves_out_the_voxels_at_the_borders(shapes):
    labels = np.zeros((8, 60, 60), np.uint8)
    labels[:, 30:] = 3
    labels[:, 24:30] = 4
    mask = Volume(labels, Grid(labels.shape, np.array([[3, 0, 0, 0], [0, 0, 0.5, 0], [0, -0.5, 0, 0], [0, 0, 0, 1]])))
    values = np.broadcast_to(np.pad([200.0, 50, 50, 30, 30, 90], (24, 30), constant_values=140)[:, None], labels.shape)
    measurer = Morphometry(mask, KNEE_NAMES[:4], shapes)
    row = by_region(measurer.measure([SampledMap(Volume(values, mask.grid), measurer.mask, "t2")]).rows)[4, "all"]
    assert [row[name] for name in ("t2_ms", "t2_deep_ms", "t2_superficial_ms")] == [40, 30, 50]
    assert row["t2_border_voxels"] == row["t2_voxels"] / 2


def test_a_copy_of_a_doubted_mask_outside_its_batch_still_gets_no_figures(knee, tmp_path):
    doubts = {"missing": Doubt(Cause.GEOMETRY, "slices are missing"), "axial": Doubt(Cause.PLANE, "they are axial")}
    for name, doubt in doubts.items():
        caveats = encode_caveats([doubt], Slicing((0, 0, 1), 4), "")
        write_bytes(tmp_path / f"in/{name}_seg.nii.gz", encode_nifti(knee, comment=caveats))
    rows = {(row.case, row.label): row for row in susan.measure(tmp_path / "in", tmp_path / "out").rows}
    assert rows["missing", 1].notes == "no figures: slices are missing" and "volume_mm3" not in rows["missing", 1]
    assert "volume_mm3" in rows["axial", 1] and "volume_mm3" not in rows["axial", 4]


def test_a_label_map_for_another_numbering_is_never_mended_by_merging(knee):
    (row,) = susan.measure(nib.Nifti1Image(knee.array, knee.grid.affine), label_map="1:6,3:4,5:7,6:8").rows
    assert "without that option" in row.notes
