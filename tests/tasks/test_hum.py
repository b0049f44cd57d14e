import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.signal import welch

import adaptfit as af
from adaptfit.core.blocks import ArraySink
from benchmarks.hum_scenes import gain_over_notch, make_hum


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def heartbeats(seconds, rate, per_minute=67):
    since = (np.arange(seconds * rate) / rate) % (60 / per_minute) - 0.2
    return np.exp(-((since / 0.01) ** 2)) + 0.25 * np.exp(-(((since - 0.15) / 0.04) ** 2))


def removed_db(signal, hum, rate, **options):
    cleaned = af.remove_hum(signal + hum, rate=rate, **options).cleaned
    return 10 * np.log10(np.mean(hum**2, axis=0) / np.mean((cleaned - signal) ** 2, axis=0))


@pytest.fixture(scope="module")
def limb_leads(data):
    return np.loadtxt(data / "records/ecg_with_hum.csv", delimiter=",", skiprows=1)[:, 1:]


@pytest.mark.parametrize("wander", ["mild", "brisk", "wild"])
def test_error_on_real_ecgs_is_6_db_below_the_best_notch(data, limb_leads, wander):
    chest = np.loadtxt(data / "records/foetal_ecg.dat")[:, 6]
    for ecg, rate, frequency in (limb_leads[:, 0], 1000, 60), (chest, 250, 50):
        noisy = ecg + ecg.std() * make_hum(len(ecg), rate, frequency, wander)
        cleaned = af.remove_hum(noisy, rate=rate).cleaned
        assert gain_over_notch(cleaned, noisy, ecg, rate, frequency) > 6


def test_a_real_line_drops_to_its_neighbours(limb_leads):
    def height(signal):
        frequencies, density = welch(signal, 1000, nperseg=4000)
        away = abs(frequencies - 50)
        return 10 * np.log10(
            density[away < 0.3].max() / np.median(density[(away > 1) & (away < 5)])
        )

    result = af.remove_hum(limb_leads[:, 1], rate=1000)
    assert result.frequency == pytest.approx(50, abs=0.1)
    assert height(limb_leads[:, 1]) > 20
    assert abs(height(result.cleaned)) < 2


def test_heartbeats_do_not_ring():
    ecg = heartbeats(20, 500) + 1e-3 * noise(10_000)
    cleaned = af.remove_hum(ecg + 0.2 * make_hum(10_000, 500, 50), rate=500).cleaned
    assert abs(cleaned - ecg).max() < 2e-3


@pytest.mark.parametrize(
    ("rate", "frequency", "seconds"),
    [(128, 60, 30), (250, 49.6, 10), (360, 60.3, 1), (500, 50, 0.5), (44_100, 60, 3)],
)
def test_any_rate_and_short_records(rate, frequency, seconds):
    samples = int(rate * seconds)
    signal = 1000 + np.arange(samples) / rate + 0.05 * noise(samples)
    hum = make_hum(samples, rate, frequency, "mild")
    assert af.remove_hum(signal + hum, rate=rate).frequency == pytest.approx(frequency, abs=0.07)
    assert removed_db(signal, hum, rate) > 28


@pytest.mark.parametrize(("rate", "frequency"), [(200, 50), (250, 50), (250, 60), (360, 60)])
def test_harmonics_at_and_above_the_nyquist_frequency(rate, frequency):
    hum = make_hum(40 * rate, 4 * rate, frequency, "mild", (1, 0.5, 0.3))[::4]
    assert removed_db(0.05 * noise(len(hum)), hum, rate) > 28


def test_a_given_frequency():
    hum, signal = make_hum(20_000, 1000, 16.7, "mild"), 0.1 * noise(20_000)
    assert removed_db(signal, hum, 1000, frequency=16.7) > 30


def test_hum_that_has_lost_its_low_harmonics():
    hum = make_hum(40_000, 8000, 50, "mild", (0, 0, 0, 0, 1, 0.5, 1, 0.3))
    assert removed_db(0.1 * noise(40_000), hum, 8000) > 35


def test_a_buzz_of_many_harmonics():
    hum = make_hum(48_000, 16_000, 50, "mild", 1 / np.arange(1, 101))
    result = af.remove_hum(hum + 0.01 * noise(48_000), rate=16_000)
    assert result.harmonics == list(range(1, 101))
    assert result.cleaned.std() < 0.0101


def test_hum_that_switches_on_and_a_splice():
    signal, hum = 0.1 * noise(10_000), make_hum(10_004, 500, 50, "mild")
    hum[:3000] = 0
    hum = np.delete(hum, range(7000, 7004))
    error = af.remove_hum(signal + hum, rate=500).cleaned - signal
    assert abs(error).max() < 0.05


@pytest.mark.parametrize("edges", [(1750, 2500), (1000, 1500), (417, 833, 1250, 1667, 2083, 2500)])
def test_bursts_of_hum_in_a_short_record_beat_the_best_notch(edges):
    ecg = heartbeats(10, 250) + 0.005 * noise(2500)
    on = np.searchsorted(edges, np.arange(2500), "right") % 2
    noisy = ecg + 0.3 * on * make_hum(2500, 250, 50.07, "mild")
    assert gain_over_notch(af.remove_hum(noisy, rate=250).cleaned, noisy, ecg, 250, 50) > 10


