"""Fits with missing starts. The truth is NIST's, or the optimum next to the true parameters."""

import json
import math
import re

import numpy as np
import pytest
from scipy.special import voigt_profile

import adaptfit as af
from adaptfit.core.errors import Interrupted
from tests.fitting.laboratory import PROBLEMS, make_case

PEAK = "a*exp(-(x-m)^2/(2*s^2))"
TWO_PEAKS = PEAK + " + b*exp(-(x-n)^2/(2*r^2))"
X = np.linspace(0, 20, 200)
# Each formula has to be compiled, so the benchmark runs the rest.
SAMPLE = [name for name in list(PROBLEMS)[1::3] if name != "peaks: eight"]


def noisy(curve, level=0.01):
    return curve + level * np.random.default_rng(0).normal(size=len(curve))


def bump(centre, width=1.0, x=X):
    return np.exp(-0.5 * ((x - centre) / width) ** 2)


def assert_optimal(case, **options):
    shared = {"sigma": case.sigma, "bounds": options.pop("bounds", None)}
    optimum = af.fit(case.formula, case.columns, case.y, case.truth, **shared)
    found = af.fit(case.formula, case.columns, case.y, **shared, **options)
    assert found.rss <= optimum.rss * (1 + 1e-6)


@pytest.mark.parametrize("index", range(27))
def test_nist_from_formula_and_data_alone(data, index):
    problem = json.loads((data / "nist" / "problems.json").read_text())[index]
    y = np.log(problem["y"]) if problem.get("log_y") else problem["y"]
    result = af.fit(problem["formula"], {name: problem[name] for name in problem["variables"]}, y)
    assert result.rss == pytest.approx(problem["certified_rss"], rel=1e-8, abs=1e-24)


@pytest.mark.parametrize("name", SAMPLE)
def test_laboratory_problems_in_any_units(name):
    for seed in (0, 1):
        assert_optimal(make_case(name, seed))


@pytest.mark.parametrize("name", SAMPLE[::3])
def test_partial_starts_bounds_and_many_rows(name):
    case = make_case(name, 2)
    assert_optimal(case, start={key: 1.05 * case.truth[key] for key in list(case.truth)[1::2]})
    assert_optimal(case, bounds={key: (0, None) for key, value in case.truth.items() if value > 0})
    assert_optimal(make_case(name, 3, more=50))


def test_the_answer_depends_on_neither_the_call_nor_the_order_of_rows():
    y = noisy(bump(8) + 2 * bump(11, 1.5))
    first, again = (af.fit(TWO_PEAKS, X, y).params for _ in range(2))
    assert first == again
    assert af.fit(TWO_PEAKS, X[::-1], y[::-1]).params == pytest.approx(first, rel=1e-8)


def test_peaks_come_in_order_with_positive_widths():
    result = af.fit(TWO_PEAKS, X, noisy(2 * bump(11, 1.5) + bump(8)))
    truth = {"a": 1, "m": 8, "s": 1, "b": 2, "n": 11, "r": 1.5}
    assert result.params == pytest.approx(truth, abs=0.03)
    assert not result.alternatives
    assert "in another order" in str(result)


def test_a_given_start_decides_which_term_is_which():
    result = af.fit(TWO_PEAKS, X, noisy(2 * bump(11, 1.5) + bump(8)), start={"m": 11.5})
    assert (result.params["m"], result.params["n"]) == pytest.approx((11, 8), abs=0.03)


def test_a_given_start_picks_the_lesser_peak():
    result = af.fit(PEAK, X, noisy(bump(5) + 2 * bump(15)), start={"m": 5.3})
    assert result.params["m"] == pytest.approx(5, abs=0.02)
    assert "fit better with" in str(result)


