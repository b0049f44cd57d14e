"""What may be called a minimum. Each case runs with exact and with differenced derivatives."""

import math

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import adaptfit as af
from tests.descent.more_garbow_hillstrom import PROBLEMS, is_solved
from tests.descent.problems import as_function

ROSENBROCK = "100*(x2-x1^2)^2+(1-x1)^2"


@pytest.fixture(params=[str, as_function], ids=["exact", "differenced"])
def kind(request):
    return request.param


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.name)
def test_more_garbow_hillstrom(problem, kind):
    assert is_solved(problem, af.minimize(kind(problem.formula), problem.start).value)


@pytest.mark.parametrize("seed", range(2))
def test_more_garbow_hillstrom_in_other_units(seed):
    rng = np.random.default_rng(seed)
    for problem in PROBLEMS[:18]:
        factor = 10.0 ** int(rng.integers(-30, 30))
        other = problem.rescaled(factor, 10.0 ** rng.integers(-9, 10, len(problem.start)))
        assert is_solved(problem, af.minimize(other.formula, other.start).value / factor), problem


@pytest.mark.parametrize(
    ("formula", "start", "best"),
    [
        ("cos(x1)", [0], -1),
        ("(x1^2+x2^2-1)^2", [0, 0], 0),
        ("x1^2+x2^4-x2^2", [1, 0], -0.25),
        ("(x1-1)^8", [3], 0),
        ("x1^2-2*x1+1", [1], 0),
        ("x1*log(x1)", [3], -1 / math.e),
        ("(x1*(x1>0))^2", [3], 0),
        ("sqrt(1+(x1-1.7e9)^2)", [1.7e9 + 30], 1),
        ("exp(x1)+exp(-x1)", [300], 2),
        ("x1/1e-15-log(x1)", [1], 1 - math.log(1e-15)),
        ("(x1/1e30-1)^2", [0], 0),
        ("(x1-1)^2", [1e-25], 0),
        ("abs(x1-1)+abs(x2+2)", [0, 0], 0),
        ("100*abs(x1-x2)+abs(x1+x2-2)", [5, 5], 0),
        ("3*abs(x1)+(x1-1)^2+(x2-1)^2", [1, 2], 1),
    ],
)
def test_awkward_minima_are_reached(kind, formula, start, best):
    assert af.minimize(kind(formula), start).value == pytest.approx(best, abs=1e-8)


@pytest.mark.parametrize(
    ("formula", "start", "status"),
    [
        ("x1", [1], "unbounded"),
        ("x1^3", [1], "unbounded"),
        ("x1^2-x2^2", [1, 0], "unbounded"),
        ("x1^2+x2^3", [1, 1], "unbounded"),
        ("x1*x2*x3", [0, 0, 0], "unbounded"),
        ("(x1-x2)^2-x1-x2", [0, 0], "unbounded"),
        ("-log(x1)", [1], "unbounded"),
        ("-1/x1^2", [1], "unbounded"),
        ("1+exp(x1)", [0], "flat"),
        ("1-exp(-(x1-500)^2)", [1], "flat"),
        ("sqrt(x1)", [1], "undefined"),
    ],
)
def test_what_is_no_minimum_is_named(kind, formula, start, status):
    with pytest.raises(af.ConvergenceError) as failure:
        af.minimize(kind(formula), start)
    assert failure.value.result.status == status


def test_a_point_that_is_lowest_on_every_straight_line_only(kind):
    result = af.minimize(kind("(x2-x1^2)*(x2-3*x1^2)"), [0, 0], strict=False, max_iterations=50)
    assert result.value < 0
    assert not result.converged


@pytest.mark.parametrize("outside", [1e10, math.nan])
def test_a_cliff_is_not_a_minimum(outside):
    def cost(x):
        return outside if x[0] + x[1] < 1 else x[0] ** 2 + 3 * x[1] ** 2

    assert not af.minimize(cost, [3, 2], strict=False).converged


def test_a_level_valley_is_a_minimum_with_a_note(kind):
    result = af.minimize(kind("(x1+x2-1)^2+(x3-2)^2"), [3, 4, 5])
    assert result.value < 1e-20
    assert "as good" in result.notes[0]
    assert result.names[2] not in result.notes[0]


