import math
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import adaptfit as af
from adaptfit.core.errors import Interrupted

ROSENBROCK = "100*(y - x^2)^2 + (1 - x)^2"


def test_the_ways_to_name_variables():
    formula = "(x10 - 1)^2 + (x2 - 2)^2"
    assert_allclose(af.minimize(formula, [0, 0]).x, [2, 1])
    assert_allclose(af.minimize(formula, {"x10": 0, "x2": 0}).x, [1, 2])
    assert_allclose(af.minimize(formula, pd.Series({"x10": 0, "x2": 0})).x, [1, 2])
    assert_allclose(af.minimize(formula, bounds={"x10": (3, None)}).x, [2, 3])
    by_name = af.minimize(lambda b, a: (a - 1) ** 2 + (b - 2) ** 2, {"a": 0, "b": 0})
    assert by_name.params == pytest.approx({"a": 1, "b": 2})
    box = scipy.optimize.Bounds([1, -1], [2, 1])
    assert_allclose(
        af.minimize(lambda x: x @ x, pd.Series([5, 5]), bounds=box).x, [1, 0], atol=1e-9
    )


def test_maximize_keeps_the_sign_everywhere():
    seen = []
    result = af.minimize(
        "3 - (x - 1)^4 - x^2", maximize=True, history=True, callback=lambda x, v: seen.append(v)
    )
    assert result.value == result.history[-1] == pytest.approx(seen[-1])
    assert result.history[0] == 2 < result.value
    assert len(result.path) == result.iterations + 1 == len(seen) + 1


def test_where_derivatives_come_from():
    rosen, slopes, bends = (getattr(scipy.optimize, f"rosen{n}") for n in ("", "_der", "_hess"))
    cases = {
        "exact": af.minimize(lambda x: np.sum(np.cosh(x - 1)), [0, 3]),
        "differenced": af.minimize(lambda x: sum(math.cosh(v - 1) for v in x), [0, 3]),
        "supplied": af.minimize(rosen, [0, 3], gradient=slopes, hessian=bends, method="newton"),
    }
    for kind, result in cases.items():
        assert result.derivatives == kind
        assert_allclose(result.x, 1, atol=1e-8)


def test_a_function_that_keeps_its_arguments_sees_only_numbers_within_the_bounds():
    seen = []

    def cost(x):
        seen.append(x)
        return (x[0] + 1) ** 2 + (x[1] - x[0] - 0.5) ** 4

    for settings in ({}, {"ineq": lambda x: 0.2 - x[1]}, {"method": "newton"}):
        seen.clear()
        result = af.minimize(cost, [5, 0.1], bounds=(0, 1), **settings)
        points = np.array(seen)
        assert (points.dtype, len(points)) == (float, result.evaluations)
        assert 0 <= points.min() <= points.max() <= 1


def test_a_trace_that_parts_from_the_function_is_dropped():
    def cost(x):
        shift = 4 if x.dtype == float and x[0] > 1 else 0
        return (x[0] - 2) ** 2 - shift * (x[0] - 1)

    result = af.minimize(cost, [0])
    assert (result.derivatives, result.x[0]) == ("differenced", pytest.approx(4))


def test_a_function_may_spoil_its_argument_or_leave_its_domain():
    def cost(x):
        x -= 1
        return x[0] - math.log(x[0])

    assert af.minimize(cost, [30]).x == pytest.approx(2)


def test_a_large_array_is_not_traced():
    data = np.linspace(0, 2, 100_000)
    result = af.minimize(lambda x: np.mean((x[0] - data) ** 2), [0])
    assert (result.derivatives, result.x[0]) == ("differenced", pytest.approx(1))


