import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import adaptfit as af
from adaptfit import ErrorSurface
from tests.surface.references import R2, noise


def surface_of(R, optimum=None, floor=0.01, dtype=float):
    R = np.asarray(R, dtype)
    optimum = np.eye(len(R))[0] if optimum is None else optimum
    return ErrorSurface(R, R @ optimum, floor + np.vdot(optimum, R @ optimum).real)


def autoregressive(pole, size=32):
    return surface_of(linalg.toeplitz(pole ** np.arange(size)))


@pytest.mark.parametrize(
    ("dtype", "limit", "safe", "misadjustments", "curve"),
    [
        (float, 1 - 3**-0.5, 1 / 3, (0.129371, 7), (1.01, 0.82025, 0.670747, 0.176088)),
        (
            complex,
            (16 - 4 * 7**0.5) / 9,
            0.5,
            (0.119472, 1.172414),
            (1.01, 0.80275, 0.643898, 0.158),
        ),
    ],
)
def test_known_lms_answers(dtype, limit, safe, misadjustments, curve):
    surface = surface_of(R2, dtype=dtype)
    limits = surface.step_limits
    assert_allclose([limits.mean, limits.mean_square], [4 / 3, limit])
    assert_allclose([limits.trace, limits.trace_mean_square], [1, safe])
    assert_allclose([surface.misadjustment(step) for step in (0.1, 0.4)], misadjustments, atol=1e-6)
    assert surface.excess_error(0.1) == pytest.approx(0.01 * misadjustments[0], rel=1e-5)
    assert_allclose(surface.learning_curve(0.1, 11)[[0, 1, 2, 10]], curve, atol=1e-6)
    assert surface.misadjustment(0.999 * limit) < np.inf == surface.misadjustment(1.001 * limit)


def test_one_weight_converges_in_the_mean_while_its_error_doubles():
    surface = ErrorSurface(1, 1, 1)
    assert surface.step_limits.mean_square == pytest.approx(2 / 3)
    assert surface.modes(1).damping == ["critically damped"]
    assert_allclose(surface.learning_curve(1, 4), [1, 2, 4, 8])
    assert surface.learning_curve(1, 2000)[-1] == np.inf


def test_covariances():
    surface = surface_of(R2)
    assert_allclose(surface.gradient_noise, 0.04 * R2)
    small_step_estimate = 0.4 / 2 * 0.01
    variances = np.linalg.eigvalsh(surface.weight_covariance(0.4))
    assert_allclose(variances / small_step_estimate, [10, 20])
    assert_allclose(surface.weight_covariance(1e-7) / 5e-10, np.eye(2), atol=1e-5)


def test_modes_and_the_best_step():
    surface = surface_of(R2)
    assert surface.best_step == pytest.approx(1)
    modes = surface.modes(surface.best_step)
    assert_allclose(modes.ratios, [0.5, -0.5])
    assert_allclose(modes.time_constants, 1 / np.log(2))
    assert modes.damping == ["overdamped", "underdamped"]
    assert surface.modes(1.5).damping[1] == "unstable"
    assert "time constant" in str(modes)


@pytest.mark.parametrize("method", ["steepest", "newton"])
def test_descent_curves_equal_the_iteration(method):
    rng = np.random.default_rng(0)
    surface = ErrorSurface.from_signals(noise(rng, 50, complex), noise(rng, (50, 2), complex), 5)
    start = weights = noise(rng, (5, 2), complex)
    metric, costs = np.eye(5) if method == "steepest" else np.linalg.inv(surface.R), []
    for _ in range(20):
        costs.append(surface.cost(weights))
        weights = weights - 0.3 / 2 * metric @ surface.gradient(weights)
    assert_allclose(surface.learning_curve(0.3, 20, method, start=start), costs)
    assert surface.predict(0.3, method).accuracy == "exact"
    assert surface.misadjustment(0.3, method) == 0


@pytest.mark.parametrize(("dtype", "c"), [(float, 2), (complex, 1)])
def test_white_regressors(dtype, c):
    surface = surface_of(3 * np.eye(8), floor=0, dtype=dtype)
    assert surface.step_limits.mean_square == pytest.approx(2 / (8 + c) / 3)
    assert surface.misadjustment(0.01) == pytest.approx(0.24 / (2 - (8 + c) * 0.03))
    assert surface.misadjustment(0.5, "nlms") == pytest.approx(4 / 9 if c == 2 else 8 / 21)
    assert_allclose(surface.learning_curve(0.5, 50, "nlms"), 3 * (1 - 0.75 / 8) ** np.arange(50))
    assert surface.misadjustment(2.01, "nlms") == np.inf


def test_nlms_on_coloured_regressors_beats_the_rough_formula():
    assert autoregressive(0.9, 8).misadjustment(0.5, "nlms") == pytest.approx(0.79, abs=0.01)


