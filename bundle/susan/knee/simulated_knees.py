"""The endless series of knees that simulated patches are cut from."""

import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from filelock import FileLock, Timeout

from susan.knee.simulation.rand_knee import RandKneed
from susan.knee.simulation.tissues import TissueMap

LEAST_KNEES = 4  # that a batch of the fine simulator is cut from
PATCHES_A_KNEE = 12  # in a larger batch, as every further knee costs a GPU many small calls
AHEAD = 8  # knees are drawn so far before they are needed
IDLE_SECONDS = 0.1


class SimulatedKnees:
    """Gives knee n of an endless series, as a data dictionary with its "tissue".

    Args:
        knee: Draws a knee.
        planes: The planes that the knees are sliced in, by turns.
        pool: The number of knees that batches draw from at a time.
        seed: With n, it decides the knee.
        drawers: The number of processes that draw knees ahead, on Linux. With any, all loaders share one pool.
    """

    def __init__(self, knee: RandKneed, planes: Sequence[str], pool: int, seed: int, drawers: int = 0) -> None:
        self.knee = knee
        self.planes = planes
        self.pool = pool
        self.seed = seed
        is_shared = drawers and sys.platform == "linux"
        source = SharedKnees(self._draw, pool, drawers).load if is_shared else self._draw
        self._kept = lru_cache(pool + 2 if knee.layers else 2 * pool)(source)

    def __getitem__(self, number: int) -> dict[str, Any]:
        return self._kept(number)

    def choose_few(self, oldest: int, count: int, random: np.random.Generator) -> list[TissueMap]:
        """Return the knee of each of `count` patches, from the pool that begins at `oldest`, like beside like."""
        chosen = oldest + random.integers(self.pool, size=max(LEAST_KNEES, count // PATCHES_A_KNEE))
        return [self[number]["tissue"] for number in np.sort(np.resize(chosen, count)).tolist()]

    def _draw(self, number: int) -> dict[str, Any]:
        self.knee.set_random_state(int(np.random.default_rng([self.seed, 2, number]).integers(2**31)))
        return self.knee({"plane": self.planes[number % len(self.planes)]})


class SharedKnees:
    """Keeps knees in a temporary folder, from which forked processes map them. Whoever needs a knee first draws it.

    Args:
        draw: Draws a knee from its number.
        pool: The number of knees that are in use at a time.
        drawers: The number of processes that do nothing but draw. They end with this object or this process.
    """

    def __init__(self, draw: Callable[[int], dict[str, Any]], pool: int, drawers: int) -> None:
        forks = multiprocessing.get_context("fork")
        self.draw = draw
        self.pool = pool
        self._temporary = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.folder = Path(self._temporary.name)
        self._newest = forks.RawValue("q", pool - 1)
        for _ in range(drawers):
            forks.Process(target=self._draw_ahead, args=(os.getpid(),), daemon=True).start()

    def load(self, number: int) -> dict[str, Any]:
        """Return a knee whose arrays are mapped from its file."""
        self._newest.value = max(self._newest.value, number)
        with self._lock(number):
            return joblib.load(self._store(number), mmap_mode="c")

    def _lock(self, number: int) -> FileLock:
        return FileLock(self.folder / f"{number}.lock")

    def _store(self, number: int) -> Path:
        path = self.folder / f"{number}.knee"
        if not path.exists():
            knee = self.draw(number)
            knee["tissue"].survey()
            joblib.dump(knee, path.with_suffix(".part"))
            path.with_suffix(".part").replace(path)
        return path

    def _draw_ahead(self, parent: int) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        torch.set_num_threads(1)
        while os.getppid() == parent and self.folder.exists():
            oldest = self._newest.value + 1 - self.pool
            for number in range(oldest, oldest + self.pool + AHEAD):
                if self.folder.exists() and not (self.folder / f"{number}.knee").exists():
                    with suppress(Timeout, FileNotFoundError), self._lock(number).acquire(blocking=False):
                        self._store(number)
            self._forget(oldest - AHEAD)
            time.sleep(IDLE_SECONDS)

    def _forget(self, before: int) -> None:
        for path in self.folder.glob("*.knee"):
            if int(path.stem) < before:
                with self._lock(int(path.stem)):
                    path.unlink(missing_ok=True)
