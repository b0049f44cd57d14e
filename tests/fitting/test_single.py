import json
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, special, stats

import adaptfit as af
from adaptfit.core.errors import Interrupted

DECAY = "a*exp(-x/tau) + c"
START = {"a": 2, "tau": 1, "c": 0}
X = np.linspace(0, 8, 40)
NOISE = np.random.default_rng(0).normal(0, 0.05, 40)
Y = 3 * np.exp(-X / 2) + 0.5 + NOISE


def decay(x, a, tau, c):
    return a * np.exp(-x / tau) + c


def opaque(function):
    """The same model, in a form that cannot be traced."""
    return lambda x, *params: function(x, *map(float, params))


def vector(mapping):
    return np.array(list(mapping.values()))


def peer(*args, **options):
    return optimize.curve_fit(*args, xtol=1e-15, ftol=1e-15, gtol=1e-15, **options)


def digits(found, certified):
    return min(11, -math.log10(np.abs(found / certified - 1).max() + 1e-99))


def nist_runs(data):
    for problem in json.loads((data / "nist" / "problems.json").read_text()):
        y = np.log(problem["y"]) if problem["log_y"] else np.array(problem["y"])
        columns = {name: np.array(problem[name]) for name in problem["variables"]}
        for start in (problem["start1"], problem["start2"]):
            yield problem, columns, y, np.array(start)


@pytest.mark.parametrize(("y_unit", "unit"), [(1, 1), (1e-12, 1e9), (1e15, 1e-11)])
def test_nist_in_any_units(data, y_unit, unit):
    scores = []
    for problem, columns, y, start in nist_runs(data):
        formula = problem["formula"]
        for k in range(1, len(start) + 1):
            formula = formula.replace(f"b{k}", f"(b{k}/{unit + 0.0 if unit != 1 else 1})")
        result = af.fit(f"{y_unit}*({formula})", columns, y * y_unit, start * unit)
        scores.append(digits(vector(result.params) / unit, problem["certified"]))
        assert not result.restarted
        if problem["name"] != "Lanczos1":
            assert digits(vector(result.stderr) / unit, problem["certified_sd"]) >= 4
            assert result.rss == pytest.approx(
                problem["certified_rss"] * y_unit**2, rel=1e-8, abs=0
            )
    assert min(scores) >= 6
    assert np.mean(scores) >= 9.5


def test_nist_by_differences(data):
    for problem, columns, y, start in nist_runs(data):

        def model(table, *params, problem=problem):
            names = {f"b{k}": float(value) for k, value in enumerate(params, 1)}
            names |= {name: table[name] for name in problem["variables"]}
            return eval(problem["formula"], vars(np) | names)

        result = af.fit(model, columns, y, start)
        assert digits(vector(result.params), problem["certified"]) >= 6, problem["name"]


@pytest.mark.parametrize("model", [DECAY, decay, opaque(decay)])
@pytest.mark.parametrize("absolute", [False, True])
def test_agrees_with_curve_fit(model, absolute):
    options = {"sigma": 0.05 + 0.01 * X, "absolute_sigma": absolute}
    result = af.fit(model, X, Y, START, **options)
    params, covariance = peer(decay, X, Y, [2, 1, 0], **options)
    np.testing.assert_allclose(vector(result.params), params, rtol=1e-7)
    np.testing.assert_allclose(result.covariance, covariance, rtol=1e-5)
    assert result.reduced_chi2 == pytest.approx(
        np.sum((result.residuals / options["sigma"]) ** 2) / 37
    )
    assert ("absolute" if absolute else "relative") in str(result)


@pytest.mark.parametrize("method", ["more", "marquardt", "levenberg", "gauss-newton"])
def test_methods(method):
    result = af.fit(DECAY, X, Y, START, method=method, history=True)
    assert vector(result.params) == pytest.approx(peer(decay, X, Y, [2, 1, 0])[0])
    assert len(result.history) == len(result.path) == result.iterations + 1
    assert (np.diff(result.history) < 1e-12).all()


def test_gauss_newton_fails_on_large_residuals_where_damping_does_not():
    model, x, y = "where(x, -2*w^2 + w, w)", [0, 1], [-1, 1]
    assert af.fit(model, x, y, {"w": 0.1}).params["w"] == pytest.approx(0, abs=1e-8)
    result = af.fit(
        model,
        x,
        y,
        {"w": 1e-4},
        method="gauss-newton",
        max_iterations=2,
        history=True,
        strict=False,
    )
    assert result.path[:, 0] == pytest.approx([1e-4, -2e-4, 4e-4], rel=1e-2)
    assert not result.converged


