import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, optimize

import adaptfit as af
from tests.surface.references import R2, decibels, noise

TAPS = 32
SYSTEM = noise(np.random.default_rng(0), TAPS) * 0.93 ** np.arange(TAPS)


def surface_for(pole):
    R = linalg.toeplitz(pole ** np.arange(TAPS))
    return af.ErrorSurface(R, R @ SYSTEM, 1.001 * SYSTEM @ R @ SYSTEM)


FILTERS = {
    "lms": lambda step, R: af.LMS(TAPS, step / TAPS),
    "nlms": lambda step, R: af.NLMS(TAPS, step),
    "lms-newton": lambda step, R: af.LMSNewton(TAPS, step, correlation=R),
    "lms-newton, R estimated": lambda step, R: af.LMSNewton(TAPS, step),
    "transform": lambda step, R: af.TransformLMS(TAPS, step / TAPS),
    "rls": lambda step, R: af.RLS(TAPS, 1 - step / TAPS),
}


def gaps(ensemble, block=50):
    measured, predicted = (
        c.reshape(-1, block).mean(1) for c in (ensemble.curve, ensemble.predicted)
    )
    return decibels(measured / predicted)


@pytest.mark.parametrize("misadjustment", [0.04, 0.1])
@pytest.mark.parametrize("pole", [0, 0.9])
@pytest.mark.parametrize("method", FILTERS)
def test_prediction_holds_on_a_delay_line(method, pole, misadjustment):
    surface = surface_for(pole)

    def miss(step):
        return surface.misadjustment(FILTERS[method](step, surface.R)) - misadjustment

    filter = FILTERS[method](optimize.brentq(miss, 0.01, 0.4, xtol=1e-4), surface.R)
    # Many runs where the curve is steep, and a few long ones for the steady state.
    start = af.simulate(filter, SYSTEM, 2500, pole=pole, runs=400, threads=1)
    ensemble = af.simulate(filter, SYSTEM, 100_000, pole=pole, runs=8, threads=1)
    assert np.abs(gaps(ensemble, 2500)[1:]).max() < 1
    along = gaps(start)[method in ("rls", "lms-newton, R estimated") :]
    assert np.abs(along).max() < 1
    assert decibels(ensemble.steady_state / surface.minimum / (1 + misadjustment)) == pytest.approx(
        0, abs=0.2
    )


@pytest.mark.parametrize("make", [lambda: af.LMS(1, 0.04), lambda: af.NLMS(1, 0.5)])
@pytest.mark.parametrize("dtype", [float, complex])
def test_prediction_is_exact_for_independent_regressors(make, dtype):
    rng = np.random.default_rng(1)
    root, optimum = noise(rng, (12, 8), dtype) / 12**0.5, noise(rng, (8, 2), dtype)
    R = root.conj().T @ root
    surface = af.ErrorSurface(R, R @ optimum, 0.1 + np.linalg.norm(root @ optimum, axis=0) ** 2)
    ensemble = af.simulate(make(), surface, 600, runs=600, threads=1)
    assert np.abs(gaps(ensemble, 100)).max() < 0.25
    assert np.all(surface.cost(ensemble.mean_weights) < 1.1 * surface.minimum)


def test_a_delay_line_is_drawn_with_the_surface_given():
    R = linalg.toeplitz([2, 1j, -0.6])
    surface = af.ErrorSurface(R, [1, 1j, 0], 3)
    ensemble = af.simulate(af.LMS(3, 0.005, delay=4), surface, 3000, runs=50)
    assert np.abs(gaps(ensemble, 100)).max() < 0.3
    assert_allclose(ensemble.mean_weights, surface.optimum, atol=0.05)


def test_too_few_taps_raise_the_floor():
    ensemble = af.simulate(af.LMS(2, 0.01, delay=1), [0.1, 1, 1, 0.2], 2000, noise=0.01, runs=50)
    assert ensemble.floor == pytest.approx(0.06)
    assert ensemble.steady_state == pytest.approx(0.06, rel=0.05)


def test_one_seed_gives_one_answer_on_any_workers():
    def curve(**settings):
        return af.simulate(af.NLMS(4), SYSTEM[:4], 200, runs=40, **settings).curve

    alone = curve(seed=5, threads=1)
    assert_array_equal(curve(seed=5, threads=3), alone)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_array_equal(curve(seed=5, executor=pool), alone)
    assert not np.allclose(curve(seed=6), alone)


def test_no_bound_from_r_is_safe_on_a_correlated_delay_line():
    step = 0.95 * surface_for(0.9).step_limits.trace_mean_square
    with pytest.raises(af.DivergenceError, match="run"):
        af.simulate(af.LMS(TAPS, step), SYSTEM, 20_000, pole=0.9)


@pytest.mark.parametrize(("pole", "holds", "diverges"), [(0, 0.035, 0.066), (0.9, 0.005, 0.018)])
def test_where_lms_on_a_delay_line_really_diverges(pole, holds, diverges):
    def curve(step):
        return af.simulate(af.LMS(TAPS, step), SYSTEM, 20_000, pole=pole, runs=20).curve

    assert curve(holds)[10_000:].mean() < 0.01 * surface_for(pole).power
    with pytest.raises(af.DivergenceError):
        curve(diverges)


def test_noise_that_depends_on_x_triples_the_misadjustment():
    def signals(rng, samples):
        x = rng.standard_normal(samples)
        return x, x + x * rng.standard_normal(samples)

    filter, surface = af.LMS(1, 0.02), af.ErrorSurface(1, 1, 2)
    ensemble = af.simulate(filter, signals, 40_000, runs=200)
    assert ensemble.predicted is None
    assert (ensemble.curve[1000:].mean() - 1) / surface.misadjustment(0.02) == pytest.approx(
        3, abs=0.4
    )


def test_lms_is_biased_on_dependent_samples():
    x, d = np.tile([1.0, 2], 50), np.tile([1.0, 0], 50)
    filter = af.LMS(1, 0.25)
    filter.process(x, d, history=1)
    assert filter.history.mean() == pytest.approx(0.125)
    assert af.ErrorSurface.from_signals(x, d).optimum == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        (("lms", [1], 10), {}, "must be a filter"),
        ((af.NLMS(2), [1], 0), {}, "samples must be"),
        ((af.NLMS(2), [1], 10), {"pole": 1}, "pole must be"),
        ((af.NLMS(3), af.ErrorSurface(R2, [1, 0], 2), 10), {}, "taps=2"),
        ((af.NLMS(2), af.ErrorSurface(R2, [1, 0], 2), 10), {"noise": 1}, "sets its own"),
        ((af.NLMS(2), lambda rng, samples: ([1], [1]), 10), {}, "returned 1 samples"),
    ],
)
def test_bad_input_is_refused(arguments, settings, message):
    with pytest.raises(ValueError, match=message):
        af.simulate(*arguments, **settings)


def test_the_rls_curve_holds_for_inputs_in_different_units():
    units = np.repeat([1e-3, 1e3], 4)
    surface = af.ErrorSurface(np.diag(units**2), units, 8.01)
    ensemble = af.simulate(af.RLS(1, 0.99), surface, 400, runs=200)
    measured, predicted = (
        curve[20:].reshape(-1, 20).mean(axis=1) for curve in (ensemble.curve, ensemble.predicted)
    )
    assert np.abs(10 * np.log10(measured / predicted)).max() < 1
