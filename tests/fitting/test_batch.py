import multiprocessing
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import adaptfit as af
from adaptfit.fitting.workspace import Status
from tests.fitting.test_single import nist_runs

DECAY = "a*exp(-x/tau) + c"
PEAK = "a*exp(-((x - m)/w)**2/2) + c"
START = {"a": 50, "tau": 2, "c": 1}
X = np.linspace(0, 8, 20)


def decays(*shape, seed=0):
    rng = np.random.default_rng(seed)
    a, tau = rng.uniform(50, 200, (*shape, 1)), rng.uniform(0.8, 3, (*shape, 1))
    return rng.poisson(a * np.exp(-X / tau) + 8).astype(float)


def assert_agrees(many, index, single):
    assert many.converged[index]
    assert many.points[index] == single.points
    assert many.rss[index] == pytest.approx(single.rss, rel=1e-3)
    for name, error in single.stderr.items():
        assert abs(many.params[name][index] - single.params[name]) <= 0.01 * error
        assert many.stderr[name][index] == pytest.approx(error, rel=0.01)


def assert_same(a, b):
    np.testing.assert_array_equal(a.status, b.status)
    for name in a.params:
        np.testing.assert_array_equal(a.params[name], b.params[name])
        np.testing.assert_array_equal(a.stderr[name], b.stderr[name])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sigma": 1 + X, "absolute_sigma": True},
        {"loss": "poisson"},
        {"loss": "huber"},
        {"loss": "cauchy", "loss_scale": 9},
        {"bounds": {"tau": (1.5, 2.5), "c": (None, 8)}},
        {"fixed": {"c": 8}},
        {"ridge": 0.01},
        {"method": "levenberg"},
    ],
    ids=str,
)
def test_agrees_with_fit(options):
    Y = decays(5, 8)
    many = af.fit_many(DECAY, X, Y, START, **options)
    for index in np.ndindex(5, 8):
        assert_agrees(many, index, af.fit(DECAY, X, Y[index], START, **options))
    assert many.predict(X).shape == Y.shape


def test_agrees_with_fit_on_nist(data):
    for problem, columns, y, start in nist_runs(data):
        if problem["name"] != "Lanczos1":  # its errors are rounding
            many = af.fit_many(problem["formula"], columns, [y, y], start)
            assert_agrees(many, 1, af.fit(problem["formula"], columns, y, start))


def test_everything_per_fit():
    rng = np.random.default_rng(1)
    Y, x = decays(3, 4), X + rng.uniform(0, 0.1, (3, 1, 20))
    sigma, tau, c = rng.uniform(1, 2, Y.shape), rng.uniform(1, 2, 4), rng.uniform(7, 9, (3, 1))
    use = rng.random(Y.shape) > 0.2
    Y[0, 0, 3] = x[1, 0, 5] = sigma[2, 2, 7] = np.nan
    many = af.fit_many(
        lambda x, a, tau, c: a * np.exp(-x / tau) + c,
        x,
        Y,
        {"a": Y[..., 0], "tau": tau},
        fixed={"c": c},
        bounds={"tau": (None, tau + 1)},
        sigma=sigma,
        mask=use,
    )
    for i, j in np.ndindex(3, 4):
        single = af.fit(
            DECAY,
            x[i, 0],
            np.where(use[i, j], Y[i, j], np.nan),
            {"a": 99, "tau": 1},
            fixed={"c": c[i, 0]},
            bounds={"tau": (None, tau[j] + 1)},
            sigma=sigma[i, j],
            missing="skip",
        )
        assert_agrees(many, (i, j), single)


def test_bad_curves_spoil_no_other():
    clean = decays(40)
    Y, mask = clean.copy(), np.arange(40) != 9
    Y[1], Y[3, 2:], Y[5, 4], Y[7] = np.nan, np.nan, np.inf, 0
    many, expected = af.fit_many(DECAY, X, Y, START, mask=mask), af.fit_many(DECAY, X, clean, START)
    bad = [1, 3, 5, 7, 9]
    statuses = [Status.TOO_FEW_POINTS] * 2 + [Status.BAD_DATA, Status.FLAT, Status.MASKED]
    assert many.status[bad].tolist() == statuses
    assert np.flatnonzero(~many.converged).tolist() == bad
    assert not np.isfinite(many.stderr["a"][bad]).any()
    np.testing.assert_array_equal(
        np.delete(many.params["a"], bad), np.delete(expected.params["a"], bad)
    )
    assert "masked" in str(many)
    Y[0, 0] = np.nan
    assert af.fit_many(DECAY, X, Y, START, missing="refuse").status[0] == Status.BAD_DATA
    assert af.fit_many(DECAY, X, -clean, START, loss="poisson").counts == {"bad_data": 40}
    assert not af.fit_many(DECAY, X, np.full((3, 20), np.nan)).converged.any()


