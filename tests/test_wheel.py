import os
import subprocess
import sys
from pathlib import Path


def test_an_installed_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    install = ["-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "site", Path(__file__).parents[1]]
    subprocess.run([sys.executable, *install], check=True)
    assert (tmp_path / "site/susan/LICENSE").is_file(), "exports take it from there"
    code = "import susan; print(susan.__file__); from susan.cli import main; main()"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    result = subprocess.run(
        [sys.executable, "-c", code, "demo", "demo"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.stdout.startswith(str(tmp_path / "site")), result.stderr
    assert result.returncode == 0 and len(list((tmp_path / "demo").glob("*_seg.nii.gz"))) == 3
    *_, femur, _, tibia, _, _, last = result.stdout.splitlines()
    assert last == f"Report: {Path('demo', 'report.html')}"
    assert all(float(dice) > 0.9 for line in (femur, tibia) for dice in line.split()[1:]) and len(femur.split()) == 2
