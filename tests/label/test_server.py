"""Against the real MONAI Label server, with the requests of its Slicer extension. `make test-label` runs this."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import susan
from builders import AXIS_ORDERS, affine, dicom_series, noise, only_case, read, save, table
from how_to import commands, follow
from susan.analysis.metrics import dice
from susan.io.atomic import read_json, write_json
from susan.io.case import file_digest
from susan.io.labels import KNEE_NAMES, read_labels
from susan.knee.simulation.scans import Protocol, labels_of, scan_knee
from susan.runtime.installation import BUNDLE_ROOT, shipped

pytest.importorskip("monailabel")
httpx, psutil = pytest.importorskip("httpx"), pytest.importorskip("psutil")
decoder = pytest.importorskip("requests_toolbelt.multipart.decoder")
NAMES = list(KNEE_NAMES[:4])


@contextmanager
def serving(*command, module="susan"):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = subprocess.Popen([sys.executable, "-m", module, *map(str, command), "--port", str(port)])
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=1800, trust_env=False) as client:
            while not any(one.status == "LISTEN" for one in psutil.Process(process.pid).net_connections()):
                assert process.poll() is None
                time.sleep(0.5)
            yield client
            ends = [end for one in psutil.Process(process.pid).net_connections() for end in (one.laddr, one.raddr)]
            assert {end.ip for end in ends if end} == {"127.0.0.1"}
    finally:
        process.terminate()
        process.wait()


def infer(client, key, grid):
    options = client.get("/info/").json()["models"]["susan"]["config"]
    params = as_slicer(options) | {"result_extension": ".nrrd", "result_dtype": "uint8"}
    response = client.post("/infer/susan", params={"image": key}, data={"params": json.dumps(params)})
    params, image = decoder.MultipartDecoder.from_response(response.raise_for_status()).parts
    Path("answer.nrrd").write_bytes(image.content)
    return read_labels(only_case(Path("answer.nrrd"))).on(grid), json.loads(params.content)


def as_slicer(options):
    return {key: value[0] if isinstance(value, list) else value for key, value in options.items()}


def submit(client, key, array, matrix):
    """With the segments in reverse order."""
    path = save(Path("label.nii.gz"), ((5 - array) * (array > 0)).astype(np.uint8), matrix)
    params = {"label_info": [{"name": name, "idx": n} for n, name in enumerate(NAMES[::-1], 1)]}
    files, data = {"label": (path.name, path.read_bytes())}, {"params": json.dumps(params)}
    client.put("/datastore/label", params={"image": key, "tag": "final"}, files=files, data=data).raise_for_status()


def train(client, **changes):
    request = as_slicer(client.get("/info/").json()["trainers"]["susan"]["config"])
    assert request["run_id"] == "" and request["max_epochs"] == 50
    client.post("/train/susan", json=request | changes).raise_for_status()
    while (task := client.get("/train/").json())["status"] not in ("DONE", "ERROR"):
        time.sleep(1)
    return task["status"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", os.environ.get("OMP_NUM_THREADS", "2"))


def test_the_how_to_from_oblique_dicom_to_a_fine_tuned_knee_model(tissues, tmp_path):
    truths, turn = {}, affine((1, 1, 1), (0.2, -0.15, 0.1))
    for name, family in {"a": "pd", "b": "t2"}.items():
        image, codes = scan_knee(tissues["sagittal"], Protocol(family, spacing_mm=4.8, field_mm=120), 5)
        matrix = turn @ image.grid.affine[:, [1, 2, 0, 3]]
        dicom_series(tmp_path / "scans" / name, image.array.transpose(1, 2, 0), matrix)
        truths[name] = labels_of(codes).transpose(1, 2, 0)
    save(tmp_path / "scans/z.nii", noise((40, 40, 8)))
    segment, review, label, measure, segment_again = commands("monai-label")
    follow(segment)
    follow(review)
    weights, before = tmp_path / "studies-app/model/susan/models/model.pt", file_digest(shipped("model.pt"))
    with serving(*label) as client:
        assert client.get("/info/").json()["models"]["susan"]["labels"] == dict(zip(NAMES, range(1, 5), strict=True))
        answer = client.get("/info/", headers={"Origin": "http://page.invalid"})
        assert "access-control-allow-origin" not in answer.headers
        keys = {key[-1]: key for key in client.get("/datastore/", params={"output": "all"}).json()["objects"]}
        assert [client.post(f"/activelearning/{way}", json={}).json()["id"] for way in ("first", "random")] == [
            keys["z"]
        ] * 2
        rows = {row["case"]: row for row in table(tmp_path / "masks/results.csv")}
        for name in "za":
            expected = read_labels(only_case(tmp_path / f"masks/{name}_seg.nii.gz"))
            mask, params = infer(client, keys[name], expected.grid)
            assert (params["status"], params["notes"]) == (rows[name]["status"], rows[name]["notes"])
        assert rows["z"]["status"] == "check" and rows["a"]["status"] == "ok"
        assert min(dice(mask == label, expected.array == label) for label in range(1, 5)) >= 0.999

        assert train(client, val_split=0) == "ERROR" and file_digest(weights) == before
        for name, truth in truths.items():
            submit(client, keys[name], truth, expected.grid.affine)
        assert train(client, max_epochs=3) == "DONE"
        assert not np.array_equal(after := infer(client, keys["a"], expected.grid)[0], mask)
    assert file_digest(weights.parents[1] / "fine_tuning/001/previous.pt") == before == file_digest(shipped("model.pt"))
    second, previous = weights.with_name("cartilage.pt"), weights.parents[1] / "fine_tuning/001/previous_cartilage.pt"
    assert file_digest(previous) == file_digest(shipped("cartilage.pt")) != file_digest(second)
    follow(measure)
    rows = {row["case"]: row for row in table(tmp_path / "measures/measures.csv") if row["label"] == "1"}
    assert [row["verdict"] for row in rows.values()] == ["corrected", "corrected", "check"]
    assert float(rows["a"]["volume_mm3"]) == pytest.approx(
        (truths["a"] == 1).sum() * expected.grid.spacing.prod(), 1e-4
    )
    follow(segment_again)
    assert (read(tmp_path / "masks2/a_seg.nii.gz").array != after).mean() < 1e-5
    assert "seen this scan, with labels" in table(tmp_path / "masks2/results.csv")[0]["notes"]


def test_slicers_default_training_request_changes_an_older_run_each_time(run, knees, tmp_path):
    old = shutil.copytree(run, tmp_path / "old")
    train_config, inference = (read_json(old / f"configs/{name}.json") for name in ("train", "inference"))
    del train_config["fine_tuning"], train_config["validate"], inference["postprocessing"]["transforms"][-1]
    write_json(old / "configs/train.json", train_config)
    write_json(old / "configs/inference.json", inference)
    studies, own = shutil.copytree(knees / "target/images", tmp_path / "studies"), file_digest(old / "models/model.pt")
    truths = {path.name[:7]: nib.load(path) for path in sorted((knees / "target/labels").iterdir())[:2]}
    grid, truth = read(studies / "knee010.nii.gz").grid, np.asarray(truths["knee010"].dataobj)
    with serving("label", studies, "--model", old) as client:
        for key, image in truths.items():
            submit(client, key, np.asarray(image.dataobj), image.affine)
        answers = [infer(client, "knee010", grid)]
        for _ in range(2):
            assert train(client) == "DONE"
            answers.append(infer(client, "knee010", grid))
    scores = [np.mean([dice(mask == label, truth == label) for label in range(1, 5)]) for mask, _ in answers]
    assert len(set(scores)) == 3 and min(scores[1:]) > scores[0] and "status" in answers[0][1]
    assert len(list(tmp_path.glob("studies-app/model/susan/fine_tuning/*/previous.pt"))) == 2
    assert file_digest(old / "models/model.pt") == own and not (tmp_path / "runs").exists()
    with pytest.raises(susan.errors.UsageError, match="copy of another model"):
        susan.label(studies, model=BUNDLE_ROOT)


def test_a_batch_with_the_menisci_is_served_with_them(tissues, tmp_path):
    image, _ = scan_knee(tissues["sagittal"], Protocol("pd", spacing_mm=4.8, field_mm=120), 5)
    susan.segment(save(tmp_path / "a.nii", image.array, image.grid.affine), "masks", menisci=True)
    susan.review("masks", "studies")
    with serving("label", "studies") as client:
        mask, params = infer(client, "ok-00001-a", image.grid)
    assert mask.max() == len(params["label_names"]) == 8


def test_a_run_folder_works_as_it_is_in_the_stock_app(run, knees, tmp_path):
    download = ["apps", "--download", "--name", "monaibundle", "--output", "apps"]
    subprocess.run([sys.executable, "-m", "monailabel.main", *download], check=True)
    shutil.copytree(run, tmp_path / "apps/monaibundle/model/susan")
    scan = read(knees / "target/images/knee010.nii.gz")
    path = save(
        tmp_path / "studies/a.nii.gz",
        scan.array,
        affine((1, 1, 1), (0.3, 0.2, 0.1)) @ scan.grid.affine,
        AXIS_ORDERS[21],
    )
    outcome = susan.segment(nib.load(path), model=run)
    expected = np.asarray(outcome.mask.dataobj)
    options = "--app apps/monaibundle --studies studies --host 127.0.0.1"
    options += " --conf models susan --conf zoo_source local --conf sam2 false"
    with serving("start_server", *options.split(), module="monailabel.main") as client:
        mask, params = infer(client, "a", read(path).grid)
    assert expected.any() and np.array_equal(mask, expected) and params["status"] == outcome.rows[0].status
