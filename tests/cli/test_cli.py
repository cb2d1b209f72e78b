import subprocess
import sys

import pytest

import susan
from builders import save, table
from susan.cli import main


def exit_code(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


@pytest.mark.parametrize("name", ["2024", "9_001", "a,b", "scan#1", "None", "[x]", "é 'q'"])
def test_paths_are_taken_as_typed(run, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / name / "a.nii")
    assert exit_code("segment", name, f"--output={name}.0", "--model", run, "--echo", 1) == 0
    assert (tmp_path / f"{name}.0" / "a_seg.nii.gz").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("segment in out", "--model is missing"),
        ("segment in out --model in", "does not exist"),
        ("segment nowhere out --model RUN", "nowhere does not exist"),
        ("segment in out --model RUN --echo 0", "--echo"),
        ("segment in out --model RUN --device tpu", "--device tpu"),
        ("segment in out --model", "needs a value"),
        ("segment in", "output"),
        ("train in in out --max_step 5", "--max_step"),
        ("train in in out --max_steps many", "whole number"),
        ("train in in out --seed x", "--seed"),
        ("train in in out --recipe papr", "--recipe takes"),
        ("translate in out --to sideways", "--to"),
        ("segmnet in out", "no such command"),
    ],
)
def test_a_wrong_call_exits_with_2_and_writes_nothing(run, tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "in" / "a.nii")
    assert exit_code(*[run if word == "RUN" else word for word in arguments.split()]) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_help_and_inspect_load_neither_torch_nor_itk(tmp_path):
    save(tmp_path / "a.nii")
    for arguments, shown in ((["--help"], susan.COMMANDS), (["inspect", str(tmp_path)], ["1 of 1 cases"])):
        result = subprocess.run([sys.executable, "-X", "importtime", "-m", "susan", *arguments], capture_output=True)
        assert result.returncode == 0 and all(text.encode() in result.stdout for text in shown)
        assert b" torch\n" not in result.stderr and b"SimpleITK" not in result.stderr


def test_the_demo_ends_by_naming_its_report(tmp_path, capsys):
    assert exit_code("demo", tmp_path, "--max_steps", 2) == 0
    assert capsys.readouterr().out.splitlines()[-1] == f"Report: {tmp_path / 'report.html'}"
    assert (
        len(table(tmp_path / "results.csv")) == 4 and len({row["case"] for row in table(tmp_path / "metrics.csv")}) == 4
    )