def test_a_poor_start_is_overruled():
    result = af.fit("a*sin(w*x + p)", X, noisy(np.sin(5 * X + 1)), start={"w": 4})
    assert result.params == pytest.approx({"a": 1, "w": 5, "p": 1}, abs=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_a_sine_has_no_alias_and_a_small_phase(seed):
    rng = np.random.default_rng(seed)
    truth = {"a": 2, "w": rng.uniform(0.5, 30), "p": rng.uniform(-3, 3)}
    result = af.fit("a*sin(w*x + p)", X, noisy(2 * np.sin(truth["w"] * X + truth["p"])))
    assert result.params == pytest.approx(truth, abs=0.01)
    assert not result.alternatives


def test_bounds_may_ask_for_an_alias():
    x = np.arange(100.0)
    result = af.fit("a*sin(w*x + p)", x, noisy(np.sin(20 * x + 1)), bounds={"w": (19, 21.5)})
    assert result.params["w"] == pytest.approx(20, abs=1e-3)


def test_exchanged_rates_are_reported():
    y = noisy(6 * (np.exp(-0.2 * X) - np.exp(-1.2 * X)))
    result = af.fit("D*a/(a-k)*(exp(-k*x) - exp(-a*x))", X, y)
    rates = sorted((each["a"], each["k"]) for each in [result.params, *result.alternatives])
    np.testing.assert_allclose(rates, [(0.2, 1.2), (1.2, 0.2)], rtol=0.02)
    assert "A different solution fits equally well" in str(result)


def test_either_of_two_equal_peaks_is_reported():
    result = af.fit(PEAK, X, noisy(bump(5) + bump(15)))
    centres = sorted(each["m"] for each in [result.params, *result.alternatives])
    assert centres == pytest.approx([5, 15], abs=0.02)


def test_a_narrow_peak_in_many_rows():
    x = np.linspace(0, 1000, 300_000)
    result = af.fit(PEAK + " + c", x, noisy(3 + bump(613.2, 0.02, x), 0.05))
    assert result.params["m"] == pytest.approx(613.2, abs=0.005)


def test_thousands_of_cycles_below_the_noise():
    x = np.linspace(0, 100, 30_000)
    result = af.fit("a*sin(w*x + p)", x, noisy(np.sin(331.3 * x + 1), 8))
    assert result.params["w"] == pytest.approx(331.3, abs=0.01)


def test_the_place_of_a_jump_in_many_rows():
    x = np.linspace(0, 10, 20_001)
    result = af.fit("where(x < t, a, b)", x, noisy(x > 3.33325, 0.05), strict=False)
    assert 3.333 < result.params["t"] <= 3.3335


def test_outliers_do_not_capture_a_robust_fit():
    rng = np.random.default_rng(1)
    y = noisy(bump(5), 0.02) + (rng.random(200) < 0.1) * rng.uniform(0, 30, 200)
    result = af.fit(PEAK + " + c", X, y, loss="cauchy")
    assert result.params == pytest.approx({"a": 1, "m": 5, "s": 1, "c": 0}, abs=0.04)


def test_sparse_counts():
    counts = np.random.default_rng(2).poisson(9 * bump(5, 0.5) + 0.05)
    truth = {"a": 9, "m": 5, "s": 0.5, "c": 0.05}
    found, optimum = (af.fit(PEAK + " + c", X, counts, s, loss="poisson") for s in (None, truth))
    assert found.params == pytest.approx(optimum.params, rel=1e-6)


def test_a_function_that_raises_on_wild_values():
    def decay(x, a, tau, c):
        return np.array([a * math.exp(-value / tau) + c for value in x])

    x = np.linspace(0, 5e-9, 30)
    result = af.fit(decay, x, decay(x, 2e-12, 1.5e-9, 1e-13))
    assert result.params == pytest.approx({"a": 2e-12, "tau": 1.5e-9, "c": 1e-13}, rel=1e-6, abs=0)


def test_a_function_that_cannot_be_traced():
    def lines(x, a, m, b, n, width):
        return a * voigt_profile(x - m, width, 0.3) + b * voigt_profile(x - n, width, 0.3)

    found = af.fit(lines, X, noisy(lines(X, 3, 8, 2, 10, 0.6), 0.005)).params
    assert sorted([found["m"], found["n"]]) == pytest.approx([8, 10], abs=0.02)


def test_a_function_that_needs_all_its_rows():
    def smeared(x, a, tau):
        return a * np.convolve(np.exp(-x / tau), np.ones(100) / 100)[: len(x)]

    x = np.linspace(0, 1, 1000)
    assert af.fit(smeared, x, smeared(x, 7, 0.2)).params == pytest.approx({"a": 7, "tau": 0.2})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("x", "y"), [(X, 0 * X), (X, 0 * X + 3), (0 * X + 1, noisy(0 * X))])
def test_featureless_data_determines_no_shape(x, y):
    result = af.fit(PEAK + " + c", x, y, strict=False)
    assert result.undetermined or not result.converged
    assert result.rss <= np.sum((y - y.mean()) ** 2) * (1 + 1e-9) + 1e-20


def test_ctrl_c_leaves_the_best_point():
    calls = []

    def decay(x, a, tau):
        calls.append(None)
        if len(calls) == 1500:
            raise KeyboardInterrupt
        return a * np.exp(-x / float(tau))

    with pytest.raises(Interrupted) as caught:
        af.fit(decay, X, 2 * np.exp(-X / 3))
    assert caught.value.result.params == pytest.approx({"a": 2, "tau": 3})


@pytest.mark.parametrize("origin", [2.46e6, 1.7e9])
@pytest.mark.parametrize("formula", ["a*exp(-x/b) + c", "a + b*x + c*x^2"])
def test_what_floats_cannot_hold_is_not_called_fitted(formula, origin):
    t = np.linspace(0, 8, 40)
    y = 3 - 2.5 * np.exp(-t / 2) + np.random.default_rng(0).normal(0, 0.05, 40)
    with pytest.raises(af.ConvergenceError, match=rf"try \(x - {origin:.0f}\) in its place"):
        af.fit(formula, origin + t, y)
    assert not af.fit_many(formula, origin + t, [y, 2 * y]).converged.any()
    shifted = af.fit(re.sub(r"\bx\b", f"(x - {origin})", formula), origin + t, y)
    assert shifted.rss == pytest.approx(af.fit(formula, t, y).rss, rel=1e-4)


def test_a_product_stays_undetermined_at_any_origin():
    x = 1e6 + np.arange(20)
    y = x + np.random.default_rng(0).normal(0, 0.05, 20)
    assert af.fit("a*b*x + c", x, y).undetermined == ["a", "b"]