def test_degree_ten_polynomial_keeps_seven_digits():
    from fractions import Fraction

    x = np.linspace(-8.8, -3.1, 82)
    y = 0.85 + 0.05 * np.tanh(x + 6.3) + np.random.default_rng(1).normal(0, 0.003, 82)
    rows = np.array(
        [[Fraction(u) ** k for k in range(11)] + [Fraction(v)] for u, v in zip(x, y, strict=True)]
    )
    system = rows[:, :11].T @ rows
    for j in range(11):
        system[j] /= system[j, j]
        system -= np.outer(system[:, j] * (np.arange(11) != j), system[j])
    result = af.fit("+".join(f"b{k}*x^{k}" for k in range(11)), x, y, np.ones(11))
    assert digits(vector(result.params), system[:, -1].astype(float)) >= 7
    assert not result.undetermined


@pytest.mark.parametrize("traced", [True, False])
class TestWhatGoesWrongElsewhere:
    def fit(self, traced, function, x, y, start, **options):
        return af.fit(function if traced else opaque(function), x, y, start, **options)

    @pytest.mark.parametrize("start", [(1e-12, 1e-9), (1, 1)])
    def test_tiny_parameters_with_bounds(self, traced, start):
        x = np.linspace(0, 5e-9, 30)
        result = self.fit(
            traced,
            lambda x, a, tau: a * np.exp(-x / tau),
            x,
            2e-12 * np.exp(-x / 1.5e-9),
            start,
            bounds=(0, None),
        )
        np.testing.assert_allclose(vector(result.params), [2e-12, 1.5e-9], rtol=1e-9)

    def test_a_parameter_at_zero(self, traced):
        y = 5 + 0.1 * np.array([1, -1, 1, -1, 0, -1, 1, -1, 1])
        result = self.fit(traced, lambda x, a, b: a * x + b, np.linspace(-2, 2, 9), y, (1, 1))
        assert vector(result.params) == pytest.approx([0, 5], abs=1e-9)
        assert vector(result.stderr) == pytest.approx([0.0276, 0.0356], abs=5e-5)

    def test_columns_of_very_different_size(self, traced):
        x = np.linspace(1e8, 2e8, 8)
        y = 1 + 2e-16 * x**2 + 0.1 * np.array([1, -1, -1, 1, 1, -1, 1, -1])
        result = self.fit(traced, lambda x, a, b: a + b * x**2, x, y, {"a": 1, "b": 1})
        assert (result.params["a"], result.stderr["a"]) == pytest.approx((1.028, 0.105), abs=5e-4)

    def test_a_product_is_undetermined(self, traced):
        result = self.fit(traced, lambda x, a, b, c: a * b * x + c, X, Y, {"a": 1, "b": 2, "c": 0})
        line = stats.linregress(X, Y)
        assert result.converged
        assert result.undetermined == ["a", "b"]
        assert result.params["a"] * result.params["b"] == pytest.approx(line.slope)
        assert vector(result.stderr) == pytest.approx([np.inf, np.inf, line.intercept_stderr])

    def test_complex_data(self, traced):
        y = 50 / (1 + 0.7j * X) + NOISE + 1j * NOISE[::-1]
        result = self.fit(traced, lambda x, R, tau: R / (1 + 1j * x * tau), X, y, (10, 0.1))
        expected = optimize.least_squares(
            lambda p: (y - p[0] / (1 + 1j * X * p[1])).view(float), [50, 0.7]
        )
        assert vector(result.params) == pytest.approx(expected.x)
        assert result.dof == 78
        low, high = result.band(X)
        assert (low.imag <= result.predict(X).imag).all()
        assert (high.real > result.predict(X).real).all()

    def test_complex_variable(self, traced):
        z = X + 1j * Y
        assert vector(
            self.fit(
                traced, lambda z, a, b: a * z + 1j * b * z**2, z, 2 * z + 3j * z**2, (1, 1)
            ).params
        ) == pytest.approx([2, 3])

    @pytest.mark.parametrize("centre", [7, 12, 30, 500])
    def test_a_peak_started_without_slope(self, traced, centre):
        y = 4 * np.exp(-((X - 3) ** 2) / 0.5) + 1 + NOISE
        result = self.fit(
            traced,
            lambda x, a, m, w, c: a * np.exp(-((x - m) ** 2) / w) + c,
            X,
            y,
            {"a": 1, "m": centre, "w": 1, "c": 0},
        )
        assert result.params["m"] == pytest.approx(3, abs=0.02)

    def test_undefined_start(self, traced):
        x = np.arange(1.0, 7)
        result = self.fit(
            traced, lambda x, a, b: a * np.sqrt(x - b), x, 2 * np.sqrt(x - 0.5), (1, 1.5)
        )
        assert vector(result.params) == pytest.approx([2, 0.5])

    def test_a_narrow_peak_far_from_the_origin(self, traced):
        x = 1e7 + X
        y = np.exp(-((X - 4) ** 2)) + NOISE
        result = self.fit(
            traced, lambda x, a, m: a * np.exp(-((x - m) ** 2)), x, y, {"a": 1, "m": 1e7 + 3.5}
        )
        params, covariance = peer(lambda x, a, m: a * np.exp(-((x - m) ** 2)), X, y, [1, 4])
        assert vector(result.params) - [0, 1e7] == pytest.approx(params, abs=1e-6)
        assert vector(result.stderr) == pytest.approx(np.sqrt(np.diag(covariance)), rel=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint8])