@pytest.mark.parametrize(("pitch", "beat"), [(50, 0.5), (50, 0.6), (49, 0.25)])
def test_a_drum_or_a_repeated_bass_note_is_not_hum(pitch, beat):
    t = np.arange(80_000) / 4000 % beat
    music = np.sin(2 * np.pi * pitch * t) * np.exp(-5 * t) + 1e-3 * noise(len(t))
    assert (af.remove_hum(music, rate=4000).cleaned - music).std() < 0.01 * music.std()


def test_digital_silence_stays_silent():
    signal = 0.1 * noise(5000) + make_hum(5000, 500, 50)
    signal[:1000] = 0
    cleaned = af.remove_hum(signal, rate=500).cleaned
    assert not cleaned[:990].any()
    assert cleaned[1010:].std() < 0.105


@pytest.mark.parametrize("seeds", [(0, 0, 0), (0, 1, 2)], ids=["one supply", "three supplies"])
def test_channels_are_cleaned_together_or_apart(seeds):
    signal = 0.1 * noise(10_000, 5)
    signal[:, 4] = 0
    hum = np.column_stack([make_hum(10_000, 500, 50, seed=seed) for seed in seeds])
    result = af.remove_hum(pd.DataFrame(signal + np.pad(hum, [(0, 0), (0, 2)])), rate=500)
    assert result.channels == [0, 1, 2]
    assert (result.cleaned - signal)[:, :3].std(axis=0).max() < 0.015
    assert np.array_equal(result.cleaned[:, 3:], signal[:, 3:])


@pytest.mark.parametrize("pitch", [200, 440, 1000])
def test_a_wanted_tone_survives(pitch):
    tone = np.sin(2 * np.pi * pitch * np.arange(40_000) / 8000) + 0.01 * noise(40_000)
    assert removed_db(tone, 0.3 * make_hum(40_000, 8000, 50, "steady", (1, 0, 0.3)), 8000) > 40


def bass_notes():
    t = np.arange(3000) / 2000
    notes = [np.sin(2 * np.pi * f * t) * np.exp(-t) for f in (49, 98, 58.27, 61.74, 123.5, 49)]
    return np.concatenate(notes) + 1e-3 * noise(18_000)


@pytest.mark.parametrize(
    ("signal", "rate"),
    [
        *((noise(size, 3, seed=size), 500) for size in (250, 2000, 90_000)),
        (noise(9000).cumsum(), 250),
        (np.zeros(999), 500),
        (heartbeats(20, 500, per_minute=60), 500),
        (heartbeats(20, 500, per_minute=75) + 1e-3 * noise(10_000), 500),
        (np.sin(2 * np.pi * 200 * np.arange(9000) / 8000), 8000),
        (np.sin(2 * np.pi * 182 * np.arange(9000) / 1000) + 0.1 * noise(9000), 1000),
        (bass_notes(), 2000),
    ],
)
def test_a_signal_without_hum_is_left_alone(signal, rate):
    result = af.remove_hum(signal, rate=rate)
    assert result.frequency is None
    assert np.array_equal(result.cleaned, signal)
    assert "no hum" in str(result)


def test_real_signals_without_hum_are_left_alone(data):
    leads = np.loadtxt(data / "records/foetal_ecg.dat")[:, 1:]
    for signal, rate in (leads, 250), soundfile.read(data / "speech/cmu_arctic_us_axb_a0004.wav"):
        assert np.array_equal(af.remove_hum(signal, rate=rate).cleaned, signal)


@pytest.mark.parametrize("unit", [1e-15, 1e9])
def test_units_do_not_matter(unit):
    signal = noise(5000) + make_hum(5000, 500, 60)
    scaled = af.remove_hum(signal * unit, rate=500).cleaned
    np.testing.assert_allclose(scaled / unit, af.remove_hum(signal, rate=500).cleaned, atol=1e-6)


def test_a_long_source_goes_to_a_sink_in_seamless_stretches():
    signal = 0.1 * noise(100_000, 1).astype(np.float32)
    noisy = signal + make_hum(100_000, 250, 50).astype(np.float32)[:, None]

    class Recording:
        samples, channels, rate = len(noisy), 1, 250

        def read(self, start, stop):
            assert stop - start < self.samples / 3
            return noisy[start:stop]

    sink = ArraySink(np.empty_like(noisy))
    result = af.remove_hum(Recording(), sink=sink)
    assert result.cleaned is None
    assert abs(sink.array - signal).max() < 0.07
    assert np.ptp(result.frequencies) == pytest.approx(0.4, abs=0.08)
    assert result.reduction_db == pytest.approx(10 * np.log10(noisy.var() / 0.01), abs=0.2)
    assert af.remove_hum(noisy, rate=250).cleaned.dtype == np.float32


@pytest.mark.parametrize("level", [0, 1])
def test_the_figure(level):
    result = af.remove_hum(noise(2000) + level * make_hum(2000, 500, 50), rate=500)
    assert len(result.plot().axes) == (4 if level else 1)


@pytest.mark.parametrize(
    ("signal", "options", "message"),
    [
        (noise(999), {}, "rate is needed"),
        (noise(999), {"rate": 80}, "cannot hold hum"),
        (noise(999), {"rate": 500, "frequency": -1}, "frequency must be"),
        (noise(3, 999), {"rate": 500}, "samples in rows"),
        (noise(999) * 1j, {"rate": 500}, "must be real"),
        (np.r_[noise(999), np.nan], {"rate": 500}, r"signal\[999\] is nan"),
    ],
)
def test_bad_input_is_named(signal, options, message):
    with pytest.raises(ValueError, match=message):
        af.remove_hum(signal, **options)
