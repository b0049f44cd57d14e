import numpy as np
import pytest
import soundfile
from scipy import signal

import adaptfit as af
from tests.surface.references import coloured, decibels, delay_matrix, noise

SAMPLES = 24_000


def music(rng):
    """Overlapping notes with harmonics."""
    time, notes = np.arange(3000), np.zeros(SAMPLES + 3000)
    for start in range(0, SAMPLES, 1500):
        pitch = 0.015 * 2 ** (rng.integers(24) / 12)
        partials = sum(np.sin(2 * np.pi * pitch * k * time) / k**1.5 for k in range(1, 8))
        notes[start : start + 3000] += np.exp(-time / 800) * partials
    return notes[:SAMPLES]


INPUTS = {
    "white": lambda rng: noise(rng, SAMPLES),
    "coloured": lambda rng: coloured(rng, SAMPLES, 0.995),
    "complex": lambda rng: coloured(rng, SAMPLES, 0.9, complex),
    "heavy-tailed": lambda rng: rng.standard_t(2.1, SAMPLES),
    "quiet single precision": lambda rng: 1e-9 * noise(rng, SAMPLES, "f4"),
    "music": music,
}


def late_power(error):
    return np.mean(np.abs(error[len(error) // 2 :].astype(complex)) ** 2)


def settles_at_the_floor(x, taps, rng):
    response = np.r_[np.zeros(20), noise(rng, 32) * 0.93 ** np.arange(32)]
    clean = signal.lfilter(response, 1, x)
    disturbance = 0.02 * clean.std() * noise(rng, len(x), x.dtype)
    d = (clean + disturbance).astype(x.dtype)
    advice = af.advise(x, d, taps)
    assert advice.useful
    assert not advice.drifting
    assert not advice.filter.weights.any()
    _, error = advice.filter.process(x, d)
    assert decibels(late_power(error) / late_power(disturbance)) < 1
    assert advice.floor_db == pytest.approx(
        decibels(late_power(error) / late_power(d - d.mean())), abs=0.01
    )
    return advice


@pytest.mark.parametrize("taps", [None, 64])
@pytest.mark.parametrize("kind", INPUTS)
def test_settles_within_a_decibel_of_the_wiener_floor(kind, taps):
    rng = np.random.default_rng(0)
    advice = settles_at_the_floor(INPUTS[kind](rng), taps, rng)
    assert advice.converged_at is not None
    if kind == "white" and not taps:
        assert (advice.method, advice.delay) == ("nlms", 20)


def test_speech(data):
    for path in sorted((data / "speech").glob("*.wav"))[:2]:
        settles_at_the_floor(soundfile.read(path)[0], None, np.random.default_rng(1))


@pytest.mark.parametrize("taps", [None, 8])
@pytest.mark.parametrize("pole", [0, 0.9])
@pytest.mark.parametrize("drift", ["walk", "swing", "jump"])
def test_a_drifting_system_is_tracked(drift, pole, taps):
    rng = np.random.default_rng(2)
    x, time = coloured(rng, SAMPLES, pole), np.arange(SAMPLES)[:, None] / SAMPLES
    weights = {
        "walk": noise(rng, 8) + np.cumsum(0.003 * noise(rng, (SAMPLES, 8)), axis=0),
        "swing": np.sin(4 * np.pi * time + rng.uniform(0, 7, 8)),
        "jump": np.where(time < 0.4, noise(rng, 8), noise(rng, 8)),
    }[drift]
    d = np.sum(delay_matrix(x, 8) * weights, axis=1) + 0.05 * noise(rng, SAMPLES)
    advice = af.advise(x, d, taps)
    assert advice.drifting
    assert advice.useful
    best = min(late_power(af.RLS(8, 1 - 2.0**-k).process(x, d)[1]) for k in range(3, 12))
    assert decibels(late_power(advice.filter.process(x, d)[1]) / best) < 1.5


def test_coloured_noise_is_not_mistaken_for_drift():
    rng = np.random.default_rng(3)
    x = coloured(rng, SAMPLES, 0.98)
    advice = af.advise(x, signal.lfilter([1, -0.5], 1, x) + 0.2 * coloured(rng, SAMPLES, 0.98), 8)
    assert not advice.drifting
    advice.filter.process(x, signal.lfilter([1, -0.5], 1, x))
    assert advice.filter.weights[:2] == pytest.approx([1, -0.5], abs=0.05)


@pytest.mark.parametrize("taps", [None, 16])
@pytest.mark.parametrize("pole", [0, 0.98])
def test_says_when_x_explains_nothing(pole, taps):
    rng = np.random.default_rng(4)
    advice = af.advise(coloured(rng, 8000, pole), coloured(rng, 8000, pole), taps)
    assert not advice.useful
    assert "explains nothing" in str(advice)


@pytest.mark.parametrize("taps", [None, 16])
@pytest.mark.parametrize(("lead", "pole"), [(1, 0), (4, 0.95), (300, 0.5)])
def test_says_when_d_leads_x(lead, pole, taps):
    rng = np.random.default_rng(5)
    x = coloured(rng, 6000, pole)
    d = signal.lfilter([1, 0.5, 0.2], 1, x) + 0.03 * noise(rng, 6000)
    advice = af.advise(x[:-lead], d[lead:], taps)
    assert (advice.useful, advice.lead) == (False, lead)
    assert "d leads x" in str(advice)


def test_says_what_an_offset_costs():
    x, disturbance = noise(np.random.default_rng(6), (2, 4000))
    assert "remove the means" in str(af.advise(x, x + 1 + 0.1 * disturbance))
    assert "remove the means" not in str(af.advise(x, x + 0.1 * disturbance))


def test_silent_and_noiseless_outputs():
    x = noise(np.random.default_rng(7), 4000)
    assert not af.advise(x, 0 * x).useful
    assert af.advise(x, signal.lfilter([1, 2, 3], 1, x)).floor_db < -99


@pytest.mark.parametrize("seed", [0, 5, 10])
def test_the_advice_holds_on_later_and_louder_outliers(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_cauchy(6000)
    clean = signal.lfilter(noise(rng, 32) * 0.91 ** np.arange(32), 1, x)
    disturbance = noise(rng, 6000)
    advice = af.advise(x[:2000], (clean + disturbance)[:2000], 32)
    _, error = advice.filter.process(x, clean + disturbance)
    assert decibels(late_power(error) / late_power(disturbance)) < 1


def test_a_record_that_starts_in_mid_signal():
    rng = np.random.default_rng(8)
    x, disturbance = coloured(rng, 4000, 0.99), 1e-3 * noise(rng, 4000)
    d = signal.lfilter(noise(rng, 16), 1, x) + disturbance
    _, error = af.advise(x[500:], d[500:], 16).filter.process(x[500:], d[500:])
    assert decibels(late_power(error) / late_power(disturbance)) < 1


@pytest.mark.parametrize("silence", [(0, 20_000), (20_000, 0), (10_000, 10_000)])
def test_silence_at_the_ends_does_not_judge_the_filters(silence):
    rng = np.random.default_rng(9)
    x, response = noise(rng, 8000), np.r_[np.zeros(30), noise(rng, 16)]
    padded = np.pad(x, silence)
    d = signal.lfilter(response, 1, padded) + 0.3 * noise(rng, len(padded))
    advice = af.advise(padded, d)
    _, error = advice.filter.process(x, signal.lfilter(response, 1, x) + 0.3 * noise(rng, 8000))
    assert decibels(late_power(error) / 0.09) < 1
    assert advice.floor_db == pytest.approx(decibels(0.09 / np.sum(response**2)), abs=1.5)


@pytest.mark.parametrize("taps", [None, 64])
def test_several_outputs_in_their_own_units_get_one_filter(taps):
    rng = np.random.default_rng(10)
    x, units = coloured(rng, SAMPLES, 0.9), np.array([1e-6, 1e6, 1])
    responses = [np.r_[np.zeros(delay), noise(rng, 8)] for delay in (40, 5)] + [np.zeros(1)]
    disturbance = noise(rng, (SAMPLES, 3)) * [1e-3, 0.1, 1] * units
    d = np.column_stack([signal.lfilter(h, 1, x) for h in responses]) * units + disturbance
    advice = af.advise(x, d, taps)
    _, error = advice.filter.process(x, d)
    assert advice.useful
    assert taps or (advice.delay, advice.taps) == (5, 43)
    for channel in range(3):
        assert decibels(late_power(error[:, channel]) / late_power(disturbance[:, channel])) < 1
