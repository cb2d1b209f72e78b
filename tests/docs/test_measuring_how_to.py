"""The tutorial and the how-tos on measuring. Those that need a scan share one, which is segmented once."""

from contextlib import chdir
from dataclasses import replace

import meshio
import numpy as np
import pytest

from builders import dicom_series, knee_labels, save, table, voxels
from how_to import commands, follow
from susan.knee.simulation.scans import Protocol, scan_knee

T2_MS = 40
CASE = "exam/echoes"


def follow_all(name, folder="how-to"):
    for command in commands(name, folder):
        follow(command)


def cartilage_rows(path):
    return [row for row in table(path) if row["label"] in ("2", "4")]


@pytest.fixture(scope="module")
def export(tissues, tmp_path_factory):
    """A folder in which the tutorial was followed, on a DICOM exam with a localiser and a series of four echoes."""
    folder = tmp_path_factory.mktemp("export")
    scan, _ = scan_knee(tissues["sagittal"], Protocol("pd", spacing_mm=4.8, field_mm=120), 5)
    signal = scan.array.transpose(1, 2, 0)
    matrix = scan.grid.affine[:, [1, 2, 0, 3]]
    for time in (10, 20, 30, 40):
        tags = {"SeriesInstanceUID": "1.2.3.4", "SeriesNumber": 2, "EchoTime": time}
        dicom_series(folder / "scans" / CASE, np.rint(signal * np.exp(-time / T2_MS)), matrix, f"e{time}", **tags)
    dicom_series(folder / "scans/exam/scout", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    save(folder / f"maps/{CASE}.nii", np.full(signal.shape, 42.0), matrix)
    with chdir(folder):
        follow_all("tutorial", folder=".")
    return folder


@pytest.fixture(scope="module")
def knee(shapes):
    return knee_labels(shapes, shapes.mean_knee, spacing=1.0)


@pytest.fixture
def masks(knee, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "masks/sub-01/ses-1/knee.nii", knee.array, knee.grid.affine)
    return tmp_path / "masks"


def test_the_tutorial_ends_with_thickness_and_t2(export):
    assert {row["case"]: bool(row["mask"]) for row in table(export / "masks/results.csv")} == {
        CASE: True,
        "exam/scout": False,
    }
    rows = cartilage_rows(export / "masks/measures.csv")
    assert len(rows) == 7
    for row in rows:
        assert (row["subject"], row["exam"], row["series"]) == ("subject-001", "exam-001", "2")
        assert 1 < float(row["thickness_mm"]) < 4
        assert float(row["t2_ms"]) == pytest.approx(T2_MS, rel=0.03)


def test_t2_and_maps(export):
    with chdir(export):
        follow_all("t2")
    assert (export / f"masks/{CASE}_T2map.nii.gz").exists()
    own = cartilage_rows(export / "masks/measures.csv")
    with_map = cartilage_rows(export / "by-region/measures.csv")
    assert [row["thickness_mm"] for row in own] == [row["thickness_mm"] for row in with_map]
    assert {row["map_median"] for row in with_map} == {"42"}


def test_a_case_list(export):
    with chdir(export):
        follow_all("folder")
    assert {row["use"] for row in table(export / "cases.csv")} == {"yes", "no"}
    assert [row["case"] for row in table(export / "masks/results.csv") if row["mask"]] == [CASE]


def test_subregions(masks, tmp_path):
    follow_all("subregions")
    names = {int(row["value"]): row["name"] for row in table(tmp_path / "measures/regions.csv")}
    assert set(np.unique(voxels(tmp_path / "measures/sub-01/ses-1/knee_regions.nii.gz"))) == {0, *names}
    measured = {row["region"] for row in table(tmp_path / "measures/subregions.csv") if row["thickness_mm"]}
    assert measured == set(names.values())


def test_change(masks, shapes, tmp_path):
    thinned = replace(shapes.mean_knee, thickness=[0.7 * own for own in shapes.mean_knee.thickness])
    later = knee_labels(shapes, thinned, spacing=1.0)
    save(masks / "sub-01/ses-2/knee.nii", later.array, later.grid.affine)
    follow_all("change")
    whole = cartilage_rows(tmp_path / "changes/change.csv")[0]
    assert (whole["from"], whole["to"], whole["region"]) == ("ses-1", "ses-2", "all")
    assert -float(whole["thickness_change_mm"]) > float(whole["smallest_detectable_mm"])


def test_surfaces(masks, tmp_path):
    follow_all("surfaces")
    assert (tmp_path / "surfaces/sub-01/ses-1/knee_1_femur.vtk").exists()
    plate = meshio.read(tmp_path / "surfaces/sub-01/ses-1/knee_2_femoral_cartilage.vtk")
    assert 1 < np.median(plate.point_data["thickness_mm"]) < 4