@pytest.mark.parametrize("start", [None, {"w": 2}, {"a": 1, "m": 50, "w": 2, "c": 0}], ids=str)
def test_peaks_anywhere_are_found(start):
    rng = np.random.default_rng(2)
    x, centres = np.arange(100.0), rng.uniform(5, 95, 1500)
    Y = rng.uniform(1, 9, (1500, 1)) * np.exp(-(((x - centres[:, None]) / 2.5) ** 2))
    many = af.fit_many("a*exp(-((x - m)/w)^2) + c", x, Y + rng.normal(3, 0.05, Y.shape), start)
    assert many.converged.all()
    assert np.abs(many.params["m"] - centres).max() < 0.5


@pytest.mark.parametrize("fits", [12, 400])
def test_curves_on_scales_of_their_own_need_no_starts(fits):
    rng = np.random.default_rng(4)
    time, size = 10 ** rng.uniform(-6, 6, (2, fits, 1))
    Y = size * (np.exp(-X / 2) + 0.3 + rng.normal(0, 0.002, (fits, 20)))
    many = af.fit_many(DECAY, X * time, Y)
    np.testing.assert_allclose(many.params["tau"], 2 * time[:, 0], rtol=0.05)


def test_dim_decays_that_touch_zero():
    Y = np.random.default_rng(5).poisson(8 * np.exp(-X), (20, 20))
    many = af.fit_many(DECAY, X, Y, (5, 1, 0.1), loss="poisson")
    for index, y in enumerate(Y):
        assert_agrees(many, index, af.fit(DECAY, X, y, (5, 1, 0.1), loss="poisson"))


def test_breakpoints_long_curves_and_complex_data():
    rng = np.random.default_rng(3)
    long = np.linspace(0, 8, 3000)
    for model, x, curve, start in [
        ("a + b*max(x - k, 0)", X, 9 + np.maximum(X - 4.2, 0), (9, 1, 4.1)),
        (DECAY, long, 50 * np.exp(-long), START),
        ("R/(1 + 1j*x*tau)", X, 50 / (1 + 1j * X), (9, 2)),
    ]:
        Y = curve + rng.normal(0, 0.1, (12, len(x)))
        many = af.fit_many(model, x, Y, start)
        assert many.converged.all()
        for index, y in enumerate(Y):
            assert_agrees(many, index, af.fit(model, x, y, start))


@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
def test_a_mapped_stack_with_time_first_is_never_copied_whole(tmp_path, dtype):
    tile = decays(20, 100)
    np.save(tmp_path / "stack.npy", np.tile(tile, (100, 1, 1)).astype(dtype).transpose(2, 1, 0))
    Y = np.load(tmp_path / "stack.npy", mmap_mode="r").transpose(2, 1, 0)
    expected = af.fit_many(DECAY, X, tile, START)
    tracemalloc.start()
    many = af.fit_many(DECAY, X, Y, START, threads=1, progress=True)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak - kept < 8 * Y.size / 2
    np.testing.assert_array_equal(many.params["tau"][-20:], expected.params["tau"])


def taus(threads):
    return af.fit_many(DECAY, X, decays(40_000), START, threads=threads).params["tau"]


def test_threads_concurrent_callers_and_fork_give_one_answer():
    expected = taus(1)
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(taus, [2, 3, 4]))
        answers.append(af.fit_many(DECAY, X, decays(40_000), START, executor=pool).params["tau"])
    with multiprocessing.get_context("fork").Pool(1) as children:
        answers.append(children.apply_async(taus, [2]).get(60))
    for answer in answers:
        np.testing.assert_array_equal(answer, expected)


def test_odd_shapes_and_storage(tmp_path):
    assert af.fit_many(DECAY, X, np.zeros((0, 20)), START).status.shape == (0,)
    one = af.fit_many(DECAY, X, decays(), START)
    assert_agrees(one, (), af.fit(DECAY, X, decays(), START))
    one.save(tmp_path / "one.fit")
    np.testing.assert_array_equal(af.load(tmp_path / "one.fit").predict(X), one.predict(X))


@pytest.mark.parametrize(
    ("formula", "ranges", "start"),
    [
        (PEAK, {"a": (0.1, 90), "m": (1, 7), "w": (0.3, 0.6), "c": (1, 2)}, (1, 4, 0.5, 1)),
        (PEAK, {"a": (1, 2), "m": (1, 7), "w": (0.3, 0.6), "c": (1, 2)}, None),
        ("a*sin(w*x + p)", {"a": (1, 2), "w": (1, 8), "p": (-3, 3)}, None),
        (
            "a*exp(-((x - m)/v)**2) + b*exp(-((x - n)/w)**2)",
            {"a": (1, 3), "m": (1, 3), "v": (0.4, 1), "b": (1, 3), "n": (5, 7), "w": (0.4, 1)},
            None,
        ),
    ],
)
def test_signs_phases_and_order_are_the_same_throughout(formula, ranges, start):
    rng, x = np.random.default_rng(0), np.linspace(0, 8, 60)
    truth = {name: rng.uniform(*ends, (200, 1)) for name, ends in ranges.items()}
    Y = eval(formula, {"exp": np.exp, "sin": np.sin, "x": x} | truth) + rng.normal(
        0, 0.01, (200, 60)
    )
    many = af.fit_many(formula, x, Y, start)
    for name, values in truth.items():
        assert (np.abs(many.params[name] - values[:, 0]) < 6 * many.stderr[name]).all()
    for index in range(30 if start else 3):
        assert_agrees(many, index, af.fit(formula, x, Y[index], start))


