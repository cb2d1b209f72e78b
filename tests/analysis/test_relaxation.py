import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from builders import affine
from susan.analysis.relaxation import fit_relaxation
from susan.io.geometry import Grid
from susan.io.read import Echoes

SPIN_ECHOES = np.arange(1, 8) * 10.0


def echoes(t2_ms, times, noise, is_gradient_echo=False, first_factor=1.0, scale=1000.0):
    """Tissue fills the upper half, and air the rest. The noise is a share of the signal at the first echo."""
    shape = (40, 40, 4)
    clean = np.zeros((len(times), *shape))
    clean[:, :20] = np.exp((times[0] - times) / t2_ms)[:, None, None, None]
    clean[0] *= first_factor
    real, imaginary = np.random.default_rng(0).normal(0, noise, (2, *clean.shape))
    signal = (scale * np.hypot(clean + real, imaginary)).astype(np.float32)
    return Echoes(times, signal, Grid(shape, affine()), is_gradient_echo)


@given(st.floats(18, 90), st.sampled_from([1e-3, 1.0, 1e6]))
def test_t2_is_within_3_percent_at_a_signal_to_noise_ratio_of_30(t2_ms, scale):
    quantity, found = fit_relaxation(echoes(t2_ms, SPIN_ECHOES, 1 / 30, scale=scale))
    assert quantity == "t2" and np.mean(found[:20] > 0) > 0.9
    assert np.median(found[:20][found[:20] > 0]) == pytest.approx(t2_ms, rel=0.03)
    assert np.mean(found[20:] > 0) < 0.01


def test_the_first_spin_echo_is_left_out_and_the_first_gradient_echo_is_not():
    _, found = fit_relaxation(echoes(40, SPIN_ECHOES, 0, first_factor=0.8))
    assert found[:20] == pytest.approx(40, abs=0.1)
    quantity, found = fit_relaxation(echoes(40, SPIN_ECHOES, 0, is_gradient_echo=True, first_factor=0.8))
    assert quantity == "t2star" and np.median(found[:20]) > 45


def test_a_signal_that_does_not_decay_or_is_broken_gets_no_value():
    given = echoes(40, SPIN_ECHOES, 0.01)
    given.signal[:, 0] = 500
    given.signal[:, 1] = given.signal[::-1, 1]
    given.signal[3, 2] = np.nan
    _, found = fit_relaxation(given)
    assert not found[:3].any() and found[3:20].all()
