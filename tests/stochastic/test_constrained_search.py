from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import adaptfit as af

BOX = [(-5, 5), (-5, 5)]


def rastrigin(x):
    return np.sum(x**2 + 10 - 10 * np.cos(2 * np.pi * x), axis=-1)


@pytest.mark.parametrize("seed", range(3))
def test_the_best_point_on_a_circle(seed):
    calls = []

    def cost(x):
        calls.append(x)
        return 1e-9 * rastrigin(x - 0.3)

    result = af.search(cost, BOX, eq=lambda x: x @ x - 14, budget=4000, seed=seed)
    angles = np.linspace(0, 2 * np.pi, 200_000)
    circle = 14**0.5 * np.column_stack([np.cos(angles), np.sin(angles)])
    assert result.value == pytest.approx(1e-9 * rastrigin(circle - 0.3).min(), rel=1e-6, abs=0)
    assert result.converged
    assert result.evaluations == len(calls) <= 4000
    assert np.abs(calls).max() <= 5


def test_one_answer_however_it_is_evaluated():
    settings = {"ineq": lambda x: x[0] + x[1] - 2.5, "budget": 1500}
    plain = af.search(rastrigin, BOX, **settings)
    with ThreadPoolExecutor(2) as pool:
        assert (af.search(rastrigin, BOX, executor=pool, **settings).x == plain.x).all()
    assert af.search(rastrigin, BOX, vectorized=True, **settings).value == pytest.approx(
        plain.value
    )


def test_a_maximum_and_an_empty_region():
    box = {"x": (0, 3.14)}
    result = af.search("x + abs(sin(32*x))", box, ineq="x <= 3.05", maximize=True, budget=2000)
    assert result.value == pytest.approx(3.994819, abs=1e-6)
    assert af.search("x", box, ineq="x >= 4", budget=500).status == "infeasible"
