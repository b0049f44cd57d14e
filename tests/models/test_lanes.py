"""The compiled vector functions against NumPy's and SciPy's."""

import numpy as np
import pytest

from adaptfit.core.compiler import kernel
from adaptfit.models.calculus import gradient
from adaptfit.models.formula import parse
from adaptfit.models.graph import evaluate
from adaptfit.models.lane_math import WIDTH
from adaptfit.models.lanes import as_lanes, call_at
from adaptfit.models.rows import RowCode

RNG = np.random.default_rng(0)
EDGES = [
    0,
    -0.0,
    1,
    -1,
    2,
    -3,
    0.5,
    np.inf,
    -np.inf,
    np.nan,
    709.7,
    709.9,
    -707,
    -800,
    1e-310,
    1e308,
]
WIDE = RNG.choice([-1, 1], 4000) * 10 ** RNG.uniform(-20, 20, 4000)
X = np.concatenate([EDGES, RNG.uniform(-700, 700, 4000), RNG.uniform(-2, 2, 4000), WIDE])


@kernel(cache=False)
def call(address, inputs, data, out):
    count = data.shape[1] // WIDTH
    call_at(address, (as_lanes(inputs), as_lanes(data), count, as_lanes(out), count))


def compiled(text, a, x):
    """The slope by a, and the value."""
    code = RowCode(parse(text).expression, ["a"], ["x"])
    out = np.empty((2, len(x)))
    call(code.address, np.repeat([a, *code.constants], WIDTH), x[None], out)
    return out


@pytest.mark.parametrize("name", ["exp", "log", "log1p", "sqrt", "sin", "cos", "tanh", "erfc"])
def test_functions_are_right_to_a_few_roundings(name):
    (expected,) = evaluate([parse(f"{name}(x)").expression], {"x": X})
    tolerance = 1e-13 if name == "erfc" else 8e-16
    np.testing.assert_allclose(compiled(f"{name}(x)", 0.0, X)[1], expected, tolerance, 1e-306)


@pytest.mark.parametrize("power", [0.0, 1.0, 2.0, -3.0, 0.37, -1.5])
def test_powers_keep_the_signs_and_limits_of_numpy(power):
    x = np.where(-np.inf == X, 1, X + 0.0)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled("x^a", power, x)[1], x**power, 2e-13, 1e-306)


def test_values_and_slopes_of_a_mixed_formula():
    text = "where(x < a, max(a*x, -0.3)^2, atan2(a, x)/x^1.5) + floor(x/a) + abs(a - x)/(3.3 + a)"
    root, x = parse(text).expression, RNG.uniform(-2, 2, 160)
    expected = evaluate([*gradient(root, ["a"]), root], {"a": 0.7, "x": x})
    np.testing.assert_allclose(compiled(text, 0.7, x), expected, 1e-13, 1e-15)


def test_a_quotient_under_a_step_is_exact():
    x = np.arange(160.0) * 49
    np.testing.assert_array_equal(compiled("floor(x/a) + x/a", 49.0, x)[1], 2 * x / 49)


def test_names_and_numbers_do_not_change_the_code():
    first = RowCode(parse("a*exp(-x/1.23)").expression, ["a"], ["x"])
    assert first.source == RowCode(parse("k*exp(-t/4.56)").expression, ["k"], ["t"]).source
