"""Threads, parts and ranks give the results of one process, and a failure loses nothing."""

import errno
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import torch

import susan
from builders import TINY, affine, noise, on_linux, same_weights, save, table
from susan.batch import overlap
from susan.batch.parts import FolderLease, Part
from susan.errors import UsageError
from susan.io.atomic import locked, write_json
from susan.io.geometry import Grid
from susan.method.inferers import SliceSegmenter
from susan.transforms import LoadScand, ResampleSlicesd

# Runs the command, then saves what this rank's networks hold, and the images that it learned from.
RANK = """
import os, sys, torch
from ignite.engine import Events
from susan.runtime.workflows import Workflow, recipe_configs
overlay, source, target, run = sys.argv[1:]
workflow = Workflow(recipe_configs(overlay), source_dir=source, target_dir=target, output_dir=run, device="cpu")
trainer = workflow.get("train#trainer")
images = []
trainer.add_event_handler(Events.ITERATION_STARTED, lambda: images.append(trainer.state.batch["image"]))
workflow.execute()
torch.save(trainer.method.state_dict(), f"{run}-{os.environ['RANK']}.pt")
torch.save(images, f"{run}-images-{os.environ['RANK']}.pt")
"""


@pytest.fixture(scope="module")
def scans(knees, tmp_path_factory):
    folder = shutil.copytree(knees / "target/images", tmp_path_factory.mktemp("scans") / "in")
    save(folder / "a_constant.nii", np.ones((8, 8, 8)))
    save(folder / "noise.nii", noise((20, 20, 6)))
    return folder


@pytest.fixture(scope="module")
def expected(run, scans):
    susan.segment(scans, scans.parent / "out", model=run, formats="slicer")
    return contents(scans.parent / "out")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def overlay(folder, **settings):
    write_json(path := folder / "tiny.json", {key: value for key, value in TINY.items() if key != "device"} | settings)
    return path


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"-m torch.distributed.run --nproc_per_node 2 --master_addr 127.0.0.1 --master_port {port}".split()
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.run(
        [sys.executable, *options, *map(str, arguments)], env=environment, capture_output=True, text=True
    )


def killed(arguments, when, seed):
    """Shortly after `when` first holds."""
    process = subprocess.Popen([sys.executable, "-m", "susan", *map(str, arguments)])
    while process.poll() is None and not when():
        time.sleep(0.005)
    time.sleep(random.Random(seed).uniform(0, 0.1))
    process.kill()
    return process.wait() == -signal.SIGKILL


def test_threads_give_the_output_of_one_and_a_finished_batch_needs_no_network(
    run, scans, expected, tmp_path, monkeypatch
):
    threads, seen, predict = torch.get_num_threads(), set(), SliceSegmenter.predict
    monkeypatch.setattr(SliceSegmenter, "predict", lambda *given: seen.add(threading.get_ident()) or predict(*given))
    torch.set_num_threads(2)
    try:
        susan.segment(scans, tmp_path, model=run, formats="slicer")
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
    assert contents(tmp_path) == expected and seen and threading.get_ident() not in seen
    seen.clear()
    susan.segment(scans, tmp_path, model=run)
    assert contents(tmp_path) == expected and not seen


def test_a_scan_that_fills_the_memory_works_alone():
    room, large, entered = overlap.MemoryBudget(), Grid((1024, 1024, 512), affine((0.2, 0.2, 0.3))), threading.Event()

    def enter():
        with room.taken_by(Grid((8, 8, 8), affine())):
            entered.set()

    with room.taken_by(large):
        threading.Thread(target=enter).start()
        assert not entered.wait(0.2)
    assert entered.wait(60)


@pytest.mark.parametrize("anonymise", [False, True])
def test_the_tasks_of_a_job_array_make_one_table(run, scans, expected, tmp_path, anonymise):
    out = tmp_path / "out"
    outcomes = [
        susan.segment(scans, out, model=run, formats="slicer", part=f"{k}/3", anonymise=anonymise) for k in (2, 1, 3)
    ]
    assert [(len(one.rows), one.exit_code) for one in outcomes] == [(2, 0), (2, 1), (1, 1)]
    assert [bool(one.report) for one in outcomes] == [False, False, True] and "All parts: 1 failed" in outcomes[
        2
    ].summary
    if anonymise:
        assert len(table(out / "results.csv")) == 5 and "constant" in table(tmp_path / "out-key.csv")[0]["notes"]
    else:
        assert contents(out) == expected


def test_a_batch_has_no_table_while_a_part_is_missing(run, scans, tmp_path):
    outcome = susan.segment(scans, tmp_path, model=run, part="7/50")
    assert outcome.exit_code == 0 and "when all parts have ended" in outcome.summary and not contents(tmp_path)


def test_only_other_parts_of_as_many_may_share_a_folder(run, scans, tmp_path):
    with FolderLease(tmp_path, Part(1, 2)).held():
        for part in (None, "1/2", "2/3"):
            with pytest.raises(UsageError, match="another command"):
                susan.segment(scans, tmp_path, model=run, part=part)
        assert susan.segment(scans, tmp_path, model=run, part="2/2").rows
        assert not (tmp_path / "results.csv").exists(), "the last part to end writes it"
    with locked(tmp_path), pytest.raises(UsageError, match="another command"):
        susan.segment(scans, tmp_path, model=run, part="1/2")
    with pytest.raises(UsageError, match="--part takes"):
        susan.segment(scans, tmp_path, model=run, part="0/2")


