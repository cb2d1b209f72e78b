"""Fit T2, or T2* for gradient echoes, to each voxel of a series of echoes.

The model is one exponential above the Rician noise floor, S = sqrt((A exp(-TE / T2))^2 + sigma^2), fitted by least
squares. The first echo of a spin-echo train holds no stimulated echo while all others do, so it is left out, as is
usual for cartilage.
"""

import numpy as np

from susan.io.read import LEAST_ECHOES, Echoes

T2, T2_STAR = "t2", "t2star"
LEAST_SIGNAL = 4.0  # deviations of the noise, in the first echo that is fitted
LEAST_EXPLAINED = 0.7  # of the variance over the echoes
LONGEST_MS = 500.0
STEPS = 4  # of Gauss and Newton, from the weighted fit of the logarithm
CHUNK = 20_000  # voxels, which then stay in the processor's cache
NOISE_VOXELS = 20_000
AIR_SHARE = 0.1  # of the tissue's signal
RAYLEIGH_MEDIAN = np.sqrt(2 * np.log(2))


def fit_relaxation(echoes: Echoes) -> tuple[str, np.ndarray]:
    """Return `T2` or `T2_STAR`, and its map in milliseconds. The map is 0 in air, and where the fit failed."""
    times = np.array(echoes.times_ms, np.float32)
    first = int(not echoes.is_gradient_echo and len(times) > LEAST_ECHOES)
    signal = echoes.signal[first:].reshape(len(times) - first, -1)
    delays = (times[first:] - times[first])[:, None]
    scale = float(np.percentile(np.nan_to_num(signal[0, ::7]), 99)) or 1.0
    noise = _estimate_noise(signal, delays, scale)
    voxels = np.flatnonzero((signal[0] > max(LEAST_SIGNAL * noise, 0.005) * scale) & np.isfinite(signal).all(0))
    found = np.zeros(signal.shape[1], np.float32)
    for start in range(0, len(voxels), CHUNK):
        own = voxels[start : start + CHUNK]
        observed = signal[:, own] / scale
        rate, residuals = _fit_decay(observed, delays, noise)
        is_explained = residuals <= (1 - LEAST_EXPLAINED) * len(delays) * observed.var(0)
        is_sound = is_explained & (rate > 1 / LONGEST_MS) & (rate < 3 / delays[1, 0])
        found[own[is_sound]] = 1 / rate[is_sound]
    return T2_STAR if echoes.is_gradient_echo else T2, found.reshape(echoes.signal.shape[1:]).round(2)


def _estimate_noise(signal: np.ndarray, delays: np.ndarray, scale: float) -> float:
    """Return the deviation of the noise as a share of `scale`.

    Air overstates it where it holds dim tissue, and the misfit in bright tissue where the decay is not one exponential,
    so the lesser of the two counts. Scanners may blank the air, and zeros are no evidence.
    """
    sample = np.nan_to_num(signal[:, :: signal.shape[1] // NOISE_VOXELS | 1]) / scale
    tissue = sample[:, sample[0] > 0.4]
    if not tissue.size:
        return 0.0
    _, residuals = _fit_decay(tissue, delays, 0.0)
    freedom = len(delays) - 2
    median_of_squares = freedom * (1 - 2 / (9 * freedom)) ** 3
    estimates = [np.sqrt(np.median(residuals) / median_of_squares)]
    air = sample[-1, (sample[0] < AIR_SHARE) & (sample[-1] > 0)]
    if len(air) > 0.05 * sample.shape[1]:
        estimates.append(np.median(air) / RAYLEIGH_MEDIAN)
    return float(min(estimates))


def _fit_decay(observed: np.ndarray, delays: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's rate of decay, and its sum of squared residuals."""
    floor = np.float32(max(noise, 1e-5) ** 2)
    power = np.maximum(observed**2 - floor, floor / 10)
    offset, rate = _solve(np.sqrt(power), delays, np.sqrt(power) * np.log(power) / 2)
    for step in range(STEPS + 1):
        rate = rate.clip(-0.05, 20 / delays[-1, 0])
        clean = np.exp(2 * (offset.clip(-15, 15) - rate * delays))
        modelled = np.sqrt(clean + floor)
        if step < STEPS:
            offset_change, rate_change = _solve(clean / modelled, delays, observed - modelled)
            offset = offset + offset_change
            rate = rate + rate_change
    return rate, np.square(observed - modelled).sum(0)


def _solve(slopes: np.ndarray, delays: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return for each column the a and b with which slopes * (a - b * delays) is nearest to `errors`."""
    powers = np.hstack([np.ones_like(delays), delays, delays**2]).T
    total, first, second = powers @ slopes**2
    plain, weighted = powers[:2] @ (slopes * errors)
    determinant = total * second - first**2 + 1e-6 * total * second + 1e-30
    return (second * plain - first * weighted) / determinant, (first * plain - total * weighted) / determinant
