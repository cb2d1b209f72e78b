"""Maps and phase images whose headers do not say so."""

import numpy as np
import pytest
from scipy import ndimage

import susan
from builders import noise, only_case, read, save
from susan.doubts import Cause
from susan.errors import SkippedScan
from susan.io.appearance import apparent_content
from susan.io.content import Content
from susan.io.read import read_echoes

TIMES = np.arange(1, 8) * 10.0
X, Y, _ = np.indices((96, 96, 4)) / 48 - 1


def complex_echoes(sigma=15):
    """A limb of smooth tissues with dark bands, in air."""
    random = np.random.default_rng(0)
    tissue = ndimage.gaussian_filter(random.normal(size=X.shape), (5, 5, 0))
    tissue /= tissue.std()
    density = 1000 * ndimage.gaussian_filter((X**2 + Y**2 < 0.7) * np.abs(tissue).clip(max=0.4) / 0.4, (0.7, 0.7, 0))
    signal = density * np.exp(-TIMES[:, None, None, None] / (60 + 25 * np.tanh(tissue)) + 9j * (X**2 + Y))
    return signal + sigma * (random.normal(size=signal.shape) + 1j * random.normal(size=signal.shape))


def fit(signal, times, threshold, limit):
    slope = np.polyfit(times, np.log(signal.clip(1)).reshape(len(times), -1), 1)[0].reshape(signal.shape[1:])
    t2 = (-1 / np.where(slope < 0, slope, -np.inf)).clip(max=limit)
    return (t2 * (signal[0] >= threshold * np.percentile(signal[0], 99))).astype(np.float32)


@pytest.mark.parametrize(
    ("make", "content"),
    [
        (lambda echoes: np.angle(echoes[0]), Content.PHASE),
        (lambda echoes: np.rint(np.angle(echoes[0]) / np.pi * 2047 + 2048), Content.PHASE),
        (lambda echoes: np.angle(echoes[0]) * (X**2 + Y**2 < 0.7), Content.PHASE),
        (lambda echoes: fit(np.abs(echoes), TIMES, 0, 500), Content.MAP),
        (lambda echoes: fit(np.abs(echoes), TIMES, 0.15, 200) * (noise(X.shape) > 10), Content.MAP),
        (lambda echoes: np.abs(echoes[0]), Content.MAGNITUDE),
        (lambda echoes: np.abs(echoes[-1]), Content.MAGNITUDE),
        (lambda echoes: np.abs(echoes[0]).clip(max=500), Content.MAGNITUDE),
        (lambda echoes: np.abs(echoes[0]) * (np.abs(echoes[0]) > 150), Content.MAGNITUDE),
        (lambda echoes: (np.abs(echoes[0]) + noise(X.shape) / 3 - 160).clip(0), Content.MAGNITUDE),
        (lambda echoes: np.abs(echoes[0]) * (1 + 3 * (np.indices(X.shape)[:2] % 10 == 0).all(0)), Content.MAGNITUDE),
        (lambda echoes: np.abs(echoes[0]) // 200, Content.MAGNITUDE),
        (lambda _: noise(X.shape), Content.MAGNITUDE),
        (lambda _: np.pad(noise((64, 64, 4)), ((16, 16), (16, 16), (0, 0))), Content.MAGNITUDE),
    ],
)
def test_phase_and_fitted_maps_are_told_from_anatomy(make, content):
    assert apparent_content(make(complex_echoes()), 2) is content


def test_such_a_file_is_skipped_until_a_case_list_chooses_it(tmp_path):
    path = save(tmp_path / "in" / "a.nii", np.angle(complex_echoes()[0]))
    with pytest.raises(SkippedScan, match="a phase image"):
        read(path, echo=1)
    save(tmp_path / "in" / "b.nii")
    outcome = susan.inspect(tmp_path / "in", cases=(listed := tmp_path / "cases.csv"))
    assert outcome.exit_code == 0 and "1 of 2" in outcome.summary
    listed.write_text(listed.read_text().replace("./a,no", "./a,yes").replace("./b,yes", "./c,no"))
    assert [doubt.cause for doubt in read(listed).doubts] == [Cause.MODALITY]


def test_maps_of_a_real_series_are_known_and_no_real_scan_is_taken_for_one(real_data):
    echoes = read_echoes(only_case(real_data / "knee-scans/multi-echo-dicom"))
    signal = echoes.signal[..., ::6]
    assert {apparent_content(echo, 2) for echo in signal} == {Content.MAGNITUDE}
    for share in (0.05, 0.15, 0.3):
        assert apparent_content(signal[0] * (signal[0] > share * signal[0].max()), 2) is Content.MAGNITUDE
    for threshold in (0, 0.05, 0.1, 0.2):
        for limit in (100, 300, 5000):
            assert apparent_content(fit(signal[1:], echoes.times_ms[1:], threshold, limit), 2) is Content.MAP
    for pattern in ("knee-scans/*/image.*", "knee-scans/t1/knee?.*", "knee-scans/dess*/*.gz", "brain-pairs/*/*.gz"):
        assert not any(read(path).doubts for path in real_data.glob(pattern))
