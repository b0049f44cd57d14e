import numpy as np
import pytest
from numpy.testing import assert_allclose

from adaptfit.models.calculus import gradient
from adaptfit.models.functions import FUNCTIONS
from adaptfit.models.graph import evaluate, symbol
from adaptfit.models.program import program

NAMES = ("a", "b", "c")
SKIPPED = ("real", "imag", "conj", "conjugate", "angle")


@pytest.mark.parametrize("together", [False, True], ids=["python", "tape"])
def test_every_function_and_its_slopes_agree_with_numpy(together):
    groups = []
    for name, (count, build) in FUNCTIONS.items():
        if name not in SKIPPED:
            node = build(*map(symbol, NAMES[:count]))
            groups.append((node, *gradient(node, NAMES)))
    points = [*np.random.default_rng(0).normal(0, 2, (8, 3)), np.zeros(3), np.full(3, 800.5)]
    for roots in [sum(groups, ())] if together else groups:
        for x in points:
            expected = evaluate(roots, dict(zip(NAMES, x, strict=True)))
            assert_allclose(program(roots, NAMES)(x), expected, rtol=1e-10, atol=1e-300)
