import os
import subprocess
import sys
from pathlib import Path


def test_an_installed_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    install = ["-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "site", Path(__file__).parents[1]]
    subprocess.run([sys.executable, *install], check=True)
    code = "import susan; print(susan.__file__); print(susan.demo('demo', max_steps=2))"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.stdout.startswith(str(tmp_path / "site")), result.stderr
    assert len(list((tmp_path / "demo").glob("*_seg.nii.gz"))) == 4
