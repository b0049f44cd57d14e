import numpy as np
import pytest

from adaptfit.models.network import Network

NETWORKS = [
    Network((2, 1), ("sigmoid",), False),
    Network((3, 4, 2), ("tanh", "linear"), True),
    Network((1, 3, 5, 2), ("sigmoid", "sigmoid", "tanh"), True),
]


@pytest.mark.parametrize("network", NETWORKS)
def test_the_jacobian_matches_complex_steps(network):
    random = np.random.default_rng(0)
    weights, x = network.draw(random), random.normal(size=(network.sizes[0], 7))
    nudged = weights + 1e-20j * np.eye(network.size)
    expected = [network.signals(w, x)[-1].imag * 1e20 for w in nudged]
    np.testing.assert_allclose(network.jacobian(weights, x), expected, atol=1e-14)


@pytest.mark.parametrize("network", NETWORKS)
def test_learning_follows_the_rule_one_sample_at_a_time(network):
    random = np.random.default_rng(1)
    x, d = (random.normal(size=(30, size)) for size in (network.sizes[0], network.sizes[-1]))
    weights = network.draw(random)
    expected, move, errors = weights.copy(), 0, []
    for row, desired in zip(x[..., None], d, strict=True):
        errors.append(desired - network.signals(expected, row)[-1][:, 0])
        gradient = network.jacobian(expected, row)[..., 0] @ errors[-1]
        move = 0.7 * move + 0.05 * (gradient - 0.1 * expected)
        expected += move
    found = network.learn(weights, np.zeros(network.size), x, d, (0.05, 0.7, 0.1))
    np.testing.assert_allclose(found, errors, atol=1e-12)
    np.testing.assert_allclose(weights, expected, atol=1e-12)
