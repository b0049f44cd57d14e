import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import PolynomialFeatures

from adaptfit.models import bases


def residual_db(columns, d, train=slice(None), test=slice(None)):
    weights = np.linalg.lstsq(columns[train], d[train])[0]
    error = (d - columns @ weights)[test]
    return 10 * np.log10(np.mean(abs(error) ** 2) / np.mean(abs(d[test]) ** 2))


@pytest.mark.parametrize(("inputs", "degree"), [(1, 0), (1, 6), (3, 3)])
def test_polynomial_matches_scikit_learn(inputs, degree):
    x = np.random.default_rng(0).normal(size=(30, inputs))
    expected = PolynomialFeatures(degree).fit_transform(x)
    np.testing.assert_allclose(bases.polynomial(pd.DataFrame(x), degree), expected)


def test_polynomial_without_its_constant():
    assert bases.polynomial([2, 3], 2, constant=False).tolist() == [[2, 4], [3, 9]]


@pytest.mark.parametrize("odd", [False, True])
def test_memory_polynomial_follows_its_definition(odd):
    x = np.random.default_rng(1).normal(size=(20, 2)) @ [1, 1j]
    expected = [
        [
            x[n - lag] * abs(x[n - lag]) ** (k - 1) if n >= lag else 0
            for lag in (2, 3, 4)
            for k in range(1, 6, 1 + odd)
        ]
        for n in range(20)
    ]
    np.testing.assert_allclose(bases.memory_polynomial(x, 5, 3, delay=2, odd=odd), expected)


def test_memory_polynomial_beats_linear_taps_on_the_amplifier(data):
    x, d = (
        np.loadtxt(data / f"records/amplifier_{end}.csv", delimiter=",", skiprows=1) @ [1, 1j]
        for end in ("in", "out")
    )
    halves = slice(len(x) // 2), slice(len(x) // 2, None)
    linear, curved = (residual_db(bases.memory_polynomial(x, k, 8), d, *halves) for k in (1, 5))
    assert curved < linear - 4


def test_past_outputs_never_hold_the_present():
    assert bases.past_outputs([1, 2, 3], 4).tolist() == [[0, 0, 0, 0], [1, 0, 0, 0], [2, 1, 0, 0]]


def test_sinusoids_come_as_cosine_and_sine_of_each_harmonic():
    t = np.arange(50) / 500
    expected = [wave(2 * np.pi * f * t) for f in (50, 100, 7, 14) for wave in (np.cos, np.sin)]
    for times, rate in ((50, 500), (t, 1)):
        columns = bases.sinusoids(times, [50, 7], rate=rate, harmonics=2)
        np.testing.assert_allclose(columns.T, expected, atol=1e-12)


def test_rbf_follows_its_definition_and_generalises():
    x = np.random.default_rng(2).uniform(-2, 2, (2000, 2))
    basis = bases.GaussianRBF.from_data(x[:1000], 60)
    expected = np.exp(-0.5 * (((x[:, None] - basis.centres) / basis.widths) ** 2).sum(axis=2))
    np.testing.assert_allclose(basis(x), expected, atol=1e-12)
    d = np.sin(2 * x[:, 0]) * np.cos(x[:, 1])
    assert residual_db(basis(x), d, slice(1000), slice(1000, None)) < -30


def test_one_distant_centre_costs_the_others_no_digits():
    x = np.linspace(0, 1, 50)
    rbf = bases.GaussianRBF.from_data(x, [0, 0.3, 0.6, 1, 1e9])
    expected = np.exp(-0.5 * ((x[:, None] - rbf.centres.T) / rbf.widths.T) ** 2)
    np.testing.assert_allclose(rbf(x), expected, atol=1e-10)


def test_rbf_ignores_units():
    x = np.random.default_rng(3).normal(size=(300, 2))
    moved = x * [1e-9, 1e6] + [0, 1e9]
    np.testing.assert_allclose(bases.gaussian_rbf(moved), bases.gaussian_rbf(x), atol=1e-9)


def test_rbf_on_few_distinct_rows_or_given_centres():
    assert bases.gaussian_rbf([1, 1, 2, 2, 5], 20).shape == (5, 3)
    assert bases.gaussian_rbf([4, 4], 3).tolist() == [[1], [1]]
    np.testing.assert_allclose(np.diag(bases.gaussian_rbf([0, 1, 3], [0, 1, 3])), 1)


@pytest.mark.parametrize("make", [bases.polynomial, bases.memory_polynomial, bases.gaussian_rbf])
def test_single_precision_is_kept(make):
    assert make(np.arange(9, dtype=np.float32), 3).dtype == np.float32


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bases.polynomial([1, np.nan], 2), r"x\[1\] is nan"),
        (lambda: bases.polynomial(np.ones((5, 50)), 9), "10,000 columns"),
        (lambda: bases.past_outputs([1, 2], 0), "taps must be"),
        (lambda: bases.gaussian_rbf([1j, 2]), "must be real"),
        (lambda: bases.GaussianRBF.from_data([1, 2])(np.ones((3, 2))), "2 columns"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_bases_are_public_in_a_fresh_process():
    subprocess.run([sys.executable, "-c", "import adaptfit; adaptfit.bases.polynomial"], check=True)
