"""What every filter does with its arguments."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import adaptfit as af
from tests.filters.contract import (
    CASES,
    FILTERS,
    decibels,
    every_filter,
    in_blocks,
    noise,
    respond,
    system,
)

X = noise(0, 6000)
D = respond(system(0), X)


def test_every_filter_has_a_reference():
    assert set(CASES) == {cls.__name__ for cls in FILTERS}


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
@pytest.mark.parametrize(("taps", "inputs"), [(21, 1), (3, 1), (7, 3), (1, 5)])
@pytest.mark.parametrize(
    ("name", "settings", "reference"), [(name, *case) for name in CASES for case in CASES[name]]
)
def test_equals_the_reference(name, settings, reference, taps, inputs, dtype):
    is_complex = np.dtype(dtype).kind == "c"
    settings = {k: v(taps * inputs, is_complex) if callable(v) else v for k, v in settings.items()}
    x = noise(1, (300, inputs), dtype)
    d = x @ noise(2, (inputs, 2), dtype) + noise(3, (300, 2), dtype)
    adaptive = getattr(af, name)(taps, **settings)
    output, error = adaptive.process(x, d)
    assert output.dtype == error.dtype == adaptive.weights.dtype == dtype
    assert adaptive.weights.shape == (taps, inputs, 2)
    assert_array_equal(error, d - output)
    tolerance = 1e-3 if np.finfo(dtype).bits == 32 else 1e-9
    wide = complex if is_complex else float
    for channel in range(2):
        expected, weights = reference(x.astype(wide), d[:, channel].astype(wide), taps, **settings)
        assert_allclose(output[:, channel], expected, atol=tolerance)
        assert_allclose(adaptive.weights[..., channel].ravel(), weights, atol=tolerance)


@every_filter
@pytest.mark.parametrize("seed", range(6))
def test_any_split_into_blocks_gives_the_same(make, seed):
    rng = np.random.default_rng(seed)
    taps, delay = rng.integers(1, 70), rng.choice([0, 3, 1500])
    level = np.repeat(10 ** rng.uniform(-4, 0, 10), 500)
    x = noise(seed, 5000) * level
    d = respond(system(seed), x)
    if seed % 3 == 2:
        x, d = np.c_[x, noise(7, 5000)], np.c_[d, D[:5000]]
    adapt = np.repeat(rng.random(100) < 0.8, 50) if seed % 2 else True
    cuts = np.sort(np.r_[rng.integers(0, 5000, 60), 0, 0, 100:140, 5000])
    whole, split = make(taps, delay=delay), make(taps, delay=delay)
    expected = whole.process(x, d, adapt)[1]
    assert_allclose(in_blocks(split, x, d, cuts, adapt), expected, atol=1e-7)
    assert_allclose(split.weights, whole.weights, atol=1e-6)


@every_filter
@pytest.mark.parametrize("wrap", [float, np.float64, lambda v: np.array([v]), lambda v: [v]])
def test_one_sample_a_call(make, wrap):
    adaptive = make(8)
    errors = [adaptive.process(wrap(X[k]), wrap(D[k]))[1] for k in range(300)]
    assert np.shape(errors[-1]) == np.shape(wrap(0.0))
    assert_allclose(np.ravel(errors), make(8).process(X[:300], D[:300])[1], atol=1e-9)


@every_filter
def test_one_row_of_regressors_a_call(make):
    rows, by_row, by_block = noise(0, (50, 3)), make(1), make(1)
    expected = make(1).process(rows, D[:50])[1]
    assert_allclose([by_row.process(rows[k], D[k])[1] for k in range(50)], expected, atol=1e-9)
    errors = [by_block.process(rows[k : k + 1], D[k : k + 1])[1][0] for k in range(50)]
    assert_allclose(errors, expected, atol=1e-9)


@every_filter
def test_read_only_strided_and_foreign_arrays(make):
    expected = make(8).process(X, D)[1]
    table = np.c_[X, D]
    table.flags.writeable = False
    for x, d in [
        table.T,
        (X.astype(">f8"), D[::-1].copy()[::-1]),
        (list(X), tuple(D)),
        (pd.Series(X), pl.Series(D)),
    ]:
        adaptive = make(8)
        halves = [adaptive.process(x[part], d[part])[1] for part in (slice(64), slice(64, None))]
        assert_allclose(np.concatenate(halves), expected, atol=1e-9)


@every_filter
def test_each_output_is_filtered_as_if_alone(make):
    d = np.c_[D, 1e6 * respond(system(1), X)]
    errors = make(16).process(X, d)[1]
    for channel, scale in enumerate([1, 1e6]):
        alone = make(16).process(X, d[:, channel])[1]
        assert_allclose(errors[:, channel], alone, atol=1e-8 * scale)


@every_filter
def test_delay_is_a_dead_time_ahead_of_the_first_tap(make):
    late = np.r_[np.zeros(700), X[:-700]]
    d = respond(system(0), late)
    assert_allclose(make(16, delay=700).process(X, d)[1], make(16).process(late, d)[1], atol=1e-9)


@every_filter
@pytest.mark.parametrize("dtype", [float, complex])
def test_frozen_weights_are_a_plain_fir_filter(make, dtype):
    weights, x = noise(5, 37, dtype), noise(6, 500, dtype)
    adaptive = make(37, weights=weights)
    output, _ = adaptive.process(x, np.zeros(500), adapt=False)
    assert_allclose(output, lfilter(weights, 1, x), atol=1e-9)
    assert_allclose(adaptive.weights, weights, atol=1e-12)


@every_filter
def test_nothing_is_learnt_from_samples_without_the_flag(make):
    adapt = np.arange(6000) % 1000 < 700
    clean, spoilt = make(16), make(16)
    clean.process(X, D, adapt)
    spoilt.process(X, np.where(adapt, D, 50.0), adapt)
    assert_allclose(spoilt.weights, clean.weights, atol=1e-9)
    assert decibels(clean.weights - system(0), system(0)) < -25


@every_filter
def test_history_at_a_stride_of_the_stream(make):
    adaptive, rows = make(8), []
    assert adaptive.history is None
    for part in np.split(np.arange(1000), [130, 130, 777]):
        adaptive.process(X[part], D[part], history=100)
        rows.extend(adaptive.history)
    assert len(rows) == 10
    for count, row in enumerate(rows, 1):
        fresh = make(8)
        fresh.process(X[: 100 * count], D[: 100 * count])
        assert_allclose(row, fresh.weights, atol=1e-9)


@every_filter
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))]
)
def test_a_copy_carries_on_alone(make, clone):
    original = clone(make(16, delay=2))
    original.process(X[:1001], D[:1001])
    twin = clone(original)
    expected = original.process(X[1001:], D[1001:])[1]
    assert_array_equal(twin.process(X[1001:], D[1001:])[1], expected)


@every_filter
def test_reset_returns_to_the_starting_weights(make):
    adaptive = make(16, weights=system(1))
    expected = adaptive.process(X, D)[1]
    adaptive.reset()
    assert_array_equal(adaptive.weights, system(1))
    assert_array_equal(adaptive.process(X, D)[1], expected)


@every_filter
def test_the_state_widens_with_the_signals(make):
    adaptive = make(16)
    adaptive.process([], [])
    assert adaptive.process(X.astype("f4"), D.astype("f4"))[1].dtype == np.float32
    learnt = adaptive.weights
    output, _ = adaptive.process(1j * X[:100], 1j * D[:100], adapt=False)
    assert_allclose(output, lfilter(learnt, 1, np.r_[X, 1j * X[:100]])[-100:], atol=1e-5)


@every_filter
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize(("name", "length"), [("x", 5), ("d", 5000), ("x", 300_000)])
def test_a_gap_is_refused_with_its_index_and_nothing_changes(make, name, length, bad):
    adaptive, untouched = make(16, delay=3), make(16, delay=3)
    for one in (adaptive, untouched):
        one.process(X[:1500], D[:1500])
    signals = {"x": noise(3, length), "d": noise(4, length)}
    signals[name][length - 2] = bad
    with pytest.raises(ValueError, match=rf"{name}\[{length - 2}\] is {bad}.*skip"):
        adaptive.process(**signals)
    assert_allclose(adaptive.process(X, D)[1], untouched.process(X, D)[1], atol=1e-12)


@every_filter
def test_skipping_carries_on_over_gaps(make):
    x, d = X.copy(), respond(np.r_[0, 0, 0, system(0)], X)
    x[[10, 3000, 5500]], x[4000:4100], d[[20, 5600]] = np.nan, np.inf, np.nan
    adaptive = make(16, delay=3, missing="skip")
    error = in_blocks(adaptive, x, d, [3001, 3005, 4050, 5502, 5510])
    assert_array_equal(np.flatnonzero(np.isnan(error)), [20, 5600])
    assert_allclose(error, make(16, delay=3).process(x, d, missing="skip")[1], atol=1e-9)
    assert decibels(error[5519:5600], d[5519:5600]) < -30


@every_filter
def test_bad_arguments_name_their_cause(make):
    started = make(4)
    started.process(X[:10], D[:10])
    for call, cause in [
        (lambda: make(0), "taps"),
        (lambda: make(10**9), "taps"),
        (lambda: make(4, delay=-1), "delay"),
        (lambda: make(4, missing="drop"), "missing"),
        (lambda: make(4, weights=[1, 2]), "weights"),
        (lambda: make(4, weights=np.ones(4)).process(np.c_[X, X], D), "weights"),
        (lambda: started.process(X, D[1:]), "equal lengths"),
        (lambda: started.process(np.c_[X, X], D), "reset"),
        (lambda: started.process(["a"], [1]), "text"),
        (lambda: started.process(np.ones((2, 2, 2)), [1, 2]), "samples, channels"),
        (lambda: started.process(X, D, adapt=[True, False]), "adapt"),
        (lambda: started.process(1e200 * X, D), "units"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


@every_filter
def test_memory_beyond_the_results_is_bounded(make):
    adaptive, extra = make(4), []
    adaptive.process(X, D)
    for length in (600_000, 1_800_000):
        x = np.resize((X * 1000).astype(np.int16), length)
        tracemalloc.start()
        adaptive.process(x, x)
        extra.append(tracemalloc.get_traced_memory()[1] - 16 * length)
        tracemalloc.stop()
    assert extra[1] < extra[0] + 100_000


@every_filter
def test_the_kernel_releases_the_gil(make):
    assert make(4)._entry_point.targetoptions["nogil"]


@every_filter
def test_a_setting_changed_mid_stream_takes_effect_or_is_refused(make):
    x = noise(0, 3000)
    d = respond(system(0), x)
    adaptive = make(16)
    adaptive.process(x, d)
    name = next(n for n in ("step", "forgetting", "process_noise") if n in adaptive.settings)
    before, value = copy.deepcopy(adaptive), 0.9 if name == "forgetting" else 1e-4
    with pytest.raises(ValueError, match=name):
        setattr(adaptive, name, -1)
    with pytest.raises(AttributeError, match="taps"):
        adaptive.taps = 8
    setattr(adaptive, name, value)
    assert adaptive.settings[name] == value
    assert_allclose(adaptive.weights, before.weights)
    assert not np.allclose(adaptive.process(x, d)[1], before.process(x, d)[1])
