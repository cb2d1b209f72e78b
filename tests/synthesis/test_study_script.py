import importlib
from pathlib import Path

import pytest

from builders import save, table
from susan.knee.simulation.scans import Protocol, labels_of, scan_knee

PROTOCOLS = {"tse": Protocol("pd-fs", field_mm=100, sequence=1), "dess": Protocol("dess", "sagittal", 2.4, 2.4, 100)}


@pytest.fixture
def study(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    monkeypatch.delenv("SUSAN_DATA", raising=False)
    words = [tmp_path / "out", "--data", tmp_path / "data", "--max_steps", 2]
    monkeypatch.setattr("sys.argv", ["synthesis_study.py", *map(str, words)])
    return importlib.import_module("synthesis_study")


def test_the_abstracts_experiment_runs_on_a_users_folder(study, tissues, tmp_path, monkeypatch, capsys):
    for kind, protocol in PROTOCOLS.items():
        image, codes = scan_knee(tissues["sagittal"], protocol, 3)
        for part in ("train", "test"):
            save(tmp_path / f"data/{part}/{kind}/a.nii", image.array, image.grid.affine)
    with pytest.raises(SystemExit):
        study.main()
    assert "must hold the same names" in capsys.readouterr().err

    save(tmp_path / "data/test/labels/a.nii", labels_of(codes), image.grid.affine)
    monkeypatch.delitem(study.METHODS, "Network")  # it goes the same way, and would double the time
    study.main()
    rows = table(tmp_path / "out/dice.csv")
    assert [row["image"] for row in rows] == ["tse", "synthetic", "dess"]
    assert all(float(row["femoral"]) > 0.5 for row in rows)
    assert "synthesis closes" in capsys.readouterr().out and (tmp_path / "out/synthesis.jpg").exists()