@pytest.mark.parametrize("wrap", [dict, pd.DataFrame, pl.DataFrame])
def test_narrow_types_and_tables(dtype, wrap):
    t, y = np.arange(0, 200, 5), np.rint(60 * Y)
    expected = af.fit("a + b*x^5", t.astype(float), y, (1, 1))
    table = wrap({"T (s)": t.astype(dtype), "y": y.astype(dtype), "note": ["text"] * 40})
    assert af.fit("y = a + b*t^5", table, start=(1, 1)).params == expected.params
    assert af.fit(lambda t, a, b: a + b * t**5, table, table["y"], (1, 1)).params == expected.params


def test_ways_to_pass_several_variables():
    u = np.cos(X)
    y = 2 * X - 3 * u
    for model, x in [
        ("a*x1 + b*x2", (X, u)),
        (lambda x, a, b: a * x[0] + b * x[1], np.array([X, u])),
        (lambda x, a, b: a * x[:, 0] + b * x[:, 1], np.c_[X, u]),
        (lambda x, a, b: x @ [a, b], np.c_[X, u]),
        (lambda d, a, b: a * d["t"] + b * d.u, pd.DataFrame({"t": X, "u": u, "other": np.nan})),
        (lambda x, a, b: a * x["x"] + b * x["y"], {"x": X, "y": u}),
        (lambda t, u, a=1, b=1: a * t + b * u, {"t": X, "u": u}),
    ]:
        result = af.fit(model, x, y, (1, 1))
        assert result.params == pytest.approx({"a": 2, "b": -3})
        assert result.predict(x) == pytest.approx(y)


def test_a_trace_that_differs_from_the_function_is_not_used():
    result = af.fit(lambda x, a: a * (x - np.sum(np.asarray(x)) / 40), X, 2 * (X - 4), [1])
    assert result.params["a"] == pytest.approx(2)


def test_a_start_on_the_lesser_of_two_peaks_is_respected():
    y = 5 * np.exp(-((X - 2) ** 2) / 0.3) + np.exp(-((X - 6) ** 2) / 0.3) + NOISE
    result = af.fit("a*exp(-(x - m)^2/w)", X, y, {"a": 1, "m": 6.1, "w": 0.3})
    assert result.params["m"] == pytest.approx(6, abs=0.05)


def test_the_place_of_a_jump():
    result = af.fit("where(x < t, a, b)", X, (X > 5) + NOISE, {"t": 2, "a": 0, "b": 1})
    assert X[X < 5].max() < result.params["t"] <= X[X > 5].min()
    assert result.undetermined == ["t"]


@pytest.mark.parametrize("start", [(0, 0, 0), (1e-30, 1, 0), (1e30, 1e10, -1e20)])
def test_absurd_starts(start):
    assert af.fit(DECAY, X, Y, start).params == pytest.approx(af.fit(DECAY, X, Y, START).params)


