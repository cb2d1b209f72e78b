"""What earlier releases stored still opens. Each folder holds what inference reads of a tiny run."""

from pathlib import Path
from pydoc import locate

import numpy as np

import susan
from builders import affine, save, table, voxels
from susan.io.atomic import read_json, write_json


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


def test_a_studies_folder_of_format_1_gives_its_cases(tmp_path):
    mask = np.ones((4, 5, 6), np.uint8)
    for name in ("ok-00001-a-b", "labels/original/ok-00001-a-b", "labels/final/ok-00001-a-b"):
        save(tmp_path / f"{name}.nii.gz", mask)
    about = {"format": 1, "name": "a/b", "status": "ok", "labels": ["myo", "lv"], "side": "left", "written": []}
    write_json(tmp_path / "susan/ok-00001-a-b.json", about)
    final = {"ext": ".nii.gz", "info": {"name": "ok-00001-a-b.nii.gz", "label_info": [{"name": "lv", "idx": 1}]}}
    entry = {"image": {"ext": ".nii.gz", "info": {}}, "labels": {"final": final}}
    write_json(tmp_path / "datastore_v2.json", {"objects": {"ok-00001-a-b": entry}})
    rows = susan.measure(tmp_path, tmp_path / "out").rows
    assert [(row["case"], row["side"], row["name"], row["volume_mm3"]) for row in rows] == [
        ("a/b", "left", "myo", 0),
        ("a/b", "left", "lv", 360),
    ]


def test_batch_records_from_before_they_described_their_scans_still_serve(knees, tmp_path):
    run, scans = Path(__file__).parent / "run-1", knees / "source/images"
    susan.segment(scans / "knee000.nii.gz", out := tmp_path / "out", model=run)
    (path,) = (out / ".susan").glob("*.json")
    record = read_json(path)
    del record["about"]
    write_json(path, record | {"row": record["row"] | {"picture": "data:image/jpeg;base64,AAAA"}})
    assert (
        'src="data:image/jpeg;base64,AAAA"'
        in susan.segment(scans / "knee001.nii.gz", out, model=run).report.read_text()
    )
    assert {row["case"] for row in table(out / "measures.csv")} == {"knee000", "knee001"}
    assert susan.review(out, tmp_path / "studies", scans=scans).exit_code == 0


def test_every_name_that_a_released_config_can_hold_still_resolves():
    names = (Path(__file__).parent / "names-0.5.0.txt").read_text().split()
    assert len(names) > 80 and [name for name in names if not callable(locate(name))] == []