@pytest.mark.parametrize("settings", [{}, {"ineq": "x + y <= 1"}])
def test_limits_and_callback(settings):
    for budget in (1, 2, 7, 30):
        spent = af.minimize(ROSENBROCK, [-1.2, 1], budget=budget, strict=False, **settings)
        assert (spent.status, spent.evaluations) == ("limit", budget)
    with pytest.raises(af.ConvergenceError, match="max_iterations") as failure:
        af.minimize(ROSENBROCK, [-1.2, 1], max_iterations=3, **settings)
    assert failure.value.result.iterations == 3
    stopped = af.minimize(ROSENBROCK, [-1.2, 1], callback=lambda x, value: value < 2, **settings)
    assert (stopped.status, stopped.converged, stopped.value < 2) == ("stopped", False, True)


def test_a_looser_tolerance_stops_sooner():
    loose, tight = (af.minimize("(x - 1)^4", [3], tolerance=t) for t in (1e-3, 1e-8))
    assert loose.iterations < tight.iterations
    assert loose.x == pytest.approx(1, abs=0.01)


def test_ctrl_c_leaves_the_best_point():
    calls = []

    def cost(x):
        calls.append(1)
        if len(calls) > 40:
            raise KeyboardInterrupt
        return scipy.optimize.rosen(x)

    with pytest.raises(Interrupted) as stop:
        af.minimize(cost, [-1.2, 1])
    assert stop.value.result.value == scipy.optimize.rosen(stop.value.result.x) < 5


def test_a_solution_survives_saving_and_pickling(tmp_path):
    result = af.minimize(lambda x: x @ x, [1, 2], eq=lambda x: x[0] - 1, history=True)
    result.save(tmp_path / "best.npz")
    for copy in (af.load(tmp_path / "best.npz"), pickle.loads(pickle.dumps(result))):
        assert str(copy) == str(result)
        assert copy.plot().axes


@pytest.mark.parametrize(
    ("f", "start", "settings", "message"),
    [
        ("x^2", [1, 2], {}, "2 values"),
        ("x^2 + y^2", {"x": 1}, {}, "uses y"),
        ("x^2", {"x": 1, "z": 1}, {}, "names z"),
        ("x^2", [math.nan], {}, "nan"),
        ("log(x)", [-1], {}, "undefined"),
        ("1j*x", [1], {}, "complex"),
        ("x^2", [1], {"bounds": [(2, 1)]}, "low ≤ high"),
        ("x^2", [1], {"method": "simplex"}, "method must be"),
        ("x^2", [1], {"step": 0.1}, "no step"),
        ("x^2", [1], {"nudge": 0}, "nudge"),
        (lambda x: x, [1, 2], {}, "one real number"),
        (lambda x: x @ x, None, {}, "give start"),
        (lambda x: x @ x, [1, 2], {"gradient": lambda x: 1.0}, "shaped"),
        (lambda x: x @ x, np.ones(3000), {"method": "newton"}, "at most 2,000"),
        (3, [1], {}, "must be a function"),
    ],
)
def test_bad_input(f, start, settings, message):
    with pytest.raises(ValueError, match=message):
        af.minimize(f, start, **settings)


def test_a_function_of_several_arguments_names_the_variables():
    result = af.minimize(lambda b, a: (a - 1) ** 2 + (b - 2) ** 2, [0, 0], ineq="b <= 1.5")
    assert result.params == pytest.approx({"b": 1.5, "a": 1})


@pytest.mark.parametrize(
    ("cost", "bounds", "best"),
    [(lambda x: 1 / x + 100 * x, (0, 9), 0.1), (lambda x: x**1.5 - 0.1 * x, None, 1 / 225)],
)
def test_python_floats_outside_their_domain_are_failed_trials(cost, bounds, best):
    assert af.minimize(lambda x: cost(float(x[0])), [3], bounds=bounds).x == pytest.approx(best)


def test_habits_from_scipy_get_a_remedy():
    with pytest.raises(ValueError, match="gradient="):
        af.minimize(lambda x: (x @ x, 2 * x), [1, 1])
    with pytest.raises(ValueError, match='give its "fun"'):
        af.minimize(lambda x: x @ x, [1, 1], eq={"type": "eq", "fun": sum})