def test_optima_at_which_the_slopes_are_singular():
    steps = np.arange(1.0, 11)
    jennrich = af.fit("exp(x*a) + exp(x*b)", steps, 2 + 2 * steps, (0.3, 0.4))
    assert jennrich.rss == pytest.approx(124.362, abs=5e-4)
    for model in ("a^2*x + c", "sqrt(a)*x + c"):
        result = af.fit(model, X, Y, (1, 1), bounds={"a": (0, None)} if "sqrt" in model else None)
        assert result.rss == pytest.approx(40 * Y.var())


def test_a_runaway_is_no_answer():
    with pytest.raises(af.ConvergenceError):
        af.fit("1/log(a) + 0*x", X, 0 * X - 1, [2], bounds=(1.5, None))


def test_a_fixed_parameter_may_have_an_infinite_slope():
    assert af.fit("a*sqrt(x - b)", X, 2 * X**0.5, {"a": 1}, fixed={"b": 0}).params[
        "a"
    ] == pytest.approx(2)


@pytest.mark.parametrize("seed", range(8))
def test_counts_whose_likeliest_model_touches_zero(seed):
    counts = np.random.default_rng(seed).poisson(8 * np.exp(-X))
    result = af.fit(DECAY, X, counts, (5, 1, 0.1), loss="poisson")

    def deviance(params):
        a, tau, last = params
        mean = decay(X, a, tau, last - a * np.exp(-8 / tau)).clip(1e-300)
        return 2 * np.sum(special.xlogy(counts, counts / mean) - counts + mean)

    best = optimize.minimize(deviance, (8, 1, 0.01), bounds=[(0, None)] * 3, tol=1e-13)
    assert vector(result.params)[:2] == pytest.approx(best.x[:2], rel=1e-3)
    assert result.status == "converged"


@pytest.mark.parametrize("rate", [-0.3, -0.2, 0.17, 0.3])
@pytest.mark.parametrize("known", [True, False])
def test_growth_over_calendar_years(rate, known):
    years = np.arange(1981.0, 2021)
    y = np.exp(rate * (years - 2000)) * (1 + NOISE / 10)
    start = {"a": np.exp(-2000 * rate), "r": rate} if known else None
    centred = af.fit("a*exp(r*(x - 2000))", years, y, (1, rate))
    result, many = (
        af.fit("a*exp(r*x)", years, y, start),
        af.fit_many("a*exp(r*x)", years, [y], start),
    )
    for found in (result, many):
        assert found.params["r"] == pytest.approx(centred.params["r"])
        assert found.stderr["r"] == pytest.approx(centred.stderr["r"], rel=1e-4)
    assert result.band()[1] == pytest.approx(centred.band()[1])
    assert "strongly correlated" in str(result)


def test_poisson_counts():
    x, counts = np.arange(8), np.array([20, 11, 8, 4, 2, 2, 0, 1])
    with pytest.raises(ValueError, match=r"sigma\[6\].*poisson"):
        af.fit("a*exp(-b*x)", x, counts, sigma=np.sqrt(counts))
    result = af.fit("a*exp(-b*x)", x, counts, (1, 1), loss="poisson")
    assert vector(result.params) == pytest.approx([19.8336, 0.52234], rel=1e-5)
    mean = result.predict(x)
    slopes = np.array([mean / result.params["a"], -x * mean])
    assert result.covariance == pytest.approx(np.linalg.inv(slopes / mean @ slopes.T))


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy", "tukey"])
def test_robust_losses(loss):
    y = Y.copy()
    y[[5, 17, 30]] += [4, -30, 9]
    result, clean = af.fit(DECAY, X, y, START, loss=loss), af.fit(DECAY, X, Y, START)
    assert (np.abs(vector(result.params) - vector(clean.params)) < 1.5 * vector(clean.stderr)).all()
    assert vector(result.stderr) == pytest.approx(vector(clean.stderr), rel=0.6)
    small = af.fit(DECAY, X, y * 1e-9, {"a": 2e-9, "tau": 1, "c": 0}, loss=loss)
    assert small.params["tau"] == pytest.approx(result.params["tau"], rel=1e-4)
    if loss != "tukey":
        given = af.fit(DECAY, X, y, START, loss=loss, loss_scale=0.1)
        expected, _ = peer(decay, X, y, [3, 2, 0.5], method="trf", loss=loss, f_scale=0.1)
        assert vector(given.params) == pytest.approx(expected, rel=1e-6)


