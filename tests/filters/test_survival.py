"""What every filter survives at its default settings."""

import functools
import inspect

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

import adaptfit as af
from tests.filters.contract import FILTERS, decibels, every_filter, noise, respond, system

SHORT_MEMORY = pytest.param(functools.partial(af.RLS, forgetting=0.99), id="RLS-0.99")
with_short_memory = pytest.mark.parametrize("make", [*FILTERS, SHORT_MEMORY])


def loudest_stretch(error, d, length):
    """The most, in dB, by which the error is louder than d over `length` samples."""
    powers = [np.add.reduceat(abs(s * 1.0) ** 2, range(0, len(s), length)) for s in (error, d)]
    return 10 * np.log10(np.max(powers[0] / powers[1]))


@every_filter
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("x_unit", "d_unit"), [(1e-9, 1e-9), (1e9, 1e9), (1e-9, 1e9), (1e9, 1)])
def test_units_do_not_matter(make, x_unit, d_unit, dtype):
    x = noise(0, 8000, dtype)
    d = respond(system(0), x)
    error = make(16).process(x * dtype(x_unit), d * dtype(d_unit))[1]
    assert_allclose(error / d_unit, make(16).process(x, d)[1], atol=1e-3)
    assert decibels(error[-2000:] / d_unit, d[-2000:]) < -36


@every_filter
def test_int16_cancels_as_well(make):
    x = (5000 * noise(0, 8000)).astype(np.int16)
    d = respond(system(0), x * 1.0, 50).astype(np.int16)
    error = make(16).process(x, d)[1]
    assert error.dtype == np.float64
    assert decibels(error[-2000:], d[-2000:]) < -36


_TONE = np.sqrt(2) * np.sin(0.3 * np.arange(1_000_000))
_INTERLUDES = {
    "silence": (0 * _TONE, 0),
    "silence with noise in d": (0 * _TONE, 0.01),
    "dither with noise in d": (1e-5 * noise(5, len(_TONE)), 0.01),
    "tone": (_TONE, 0.01),
    "16-bit tone": (np.round(_TONE * 8192) / 8192, 0.01),
    "constant": (np.ones_like(_TONE), 0.01),
}


@with_short_memory
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("interlude", _INTERLUDES)
def test_a_million_poor_samples(make, interlude, dtype):
    middle, level = _INTERLUDES[interlude]
    x = np.r_[noise(1, 10_000), middle, noise(2, 30_000)].astype(dtype)
    d = respond(system(0), x, level)
    d[-20_000:] = respond(system(1), x[-20_100:])[100:]
    error = make(16).process(x, d)[1]
    assert np.abs(error[10_000:-20_000]).max() < np.abs(d).max()
    assert decibels(error[-30_000:-29_000], d[-30_000:-29_000]) < -15
    assert decibels(error[-3000:], d[-3000:]) < -36


@with_short_memory
def test_a_drop_of_80_db_in_single_precision(make):
    level = np.repeat([1, 1e-4, 1], [20_000, 30_000, 5000])
    x = (noise(1, len(level)) * level).astype(np.float32)
    d = respond(system(0), x, 0.01 * level)
    d[21_000:] = respond(system(1), x, 0.01 * level)[21_000:]
    error = make(16).process(x, d)[1]
    assert loudest_stretch(error, d, 200) < 6
    for part in (slice(47_000, 50_000), slice(52_000, None)):
        assert decibels(error[part], d[part]) < -36


@every_filter
def test_ten_million_samples_show_no_drift(make):
    x = noise(1, 1_000_000, np.float32)
    d = respond(system(0), np.tile(x, 2))[len(x) :]
    adaptive = make(16)
    floors = [decibels(adaptive.process(x, d)[1][-500_000:], d[-500_000:]) for _ in range(10)]
    assert np.ptp(floors) < 0.1
    assert floors[-1] < -37


@every_filter
@pytest.mark.parametrize("start", [None, np.zeros(16), system(0)], ids=["none", "zero", "right"])
def test_an_opening_of_pure_noise_does_not_burst(make, start):
    x = np.r_[1e-6 * noise(1, 5000), noise(2, 15_000)]
    d = respond(system(0), x)
    error = make(16, weights=start).process(x, d)[1]
    assert loudest_stretch(error, d, 200) < 6
    assert decibels(error[-3000:], d[-3000:]) < -36


@every_filter
def test_a_glitch_in_x_does_not_stop_the_learning(make):
    x = noise(1, 35_000)
    d = np.r_[respond(system(0), x)[:6000], respond(system(1), x)[6000:]]
    x[5000] = -9999
    assert decibels(make(16).process(x, d)[1][-3000:], d[-3000:]) < -36


def test_a_muted_output_leaves_the_weights_to_the_textbook_rule():
    x = noise(1, 4000)
    d = respond(system(0), x) * np.repeat([1, 0.01], [3000, 1000])
    guarded, textbook = af.RLS(16, 0.999), af.RLS(16, 0.999, regularization=1e-6)
    output = guarded.process(x, d)[0]
    assert_allclose(output[100:3000], textbook.process(x, d)[0][100:3000], atol=1e-4)
    assert not output[3500:].any()
    assert_allclose(guarded.weights, textbook.weights, atol=1e-6)


