import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, signal

from adaptfit import ErrorSurface
from tests.surface.references import R2, delay_matrix, noise


def relative_error(found, truth):
    return np.linalg.norm(found.ravel() - truth.ravel()) / np.linalg.norm(truth)


def test_known_surface():
    surface = ErrorSurface(R2, [1, 0], 2)
    assert_allclose(surface.optimum, [4 / 3, -2 / 3])
    assert surface.minimum == pytest.approx(2 / 3)
    assert_allclose(surface.eigenvalues, [0.5, 1.5])
    assert_allclose(np.abs(surface.axes.T @ [[1, 1], [-1, 1]]), np.sqrt(2) * np.eye(2), atol=1e-15)
    assert surface.spread == pytest.approx(3)
    assert_allclose(surface.cost([[0, 0], [1, 1]]), [2, 3])
    assert_allclose(surface.gradient([1, 1]), [1, 3])
    assert "spread" in str(surface)
    assert_allclose(pickle.loads(pickle.dumps(surface)).optimum, surface.optimum)


@pytest.mark.parametrize(
    ("period", "optimum", "spread"),
    [(5, (0.649839, -2.102924), 1.894427), (16, (4.828427, -5.226252), 25.274142)],
)
def test_two_tap_sinusoid(period, optimum, spread):
    angles = 2 * np.pi / period * np.arange(-1, 10 * period)
    surface = ErrorSurface.from_signals(np.sin(angles), 2 * np.cos(angles), 2, skip=1)
    assert_allclose(surface.optimum, optimum, atol=1e-6)
    assert surface.spread == pytest.approx(spread)
    assert surface.power == pytest.approx(2)
    assert surface.minimum < 1e-25


