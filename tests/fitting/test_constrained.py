import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls

import adaptfit as af

X = np.linspace(0, 5, 60)
NOISE = np.random.default_rng(0).standard_normal(len(X))
DECAYS = "a*exp(-x/s) + b*exp(-x/t)"
Y = 0.3 * np.exp(-X / 0.4) + 0.72 * np.exp(-X / 3) + 0.003 * NOISE


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
@pytest.mark.parametrize("loss", ["squares", "huber"])
def test_an_equality_gives_the_fit_and_errors_of_the_substituted_model(unit, loss):
    settings = {"loss": loss, "loss_scale": 0.003 * unit if loss == "huber" else None}
    start = {"a": 0.5 * unit, "s": 0.5, "t": 2}
    plain = af.fit(f"a*exp(-x/s) + ({unit} - a)*exp(-x/t)", X, Y * unit, start, **settings)
    tied = af.fit(DECAYS, X, Y * unit, start | {"b": unit}, eq=f"a + b = {unit}", **settings)
    for name, value in plain.params.items():
        assert tied.params[name] == pytest.approx(value, rel=1e-6)
        assert tied.stderr[name] == pytest.approx(plain.stderr[name], rel=1e-5)
    assert tied.stderr["b"] == pytest.approx(tied.stderr["a"])
    assert tied.dof == plain.dof
    assert_allclose(tied.band(), plain.band(), rtol=1e-6)
    assert tied.kkt_residual < 1e-8
    assert "a + b" in str(tied)


def test_the_multiplier_is_the_price_of_the_constraint():
    costs = [af.fit(DECAYS, X, Y, eq=f"a + b = {total}") for total in (0.999, 1, 1.001)]
    price = (costs[2].cost - costs[0].cost) / 0.002
    assert costs[1].multipliers["eq"][0] == pytest.approx(-price, rel=1e-3)


@pytest.mark.parametrize(("order", "fast"), [("s <= t", "s"), ("t <= s", "t")])
def test_an_ordering_picks_the_labelling(order, fast):
    result = af.fit(DECAYS, X, Y, ineq=order)
    assert result.params[fast] == pytest.approx(0.4, rel=0.05)
    assert result.rss == pytest.approx(af.fit(DECAYS, X, Y).rss)
    assert result.active == []


def test_inequalities_agree_with_nonnegative_least_squares():
    y = 1 - X + 0.1 * X**2 + 0.1 * NOISE
    result = af.fit(
        lambda x, a, b, c: a + b * x + c * np.cos(x), X, y, ineq=lambda a, b, c: [a, b, c]
    )
    expected = nnls(np.column_stack([X**0, X, np.cos(X)]), y)[0]
    assert_allclose(list(result.params.values()), expected, atol=1e-9)
    assert result.active == [f"ineq[0][{row}]" for row in np.flatnonzero(expected == 0)]


@pytest.mark.parametrize("degree", [3, 7, 10])
def test_a_polynomial_through_a_given_point(degree):
    y = np.sin(X) + 0.01 * NOISE
    formula = " + ".join(f"c{k}*x^{k}" for k in range(degree + 1))
    result = af.fit(formula, X, y, eq=" + ".join(f"c{k}" for k in range(degree + 1)) + " = 1")
    basis = np.polynomial.chebyshev.chebvander(X / 2.5 - 1, degree - 1) * (X - 1)[:, None]
    assert_allclose(result.predict(), 1 + basis @ np.linalg.lstsq(basis, y - 1)[0], atol=1e-6)


def test_an_equality_determines_what_the_data_cannot():
    result = af.fit("a*b*x", X, 6 * X + 0.01 * NOISE, {"a": 1, "b": 1}, eq="a = b + 1")
    assert result.params == pytest.approx({"a": 3, "b": 2}, rel=1e-3)
    assert result.undetermined == []
    loose = af.fit("a*b*x + c + d", X, 6 * X + 2, eq="c = d")
    assert loose.undetermined == ["a", "b"]


def test_with_fixed_parameters_bounds_and_counts():
    counts = np.random.default_rng(1).poisson(50 * np.exp(-X) + 3)
    settings = {"loss": "poisson", "fixed": {"k": 1}, "bounds": {"c": (0, None)}}
    tied = af.fit("a*exp(-k*x) + c", X, counts, eq="a = 10*c", **settings)
    plain = af.fit("10*c*exp(-k*x) + c", X, counts, **settings)
    assert tied.params["c"] == pytest.approx(plain.params["c"], rel=1e-7)
    assert tied.stderr["c"] == pytest.approx(plain.stderr["c"], rel=1e-6)
    assert tied.stderr["k"] == 0


def test_an_untraceable_model():
    def model(x, a, b):
        return np.interp(x, [0, 5], [float(a), float(b)])

    result = af.fit(model, X, X + 0.1 * NOISE, [1, 1], eq="b - a = 4", history=True)
    assert result.params["a"] == pytest.approx(0.5 + 0.1 * NOISE.mean())
    assert result.history[-1] == pytest.approx(result.cost)


def test_failures_are_named():
    with pytest.raises(af.ConvergenceError, match="infeasible") as failure:
        af.fit("a*x + b", X, X + NOISE, ineq=["a >= 2", "a <= 1"])
    assert failure.value.result.status == "infeasible"
    with pytest.raises(ValueError, match="uses z"):
        af.fit("a*x + b", X, X, eq="z = 1")
    with pytest.raises(ValueError, match="profile"):
        af.fit("a*x + b", X, X + NOISE, eq="a = b").confidence_intervals(profile=True)


def test_the_summary_repeats_neither_an_equality_nor_a_fixed_value():
    x = np.linspace(0, 5, 40)
    y = 0.3 * np.sin(x) + 0.7 * x + 2 + np.random.default_rng(0).normal(0, 0.01, 40)
    result = af.fit("a*sin(x) + b*x + c", x, y, eq="a + b = 1", fixed={"c": 2})
    assert result.active == ["a + b = 1"]
    assert "correlated" not in str(result)
