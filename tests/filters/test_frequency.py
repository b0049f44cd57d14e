"""What the long filters do beyond the contract that all filters share."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import fftconvolve, lfilter

import adaptfit as af
from adaptfit.filters.frequency.transform import angles, transform_rows, twiddles
from benchmarks import speex
from benchmarks.echo_scenes import Scene, scenes, speech
from tests.filters.contract import decibels, in_blocks, noise, respond, system

both = pytest.mark.parametrize("make", [af.FrequencyLMS, af.FrequencyKalman])
COLOURED = lfilter([0.3], [1, -0.95], noise(0, 160_000))


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("bins", [4, 8, 256])
def test_the_transform_evaluates_a_polynomial(bins, real):
    row = noise(0, (1, 2 * bins))
    frame = row[0].copy() if real else row[0, :bins] + 1j * row[0, bins:]
    start, table = row.copy(), twiddles(bins, real, row.dtype)
    transform_rows(row, table, False)
    expected = np.polyval(frame[::-1], np.exp(1j * angles(bins, real)))
    assert_allclose(row[0, :bins] + 1j * row[0, bins:], expected, atol=1e-9)
    transform_rows(row, table, True)
    assert_allclose(row / bins, start, atol=1e-12)


@both
@pytest.mark.parametrize(
    ("taps", "block"), [(1000, 160), (2048, 256), (300, 1024), (4096, 64), (6, 1), (20, 5)]
)
def test_learns_a_path_from_coloured_noise_at_any_block_size(make, taps, block):
    d = respond(system(0, taps), COLOURED, 1e-3)
    error = make(taps, block).process(COLOURED, d)[1]
    assert decibels(error[-10_000:], d[-10_000:]) < -50


@both
def test_finds_a_path_that_is_flat_or_faint(make):
    x, path = noise(0, 200_000), noise(1, 4096) / 64
    for response, level, depth in ((path, 0, -30), (system(0, 512), 3, -5)):
        echo = lfilter(response, 1, x)
        output = make(len(response), 128).process(x, echo + level * noise(2, len(x)))[0]
        assert decibels((output - echo)[-20_000:], echo[-20_000:]) < depth


@both
def test_long_filters_do_not_depend_on_the_split(make):
    x = COLOURED[:20_000]
    d = respond(system(0, 700), x)
    cuts = np.sort(np.random.default_rng(0).integers(0, len(x), 300))
    assert_allclose(
        in_blocks(make(700, 160), x, d, cuts), make(700, 160).process(x, d)[1], atol=1e-8
    )


def test_kalman_keeps_its_weights_while_the_near_end_talks():
    path, near = system(0, 1024), 3 * COLOURED[::-1] * (np.arange(len(COLOURED)) > 80_000)
    kalman = af.FrequencyKalman(1024, 128)
    kalman.process(COLOURED, respond(path, COLOURED, 1e-3) + near, history=8000)
    assert max(decibels(weights - path, path) for weights in kalman.history[9:]) < -28


def test_kalman_recovers_when_the_path_changes():
    old, new = (respond(system(seed, 1024), COLOURED, 1e-3) for seed in (0, 1))
    d = np.r_[old[:100_000], new[100_000:]]
    error = af.FrequencyKalman(1024, 128).process(COLOURED, d)[1]
    assert decibels(error[112_000:116_000], d[112_000:116_000]) < -20
    assert decibels(error[-5000:], d[-5000:]) < -45


def test_kalman_recovers_when_the_delay_slips_under_speech(data):
    far = speech(data, "aew")[:160_000]
    echo = respond(system(0, 1000), far, 1e-4)
    d = np.r_[echo[:100_000], echo[100_000 - 16 : -16]]
    error = af.FrequencyKalman(2048, 256).process(far, d)[1]
    assert decibels(error[116_000:132_000], d[116_000:132_000]) < -12


def test_kalman_follows_a_change_of_volume():
    d = respond(system(0, 1024), COLOURED, 1e-3) * np.where(np.arange(160_000) < 100_000, 1, 1.1)
    error = af.FrequencyKalman(1024, 128).process(COLOURED, d)[1]
    assert decibels(error[104_000:106_000], d[104_000:106_000]) < -30


@pytest.mark.parametrize("rate", [44_100, 48_000])
def test_kalman_survives_double_talk_that_fills_little_of_the_band(data, rate):
    far, near = (speech(data, speaker, rate)[:300_000] for speaker in ("axb", "aew"))
    echo = fftconvolve(far, np.r_[np.zeros(200), system(0, 1500)])[:300_000]
    near = np.r_[np.zeros(100_000), near[:200_000]] * echo.std() / near.std()
    scene = Scene(far, echo, near, rate)
    assert min(scene.removed(af.FrequencyKalman(2048, 256).process(far, scene.mic)[1])) > 12


@both
def test_learning_carries_on_when_the_signals_turn_complex(make):
    x = COLOURED[:6000]
    d = respond(system(0, 100), x)
    widened, wide = make(100, 256), make(100, 256)
    widened.process(x[:3000], d[:3000])
    wide.process(x[:3000] + 0j, d[:3000])
    errors = [
        one.process(1j * x[3000:], respond(system(0, 100), 1j * x[3000:]))[1]
        for one in (widened, wide)
    ]
    assert decibels(errors[0][-1000:], errors[1][-1000:]) == pytest.approx(0, abs=3)


@pytest.mark.skipif(not speex.LIBRARY, reason="needs libspeexdsp")
def test_kalman_removes_more_echo_than_speex_on_average(data):
    leads = [
        np.subtract(
            scene.removed(af.FrequencyKalman(2048, 256).process(scene.far, scene.mic)[1]),
            scene.removed_by_speex(2048),
        )
        for _, scene in scenes(data)
    ]
    assert np.mean(leads, axis=0).min() > 2.5
    assert np.min(leads) > -4
