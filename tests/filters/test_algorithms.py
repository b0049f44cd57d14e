"""Known answers and real records, filter by filter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz
from scipy.signal import lfilter

import adaptfit as af
from tests.filters.contract import decibels, noise, respond, system
from tests.filters.references import regressors


def coloured(seed, samples, pole=0.9):
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], noise(seed, samples))


def test_lms_cycles_on_dependent_samples():
    lms = af.LMS(1, 0.25)
    lms.process(np.tile([1, 2], 50), np.tile([1, 0], 50), history=1)
    assert_allclose(lms.history[-2:, 0], [0.25, 0])


@pytest.mark.parametrize(("dtype", "expected"), [(float, 4 / 9), (complex, 8 / 21)])
def test_nlms_misadjustment_on_white_regressors(dtype, expected):
    rows, floor = noise(0, (400_000, 8), dtype), noise(1, 400_000, dtype)
    error = af.NLMS(1, 0.5, regularization=0).process(rows, rows.sum(axis=1) + floor)[1]
    assert 10 ** (decibels(error[1000:], floor[1000:]) / 10) - 1 == pytest.approx(
        expected, rel=0.02
    )


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_default_lms_holds_on_heavy_tails_and_jumps_in_level(momentum):
    x = np.random.default_rng(0).standard_t(2, 60_000) * np.repeat([1, 1e4, 1e-3], 20_000)
    d = lfilter(system(0), 1, x)
    lms = af.LMS(16, momentum=momentum)
    assert np.abs(lms.process(x, d)[1]).max() < np.abs(d).max()
    assert_allclose(lms.weights, system(0), atol=1e-3)


def test_sign_error_shrugs_off_impulses():
    x = noise(0, 30_000)
    d = respond(system(0), x)
    d[::97] += 100 * noise(1, len(d[::97]))
    plain, signed = af.LMS(16), af.LMS(16, sign_error=True)
    for lms in (plain, signed):
        lms.process(1e-6 * x, 1e-6 * d)
    assert decibels(signed.weights - system(0), system(0)) < -40
    assert decibels(signed.weights - system(0), plain.weights - system(0)) < -20


@pytest.mark.parametrize("regularization", [None, 0.5])
def test_newton_at_the_rls_step_is_rls(regularization):
    x = coloured(0, 2000)
    d = respond(system(0), x)
    newton = af.LMSNewton(16, 16 * 0.01, forgetting=0.99, regularization=regularization)
    rls = af.RLS(16, 0.99, regularization=regularization)
    assert_allclose(newton.process(x, d)[1], rls.process(x, d)[1], atol=1e-8)


@pytest.mark.parametrize(("forgetting", "tolerance"), [(0.99, 1e-9), (1, 1e-4)])
@pytest.mark.parametrize("pole", [0, 0.99])
@pytest.mark.parametrize("level", [0, 0.1])
def test_default_rls_is_weighted_least_squares(forgetting, tolerance, pole, level):
    x = coloured(0, 20_000, pole)
    d = respond(system(0), x, level)
    rls = af.RLS(16, forgetting)
    rls.process(x, d)
    root = np.sqrt(forgetting) ** np.arange(len(x))[::-1]
    expected = np.linalg.lstsq(regressors(x, 16) * root[:, None], d * root)[0]
    assert_allclose(rls.weights, expected, atol=tolerance)


@pytest.mark.parametrize("make", [af.RLS, af.LMSNewton, af.TransformLMS])
def test_inputs_in_different_units_and_a_dead_one(make):
    x = noise(0, (20_000, 2))
    d = respond(system(0), x[:, 0]) + lfilter(system(1), 1, x[:, 1])
    adaptive = make(16)
    error = adaptive.process(np.c_[x * [1e-6, 1e6], np.zeros(len(x))], d)[1]
    assert decibels(error[-2000:], d[-2000:]) < -40
    assert not adaptive.weights[:, 2].any()


def test_rls_with_a_fixed_regularization_survives_a_tone():
    x = np.r_[np.sin(0.3 * np.arange(300_000)), noise(0, 3000)]
    d = respond(system(0), x)
    error = af.RLS(16, 0.99, regularization=0.01).process(x, d)[1]
    assert decibels(error[-1000:], d[-1000:]) < -36


@pytest.mark.parametrize(
    "adaptive",
    [
        af.AffineProjection(32),
        af.TransformLMS(32),
        af.TransformLMS(32, transform="klt", correlation=toeplitz(0.9 ** np.arange(32))),
        af.LMSNewton(32, 0.2, toeplitz(0.9 ** np.arange(32))),
    ],
    ids=repr,
)
def test_decorrelation_outruns_lms_on_coloured_input(adaptive):
    x = coloured(0, 1500)
    d = respond(system(0, 32), x, 0.001)
    errors = [one.process(x, d)[1][-300:] for one in (adaptive, af.LMS(32))]
    assert decibels(*errors) < -12


def test_sliding_transform_does_not_drift():
    x = noise(0, 300_000) * np.repeat([1e9, 1], 150_000)
    adaptive = af.TransformLMS(24, weights=system(0, 24))
    output = adaptive.process(x, x, adapt=False)[0]
    assert_allclose(output[150_030:], lfilter(system(0, 24), 1, x)[150_030:], atol=1e-9)


def test_bad_settings_name_their_cause():
    for call, cause in [
        (lambda: af.LMS(4, -1), "step"),
        (lambda: af.RLS(4, 1.5), "forgetting"),
        (lambda: af.RLS(5000).process([1], [1]), "4096"),
        (lambda: af.LMSNewton(2, correlation=[[1, 2], [2, 1]]), "semidefinite"),
        (lambda: af.LMSNewton(3, correlation=np.eye(2)).process([1], [1]), "taps × inputs is 3"),
        (lambda: af.TransformLMS(2, transform="klt"), "correlation"),
        (lambda: af.TransformLMS(2, transform=np.ones((2, 2))), "invertible"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


@pytest.mark.parametrize(
    ("name", "inputs", "output", "taps", "expected"),
    [("dryer", [0], 1, 32, -19.4), ("foetal_ecg", [6, 7, 8], 1, 8, -7.3)],
)
def test_rls_on_real_records(name, inputs, output, taps, expected, data):
    record = np.loadtxt(data / f"records/{name}.dat")
    record -= record.mean(axis=0)
    error = af.RLS(taps).process(record[:, inputs], record[:, output])[1]
    half = len(record) // 2
    assert decibels(error[half:], record[half:, output]) < expected + 0.5


def test_complex_amplifier_record(data):
    x, d = (
        np.loadtxt(data / f"records/amplifier_{end}.csv", delimiter=",", skiprows=1) @ [1, 1j]
        for end in ("in", "out")
    )
    rows, half = regressors(x, 8), len(x) // 2
    best = d - rows @ np.linalg.lstsq(rows, d)[0]
    assert decibels(af.RLS(8).process(x, d)[1][half:], best[half:]) < 0.5
