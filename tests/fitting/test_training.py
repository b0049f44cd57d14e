import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import adaptfit as af

CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def wave(samples, noise=0.1):
    random = np.random.default_rng(0)
    x = random.uniform(-3, 3, samples)
    return x, np.sin(2 * x) + noise * random.normal(size=samples)


def test_one_step_of_the_regularised_sigmoid_unit():
    unit = af.Perceptron(weights=[1, -1], bias=False)
    assert unit.predict([[1, 1]]) == [0.5]
    output, error = unit.process([[1, 1]], [1], step=0.5, decay=0.4 / 4)
    assert (output, error) == ([0.5], [0.5])
    assert unit.weights == pytest.approx([1.0125, -0.8875])


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({}, 5e-3), ({"method": "samples", "step": 0.002, "max_iterations": 2000}, 5e-3)],
)
def test_both_methods_minimise_the_same_penalised_cost(options, tolerance):
    random = np.random.default_rng(1)
    x, d = random.normal(size=(40, 2)), random.uniform(size=40)
    d = (d + expit(x @ [3, -2])) / 2
    best = minimize(lambda w: np.sum((d - expit(x @ w)) ** 2) + 0.4 * w @ w, [0, 0], tol=1e-10)
    unit = af.Perceptron(weights=[0, 0], bias=False).fit(x, d, ridge=0.4, **options)
    assert unit.weights == pytest.approx(best.x, abs=tolerance)


def test_a_unit_recovers_its_weights_in_the_units_of_the_data():
    x = np.random.default_rng(2).normal([50, 0], [1, 1e-6], size=(100, 2))
    unit = af.Perceptron().fit(x, expit(x @ [2, -1e6] - 100.5))
    assert unit.layers[0].ravel() == pytest.approx([2, -1e6, -100.5], rel=1e-5)


@pytest.mark.parametrize("output", ["linear", "sigmoid"])
@pytest.mark.parametrize("seed", range(3))
def test_two_hidden_units_learn_exclusive_or(output, seed):
    network = af.Perceptron(2, output=output, seed=seed).fit(CORNERS, [0, 1, 1, 0])
    assert network.predict(CORNERS) == pytest.approx([0, 1, 1, 0], abs=0.02)


def test_the_chosen_ridge_keeps_a_large_network_from_fitting_noise():
    grid = np.linspace(-2.8, 2.8, 200)
    network = af.Perceptron(30).fit(*wave(60))
    assert network.training.converged
    assert np.std(network.predict(grid) - np.sin(2 * grid)) < 0.07


@pytest.mark.parametrize("method", ["levenberg-marquardt", "samples"])
def test_two_outputs_in_any_units(method):
    x, d = wave(300, noise=0.03)
    d = np.column_stack([d, x**2])
    plain = af.Perceptron((10,)).fit(x, d, method=method).predict(x)
    scaled = af.Perceptron((10,)).fit(1e-9 * x, 1e7 * d + 1e8, method=method).predict(1e-9 * x)
    assert (np.std(plain - d, axis=0) < 0.1 * d.std(axis=0)).all()
    np.testing.assert_allclose((scaled - 1e8) / 1e7, plain, atol=0.02)


def test_a_stream_may_be_cut_anywhere_and_saved(tmp_path):
    x, d = wave(100)
    whole, parts = af.Perceptron(4), af.Perceptron(4)
    expected = whole.process(x, d, momentum=0.5)[1]
    first = parts.process(x[:37], d[:37], momentum=0.5)[1]
    parts.save(tmp_path / "network")
    rest = af.load(tmp_path / "network").process(x[37:], d[37:], momentum=0.5)[1]
    np.testing.assert_array_equal(np.r_[first, rest], expected)


def test_a_runaway_keeps_the_weights():
    network = af.Perceptron(4).fit(*wave(50))
    weights = network.weights.copy()
    with pytest.raises(af.DivergenceError, match="try 1"):
        network.fit(*wave(50), method="samples", step=10)
    np.testing.assert_array_equal(network.weights, weights)


def test_a_short_budget_or_a_callback_is_not_called_converged():
    for options in {"max_iterations": 2}, {"callback": lambda weights, cost: True}:
        network = af.Perceptron(8).fit(*wave(200, noise=0), **options)
        assert not network.training.converged
        assert network.training.message in str(network)
    assert network.plot().axes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: af.Perceptron(-1), "hidden must be"),
        (lambda: af.Perceptron(3).predict([1]), "seen no data"),
        (lambda: af.Perceptron().fit([1, 2], [10, 20]), 'output="linear"'),
        (lambda: af.Perceptron().fit([1, 2], [0, np.nan]), r"d\[1\] is nan"),
        (lambda: af.Perceptron(weights=[1]).fit(CORNERS, [0, 0, 0, 1]), "3 are needed"),
        (lambda: af.Perceptron(999).fit([1, 2], [1, 2]), 'method="samples"'),
        (lambda: af.Perceptron().fit(CORNERS, [0, 0, 0, 1]).predict([1, 1]), r"\(samples, 2\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
