import numpy as np
import pytest
from numpy.testing import assert_allclose

import adaptfit as af
from adaptfit.descent.classical import BETA_RULES
from adaptfit.descent.methods import METHODS

R2 = np.array([[1, 0.5], [0.5, 1]])


def bowl(size, seed=0):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.standard_normal((size, size)))[0]
    correlation = axes * np.linspace(1, 6, size) @ axes.T
    best = rng.standard_normal(size)
    return af.ErrorSurface(correlation, correlation @ best, best @ correlation @ best + 0.1), best


def as_kinds(surface):
    R, p, power = np.array(surface.R), np.array(surface.p), surface.power
    terms = [f"({R[i, j]})*w{i}*w{j}" for i, j in np.ndindex(R.shape)]
    formula = " + ".join(terms + [f"({-2 * value})*w{i}" for i, value in enumerate(p)])
    return [surface, formula, lambda w: power - 2 * p @ w + w @ R @ w]


@pytest.mark.parametrize("size", [1, 2, 7])
def test_newton_takes_one_step(size):
    surface, best = bowl(size)
    for f in as_kinds(surface):
        result = af.minimize(f, np.zeros(size), method="newton")
        assert result.iterations == 1
        assert_allclose(result.x, best, atol=1e-12)


@pytest.mark.parametrize("step", [0.3, 1.5])
def test_newton_with_a_step_shrinks_every_mode_alike(step):
    surface, best = bowl(3)
    path = af.minimize(surface, method="newton", step=step, history=True).path
    assert_allclose(path[:9] - best, np.outer((1 - step) ** np.arange(9), -best), atol=1e-12)


@pytest.mark.parametrize("beta", BETA_RULES)
@pytest.mark.parametrize("size", [2, 6])
def test_conjugate_gradient_takes_n_steps(size, beta):
    surface, best = bowl(size)
    for f in as_kinds(surface):
        result = af.minimize(f, np.zeros(size), method="conjugate-gradient", beta=beta)
        assert result.iterations == size
        assert_allclose(result.x, best, atol=1e-10)


def test_conjugate_gradient_visits_the_known_points():
    surface = af.ErrorSurface(R2, [1, 0], 2)
    path = af.minimize(surface, method="conjugate-gradient", history=True).path
    assert_allclose(path, [[0, 0], [1, 0], [4 / 3, -2 / 3]], atol=1e-12)


def test_steepest_descent_follows_its_predicted_curve():
    surface, best = bowl(4)
    strengths, axes = np.linalg.eigh(surface.R)
    result = af.minimize(surface, method="steepest", step=0.1, history=True)
    rates = (1 - 0.1 * strengths) ** (2 * np.arange(50)[:, None])
    assert_allclose(result.history[:50], 0.1 + rates @ (strengths * (best @ axes) ** 2))
    assert_allclose(result.x, best, atol=1e-9)


def test_steepest_descent_is_stable_up_to_two_over_the_largest_eigenvalue():
    surface = af.ErrorSurface(R2, [1, 0], 2)
    assert af.minimize(surface, method="steepest", step=1.3).converged
    with pytest.raises(af.ConvergenceError, match="smaller step") as failure:
        af.minimize(surface, method="steepest", step=1.4)
    assert failure.value.result.value <= 2


def test_steepest_descent_with_line_search_meets_its_worst_case_rate():
    history = af.minimize("x^2 + 9*y^2", [9, 1], method="steepest", history=True).history
    assert_allclose(history[1:20] / history[:19], 0.8**2)


def test_momentum_follows_its_recurrence():
    surface, best = bowl(3)
    path = af.minimize(surface, method="momentum", step=0.2, momentum=0.4, history=True).path
    w = move = np.zeros(3)
    for point in path[:20]:
        assert_allclose(point, w, atol=1e-12)
        move = 0.4 * move - 0.2 * surface.R @ (w - best)
        w = w + move


def test_one_sweep_of_the_principal_axes_is_enough_but_not_of_the_coordinates():
    surface, _ = bowl(4)
    assert af.minimize(surface, method="principal-axes").iterations == 4
    result = af.minimize(surface, method="coordinate", history=True)
    assert result.iterations > 12
    assert (np.count_nonzero(np.diff(result.path[:12], axis=0), axis=1) == 1).all()
    assert (np.diff(result.history[:12]) < 0).all()


def test_plain_newton_runs_away_where_the_guarded_forms_do_not():
    plain = af.minimize("sqrt(1 + w^2)", 1.5, method="newton", step=1, history=True, strict=False)
    assert_allclose(plain.path[:3, 0], [1.5, -(1.5**3), 1.5**9])
    assert not plain.converged
    for method in ("newton", "damped-newton"):
        assert af.minimize("sqrt(1 + w^2)", 1.5, method=method).x == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("gradient", [None, "differences"])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_solves_a_curved_valley_a_saddle_and_a_box(method, gradient):
    def solve(*args, **settings):
        return af.minimize(*args, method=method, gradient=gradient, **settings)

    valley = "5*(y - x^2)^2 + (1 - x)^2"
    assert_allclose(solve(valley, [-1.2, 1]).x, 1, atol=1e-7)
    assert solve("x^2 + y^4 - y^2", [1, 0]).value == pytest.approx(-0.25)
    assert_allclose(solve(valley, [0, 1], bounds=[(-1, 0.5), None]).x, [0.5, 0.25], atol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_the_same_answer_in_other_units(method):
    formula = "1e-20*((x/1e-9 - 2)^2 + (y/1e6 - x/1e-9)^2 + 1)"
    assert_allclose(af.minimize(formula, [1e-9, 1e6], method=method).x, [2e-9, 2e6], rtol=1e-7)


@pytest.mark.parametrize(
    "settings",
    [{}, {"nudge": 0.5}, {"method": "steepest", "step": 0.5, "nudge": 0.5}, {"method": "newton"}],
)
def test_a_measured_gradient_finds_the_wiener_weights(settings):
    rng = np.random.default_rng(0)
    best, calls = np.array([1.0, -2.0]), []

    def squared_error(w):
        calls.append(1)
        x = rng.standard_normal(2)
        return (x @ (best - w) + 0.3 * rng.standard_normal()) ** 2

    result = af.minimize(squared_error, [0, 0], averages=200, **settings)
    assert_allclose(result.x, best, atol=0.1)
    assert (result.derivatives, result.evaluations) == ("measured", len(calls))


def test_a_noisy_cost_under_a_constraint():
    rng = np.random.default_rng(0)
    result = af.minimize(
        lambda x: x @ x + 0.05 * rng.standard_normal(), [3, 0], eq=lambda x: sum(x) - 2, averages=50
    )
    assert_allclose(result.x, 1, atol=0.05)
