import shutil

import nibabel as nib
import numpy as np
import pytest
import slicerio
import torch

from builders import save, table, voxels
from how_to import commands, follow
from susan.io.atomic import read_json
from susan.knee.simulation.scans import Protocol, scan_knee
from susan.runtime.installation import shipped


@pytest.fixture
def scan(tissues, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, _ = scan_knee(tissues["sagittal"], Protocol("pd", spacing_mm=4.8, field_mm=120), 5)
    return image


def thin_in_slicer(path, label):
    segmentation = slicerio.read_segmentation(str(path))
    array = segmentation["voxels"].copy()
    array[tuple(np.argwhere(array == label)[::10].T)] = 0
    slicerio.write_segmentation(str(path), segmentation | {"voxels": array})


def test_slicer(scan, tmp_path):
    for name in "ab":
        save(tmp_path / f"scans/{name}.nii", scan.array + (name == "b"), scan.grid.affine)
    segment, measure, adapt, again = commands("slicer")
    follow(segment)
    before = float(table(tmp_path / "masks/measures.csv")[6]["volume_mm3"])
    thin_in_slicer(edited := tmp_path / "masks/a.seg.nrrd", 4)
    content = edited.read_bytes()
    follow(measure)
    rows = table(tmp_path / "masks/measures.csv")
    assert {row["case"] for row in rows if row["verdict"] == "corrected"} == {"a"}
    assert float(rows[6]["volume_mm3"]) == pytest.approx(0.9 * before, rel=0.01)
    follow(adapt, "--max_steps", "3")
    assert "1 labelled and 1 unlabelled" in (tmp_path / "run/report.html").read_text()
    weights = [torch.load(path)["stem.0.weight"] for path in (tmp_path / "run/models/model.pt", shipped("model.pt"))]
    assert not torch.equal(*weights)
    follow(again)
    assert edited.read_bytes() == content


def test_your_own_anatomy(knees, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(knees / "source/images", "labelled/images")
    shutil.copytree(knees / "target/images", "scans")
    for path in (knees / "source/labels").iterdir():
        save(tmp_path / "labelled/labels" / path.name, voxels(path).clip(max=3), nib.load(path).affine)
    train, segment, train_again, export = commands("own-anatomy")
    follow(train, "--max_steps", "2")
    follow(segment)
    assert {row["name"] for row in table(tmp_path / "masks/measures.csv")} == {"myo", "lv", "rv"}
    segmentation = slicerio.read_segmentation(path := "masks/knee010.seg.nrrd")
    truth = voxels(knees / "target/labels/knee010.nii.gz").clip(max=3)
    slicerio.write_segmentation(path, segmentation | {"voxels": truth})
    follow(train_again, "--max_steps", "2")
    assert "labelled" in torch.load("run2/checkpoints/last.pt")["history"]["losses"][0]
    assert read_json(tmp_path / "run2/run.json")["labelled"] == 1
    follow(export)
    shutil.unpack_archive("heart.zip")
    assert "5 labelled and 2 unlabelled" in (tmp_path / "heart/docs/README.md").read_text()
