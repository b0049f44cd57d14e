import numpy as np
import pytest
from numpy.testing import assert_allclose

from adaptfit import ErrorSurface
from tests.surface.references import R2, noise


def test_weights_that_sum_to_one():
    found = ErrorSurface(R2, [1, 0], 2).solve(equal=([1, 1], 1))
    assert_allclose(found.weights, [1.5, -0.5])
    assert_allclose(found.multipliers, [-0.5])
    assert found.cost == pytest.approx(0.75)
    assert "multipliers" in str(found)


def test_a_loose_bound_changes_nothing_and_a_tight_one_is_a_ridge():
    surface = ErrorSurface(R2, [1, 0], 2)
    loose, tight = surface.solve(max_norm=2), surface.solve(max_norm=0.5)
    assert_allclose(loose.weights, surface.optimum)
    assert loose.norm_multiplier == 0
    assert np.linalg.norm(tight.weights) == pytest.approx(0.5)
    assert_allclose(tight.weights, np.linalg.solve(R2 + tight.norm_multiplier * np.eye(2), [1, 0]))


@pytest.mark.parametrize("seed", range(24))
def test_every_combination_meets_the_kkt_conditions(seed):
    rng = np.random.default_rng(seed)
    dtype, unit = (float, complex)[seed % 2], rng.choice([1e-9, 1, 1e9])
    x, d = unit * noise(rng, (60, 2), dtype), unit * noise(rng, (60, 2), dtype)
    if seed % 3 == 0:
        x[:, 1] = x[:, 0]
    surface = ErrorSurface.from_signals(x, d, 4)
    ridge, smoothness = unit**2 * rng.choice([0, 0.3], 2)
    A, b = noise(rng, (seed % 4, 8), dtype), 0.05 * noise(rng, seed % 4, dtype)
    bound = rng.choice([0.15, 100])
    found = surface.solve(ridge=ridge, smoothness=smoothness, equal=(A, b), max_norm=bound)
    w, alpha = found.weights.reshape(8, 2), found.norm_multiplier
    differences = np.kron(np.diff(np.eye(4), axis=0), np.eye(2))
    curvature = surface.R + ridge * np.eye(8) + smoothness * differences.T @ differences
    slope = 2 * (curvature @ w - surface.p + alpha * w) + A.conj().T @ found.multipliers
    assert np.abs(slope).max() < 1e-10 * unit**2
    assert_allclose(A @ w, np.c_[b, b], atol=1e-12)
    slack = bound - np.linalg.norm(w, axis=0)
    assert np.all((alpha >= 0) & (slack > -1e-12) & (alpha * slack < 1e-12 * unit**2))
    assert_allclose(found.cost, surface.cost(found.weights))


def test_a_flat_direction_left_by_the_constraint_gets_the_shortest_weights():
    found = ErrorSurface(np.ones((3, 3)), np.ones(3), 2).solve(equal=(np.ones(3), 3))
    assert_allclose(found.weights, np.ones(3))


def test_repeated_and_complete_constraints():
    surface = ErrorSurface(R2, [1, 0], 2)
    assert_allclose(surface.solve(equal=([[1, 1], [2, 2]], [1, 2])).weights, [1.5, -0.5])
    assert_allclose(surface.solve(equal=(np.eye(2), [3, 4])).weights, [3, 4])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ridge": -1}, "ridge must be"),
        ({"equal": np.ones(2)}, "a pair"),
        ({"equal": ([1, 1, 1], 1)}, "A must be"),
        ({"equal": ([[1, 1], [1, 1]], [1, 2])}, "contradict"),
        ({"equal": ([1, 1], 2), "max_norm": 1}, "need a norm of 1.41421"),
    ],
)
def test_impossible_demands_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        ErrorSurface(R2, [1, 0], 2).solve(**settings)


def test_one_number_serves_as_the_target_of_every_equality():
    surface = ErrorSurface(np.eye(3), [1, 2, 3], 20)
    assert surface.solve(equal=(np.eye(3)[:2], 0)).weights == pytest.approx([0, 0, 3])
