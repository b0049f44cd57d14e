import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import adaptfit as af
from tests.surface.references import coloured, decibels, delay_matrix, noise

RESPONSE = np.array([0.8, -0.5, 0.3, 0.2, -0.15])


def system(x, delay=0, response=RESPONSE):
    return signal.lfilter(np.r_[np.zeros(delay), response], 1, x)


def late_residual_db(d, predicted):
    late = slice(len(d) // 2, None)
    return decibels(np.sum(abs(d - predicted)[late] ** 2) / np.sum(abs(d - d.mean())[late] ** 2))


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("pole", [0, 0.9])
@pytest.mark.parametrize("delay", [0, 1, 17, 900])
def test_finds_offset_dead_time_and_length(delay, pole, dtype):
    rng = np.random.default_rng(delay)
    x = 3 + coloured(rng, 6000, pole, dtype)
    clean = system(x, delay) - 7
    model = af.identify(x, clean + 0.05 * noise(rng, 6000, dtype))
    assert (model.delay, model.taps, model.useful, model.notes) == (delay, 5, True, [])
    assert np.all(abs(model.weights - RESPONSE) < 4 * model.stderr)
    assert abs(model.offset + 7) < 4 * model.offset_stderr
    assert abs(model.predict(x) - clean).max() < 0.05


@pytest.mark.parametrize(("x_unit", "d_unit"), [(1e-9, 1e9), (1e9, 1e-9), (1e-9, 1e-9)])
def test_units_do_not_matter(x_unit, d_unit):
    rng = np.random.default_rng(0)
    x = coloured(rng, 2000, 0.8)
    d = system(x, 9) + 0.1 * coloured(rng, 2000, 0.7)
    plain, scaled = af.identify(x, d), af.identify(x * x_unit, d * d_unit)
    assert_allclose(scaled.weights * x_unit / d_unit, plain.weights)
    assert_allclose(scaled.stderr * x_unit / d_unit, plain.stderr)
    assert scaled.residual_db == pytest.approx(plain.residual_db)


def test_a_clean_record_is_recovered_to_rounding():
    x = coloured(np.random.default_rng(0), 3000, 0.99) + 100
    model = af.identify(x[500:], system(x, 40)[500:] + 1e4)
    assert model.delay == 40
    assert_allclose(model.weights, RESPONSE, rtol=1e-9)
    assert model.offset == pytest.approx(1e4, abs=1e-6)


def test_weights_and_errors_equal_ordinary_least_squares_in_white_noise():
    rng = np.random.default_rng(1)
    x, d = 2 + noise(rng, (400, 2)), noise(rng, 400)
    X = np.c_[delay_matrix(x, 10, 3), np.ones(400)][12:]
    weights, squares, *_ = np.linalg.lstsq(X, d[12:])
    errors = np.sqrt(np.diag(np.linalg.inv(X.T @ X)) * squares / (388 - 21))
    model = af.identify(x, d, 10, delay=3)
    assert model.weights.shape == model.stderr.shape == (10, 2)
    assert_allclose(np.r_[model.weights.ravel(), model.offset], weights)
    assert_allclose(np.r_[model.stderr.ravel(), model.offset_stderr], errors)


@pytest.mark.parametrize(("dtype", "turn"), [(float, 1), (complex, 1j)])
def test_standard_errors_match_the_scatter_in_coloured_noise(dtype, turn):
    rng = np.random.default_rng(2)
    spin = turn ** np.arange(1500)
    x = 1 + spin * coloured(rng, 1500, 0.9, dtype)
    models = [
        af.identify(x, system(x) + spin * coloured(rng, 1500, 0.9, dtype), 5, delay=0)
        for _ in range(120)
    ]
    scatter = np.std([[*model.weights, model.offset] for model in models], axis=0)
    stated = np.mean([[*model.stderr, model.offset_stderr] for model in models], axis=0)
    assert_allclose(stated, scatter, rtol=0.22)


def test_the_unseen_residual_exposes_overfitting():
    rng = np.random.default_rng(3)
    x = noise(rng, 400)
    model = af.identify(x, system(x) + noise(rng, 400), 100)
    assert model.residual_db > model.fitted_db + 2


def test_long_responses_and_distant_echoes():
    rng = np.random.default_rng(4)
    x = noise(rng, 30_000)
    room = noise(rng, 700) * np.exp(-np.arange(700) / 150)
    echo = np.r_[1, np.zeros(799), 0.05]
    for response in (room, echo):
        disturbance = 0.01 * np.linalg.norm(response) * noise(rng, len(x))
        d = system(x, 200, response) + disturbance
        model = af.identify(x, d)
        assert model.delay == 200
        assert model.residual_db < late_residual_db(d, d - disturbance) + 0.5


def test_inputs_with_different_dead_times():
    rng = np.random.default_rng(5)
    x = noise(rng, (4000, 2)) * [1, 1e-6]
    model = af.identify(x, system(x[:, 0], 10) + 1e6 * system(x[:, 1], 70) + 0.1 * noise(rng, 4000))
    assert (model.delay, model.weights.shape) == (10, (65, 2))


@pytest.mark.parametrize("shape", ["linear", "logarithmic"])
def test_a_sweep_identifies_the_band_that_it_covers(shape):
    rng = np.random.default_rng(14)
    x = signal.chirp(np.arange(20_000), 0.001, 20_000, 0.49, shape)
    response = np.r_[1, noise(rng, 39) * 0.9 ** np.arange(39)]
    model = af.identify(x, system(x, 250, response) + 0.02 * noise(rng, len(x)))
    fresh = noise(rng, 2000)
    assert model.useful
    assert np.std(model.predict(fresh) - system(fresh, 250, response)) < 0.05


def test_a_basis_is_a_regressor_matrix():
    rng = np.random.default_rng(15)
    t = rng.uniform(0, 1, 500)
    model = af.identify(np.vander(t, 9)[:, :-1], 3 + t**8 - 2 * t, taps=1)
    assert_allclose(np.r_[model.weights[0], model.offset], [1, 0, 0, 0, 0, 0, 0, -2, 3], atol=1e-8)


def test_a_periodic_input_gives_the_nearest_response():
    x = np.tile(2.0 * signal.max_len_seq(7)[0] - 1, 20)
    model = af.identify(x, system(x, 6) + 0.05 * noise(np.random.default_rng(6), len(x)))
    assert (model.delay, model.taps) == (6, 5)


@pytest.mark.parametrize("x", [1.0 * (np.arange(400) == 0), 20 + 5.0 * (np.arange(400) >= 10)])
def test_impulse_and_step_tests(x):
    d = system(x - np.median(x[:3]), 12) + 3 + 1e-3 * noise(np.random.default_rng(7), 400)
    model = af.identify(x, d)
    assert (model.delay, model.taps, model.useful) == (12, 5, True)
    assert_allclose(model.weights, RESPONSE, atol=0.01)
    assert_allclose(model.predict(x), d, atol=0.01)


def test_given_taps_start_at_lag_zero_unless_the_response_lies_beyond():
    rng = np.random.default_rng(8)
    x, disturbance = noise(rng, (2, 3000))
    assert af.identify(x, system(x, 3) + 0.1 * disturbance, 16).delay == 0
    assert af.identify(x, system(x, 300) + 0.1 * disturbance, 16).delay == 300
    assert af.identify(x, system(x, 30) + 0.1 * disturbance, delay=25).taps == 10


@pytest.mark.parametrize("pole", [0, 0.9, 0.995])
def test_says_when_x_explains_nothing(pole):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        model = af.identify(coloured(rng, 3000, pole), coloured(rng, 3000, pole))
        assert not model.useful
        assert "explains nothing" in str(model)


def test_a_leading_output_gets_a_negative_delay():
    rng = np.random.default_rng(9)
    x = coloured(rng, 4020, 0.9)
    model = af.identify(x[:-20], system(x)[20:] + 0.01 * noise(rng, 4000))
    assert (model.delay, model.taps) == (-20, 5)
    assert "d leads x" in str(model)


def test_undetermined_weights_have_infinite_errors():
    rng = np.random.default_rng(10)
    a, b = noise(rng, (2, 1000))
    model = af.identify(np.c_[a, a, b], system(a + b) + 0.1 * noise(rng, 1000))
    assert_allclose(model.weights, np.outer(RESPONSE, [0.5, 0.5, 1]), atol=0.02)
    assert np.isinf(model.stderr).all(axis=0).tolist() == [True, True, False]


@pytest.mark.parametrize("past_outputs", [2, "auto"])
def test_arx_reports_one_step_and_free_simulation_apart(past_outputs):
    rng = np.random.default_rng(11)
    x, shocks = noise(rng, 5000), 0.1 * noise(rng, 5000)
    poles = [1, -1.6, 0.8]
    free = signal.lfilter([0, 0, 0, 0, 1, 0.5], poles, x) + 5
    d = free + signal.lfilter([1], poles, shocks)
    model = af.identify(x, d, past_outputs=past_outputs)
    assert (model.delay, model.taps) == (4, 2)
    assert np.all(abs(model.feedback - [1.6, -0.8]) < 4 * model.feedback_stderr)
    assert_allclose(model.predict(x, d), d - shocks, atol=0.03)
    assert_allclose(model.predict(x), free, atol=0.15)
    assert model.residual_db == pytest.approx(late_residual_db(d, d - shocks), abs=0.1)
    assert model.simulation_db == pytest.approx(late_residual_db(d, free), abs=0.1)
    truth = signal.freqz([0, 0, 0, 0, 1, 0.5], poles, [0.1, 0.3], fs=1)[1]
    assert_allclose(model.frequency_response([0.1, 0.3]), truth, rtol=0.02)


@pytest.mark.parametrize("method", ["lms", "nlms", "affine", "transform", "newton", "rls"])
def test_adaptive_methods_handle_offsets_and_delay(method):
    rng = np.random.default_rng(12)
    x = 50 + coloured(rng, 8000, 0.5)
    clean = system(x, 30) + 9
    d = clean + 0.05 * noise(rng, 8000)
    model = af.identify(x, d, method=method)
    assert (model.delay, model.stderr) == (30, None)
    assert_allclose(model.weights, RESPONSE, atol=0.03)
    assert model.residual_db == pytest.approx(late_residual_db(d, clean), abs=0.4)
    assert model.fitted_db == pytest.approx(late_residual_db(d, model.predict(x)))


def test_an_adaptive_residual_is_the_a_priori_error():
    x, d = noise(np.random.default_rng(13), (2, 2000))
    model = af.identify(x, d, 8, method="nlms", step=1)
    assert model.settings == {"step": 1}
    assert model.residual_db > 2


class Generated:
    """A long record that exists only a block at a time."""

    samples, channels, rate = 3_000_000, 1, 8000.0

    def __init__(self, delay, gain):
        self.delay, self.gain = delay, gain

    def read(self, start, stop):
        index = np.arange(start, stop)[:, None] - self.delay + 100
        return self.gain * (np.sin(index * (index % 977) * 0.37) * 1000 % 1)


def test_sources_are_read_in_blocks():
    tracemalloc.start()
    model = af.identify(Generated(0, 1), Generated(7, -2), 4, delay=6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(model.weights, [0, -2, 0, 0], atol=1e-9)
    assert model.rate == 8000
    assert peak < 8 * Generated.samples


RECORDS = [
    ("dryer", 0, 1, 32, -19.8, -19.4),
    ("exchanger", 1, 2, 32, -11.1, -10.6),
    ("foetal_ecg", slice(6, 9), 1, 8, -7.4, -7.3),
]


@pytest.mark.parametrize(("name", "inputs", "output", "taps", "fixed", "rls"), RECORDS)
def test_real_records(data, name, inputs, output, taps, fixed, rls):
    table = np.loadtxt(data / "records" / f"{name}.dat")
    x, d = table[:, inputs], table[:, output]
    for model in (af.identify(x, d), af.identify(x, d, taps)):
        assert model.residual_db < fixed + 0.5
        assert late_residual_db(d, model.predict(x)) < fixed + 0.5
    assert af.identify(x, d, taps, method="rls").residual_db < rls + 0.5


def test_robot_arm_one_step_ahead(data):
    x, d = np.loadtxt(data / "records" / "robot_arm.dat").T
    model = af.identify(x, d, 6, delay=1, past_outputs=6)
    assert model.residual_db < -35.4 < model.simulation_db


@pytest.mark.parametrize("samples", [8, 9, 12, 20, 50])
def test_very_short_records(samples):
    x = noise(np.random.default_rng(samples), samples)
    assert_allclose(af.identify(x, 2 * x + 1).predict(x), 2 * x + 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"x": np.ones(100)}, "x is constant"),
        ({"x": np.r_[np.nan, np.arange(99)]}, r"x\[0\] is nan"),
        ({"d": np.ones((100, 2))}, "one output"),
        ({"d": np.ones(99)}, "equal lengths"),
        ({"x": [1, 2], "d": [1, 2]}, "at least 8"),
        ({"taps": 60}, "fewer taps"),
        ({"taps": 10**6}, "limit"),
        ({"delay": -1}, "delay must be"),
        ({"method": "magic"}, "method must be"),
        ({"step": 0.1}, "adaptive method"),
        ({"method": "rls", "step": 0.1}, "takes forgetting"),
        ({"method": "rls", "past_outputs": 2}, "needs least squares"),
    ],
)
def test_bad_input_is_refused(settings, message):
    x = noise(np.random.default_rng(0), 100)
    with pytest.raises(ValueError, match=message):
        af.identify(**{"x": x, "d": x} | settings)


def test_standard_errors_allow_for_noise_that_rises_with_the_input():
    rng, scores = np.random.default_rng(30), []
    for _ in range(40):
        level = np.exp(noise(rng, 10)).repeat(100)
        x = level * noise(rng, 1000)
        d = signal.lfilter([1, 0.6, -0.4], 1, x) + 0.1 * level * noise(rng, 1000)
        model = af.identify(x, d, 3, delay=0)
        scores.append((model.weights - [1, 0.6, -0.4]) / model.stderr)
    assert np.std(scores) == pytest.approx(1, abs=0.2)


def test_a_dead_time_of_more_than_half_the_record():
    x, disturbance = noise(np.random.default_rng(31), (2, 2000))
    model = af.identify(x, np.r_[np.zeros(1300), x[:700]] + 0.05 * disturbance)
    assert (model.delay, model.taps) == (1300, 1)


def test_says_when_a_trend_spoils_the_model():
    x, disturbance = noise(np.random.default_rng(32), (2, 3000))
    assert "trend" in str(af.identify(x, x + np.linspace(0, 5, 3000) + 0.03 * disturbance))
    assert not af.identify(x, x + disturbance).notes
