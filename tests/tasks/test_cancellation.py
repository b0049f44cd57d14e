import numpy as np
import pytest
import soundfile
from scipy.signal import butter, fftconvolve, lfilter, resample, resample_poly

import adaptfit as af
from adaptfit.core.blocks import ArraySink, ArraySource
from adaptfit.tasks.cancellation import recording
from benchmarks import speex
from benchmarks.echo_scenes import scenes, speech

RATE = 8000


def talk(seed, samples=6 * RATE):
    """Coloured noise in bursts, with pauses 50 dB down."""
    random = np.random.default_rng(seed)
    bursts = np.repeat(random.random(samples // 1000 + 1) < 0.6, 1000)[:samples]
    envelope = lfilter([0.01], [1, -0.99], bursts) + 3e-3
    colour = lfilter(*butter(6, 0.8), lfilter([1], [1, -0.8], random.standard_normal(samples)))
    return 0.1 * envelope * colour


def room(seed, taps=300):
    path = 0.3 * np.random.default_rng(seed).standard_normal(taps) * np.exp(-np.arange(taps) / 60)
    path[0] = 2
    return path


def heard(far, path, delay=0):
    full = np.pad(fftconvolve(far, path), abs(delay))
    return full[abs(delay) - delay :][: len(far)]


def drifted(signal, ppm):
    """The signal, slower by so many parts in a million, through an FFT."""
    padded = np.pad(signal, (0, 500_000 - len(signal)))
    return resample(padded, 500_000 + ppm // 2)[: len(signal)]


def db(before, after):
    return 10 * np.log10(np.sum(before**2) / np.sum(after**2))


@pytest.mark.parametrize("delay", [-RATE, -700, 0, 1234, RATE])
def test_finds_a_delay_of_either_sign_under_double_talk(delay):
    far, near = talk(1), talk(2)
    echo = heard(far, room(3), delay)
    result = af.cancel(echo + near, reference=far, rate=RATE)
    assert result.delay == delay
    assert abs(result.drift_ppm) < 0.5
    assert 150 < result.taps < 1000
    assert db(echo, result.cleaned - near) > 45
    assert result.reduction_db == pytest.approx(db(echo + near, near), abs=0.1)


@pytest.mark.parametrize("ppm", [-800, -120, 4, 120])
def test_corrects_drift(ppm):
    far, near = talk(1), talk(2)
    echo = drifted(heard(far, room(3), 400), ppm)
    result = af.cancel(echo + near, reference=far, rate=RATE, taps=512)
    assert result.drift_ppm == pytest.approx(ppm, abs=1)
    assert result.delay == pytest.approx(400, abs=1)
    assert db(echo, result.cleaned - near) > 40


def test_the_first_seconds_are_clean_too():
    far = talk(1)
    echo = heard(far, room(3), 50)
    assert db(echo[:4000], af.cancel(echo, reference=far, rate=RATE).cleaned[:4000]) > 60


@pytest.mark.parametrize("seed", range(6))
def test_an_exact_path_is_recovered_with_exactly_its_taps(seed):
    random = np.random.default_rng(seed)
    path = random.standard_normal([1, 2, 8, 32, 100, 700][seed])
    x = lfilter([1], [1, -0.9 * (seed % 2)], random.standard_normal(20_000))
    result = af.cancel(lfilter(path, 1, x) + 5, reference=x, rate=1000, taps=len(path))
    assert result.lags[0, 0] == 0
    np.testing.assert_allclose(result.path[:, 0], path, atol=3e-3)
    np.testing.assert_allclose(result.cleaned, 5, atol=0.02)


def test_each_reference_gets_the_taps_that_it_needs():
    random = np.random.default_rng(0)
    x, paths = random.standard_normal((3, 20_000)), random.standard_normal((3, 32))
    signal = sum(map(heard, x, paths, (0, 0, 11)))
    result = af.cancel(signal, reference=x.T, taps=32)
    assert result.lags[0].tolist() == [0, 0, 11]
    assert result.reduction_db > 60


def test_follows_a_path_that_changes():
    far, near = talk(1, 12 * RATE), 0.01 * talk(2, 12 * RATE)
    echo = np.where(np.arange(len(far)) < 55_000, heard(far, room(3), 90), heard(far, room(4), 60))
    assert db(echo, af.cancel(echo + near, reference=far, rate=RATE).cleaned - near) > 28


def test_follows_a_delay_that_jumps_past_the_taps():
    far, near = talk(1, 12 * RATE), 0.01 * talk(2, 12 * RATE)
    echo = np.where(np.arange(len(far)) < 55_000, *(heard(far, room(3), n) for n in (2500, 60)))
    assert db(echo, af.cancel(echo + near, reference=far, rate=RATE, taps=400).cleaned - near) > 18


def test_a_muted_stretch_does_not_spoil_the_path():
    far = talk(1)
    signal = (heard(far, room(3), 60) + 1e-3 * talk(2)) * (np.arange(len(far)) < 20_000)
    result = af.cancel(signal, reference=far, rate=RATE)
    assert (result.delay, result.path.max()) == (60, pytest.approx(2, abs=0.3))
    assert db(signal[:19_000], result.cleaned[:19_000]) > 45


def test_several_references_and_channels_each_have_their_own_delay():
    left = talk(1)
    right = 0.7 * left + 0.3 * talk(5)
    other = talk(6)
    echoes = np.column_stack(
        [
            heard(left, room(1), 100) + heard(right, room(2), 110) + heard(other, room(3), -2000),
            heard(other, room(4), 3000),
            np.zeros(len(left)),
        ]
    )
    near = np.column_stack([talk(seed) for seed in (7, 8, 9)])
    references = [np.column_stack([left, right]), other]
    result = af.cancel(echoes + near, reference=references, rate=RATE)
    assert db(echoes[:, 0], (result.cleaned - near)[:, 0]) > 35
    assert db(echoes[:, 1], (result.cleaned - near)[:, 1]) > 35
    assert (result.delays[0], result.delays[1][2]) == ([100, 110, -2000], 3000)
    np.testing.assert_array_equal(result.cleaned[:, 2], near[:, 2])
    assert "held none: 3" in result.message


def test_twin_and_silent_references_change_nothing():
    far, near = talk(1), talk(2)
    echo = heard(far, room(3), 20)
    result = af.cancel(echo + near, reference=np.column_stack([far, far, 0 * far]), rate=RATE)
    assert db(echo, result.cleaned - near) > 40


@pytest.mark.parametrize("extra", [-20_000, 9000])
def test_unequal_lengths(extra):
    far = talk(1, 48_000 + extra)
    echo = heard(np.pad(far, (0, 20_000)), room(3), 300)[:48_000]
    near = talk(2)
    assert db(echo, af.cancel(echo + near, reference=far, rate=RATE).cleaned - near) > 35


@pytest.mark.parametrize(("rate", "reference_rate"), [(8000, 44_100), (12_000, 8000)])
def test_different_rates(rate, reference_rate):
    far = lfilter(*butter(12, 0.6), talk(1))
    echo = resample_poly(heard(far, room(3), 400), rate, RATE)
    reference = resample_poly(far, reference_rate, RATE)
    result = af.cancel(echo, reference=reference, rate=rate, reference_rate=reference_rate)
    assert result.delay == pytest.approx(400 * rate / RATE, abs=2)
    assert result.reduction_db > 45


@pytest.mark.parametrize(("unit", "reference_unit"), [(1e-9, 1e9), (1e12, 1e-12)])
def test_units_and_offsets_do_not_matter(unit, reference_unit):
    far, near = talk(1), talk(2)
    echo = heard(far, room(3), 20)
    signal, reference = unit * (echo + near + 1e4), reference_unit * (far - 1e4)
    cleaned = af.cancel(signal, reference=reference, rate=RATE).cleaned / unit - 1e4
    assert db(echo, cleaned - near - np.mean(cleaned - near)) > 40
    assert abs(np.mean(cleaned - near)) < 0.02 * echo.std()


def test_types_and_shapes_are_kept():
    pandas = pytest.importorskip("pandas")
    far = talk(1, 4000)
    echo = heard(far, room(3, 20))
    single = af.cancel(echo.astype("f4")[:, None], reference=pandas.Series(far)).cleaned
    assert (single.dtype, single.shape) == (np.float32, (4000, 1))
    assert af.cancel((1e4 * echo).astype("i2"), reference=list(far)).reduction_db > 40


def test_a_tone_has_no_clear_delay_but_is_removed():
    phase = 2 * np.pi * 50.2 * np.arange(10_000) / 500
    wanted = np.random.default_rng(0).standard_normal(10_000)
    result = af.cancel(wanted + np.sin(phase + 1), reference=np.sin(phase), rate=500)
    assert db(np.sin(phase), result.cleaned - wanted) > 22


@pytest.mark.parametrize("seed", range(12))
def test_an_unrelated_reference_changes_nothing(seed):
    random = np.random.default_rng(seed)
    samples = [100, 1000, 30_000][seed % 3]
    pair = talk(seed, samples), talk(seed + 100, samples)
    if seed % 2:
        pair = random.standard_normal((2, samples)).cumsum(axis=1)
    result = af.cancel(pair[0], reference=pair[1], rate=[100, RATE][seed // 6])
    np.testing.assert_array_equal(result.cleaned, pair[0])
    assert "unrelated" in result.message
    assert (result.taps, result.reduction_db) == (0, 0)


def test_silence_is_named():
    signal = talk(1, 5000)
    for level in (0, 0.1):
        result = af.cancel(signal, reference=np.full(5000, level), rate=RATE)
        np.testing.assert_array_equal(result.cleaned, signal)
        assert "reference is silent" in str(result)
    assert "signal is silent" in af.cancel(0 * signal, reference=signal, rate=RATE).message


@pytest.mark.parametrize("method", ["auto", "nlms", "kalman"])
def test_no_stretch_gets_much_louder_when_the_echo_stops(method):
    far = talk(1)
    signal = heard(far, room(3)) + 1e-3 * talk(2)
    signal[20_000:26_000] = 1e-3 * talk(2)[20_000:26_000]
    signal[40_000:42_000] = 0
    cleaned = af.cancel(signal, reference=far, rate=RATE, method=method).cleaned
    before, after = (np.sum(values.reshape(-1, 400) ** 2, axis=1) for values in (signal, cleaned))
    np.testing.assert_array_less(after, 4 * before + 1e-6 * before.mean())


def test_long_recordings_stream_through_pauses_drift_and_a_jump(monkeypatch):
    monkeypatch.setattr(recording, "_SEGMENT", 40_000)
    far, near = talk(1, 280_000), 0.3 * talk(2, 280_000)
    far[:45_000] = far[119_000:159_000] = 0
    echo = drifted(heard(far, room(3), 500), 100)
    echo[230_000:] = echo[230_000 - 160 : -160].copy()
    sink = ArraySink(np.empty(len(far)))
    result = af.cancel(ArraySource("signal", echo + near, RATE), reference=far, sink=sink)
    assert result.cleaned is None
    assert (result.delay, round(result.drift_ppm)) == (pytest.approx(500, abs=1), 100)
    left = sink.array - near
    assert db(echo[:200_000], left[:200_000]) > 40
    assert db(echo[245_000:], left[245_000:]) > 40
    assert db(echo[200_000:245_000], left[200_000:245_000]) > 15


def test_what_one_segment_taught_serves_the_next(monkeypatch):
    monkeypatch.setattr(recording, "_SEGMENT", 40_000)
    first, late, near = (talk(seed, 160_000) for seed in (1, 5, 2))
    first[:37_000] = first[120_000:140_000] = first[142_000:] = 0
    late[:85_000] = late[120_000:] = 0
    echo = heard(first, room(3), 500) + heard(late, room(4), -3000)
    near[139_000:144_000] = 0.05 * np.random.default_rng(0).standard_normal(5000)
    left = af.cancel(echo + near, reference=[first, late], rate=RATE).cleaned - near
    assert db(echo[42_000:118_000], left[42_000:118_000]) > 40
    assert db(echo[130_000:], left[130_000:]) > 28


@pytest.mark.parametrize("seed", range(40))
def test_any_small_problem_gets_a_finite_and_harmless_answer(seed):
    random = np.random.default_rng(seed)
    samples, count = int(32 * 400 ** random.random()), random.integers(1, 4)
    makers = [
        random.standard_normal,
        lambda n: random.standard_normal(n).cumsum(),
        lambda n: np.sin(random.uniform(0, 3) * np.arange(n)),
        lambda n: 1.0 * (random.random(n) < 0.01),
        lambda n: np.arange(n) // max(1, n // 3) * 1.0,
    ]
    references = [
        makers[random.integers(5)](int(samples * 2 ** random.uniform(-1, 1))) for _ in range(count)
    ]
    signal = 10 ** random.uniform(-4, 1) * makers[random.integers(5)](samples)
    signal += heard(np.pad(references[0], (0, samples)), room(seed, 5), random.integers(-9, 9))[
        :samples
    ]
    taps = random.choice([None, 1, samples // 4 // count])
    result = af.cancel(signal, reference=references, rate=10 ** random.uniform(-2, 5), taps=taps)
    assert result.cleaned.var() <= 1.5 * signal.var()


def test_a_result_is_saved_and_drawn(tmp_path):
    far = talk(1, 5000)
    result = af.cancel(heard(far, room(3, 20)), reference=far)
    result.save(tmp_path / "result.npz")
    loaded = af.load(tmp_path / "result.npz")
    assert str(loaded) == str(result)
    assert loaded.plot().axes[2].get_title() == "Path"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"signal": [1.0] * 5}, "at least 32"),
        ({"signal": np.ones(100) * 1j}, "must be real"),
        ({"signal": np.r_[np.ones(70), np.nan]}, r"signal\[70\] is nan"),
        ({"signal": np.ones((2, 100))}, "samples in rows"),
        ({"reference": []}, "no samples"),
        ({"reference": np.ones((100, 40))}, "at most 32"),
        ({"taps": 101}, "cannot determine"),
        ({"taps": 10**9}, "taps must be"),
        ({"rate": -1}, "rate must be"),
        ({"reference_rate": 100}, "give rate"),
        ({"rate": 1, "reference_rate": [1, 2]}, "2 rates for 1"),
        ({"method": "magic"}, "method must be"),
    ],
)
def test_bad_input_is_refused(changes, words):
    with pytest.raises(ValueError, match=words):
        af.cancel(**{"signal": np.arange(100), "reference": np.arange(100)} | changes)


def test_real_drifting_echo(data):
    far, mic = (soundfile.read(data / f"echo/single_{end}.wav")[0] for end in ("far", "mic"))
    result = af.cancel(mic, reference=far, rate=16_000, taps=2048)
    assert result.delay == pytest.approx(566, abs=8)
    assert abs(result.drift_ppm) == pytest.approx(120, abs=10)
    assert db(mic[len(mic) // 2 :], result.cleaned[len(mic) // 2 :]) > 22


def test_one_real_voice_is_no_echo_of_another(data):
    voices = [soundfile.read(file)[0] for file in sorted((data / "speech").glob("*.wav"))]
    for signal, reference in zip(voices, voices[1:] + voices[:1], strict=True):
        np.testing.assert_array_equal(
            af.cancel(signal, reference=reference, rate=16_000).cleaned, signal
        )


@pytest.mark.skipif(not speex.LIBRARY, reason="needs libspeexdsp")
def test_removes_more_echo_than_speex(data):
    leads = []
    for _, scene in scenes(data):
        result = af.cancel(scene.mic, reference=scene.far, rate=scene.rate, taps=2048)
        leads.append(np.subtract(scene.removed(result.cleaned), scene.removed_by_speex(2048)))
    assert np.min(leads) > 0
    assert np.mean(leads, axis=0).min() > 6


@pytest.mark.parametrize("settings", [{}, {"taps": 8}, {"taps": 8, "method": "rls"}])
def test_the_mothers_heartbeat_goes_and_the_childs_stays(data, settings):
    record = np.loadtxt(data / "records/foetal_ecg.dat")
    lead, chest = record[:, 1], record[:, 6:]
    cleaned = af.cancel(lead, reference=chest, rate=250, **settings).cleaned
    assert 10 * np.log10(lead[1250:].var() / cleaned[1250:].var()) > 7.3 - 0.5
    # The child's heart beats about 134 times a minute, and the mother's about 80.
    energy = (cleaned - cleaned.mean()) ** 2
    rhythm = np.correlate(energy, energy, "full")[len(energy) - 1 :]
    assert 60 * 250 / (60 + rhythm[60:210].argmax()) == pytest.approx(134, abs=4)
    known = 20.0 * (np.arange(len(lead)) % 107 == 50)
    kept = af.cancel(lead + known, reference=chest, rate=250, **settings).cleaned - cleaned
    assert kept[known > 0].mean() == pytest.approx(20, rel=0.05)


def blinks(random, samples=7500):
    return 200 * heard(random.random(samples) < 0.002, np.hanning(75))


@pytest.mark.parametrize("seed", range(3))
def test_rare_slow_blinks_leave_brain_waves(seed):
    random = np.random.default_rng(seed)
    brain = 3 * lfilter([1], [1, -0.95], random.standard_normal(7500))
    eye, sensor_noise = blinks(random), 2 * random.standard_normal(7500)
    leaky = brain + 0.6 * eye
    result = af.cancel(leaky, reference=eye + sensor_noise, rate=250)
    assert np.std(result.cleaned - brain) < 0.13 * np.std(0.6 * eye)
    assert not af.cancel(leaky, reference=blinks(random) + sensor_noise, rate=250).taps


@pytest.mark.parametrize("seed", range(6))
def test_short_smooth_signals_are_not_related_by_their_ends(seed):
    signal, other = lfilter(*butter(4, 0.02), np.random.default_rng(seed).standard_normal((2, 500)))
    assert not af.cancel(signal, reference=other, rate=250).taps


def test_a_slowly_sampled_structure_rings_for_seconds():
    force, wanted = np.random.default_rng(0).standard_normal((2, 7500))
    ringing = lfilter([1], [1, -1.9, 0.98], force)
    assert db(ringing, af.cancel(ringing + wanted, reference=force, rate=100).cleaned - wanted) > 30


def test_near_end_speech_is_not_taken_for_early_taps(data):
    far, near = speech(data, "axb"), speech(data, "aew")
    echo = heard(far[:80_000], room(0), 120)
    near = near[:80_000] * 1.5 * echo.std() / near.std()
    result = af.cancel(echo + near, reference=far[:80_000], rate=16_000)
    assert result.taps < 1000
    assert db(echo, result.cleaned - near) > 35