def test_ridge():
    design = np.c_[np.ones(40), X, X**2]
    expected = np.linalg.solve(design.T @ design + np.diag([0, 5, 5]), design.T @ Y)
    result = af.fit("a + b*x + c*x^2", X, Y, (0, 0, 0), ridge={"b": 5, "c": 5})
    assert vector(result.params) == pytest.approx(expected)
    assert result.cost - result.rss == pytest.approx(5 * expected[1:] @ expected[1:])
    assert 37 < result.dof < 38


@pytest.mark.parametrize("seed", range(30))
def test_bounds_agree_with_bounded_linear_least_squares(seed):
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(30, 6)) + 3 * rng.normal(size=(30, 1))
    y, low, high = design @ rng.normal(size=6), -rng.random(6), rng.random(6)
    bounds = {f"b{k + 1}": (low[k], high[k]) for k in range(6)}
    result = af.fit("+".join(f"b{k}*x{k}" for k in range(1, 7)), design, y, low, bounds=bounds)
    expected = optimize.lsq_linear(design, y, (low, high), method="bvls", tol=1e-14)
    assert vector(result.params) == pytest.approx(expected.x, abs=1e-9)
    assert len(result.at_bound) == np.count_nonzero(expected.active_mask)


def test_fixed_parameters():
    result = af.fit(DECAY, X, Y, {"a": 2, "tau": 1}, fixed={"c": 0.5})
    params, covariance = peer(lambda x, a, tau: decay(x, a, tau, 0.5), X, Y)
    assert vector(result.params) == pytest.approx([*params, 0.5])
    assert vector(result.stderr) == pytest.approx([*np.sqrt(np.diag(covariance)), 0], rel=1e-5)
    assert (result.fixed, result.dof, result.at_bound) == (["c"], 38, [])


def test_a_breakpoint_is_found_also_where_it_lies_on_a_point():
    on_a_point = 0
    for seed in range(25):
        y = 1 + np.maximum(X - 4, 0) + np.random.default_rng(seed).normal(0, 0.3, 40)
        result = af.fit("a + b*max(x - k, 0)", X, y, {"a": 0, "b": 2, "k": 3.5})
        knot = result.params["k"]
        on_a_point += np.abs(X - knot).min() < 1e-6
        for other in (knot - 1e-3, knot + 1e-3):
            assert np.polyfit(np.maximum(X - other, 0), y, 1, full=True)[1][0] > result.rss
    assert on_a_point


def test_profile_intervals_and_bands():
    line, t = af.fit("a + b*x", X, Y, (0, 0)), stats.t.ppf(0.95, 38)
    assert vector(line.confidence_intervals(0.9, profile=True)) == pytest.approx(
        vector(line.confidence_intervals(0.9))
    )
    variance = line.rss / 38 * (1 + 1 / 40 + (9 - X.mean()) ** 2 / (40 * X.var()))
    assert line.band(9, 0.9, kind="prediction")[1] == pytest.approx(
        line.predict(9) + t * variance**0.5
    )
    result = af.fit(DECAY, X, Y, START)
    for end in result.confidence_intervals(profile=True)["tau"]:
        rss = np.polyfit(np.exp(-X / end), Y, 1, full=True)[1][0]
        assert rss == pytest.approx(result.rss * (1 + stats.f.ppf(0.95, 1, 37) / 37))
    weak = af.fit("v*x/(k + x)", X, X * (1 - X / 300) + 4 * NOISE, {"v": 100, "k": 100})
    assert weak.confidence_intervals(0.999, profile=True)["k"][1] == np.inf


def test_missing_values():
    y = Y.copy()
    y[[3, 9]] = np.nan
    with pytest.raises(ValueError, match=r"y\[3\] is nan.*skip"):
        af.fit(DECAY, X, y, START)
    result = af.fit(DECAY, X, y, START, missing="skip")
    assert (result.dropped, result.points) == (2, 38)
    assert result.params == af.fit(DECAY, X[y == y], y[y == y], START).params


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"x": X[:2], "y": Y[:2]}, "2 points cannot determine 3"),
        ({"x": X[:5]}, r"shaped \(5,\)"),
        ({"x": [], "y": []}, "0 points"),
        ({"model": "a*t", "start": None}, "uses no column"),
        ({"model": "2*x", "start": None}, "no parameter"),
        ({"model": "a*1j*x", "start": None}, "y is real"),
        ({"model": "a*log(x)", "start": [1]}, r"index 0 \(x = 0\)"),
        ({"y": Y * 1e-170}, "rescale"),
        ({"start": {"tua": 1}}, "'tua', but the parameters"),
        ({"start": {"a": "big"}}, "real number"),
        ({"bounds": {"a": (3, 4)}}, "a starts at 2"),
        ({"bounds": {"a": (3, 1)}}, "low ≤ high"),
        ({"bounds": ([0, 0, 0], [9, 9, 9])}, "map names"),
        ({"fixed": ["c"], "start": None}, "no value"),
        ({"loss": "poisson", "y": -Y}, r"y\[0\]"),
        ({"y": np.where(X > 1, np.inf, Y), "missing": "skip"}, r"y\[5\] is inf"),
    ],
)
def test_refusals(changes, reason):
    with pytest.raises(ValueError, match=reason):
        af.fit(**{"model": DECAY, "x": X, "y": Y, "start": START} | changes)


