"""Knees that processes share."""

import multiprocessing
import os
import sys

import numpy as np
import pytest

from susan.io.geometry import Grid
from susan.knee.simulated_knees import SimulatedKnees
from susan.knee.simulation.tissues import TissueMap

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shares knees")


class NoiseKnee:
    """Stands in for `RandKneed`, and says who drew each knee."""

    layers = False

    def set_random_state(self, seed):
        self.seed = seed

    def __call__(self, data):
        codes = np.random.default_rng(self.seed).integers(256, size=(4, 4, 4), dtype=np.uint8)
        return data | {"tissue": TissueMap(codes, Grid(codes.shape, np.eye(4)), codes), "by": os.getpid()}


def test_shared_knees_are_those_of_one_process_in_any_order():
    alone, shared = (SimulatedKnees(NoiseKnee(), ["sagittal", "axial"], 3, 0, drawers) for drawers in (0, 2))
    for number in (2, 0, 40, 1, 41, 5):
        assert np.array_equal(shared[number]["tissue"].codes, alone[number]["tissue"].codes)
        assert shared[number]["plane"] == alone[number]["plane"]


def test_loaders_do_not_draw_a_knee_again():
    knees = SimulatedKnees(NoiseKnee(), ["sagittal"], 3, 0, drawers=1)
    forks = multiprocessing.get_context("fork")
    drawn_by = forks.SimpleQueue()
    for _ in range(3):
        forks.Process(target=lambda: drawn_by.put(knees[1]["by"])).start()
    assert {drawn_by.get() for _ in range(3)} == {knees[1]["by"]}