@pytest.mark.parametrize(
    ("formula", "best"),
    [("-x1*x2", [1, 1]), ("abs(x1-x2)-0.1*(x1+x2)", [1, 1]), ("x1+1+exp(-99*x2)", [0, 1])],
)
def test_from_the_corner_of_a_box(kind, formula, best):
    assert_allclose(af.minimize(kind(formula), [0, 0], bounds=(0, 1)).x, best, atol=1e-9)


def test_least_absolute_deviations_agree_with_a_linear_program():
    rng = np.random.default_rng(0)
    A, b, eye = rng.normal(size=(30, 5)), rng.normal(size=30), np.eye(30)
    costs, rows = np.r_[np.zeros(5), np.ones(30)], np.block([[A, -eye], [-A, -eye]])
    expected = scipy.optimize.linprog(costs, rows, np.r_[b, -b], bounds=(None, None)).fun
    assert af.minimize(lambda x: np.abs(A @ x - b).sum(), np.zeros(5)).value == pytest.approx(
        expected
    )


def test_single_precision_values():
    rosenbrock = as_function(ROSENBROCK)
    result = af.minimize(lambda x: np.float32(1 + rosenbrock(x.astype(np.float32))), [-1.2, 1])
    assert_allclose(result.x, 1, atol=0.01)


def test_a_wrong_gradient_is_caught():
    with pytest.raises(af.ConvergenceError, match="gradient is wrong"):
        af.minimize(lambda x: x @ x, [1, 2], gradient=lambda x: 2 * x + 1)


@pytest.mark.parametrize("size", [5, 80, 900])
def test_bounded_least_squares_agrees_with_scipy(size):
    rng = np.random.default_rng(size)
    A, b = rng.normal(size=(2 * size, size)), rng.normal(size=2 * size)
    result = af.minimize(
        lambda x: np.sum((A @ x - b) ** 2),
        np.ones(size),
        bounds=(0, None),
        gradient=lambda x: 2 * (A @ x - b) @ A,
    )
    assert_allclose(result.x, scipy.optimize.nnls(A, b)[0], atol=1e-7)
    assert_allclose(result.multipliers["lower"], 2 * (A @ result.x - b) @ A, atol=1e-4)


def test_many_variables_leave_a_saddle():
    start = np.r_[0.0, np.full(4999, 2.0)]
    result = af.minimize(
        lambda x: np.sum((x**2 - 1) ** 2), start, gradient=lambda x: 4 * x * (x**2 - 1)
    )
    assert_allclose(np.abs(result.x), 1)


@pytest.mark.parametrize("constrained", [False, True])
@pytest.mark.parametrize("start", [1e8, 1e25, 1e60])
@pytest.mark.parametrize(
    ("formula", "best"),
    [
        ("(x1-1)^2+(x2-2)^2", [1, 2]),
        ("(x1-1)^2+10*x2^2+(x1-1)*x2+5", [1, 0]),
        ("(x1-3)^4+(x2-1)^4", [3, 1]),
        ("x1^4+x2^4", [0, 0]),
        ("abs(x1-1)+abs(x2-2)", [1, 2]),
    ],
)
def test_a_distant_start_does_not_coarsen_the_answer(kind, formula, best, start, constrained):
    ineq = kind("x1+1000") if constrained else ()
    assert_allclose(af.minimize(kind(formula), [start, start / 3], ineq=ineq).x, best, atol=1e-4)


def test_a_distant_start_does_not_loosen_a_constraint():
    result = af.minimize("(z-1)^2 + 5", {"x": 1e20, "z": 3}, eq="x^2 = 4")
    assert_allclose(np.abs(result.x), [2, 1])


@pytest.mark.parametrize("start", [100, 200])
def test_one_huge_term_at_the_start_does_not_hide_the_others(kind, start):
    result = af.minimize(kind("exp(x1)-x1+(x2-1)^4+(x3-2)^2"), [start, 5, 5])
    assert result.value == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("formula", ["100*(x2-x1^2)^2-x1", "10*(x2-sin(x1))^2-x1"])
def test_an_endless_curved_valley_is_unbounded(formula):
    assert af.minimize(formula, [0, 0], strict=False).status == "unbounded"


def test_a_long_valley_that_leads_home_is_not_unbounded():
    assert af.minimize(ROSENBROCK, [-1.2e6, 1e6], strict=False).status != "unbounded"


def test_constraints_that_all_but_agree_are_infeasible():
    result = af.minimize("x + y", eq=["x + y = 1", "x + y = 1.000001"], strict=False)
    assert result.status == "infeasible"