def test_lms_newton_sees_equal_eigenvalues():
    coloured, white = autoregressive(0.9, 8), surface_of(np.eye(8))
    assert_allclose(coloured.learning_curve(0.4, 99, "lms-newton"), white.learning_curve(0.05, 99))
    assert coloured.misadjustment(1.59, "lms-newton") < coloured.misadjustment(1.61, "lms-newton")
    assert coloured.misadjustment(1.61, "lms-newton") == np.inf
    by_klt = coloured.learning_curve(0.05, 99, "transform", transform="klt", delay_line=False)
    assert_allclose(by_klt, white.learning_curve(0.05, 99))


def test_rls_approaches_its_textbook_limits():
    surface = autoregressive(0.9, 8)
    excess = surface.learning_curve(None, 2000, "rls", forgetting=1, regularization=1e-9) / 0.01 - 1
    assert_allclose(excess[50:], 8 / (np.arange(50, 2000) - 8), rtol=1e-3)
    assert surface.misadjustment(method="rls", forgetting=0.999) == pytest.approx(0.004, rel=0.01)
    assert surface.misadjustment(0.008, "rls") == pytest.approx(0.004, rel=0.01)


@pytest.mark.parametrize(("pole", "by_dct"), [(0.9, 2.0015), (-0.9, 10.4773)])
def test_spread_under_transforms(pole, by_dct):
    surface = autoregressive(pole)
    spreads = [surface.spread, surface.transformed("dft").spread, surface.transformed("dct").spread]
    assert_allclose(spreads, [263.1234, 14.6329, by_dct], atol=1e-4)
    assert surface.transformed("klt").spread == pytest.approx(1)
    assert_allclose(surface.transformed("dct", normalize=False).eigenvalues, surface.eigenvalues)


def test_the_dct_can_raise_the_spread():
    surface = surface_of([[1, -0.8, -0.8], [-0.8, 1, 0.8], [-0.8, 0.8, 1]])
    assert_allclose([surface.spread, surface.transformed("dct").spread], [13, 13.10], atol=0.005)


def test_trace_and_determinant_do_not_bound_the_spread():
    surface = surface_of([[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]])
    assert surface.spread == pytest.approx(19)
    assert 3 / surface.eigenvalues.prod() == pytest.approx(15.79, abs=0.005)
    assert surface_of(1.25 * np.eye(3) - 0.25).eigenvalues[0] == pytest.approx(0.5)


def test_the_transformed_optimum_is_not_t_times_the_optimum():
    whitening = np.array([[1, -1], [1, 1]]) / np.sqrt([[1], [3]])
    whitened = ErrorSurface(R2, [1, 0], 2).transformed(whitening, normalize=False)
    assert_allclose(whitened.R, np.eye(2), atol=1e-15)
    assert_allclose(whitened.optimum, [1, 0.57735], atol=1e-6)


@pytest.mark.parametrize("transform", ["dct", "dft", "klt", np.tri(8)])
@pytest.mark.parametrize("dtype", [float, complex])
def test_a_transform_keeps_every_cost(transform, dtype):
    rng = np.random.default_rng(1)
    surface = ErrorSurface.from_signals(noise(rng, (80, 2), dtype), noise(rng, 80, dtype), 4)
    moved, weights = surface.transformed(transform), noise(rng, 8, dtype)
    assert_allclose(moved.R.diagonal(), 1)
    assert_allclose(moved.basis @ moved.optimum, surface.optimum.ravel(), atol=1e-12)
    assert moved.minimum == pytest.approx(surface.minimum)
    assert moved.cost(weights) == pytest.approx(surface.cost(moved.basis @ weights))


def test_a_singular_surface_predicts_for_its_excited_modes():
    singular, plain = surface_of(np.ones((2, 2))), surface_of([[2.0]], np.array([0.5**0.5]))
    assert_allclose(singular.learning_curve(0.1, 30), plain.learning_curve(0.1, 30))
    assert singular.transformed("klt").rank == singular.transformed("dct").rank == 1
    assert singular.modes(0.1).damping[0] == "unexcited"


@pytest.mark.parametrize(("pole", "mean", "mean_square"), [(0, 2, 0.0588), (0.9, 0.144, 0.0388)])
def test_limits_for_32_taps(pole, mean, mean_square):
    limits = autoregressive(pole).step_limits
    found = [limits.mean, limits.mean_square, limits.trace, limits.trace_mean_square]
    assert_allclose(found, [mean, mean_square, 0.0625, 0.0208], rtol=4e-3)


def test_a_filter_stands_for_its_settings():
    surface, start = autoregressive(0.5, 4), [0.1, 0.2, 0.3, 0.4]
    expected = surface.learning_curve(0.02, 50, start=start)
    assert_allclose(surface.learning_curve(af.LMS(4, 0.02, weights=start), 50), expected)
    with pytest.raises(ValueError, match="no theory"):
        surface.predict(af.AffineProjection(4))
    with pytest.raises(ValueError, match="4 weights"):
        surface.predict(af.NLMS(5))