@with_short_memory
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("level", [1e-4, 3e-3])
def test_speech_with_quiet_pauses(make, level, dtype, data):
    pause = 3e-5 * noise(1, 16_000)
    clips = [soundfile.read(path)[0] for path in sorted(data.glob("speech/*.wav"))[2:5]]
    x = np.concatenate([part for clip in clips for part in (pause, clip)]).astype(dtype)
    d = respond(system(0, 48), x, level)
    error = make(48).process(x, d)[1]
    assert loudest_stretch(error, d, 800) < 6
    assert decibels(error, d) < -15


@every_filter
@pytest.mark.parametrize(("pair", "delay"), [("single", 0), ("single", 500), ("double", 1830)])
@pytest.mark.parametrize("taps", [2, 64, 128, 200])
def test_real_echo_never_gets_much_louder(make, pair, delay, taps, data):
    x, d = (soundfile.read(data / f"echo/{pair}_{end}.wav", 170_000)[0] for end in ("far", "mic"))
    error = make(taps, delay=delay).process(x, d)[1]
    assert max(loudest_stretch(error[k:], d[k:], 1600) for k in range(0, 1600, 400)) < 6


@pytest.mark.parametrize("make", [f for f in FILTERS if "step" in inspect.signature(f).parameters])
def test_too_large_a_step_diverges_and_the_suggested_one_holds(make):
    x = noise(0, 20_000)
    d = respond(system(0), x)
    adaptive = make(16, step=8, weights=system(1))
    adaptive.process(x[:100], d[:100], adapt=False)
    before = adaptive.state
    with pytest.raises(af.DivergenceError, match=r"at sample \d+.*step=") as caught:
        adaptive.process(x, d)
    for name, array in adaptive.state.items():
        assert_array_equal(array, before[name])
    error = make(16, step=caught.value.stable_step).process(x, d)[1]
    assert decibels(error[-2000:], d[-2000:]) < -30


@pytest.mark.parametrize("level", [0, 0.03, 1])
@pytest.mark.parametrize(("taps", "inputs"), [(16, 1), (1, 8), (4, 3)])
def test_no_guard_keeps_default_rls_from_least_squares(taps, inputs, level):
    for seed in range(40):
        x = noise(seed, (300, inputs))
        rows = np.hstack([np.vstack([0 * x[:lag], x[: len(x) - lag]]) for lag in range(taps)])
        d = rows @ system(seed, taps * inputs) + level * noise(100 + seed, 300)
        rls = af.RLS(taps, 1)
        rls.process(x, d)
        assert_allclose(rls.weights.ravel(), np.linalg.lstsq(rows, d)[0], atol=1e-4)


@pytest.mark.parametrize("make", [*FILTERS, functools.partial(af.RLS, forgetting=1)])
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_a_fade_in_from_far_below_the_noise(make, dtype):
    x = noise(0, 16_000, dtype) * np.geomspace(1e-9, 1e9, 16_000).clip(0, 1)
    d = respond(system(0, 48), x)
    error = make(48).process(x, d)[1]
    assert loudest_stretch(error, d, 800) < 6
    assert decibels(error[-2000:], d[-2000:]) < -33


_K = np.arange(30_000)
_SMOOTH = {
    "sweep": np.sin(np.pi * _K**2 / 120_000),
    "ramp": (_K / len(_K)) ** 2,
    "pulses": np.exp(-(((_K % 3000 - 1500) / 80) ** 2)),
    "tone that fades in": np.sin(0.2 * _K) * np.geomspace(1e-12, 1e6, len(_K)).clip(0, 1),
}


@with_short_memory
@pytest.mark.parametrize("level", [0, 0.01])
@pytest.mark.parametrize("opening", _SMOOTH)
def test_smooth_input_that_rises_from_nothing(make, opening, level):
    x = np.r_[_SMOOTH[opening], noise(0, 15_000)]
    d = respond(system(0, 32), x, level)
    error = make(32).process(x, d)[1]
    assert decibels(error[: len(_K)], d[: len(_K)]) < 3
    assert decibels(error[-3000:], d[-3000:]) < -33


@pytest.mark.parametrize("make", [f for f in FILTERS if f not in (af.RLS, af.LMSNewton)])
def test_an_overflow_in_a_short_call_leaves_the_state(make):
    """RLS and LMS/Newton withhold such outputs, so their call does not fail."""
    x = noise(0, 200, np.float32)
    adaptive = make(4, weights=np.full(4, 1e30))
    adaptive.process(0 * x, 0 * x, adapt=False)
    before = adaptive.state
    with pytest.raises(af.DivergenceError):
        adaptive.process(x * np.float32(1e12), x)
    for name, array in adaptive.state.items():
        assert_array_equal(array, before[name])
