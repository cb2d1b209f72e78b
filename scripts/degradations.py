"""Ways to spoil a scan, by a severity from 0 to 1. Limits are set on one group and tested on the other."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage


def noise(image: np.ndarray, severity: float, random: Generator) -> np.ndarray:
    real, imaginary = random.normal(0, 2 * severity**1.5 * image.mean(), (2, *image.shape))
    return np.hypot(image + real, imaginary)


def blur(image: np.ndarray, severity: float, random: Generator) -> np.ndarray:
    return ndimage.gaussian_filter(image, severity * random.uniform((0, 2, 2), (1, 6, 6)))


def ghosts(image: np.ndarray, severity: float, random: Generator) -> np.ndarray:
    copies = [np.roll(image, random.integers(-25, 25, 2), (1, 2)) for _ in range(3)]
    return image + 0.85 * severity * (np.mean(copies, 0) - image)


def shading(image: np.ndarray, severity: float, random: Generator) -> np.ndarray:
    field = ndimage.zoom(random.normal(size=(3, 5, 5)), np.divide(image.shape, (3, 5, 5)), order=1)
    return image * np.exp(3 * severity * field)


def spikes(image: np.ndarray, severity: float, random: Generator) -> np.ndarray:
    """Stripes, from a few bad samples in k-space."""
    rows, columns = np.indices(image.shape[1:])
    waves = random.uniform(-0.7, 0.7, (len(image), 3, 2, 1, 1))
    stripes = np.cos(waves[:, :, 0] * rows + waves[:, :, 1] * columns).mean(1)
    return np.abs(image + 3 * severity * image.mean() * stripes)


def wrap_around(image: np.ndarray, severity: float, random: Generator) -> np.ndarray:
    axis = int(random.integers(1, 3))
    return image + 3 * severity**2 * np.roll(image, int(image.shape[axis] * random.uniform(0.25, 0.75)), axis)


def lost_slices(image: np.ndarray, severity: float, random: Generator) -> np.ndarray:
    return image * np.where(random.uniform(size=(len(image), 1, 1)) < 0.6 * severity, 0.05, 1)


def saturation(image: np.ndarray, severity: float, random: Generator) -> np.ndarray:
    """An export with a narrow window and few grey levels."""
    top = np.percentile(image, 99 - 75 * severity)
    return np.rint(image.clip(max=top) / top * (4 + 40 * (1 - severity) ** 2))


def undersampling(image: np.ndarray, severity: float, random: Generator) -> np.ndarray:
    axis = int(random.integers(1, 3))
    frequency = np.abs(np.fft.fftfreq(image.shape[axis]))
    kept = (frequency < 0.015 + 0.15 * (1 - severity) ** 2) | (
        random.uniform(size=len(frequency)) > 0.3 + 0.7 * severity
    )
    return np.abs(np.fft.ifft(np.fft.fft(image, axis=axis) * np.expand_dims(kept, 1 if axis == 1 else 0), axis=axis))


SETTING = (noise, blur, ghosts, shading)
TESTING = (spikes, wrap_around, lost_slices, saturation, undersampling)