@pytest.mark.parametrize("loss", ["squares", "poisson", "huber"])
@pytest.mark.parametrize("start", [START, None])
def test_a_saturated_pixel_is_not_converged(loss, start):
    Y = decays(6)
    Y[2], Y[2, 0] = 65535, np.nan
    assert af.fit_many(DECAY, X, Y, start, loss=loss).converged.tolist() == [1, 1, 0, 1, 1, 1]


def test_a_gap_in_a_map_of_fixed_values_spoils_one_curve():
    many = af.fit_many(DECAY, X, decays(3), START, fixed={"c": [8, np.nan, 8]})
    assert many.status.tolist() == [0, Status.BAD_DATA, 0]


def test_variables_may_be_stacked_as_for_fit():
    Y, x = decays(3), np.array([X, X**2])
    single = af.fit("a*x1 + b*x2", x, Y[1])
    assert_agrees(af.fit_many("a*x1 + b*x2", x, Y), 1, single)
    assert_agrees(af.fit_many(lambda x, a, b: a * x[0] + b * x[1], x, Y), 1, single)
    assert_agrees(af.fit_many(lambda x, a, b: a * x[:, 0] + b * x[:, 1], x.T, Y), 1, single)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"x": X[:5]}, "x is shaped"),
        ({"start": START | {"a": [1, 2]}}, "start of a is shaped"),
        ({"sigma": X}, r"sigma\[0\] is 0"),
        ({"Y": [[1, 2], [3]]}, "pad them"),
        ({"model": lambda x, a, tau, c: np.cumsum(a * x)}, "loop over fit"),
        ({"model": lambda x, a, tau, c: a * x / np.sum(np.asarray(x)) + c}, "loop over fit"),
    ],
)
def test_refusals(changes, reason):
    with pytest.raises(ValueError, match=reason):
        af.fit_many(**{"model": DECAY, "x": X, "Y": decays(3), "start": START} | changes)


def test_without_a_gpu_the_error_says_so():
    from numba import cuda

    if cuda.is_available():
        pytest.skip("there is a GPU")
    with pytest.raises(ValueError, match="no NVIDIA GPU"):
        af.fit_many(DECAY, X, decays(3), START, device="cuda")


def check_cuda_against_cpu():
    from numba import cuda

    Y = decays(2, 2).astype(np.float32)
    Y[0, 0, 3], Y[1, 1] = np.nan, np.nan
    for stack, options in [
        (Y, {"bounds": {"tau": (0, 2)}}),
        (Y.astype(float), {"loss": "poisson"}),
        (cuda.to_device(Y), {"loss": "huber", "loss_scale": 5, "sigma": 1 + X}),
    ]:
        gpu = af.fit_many(DECAY, X, stack, START, device="cuda", **options)
        cpu = af.fit_many(DECAY, X, Y, START, **options)
        np.testing.assert_array_equal(gpu.status, cpu.status)
        for name in START:
            np.testing.assert_allclose(gpu.params[name], cpu.params[name], rtol=1e-9)
            np.testing.assert_allclose(gpu.stderr[name], cpu.stderr[name], rtol=1e-8)
    there = {"sigma": cuda.to_device(1 + X), "fixed": {"c": cuda.to_device(np.full(2, 8.0))}}
    gpu = af.fit_many(DECAY, cuda.to_device(X), cuda.to_device(Y), START, device="cuda", **there)
    cpu = af.fit_many(DECAY, X, Y, START, sigma=1 + X, fixed={"c": 8})
    np.testing.assert_allclose(gpu.params["tau"], cpu.params["tau"], rtol=1e-9)
    with pytest.raises(ValueError, match="not contiguous"):
        af.fit_many(DECAY, X, cuda.to_device(np.asfortranarray(Y)), START, device="cuda")


def test_cuda_in_the_simulator():
    # Numba reads this setting once, when it is imported.
    script = "from tests.fitting.test_batch import check_cuda_against_cpu as check; check()"
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], env=environment, check=True)


def test_cuda_on_a_gpu():
    from numba import cuda

    if not cuda.is_available():
        pytest.skip("needs a GPU")
    check_cuda_against_cpu()