@on_linux
def test_two_ranks_write_what_one_does(run, scans, expected, tmp_path):
    result = torchrun(
        "-m", "susan", "segment", scans, tmp_path, "--model", run, "--formats", "slicer", "--device", "cpu"
    )
    assert contents(tmp_path) == expected, result.stderr
    assert result.returncode == 1, "a case failed"


@on_linux
def test_two_ranks_keep_the_same_weights_and_learn_from_both_batches(training, knees, tmp_path):
    (script := tmp_path / "rank.py").write_text(RANK)
    recipe = overlay(tmp_path, max_steps=6, validations=1, **{"self_training#least_steps": 0})
    result = torchrun(script, recipe, knees / "source", knees / "target", tmp_path / "run")
    assert result.returncode == 0, result.stderr
    assert same_weights(tmp_path / "run-0.pt", tmp_path / "run-1.pt") and (tmp_path / "run/report.html").exists()
    dataset = training(tmp_path / "one").get("train#dataset")
    batches = torch.stack([dataset[number]["image"] for number in range(12)])
    assert len(batches.unique(dim=0)) == 12
    for rank in (0, 1):
        assert torch.equal(torch.stack(torch.load(tmp_path / f"run-images-{rank}.pt")), batches[rank::2])


@on_linux
def test_a_batch_that_is_killed_again_and_again_ends_as_an_unbroken_one(run, scans, expected, tmp_path):
    command, kills = ["segment", scans, tmp_path, "--model", run, "--formats", "slicer"], 0
    for seed in range(3):
        before = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*_seg.nii.gz")}
        kills += killed(command, lambda before=before: len([*tmp_path.glob("*_seg.nii.gz")]) > len(before), seed)
        assert all(content == expected[name] for name, content in contents(tmp_path).items())
        assert all(path.stat().st_mtime_ns == stamp for path, stamp in before.items())
    susan.segment(scans, tmp_path, model=run, formats="slicer")
    assert kills and contents(tmp_path) == expected


@on_linux
def test_a_run_that_is_killed_again_and_again_ends_with_the_weights_of_an_unbroken_one(knees, tmp_path):
    recipe = overlay(tmp_path, max_steps=40, validations=3, **{"checkpoint_steps": 7, "self_training#least_steps": 0})
    command, last = (
        ["train", knees / "source", knees / "target", tmp_path / "run", "--recipe", recipe],
        tmp_path / "run/checkpoints/last.pt",
    )

    def stamp():
        return last.stat().st_mtime_ns if last.exists() else 0

    assert killed(command, (tmp_path / "run/run.json").exists, 0)
    for seed in (1, 2):
        assert killed(command, lambda before=stamp(): stamp() != before, seed)  # noqa: B008
    for name in ("run", "unbroken"):
        susan.train(knees / "source", knees / "target", tmp_path / name, recipe=str(recipe))
    assert same_weights(tmp_path / "run/models/model.pt", tmp_path / "unbroken/models/model.pt")


def with_a_disk_that_fills(work, monkeypatch):
    """Repeats `work` with room for one more file each time, until it ends. Returns how often it failed."""
    for room in itertools.count(1):
        writes = itertools.count()

        def fsync(_, room=room, writes=writes):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", fsync)
        try:
            work()
            return room - 1
        except OSError as error:
            assert error.errno == errno.ENOSPC


def test_a_full_disk_stops_a_batch_and_loses_nothing(run, scans, expected, tmp_path, monkeypatch):
    def work():
        assert all(content == expected[name] for name, content in contents(tmp_path).items())
        susan.segment(scans, tmp_path, model=run, formats="slicer")

    assert with_a_disk_that_fills(work, monkeypatch) > 3
    assert contents(tmp_path) == expected and not list(tmp_path.rglob("*.partial"))


def test_a_full_disk_stops_a_run_and_loses_nothing(training, tmp_path, monkeypatch):
    settings = {"checkpoint_steps": 1, "max_steps": 3}
    training(tmp_path / "unbroken", **settings).execute()
    assert with_a_disk_that_fills(lambda: training(tmp_path / "run", **settings).execute(), monkeypatch) > 8
    assert same_weights(tmp_path / "run/models/model.pt", tmp_path / "unbroken/models/model.pt")


def test_a_scan_that_would_exhaust_the_memory_is_refused_from_its_header(tmp_path, monkeypatch):
    save(tmp_path / "in/wide.nii", noise((120, 120, 120)), affine((8.0, 8.0, 8.0)))
    monkeypatch.setattr(LoadScand, "__call__", None)
    (row,) = susan.segment(tmp_path / "in", tmp_path / "out").rows
    assert row.status == "failed" and "times the memory that a scan may" in row.notes
    assert ResampleSlicesd(9, 0.6).slice_size(Grid((512, 1024, 1024), affine((0.3, 0.39, 0.39)))) == [666, 666]
