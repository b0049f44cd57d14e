import numpy as np
import pytest

from adaptfit.tasks.hum import smoothing


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_smoother_solves_the_penalised_least_squares_problem(order):
    random = np.random.default_rng(order)
    series = 1e3 + random.normal(size=(1, 80)).cumsum(axis=1)
    weights = random.uniform(size=(1, 80)) * (random.uniform(size=80) > 0.2)
    weights /= weights.mean()
    differences = np.diff(np.eye(80), order, axis=0)
    matrix = np.diag(weights[0]) + differences.T @ differences / 0.3 ** (2 * order)
    expected = np.linalg.solve(matrix, (weights * series)[0])

    smoothed, lanes = np.zeros((1, 80)), np.ones(smoothing._LANES, int)
    jumps, odds = np.zeros(80, bool), np.eye(1, len(lanes))
    smoothing._smooth(series, weights, jumps, order * lanes, 0.3 * lanes, odds, smoothed)
    np.testing.assert_allclose(smoothed[0], expected, atol=1e-2)


def test_each_row_gets_the_bandwidth_that_it_needs():
    k = np.arange(2000)
    truth = np.array([np.ones(2000), np.sin(k / 200), np.sin(k / 20)])
    noisy = truth + 0.1 * np.random.default_rng(0).normal(size=truth.shape)
    smoothed, _ = smoothing.smooth(noisy, np.full(truth.shape, 100.0), k < 0, 0.5)
    assert (np.sqrt(np.mean((smoothed - truth) ** 2, axis=1)) < [0.005, 0.012, 0.03]).all()