def test_failure_carries_the_best_point():
    with pytest.raises(af.ConvergenceError, match="2 iterations") as caught:
        af.fit(DECAY, X, Y, START, max_iterations=2)
    assert caught.value.result.rss < np.sum((Y - decay(X, **START)) ** 2)
    assert "NOT CONVERGED" in str(caught.value.result)


def test_callback_and_ctrl_c():
    stopped = af.fit(DECAY, X, Y, START, callback=lambda params, cost: True)
    assert (stopped.iterations, stopped.converged, stopped.status) == (1, False, "stopped")

    def interrupt(params, cost):
        raise KeyboardInterrupt

    with pytest.raises(Interrupted) as caught:
        af.fit(DECAY, X, Y, START, callback=interrupt)
    assert caught.value.result.params == stopped.params


def test_results_print_and_survive_storage(tmp_path):
    result = af.fit(decay, X, Y, START)
    assert f"{result.params['tau']:.3f}  {result.stderr['tau']:.3f}" in str(result)
    result.save(tmp_path / "decay.fit")
    for copy in (af.load(tmp_path / "decay.fit"), pickle.loads(pickle.dumps(result))):
        assert str(copy) == str(result)
        assert copy.predict([1, 2]) == pytest.approx(decay(np.array([1, 2]), **result.params))
        assert copy.band(X)[0] == pytest.approx(result.band(X)[0])


def test_a_large_offset_does_not_pass_a_poor_fit_as_exact():
    result = af.fit(DECAY, X, Y + 1e12, START)
    assert result.params["tau"] == pytest.approx(af.fit(DECAY, X, Y).params["tau"], rel=1e-3)


@pytest.mark.parametrize("level", [65535, 3.3, 1e-7])
def test_constant_data_determines_no_shape(level):
    result = af.fit("b + (t - b)/(1 + (k/x)^h)", X, np.full(40, level), (0, 1, 1, 1))
    assert {"k", "h"} <= set(result.undetermined)


def test_a_false_trace_is_noticed_from_a_start_of_zero():
    result = af.fit(lambda x, a, b: a * (x - np.asarray(x).mean()) + b, X, Y, (0, 0))
    assert result.params["a"] == pytest.approx(np.polyfit(X, Y, 1)[0])


def test_a_step_outside_the_domain_of_math_is_taken_back():
    def model(x, a, square, c):
        return [a * math.exp(-t / math.sqrt(square)) + c for t in x]

    assert af.fit(model, X, Y, (1, 400, 0)).rss == pytest.approx(af.fit(DECAY, X, Y).rss)
    with pytest.raises(ValueError, match="broadcast"):
        af.fit(lambda x, a: a * x + np.ones(3), X, Y, [1])


@pytest.mark.parametrize("centre", [1.2, 6.9])
def test_a_broad_dip_is_not_taken_for_a_peak_near_the_edge(centre):
    y = 60 * np.exp(-(((X - centre) / 0.55) ** 2) / 2) + NOISE
    result = af.fit("a*exp(-((x - m)/w)**2/2) + c", X, y, (1, 4, 0.5, 1))
    assert vector(result.params) == pytest.approx([60, centre, 0.55, 0], abs=0.1)


@pytest.mark.parametrize("loss", ["cauchy", "tukey"])
def test_a_spike_at_the_steep_end_is_an_outlier(loss):
    y = 2 * np.exp(-X / 0.8) + NOISE
    y[0] = 7
    single, many = (f(DECAY, X, y, START, loss=loss) for f in (af.fit, af.fit_many))
    assert single.params["tau"] == pytest.approx(0.8, abs=0.1)
    assert many.params["tau"] == pytest.approx(single.params["tau"], abs=1e-3)
