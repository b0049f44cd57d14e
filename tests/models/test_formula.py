import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from adaptfit.models import codegen
from adaptfit.models.calculus import gradient, linear_names
from adaptfit.models.complex_parts import split_complex
from adaptfit.models.formula import MAX_CHARACTERS, parse, split_equation
from adaptfit.models.functions import FUNCTIONS
from adaptfit.models.graph import evaluate, symbol
from adaptfit.models.tracing import trace, tracers

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)
expressions = st.recursive(
    st.sampled_from(["a", "b", "x"]),
    lambda inner: st.one_of(
        st.builds("{}{}{}".format, inner, st.sampled_from(["+", " - ", "*", "/", "**"]), inner),
        st.builds("{}({})".format, st.sampled_from(["", "-", "sin", "exp", "2.5e-1*"]), inner),
    ),
    max_leaves=8,
)


def value(text, **values):
    return evaluate([parse(text).expression], values)[0]


@seeded
@given(expressions)
def test_formulas_mean_what_python_means(text):
    values = {"a": np.float64(0.7), "b": np.float64(1.3), "x": np.float64(0.4)}
    with np.errstate(all="ignore"):
        expected = eval(text, {"sin": np.sin, "exp": np.exp}, values)
    np.testing.assert_allclose(value(text.replace("**", "^"), **values), expected, rtol=1e-9)


@seeded
@given(st.text() | st.text("ax1e.+-*/^()[],<=`j _"))
def test_any_text_parses_or_is_refused_in_one_line(text):
    try:
        formula = parse(text)
    except ValueError as error:
        formula, lines = None, str(error).splitlines()
    assert len(lines) == 1 if formula is None else all(name in text for name in formula.names)


def test_awkward_names_are_ordinary():
    assert parse("E*I + gamma/lambda - µ*`flow (l/s)` + np.exp(pi) + 0*S").names == (
        *("E", "I", "gamma", "lambda", "µ", "flow (l/s)", "S"),
    )
    assert value("exp[−x²]·2^-1", x=2.0) == pytest.approx(np.exp(-4) / 2)
    assert split_equation("log(y) = a*(x >= 1)") == ("log(y)", "a*(x >= 1)")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("a*exq(x)", "did you mean exp"),
        ("2x", r"\* is missing"),
        ("a*(x", r"'\)' is missing"),
        ("x.real", "not allowed"),
        ("open('f')", "not a known function"),
        ("atan2(x)", "2 arguments"),
        ("0 < x < 1", "do not chain"),
        ("(" * 500 + "x" + ")" * 500, "nested"),
        ("x+" * MAX_CHARACTERS, "limit"),
    ],
    ids=lambda text: text[:12],
)
def test_refusals(text, reason):
    with pytest.raises(ValueError, match=reason):
        parse(text)


def test_a_long_sum_needs_no_recursion():
    root = parse("+".join(f"a*x^{k % 7}" for k in range(2800))).expression
    assert pickle.loads(pickle.dumps(root)) is root
    assert evaluate(gradient(root, ["a"]), {"x": 1.0}) == [2800]


@pytest.mark.parametrize("name", sorted(FUNCTIONS))
def test_every_function_and_two_of_its_derivatives(name):
    count = FUNCTIONS[name][0]
    point = 1.4 if "cosh" in name else 0.4
    root = split_complex(parse(f"{name}({', '.join(['a', 'a*a', '3*a'][:count])})").expression)[0]
    truth = {"ln": np.log, "min": min, "max": max, "lgamma": special.gammaln}.get(name)
    truth = truth or getattr(np, name, None) or getattr(special, name)
    assert evaluate([root], {"a": point})[0] == pytest.approx(
        truth(*[point, point**2, 3 * point][:count]), rel=1e-14
    )
    for _ in range(2):
        below, above = (evaluate([root], {"a": point + h})[0] for h in (-1e-6, 1e-6))
        (root,) = gradient(root, ["a"])
        slope = evaluate([root], {"a": point})[0]
        assert slope == pytest.approx((above - below) / 2e-6, rel=1e-7, abs=1e-8)


@pytest.mark.parametrize(
    "text", ["x^a + a", "1/(1 + exp(1000*a - x)) + a", "where(x > 1, sqrt(x - a), 0) + a"]
)
def test_flat_parts_add_no_nan_to_a_derivative(text):
    assert evaluate(gradient(parse(text).expression, ["a"]), {"x": 0.0, "a": 2.0}) == [1]


@pytest.mark.parametrize(
    "text",
    [f"{name}(a + 2j*x)" for name in ("exp", "log", "sqrt", "sin", "cos", "tan", "abs", "conj")]
    + ["tanh(a + 1j*x) + sinh(1j*x + a)/cosh(a - 1j)", "(a + 1j*x)^-3 + (1j*x)^a + a^(1j*x)"],
)
def test_complex_parts(text):
    real, imag = evaluate(split_complex(parse(text).expression), {"a": 0.3, "x": -0.8})
    assert real + 1j * imag == pytest.approx(value(text, a=0.3, x=-0.8), rel=1e-13)


def test_linear_names():
    root = parse("a*b*exp(-x/tau) + c/(1 + d*x) - e").expression
    assert linear_names(root, ["a", "b", "tau", "c", "d", "e"]) == ["a", "c", "e"]


def test_tracing_gives_the_formula_or_nothing():
    traced = trace(lambda x, a: np.where(x > 1, a * np.exp(-x), special.erf(x)), *tracers("xa"))
    assert traced is parse("where(x > 1, a*exp(-x), erf(x))").expression
    for function in (lambda x: x if x > 0 else 0, float, np.mean, np.max, np.cumsum):
        assert trace(function, *tracers("x")) is None
    vector = np.array(tracers("ab"))
    traced = trace(lambda v: np.sum(np.sin(v) * v[0] + v[1] * np.array([2, 3])), vector)
    assert evaluate([traced], {"a": 1.0, "b": 2.0})[0] == pytest.approx(np.sin([1, 2]).sum() + 10)


def test_generated_code_holds_no_name_of_the_user():
    root = parse("max(`import os`^2.5, 1) + floor(secret)^-2").expression
    known = {symbol("import os"): "x[0]", symbol("secret"): "x[1]"}
    body = [*codegen.statements([root], known), f"return {known[root]}"]
    source = codegen.HEADER + "@kernel\ndef f(x):\n    " + "\n    ".join(body)
    assert "secret" not in source
    assert "import os" not in source
    assert codegen.load_module(source).f(np.array([4.0, 2.5])) == 32.25