def test_two_tap_sinusoid_in_noise():
    cosine, sine = np.cos(np.pi / 8), np.sin(np.pi / 8)
    surface = ErrorSurface([[0.51, cosine / 2], [cosine / 2, 0.51]], [0, -sine], 2)
    assert_allclose(surface.optimum, [3.784424, -4.178156], atol=1e-6)
    assert surface.minimum == pytest.approx(0.401089, abs=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_signals_give_exact_least_squares(seed):
    rng = np.random.default_rng(seed)
    taps, delay, skip = (int(rng.choice(c)) for c in ([1, 2, 8, 9, 40], [0, 0, 7], [0, 0, 13]))
    samples = int(rng.choice([300, 1500, 70_000 if taps < 40 else 600]))
    shapes = [(), (), (1,), (3,)]
    x, d = (
        noise(rng, (samples, *shapes[rng.integers(4)]), rng.choice(["f8", "f4", "c16", "c8"]))
        for _ in range(2)
    )
    X, wanted = delay_matrix(x, taps, delay)[skip:], d[skip:] + np.zeros(())
    weights = np.linalg.lstsq(X, wanted)[0]
    cuts = np.sort([1, 1, 2, *rng.integers(0, samples, 6)])
    blocks = zip(np.split(x, cuts), np.split(d, cuts), strict=True)
    for surface in (
        ErrorSurface.from_signals(x, d, taps, delay=delay, skip=skip),
        ErrorSurface.from_blocks(blocks, taps, delay=delay, skip=skip),
    ):
        assert surface.optimum.shape == (taps, *x.shape[1:], *d.shape[1:])
        assert surface.R.dtype == X.dtype
        assert_allclose(surface.R, X.conj().T @ X / len(X), atol=1e-12)
        assert_allclose(surface.p, X.conj().T @ wanted / len(X), atol=1e-12)
        assert relative_error(surface.optimum, weights) < 1e-10
        assert_allclose(surface.minimum, np.mean(np.abs(wanted - X @ weights) ** 2, axis=0))
        residual = wanted - X @ (weights + 1)
        assert_allclose(surface.cost(surface.optimum + 1), np.mean(np.abs(residual) ** 2, axis=0))
        assert_allclose(surface.gradient(weights + 1), -2 * X.conj().T @ residual / len(X))
        peak = np.max(np.sum(np.abs(X) ** 2, axis=1))
        assert surface.step_limits.guaranteed == pytest.approx(2 / peak)


@pytest.mark.parametrize("taps", [1, 12])
def test_merging_records_equals_stacking_their_rows(taps):
    rng = np.random.default_rng(1)
    records = [(noise(rng, (n, 2), complex), noise(rng, (n, 2))) for n in (5, 400, 90)]
    first, second, third = (ErrorSurface.from_signals(x, d, taps) for x, d in records)
    X = np.vstack([delay_matrix(x, taps) for x, _ in records])
    weights, squares, *_ = np.linalg.lstsq(X, np.vstack([d for _, d in records]))
    for merged in (first.merge(second, third), first + second + third):
        assert merged.samples == 495
        assert relative_error(merged.optimum, weights) < 1e-12
        assert_allclose(merged.minimum, squares / 495)


def test_a_stream_may_reuse_its_buffer():
    x, d = noise(np.random.default_rng(0), (2, 300))

    def blocks():
        buffer = np.empty((2, 10))
        for start in range(0, 300, 10):
            buffer[:] = x[start : start + 10], d[start : start + 10]
            yield buffer[0], buffer[1]

    whole = ErrorSurface.from_signals(x, d, 4)
    assert_allclose(ErrorSurface.from_blocks(blocks(), 4).optimum, whole.optimum)


@pytest.mark.parametrize("taps", [3, 20])
def test_one_tone_has_rank_two(taps):
    x, d = np.sin(0.7 * np.arange(5000)), np.cos(0.7 * np.arange(5000))
    X = delay_matrix(x, taps)[taps:]
    shortest = np.linalg.lstsq(X, d[taps:], rcond=1e-8)[0]
    for surface in (
        ErrorSurface.from_signals(x, d, taps, skip=taps),
        ErrorSurface.from_blocks([(x, d)], taps, skip=taps),
        ErrorSurface.from_signals(X, d[taps:]),
        ErrorSurface.from_signals(X.astype("f4"), d[taps:]),
        ErrorSurface(X.T @ X / len(X), X.T @ d[taps:] / len(X), 0.6),
    ):
        assert (surface.rank, surface.spread) == (2, np.inf)
        assert relative_error(surface.optimum, shortest) < 1e-7


@pytest.mark.parametrize("taps", [1, 16])
def test_a_duplicated_channel_shares_its_weight_whatever_the_units(taps):
    a, b, d = noise(np.random.default_rng(2), (3, 2000))
    alone = ErrorSurface.from_signals(np.c_[a, b], d, taps).optimum
    x = np.c_[a, 2 * a, 1e-9 * b, 0 * a]
    for surface in (
        ErrorSurface.from_signals(x, d, taps),
        ErrorSurface.from_blocks([(x, d)], taps),
    ):
        assert surface.rank == 2 * taps
        assert_allclose(surface.optimum, alone @ [[0.2, 0.4, 0, 0], [0, 0, 1e9, 0]], atol=1e-9)


def test_silence_and_fewer_samples_than_taps():
    silent = ErrorSurface.from_signals(np.zeros(50), np.ones(50), 12)
    assert (silent.rank, silent.minimum, silent.optimum.any()) == (0, 1, False)
    assert "singular" in str(silent)
    x, d = noise(np.random.default_rng(3), (2, 6))
    shortest = np.linalg.lstsq(delay_matrix(x, 20), d)[0]
    assert relative_error(ErrorSurface.from_signals(x, d, 20).optimum, shortest) < 1e-8


def test_a_regressor_matrix_is_as_accurate_as_qr():
    X = np.vander(np.linspace(0, 1, 20_000), 14)
    d = X.sum(axis=1)
    by_qr = relative_error(linalg.lstsq(X, d, lapack_driver="gelsy")[0], np.ones(14))
    halves = [ErrorSurface.from_signals(X[part::2], d[part::2]) for part in (0, 1)]
    for surface in (ErrorSurface.from_signals(X, d), halves[0] + halves[1]):
        error = relative_error(surface.optimum, np.ones(14))
        assert error < max(10 * by_qr, 1e-6)
        assert error < 10**-surface.digits
        assert_allclose(surface.eigenvalues[::-1], linalg.svdvals(X) ** 2 / len(X), rtol=1e-5)


@pytest.mark.parametrize("order", [2, 4, 5, 6, 8])
def test_an_ill_conditioned_delay_line_is_refined_and_a_stream_owns_up(order):
    rng = np.random.default_rng(order)
    x = signal.sosfilt(signal.butter(order, 0.2, output="sos"), noise(rng, 20_000))
    truth = noise(rng, 24)
    X = delay_matrix(x, 24)
    d = X @ truth
    refined = ErrorSurface.from_signals(x, d, 24, skip=100)
    assert relative_error(refined.optimum, truth) < 1e-14 * np.linalg.cond(X[100:])
    assert refined.minimum < 1e-26
    stream = ErrorSurface.from_blocks([(x, d)], 24, skip=100)
    if stream.rank == 24:
        assert 1e-4 < relative_error(stream.optimum, truth) * 10**stream.digits < 1


def test_memory_does_not_grow_with_the_record():
    x, d = noise(np.random.default_rng(0), (2, 2_000_000), "f4")
    tracemalloc.start()
    ErrorSurface.from_signals(x, d, 100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ErrorSurface([[1, 2, 3]], [1], 1), "square"),
        (lambda: ErrorSurface(R2, [1, 0, 0], 9), "to match R"),
        (lambda: ErrorSurface([[1, 0.5], [0.1, 1]], [1, 0], 9), "Hermitian"),
        (lambda: ErrorSurface([[1, 2], [2, 1]], [1, 0], 9), "semidefinite"),
        (lambda: ErrorSurface([[1, 1], [1, 1]], [1, 0], 9), "no bottom"),
        (lambda: ErrorSurface(R2, [1, 0], 1), "at least .* 1.33333"),
        (lambda: ErrorSurface(R2, [1, np.nan], 9), r"p\[1\] is nan"),
        (lambda: ErrorSurface(R2, [1, 0], 9).cost([1, 2, 3]), "shaped"),
        (lambda: ErrorSurface(R2, [1, 0], 9) + ErrorSurface(R2, [1, 0], 9), "from signals"),
        (lambda: ErrorSurface.from_signals([1, 2], [1], 1), "equal lengths"),
        (lambda: ErrorSurface.from_signals([], [], 1), "0 samples"),
        (lambda: ErrorSurface.from_signals([1, 2], [1, 2], 10**6), "limit"),
        (lambda: ErrorSurface.from_signals([1e200, 2], [1, 2], 2), "overflow"),
        (lambda: ErrorSurface.from_blocks([], 2), "0 samples"),
        (lambda: ErrorSurface.from_blocks([([1], [1]), ([np.inf], [1])], 2), r"x\[1\] is inf"),
        (lambda: ErrorSurface.from_blocks([([1], [1]), ([[1, 2]], [1])], 2), "channels"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
