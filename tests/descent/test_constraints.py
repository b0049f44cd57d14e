import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import adaptfit as af
from tests.descent.hock_schittkowski import PROBLEMS, judge
from tests.descent.problems import as_function

CIRCLE = "x1^2+x2^2-1"


@pytest.fixture(params=[str, as_function], ids=["exact", "differenced"])
def solve(request):
    def run(formula, start, eq=(), ineq=(), **settings):
        eq, ineq = (list(map(request.param, texts)) for texts in (eq, ineq))
        return af.minimize(
            request.param(formula), start, eq=eq, ineq=ineq, strict=False, **settings
        )

    return run


@pytest.mark.parametrize(("factor", "spread"), [(1.0, 0), (1e-8, 0), (1e8, 0), (1.0, 6)])
def test_hock_schittkowski(solve, factor, spread):
    rng, verdicts = np.random.default_rng(0), {}
    for original in PROBLEMS:
        units = 10.0 ** rng.integers(-spread, spread + 1, len(original.start))
        problem = original.rescaled(factor, units)
        result = solve(
            problem.formula, problem.start, problem.eq, problem.ineq, bounds=problem.bounds
        )
        verdicts[problem.name] = judge(original, result.x / units) if result.converged else "failed"
    missed = {name: verdict for name, verdict in verdicts.items() if verdict != "solved"}
    assert "wrong" not in missed.values(), missed
    assert len(missed) <= 0.05 * len(PROBLEMS), missed


@pytest.mark.parametrize("seed", range(12))
def test_inequalities_that_touch_without_pushing(seed):
    """A quadratic built around its answer, where two tight rows have multipliers of zero."""
    rng = np.random.default_rng(seed)
    root, rows, answer = (rng.standard_normal(shape) for shape in ((8, 8), (12, 8), 8))
    limits = rows @ answer - (np.arange(12) >= 6)
    slope = rows[:4].T @ rng.random(4)
    result = af.minimize(
        lambda x: np.sum((root @ (x - answer)) ** 2) + slope @ x,
        np.zeros(8),
        ineq=lambda x: rows @ x - limits,
        gradient="differences",
    )
    assert_allclose(result.x, answer, atol=1e-6)


def test_known_multipliers_on_a_surface():
    surface = af.ErrorSurface([[1, 0.5], [0.5, 1]], [1, 0], 2)
    summing = af.minimize(surface, eq=lambda w: w.sum() - 1)
    assert_allclose([*summing.x, *summing.multipliers["eq"]], [1.5, -0.5, -0.5])
    for key, settings in (("lower", {"bounds": (0, None)}), ("ineq", {"ineq": lambda w: w})):
        positive = af.minimize(surface, **settings)
        assert_allclose([positive.x, positive.multipliers[key]], [[1, 0], [0, 1]], atol=1e-10)
        assert len(positive.active) == 1
        assert positive.kkt_residual < 1e-10


def test_a_bound_on_the_norm_is_a_ridge():
    R, p = np.array([[1, 0.5], [0.5, 1]]), np.array([1, 0])
    result = af.minimize(af.ErrorSurface(R, p, 2), ineq=lambda w: 0.25 - w @ w)
    assert_allclose(result.x, np.linalg.solve(R + result.multipliers["ineq"] * np.eye(2), p))
    assert np.linalg.norm(result.x) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("formula", "start", "conditions", "best"),
    [
        ("x1", [1, 0], {"eq": [CIRCLE]}, -1),
        ("x1", [0, 0], {"eq": [CIRCLE]}, -1),
        ("x1", [1], {"eq": ["x1^2"]}, 0),
        ("x1^2+x2^2", [0, 0], {"ineq": [CIRCLE]}, 1),
        ("-x1^2-x2^2", [0, 0], {"ineq": [f"-({CIRCLE})"]}, -1),
        ("x1^2+x2^2", [3, 0], {"eq": ["x1+x2-1", "2*x1+2*x2-2"]}, 0.5),
        ("x1^2+x2^2", [3, 0], {"ineq": ["x1+x2-1", "1-x1-x2"]}, 0.5),
        ("x1+x2", [0, 0], {"eq": ["x1-1", "x2-2", "x1+x2-3"]}, 3),
        ("(x1-1)^2+(x2-1)^2", [0.5, 0.5], {"eq": ["x1*x2"]}, 1),
        ("abs(x1)+2*abs(x2)", [3, 3], {"eq": ["x1+x2-1"]}, 1),
        ("1+x1^2+x2^2", [1e6, 3], {"eq": ["x1+x2-1"]}, 1.5),
        ("0*x1", [0, 0], {"ineq": ["x1+x2-1"]}, 0),
    ],
)
def test_maxima_saddles_and_irregular_constraints(solve, formula, start, conditions, best):
    result = solve(formula, start, **conditions)
    assert result.converged
    assert result.value == pytest.approx(best, abs=1e-7)
    assert result.violation < 1e-8


@pytest.mark.parametrize(
    ("formula", "conditions", "status"),
    [
        ("x1^2+x2^2", {"eq": ["x1-1", "x1-2"]}, "infeasible"),
        ("x1+x2", {"eq": ["x1^2+x2^2+1"]}, "infeasible"),
        ("x1+x2", {"ineq": [f"-({CIRCLE})", "x1+x2-3"]}, "infeasible"),
        ("x1^2+x2^2", {"ineq": ["x1-1.00001", "1-x1"]}, "infeasible"),
        ("x1+x2", {"ineq": ["x1-2"], "bounds": (0, 1)}, "infeasible"),
        ("x1+x2", {"eq": ["x1-x2"]}, "unbounded"),
        ("-x1*x2", {"eq": ["x1-x2"]}, "unbounded"),
        ("-x1", {"ineq": ["x2-x1^2"]}, "unbounded"),
    ],
)
def test_infeasible_and_unbounded_are_named(solve, formula, conditions, status):
    result = solve(formula, [0, 0], **conditions)
    assert (result.converged, result.status) == (False, status)
    assert status in result.message


@pytest.mark.parametrize("seed", range(8))
def test_linear_programs_and_their_duals_agree_with_highs(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(2, 25))
    A, c = rng.normal(size=(2 * size, size)), rng.normal(size=size)
    b = rng.uniform(1, 2, 2 * size)
    expected = scipy.optimize.linprog(c, A, b, bounds=(-1, 1))
    result = af.minimize(lambda x: c @ x, np.ones(size), ineq=lambda x: b - A @ x, bounds=(-1, 1))
    assert_allclose(result.x, expected.x, atol=1e-8)
    assert_allclose(result.multipliers["ineq"], -expected.ineqlin.marginals, atol=1e-6)
    assert_allclose(result.multipliers["upper"], -expected.upper.marginals, atol=1e-6)


def test_written_relations():
    result = af.minimize("x + y", ineq=["1 <= x ≤ 2", "y >= z^2"], eq="z == 3", maximize=False)
    assert result.params == pytest.approx({"x": 1, "y": 9, "z": 3})
    assert result.active == ["z = 3", "1 <= x", "y >= z^2"]
    assert "multiplier" in str(result)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"eq": "x <= 1"}, "does not belong"),
        ({"ineq": "x != 1"}, "!="),
        ({"ineq": lambda x: x[0] >= 1}, "a - b"),
        ({"eq": [3]}, "function or a formula"),
        ({"eq": "sqrt(x - 5) = 1"}, "undefined at the start"),
        ({"eq": "x = 1", "method": "newton"}, "not eq or ineq"),
    ],
)
def test_bad_constraints(settings, message):
    with pytest.raises(ValueError, match=message):
        af.minimize("x^2", [1], **settings)
