import subprocess
import sys

import pytest

import susan
from builders import save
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
        ("translate in out", "--model is missing"),
        ("segment --patella in out --model RUN", "--patella"),
        ("segment in out --patella=maybe", "takes no value"),
        ("adapt in out --model RUN", "is from `susan train`"),
        ("shape build in/a.nii out", "no shape model can be built"),
        ("shape build in in", "exists"),
        ("synthesis apply in out", "--model is missing"),
        ("synthesis train in in out --recipe papr", "--recipe takes default, paper or"),
        ("shape fit in out --model RUN", "susan shape build"),
        ("shape in out", "no such command"),
        ("segment in out --model in", "does not exist"),
        ("segment nowhere out --model RUN", "nowhere does not exist"),
        ("segment in out --model RUN --echo 0", "--echo"),
        ("segment in out --model RUN --device tpu", "--device tpu"),
        ("segment in out --model", "needs a value"),
        ("segment in", "output"),
        ("train in in out --max_step 5", "did you mean --max_steps"),
        ("train in in out --max_steps many", "whole number"),
        ("train in in out --seed x", "--seed"),
        ("train in in out --recipe papr", "--recipe takes"),
        ("translate in out --to sideways", "--to"),
        ("segment in out --echo 1 --echo 2", "more than once"),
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
        assert (b" numpy\n" in result.stderr) == ("inspect" in arguments)
