import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from builders import TINY

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--cuda", action="store_true", help="let the tests see the machine's GPUs")


def pytest_configure(config):
    """Many tests compare bytes, which only a CPU repeats. So by default no test, and no child of one, sees a GPU."""
    if not config.getoption("--cuda"):
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"


@pytest.fixture(scope="session")
def real_data():
    if "SUSAN_DATA" not in os.environ:
        pytest.skip("SUSAN_DATA does not name the real data")
    return Path(os.environ["SUSAN_DATA"])


@pytest.fixture(scope="session")
def knees(tmp_path_factory):
    from phantom import write_cohort

    folder = tmp_path_factory.mktemp("knees")
    write_cohort(folder / "source", "source", range(4), size=64)
    write_cohort(folder / "target", "target", range(10, 13), size=64)
    return folder


@pytest.fixture(scope="session")
def training(knees):
    """Builds the workflow of a tiny run."""
    from susan.runtime.workflows import Workflow, recipe_configs

    def build(run, recipe="default", **overrides):
        folders = {"source_dir": knees / "source", "target_dir": knees / "target", "output_dir": run}
        size = TINY if recipe == "default" else {"device": "cpu"}
        return Workflow(recipe_configs(recipe), **(size | folders | {"max_steps": 4} | overrides))

    return build


@pytest.fixture(scope="session")
def run(training, tmp_path_factory):
    """A finished run that finds the bones of simulated knees. Tests leave it unchanged."""
    folder = tmp_path_factory.mktemp("trained") / "run"
    widths = dict.fromkeys(("network_def#widths", "forward_def#widths"), (8, 16, 24, 24))
    training(folder, max_steps=300, learning_rate=0.01, patch=48, **widths).execute()
    return folder


@pytest.fixture(scope="session")
def shapes():
    from susan.knee.shape.model import load_shape_model
    from susan.runtime.installation import shipped

    return load_shape_model(shipped("shape.npz"))


@pytest.fixture(scope="session")
def tissues():
    """A simulated knee for each plane, with three cartilage defects of 10 mm."""
    from susan.io.geometry import PLANES
    from susan.knee.simulation.scans import draw_knee
    from susan.runtime.installation import shipped

    return {plane: draw_knee(shipped("shape.npz"), 50 + n, plane, [10.0] * 3) for n, plane in enumerate(PLANES)}


@pytest.fixture
def same_knee(layered_knee):
    """Stands in for `SimulatedKnees`."""
    return SimpleNamespace(pool=1, choose_few=lambda oldest, count, random: [layered_knee] * count)


@pytest.fixture(scope="session")
def layered_knee():
    """A sound sagittal knee for the fine simulator."""
    from susan.knee.simulation.scans import draw_knee
    from susan.runtime.installation import shipped

    return draw_knee(shipped("shape.npz"), 50, "sagittal", [], layers=True)
