"""The textbook rules, slow and obvious.

`CASES` maps a filter's name to pairs of its settings and a function
`(x, d, taps, **settings) -> (output, weights)` for one output, with x shaped (samples, inputs).
The contract suite reads every `*references.py` in this folder. A setting may be a function of
the number of weights and of whether the signals are complex.
"""

import functools

import numpy as np
import scipy.fft


def regressors(x, taps):
    """Row k is x(k), x(k − 1), ..., ordered as `weights.ravel()`."""
    x = x.reshape(len(x), -1)
    line = np.vstack([np.zeros((taps - 1, x.shape[1])), x])
    return np.array([line[k : k + taps][::-1].ravel() for k in range(len(x))])


def sample_by_sample(rule):
    """Turn a generator of weights, one set after each sample, into a reference."""

    @functools.wraps(rule)
    def run(x, d, taps, **settings):
        rows = regressors(x, taps)
        zero = np.zeros(rows.shape[1], np.result_type(rows, d))
        path = np.array([zero, *rule(rows, d, zero, taps, **settings)])
        return np.sum(path[:-1] * rows, axis=1), path[-1]

    return run


@sample_by_sample
def lms(rows, d, w, taps, step, leakage=0, momentum=0, decay=np.inf, sign_error=False):
    change = 0
    for k, u in enumerate(rows):
        e = d[k] - w @ u
        e = e / abs(e) if sign_error else e
        change = momentum * change + step / (1 + k / decay) * e * u.conj()
        w = (1 - leakage) * w + change
        yield w


@sample_by_sample
def nlms(rows, d, w, taps, step, regularization):
    for u, wanted in zip(rows, d, strict=True):
        w = w + step * (wanted - w @ u) * u.conj() / (regularization + np.vdot(u, u))
        yield w


@sample_by_sample
def affine_projection(rows, d, w, taps, step, order, regularization):
    for k in range(len(d)):
        last = slice(max(0, k + 1 - order), k + 1)
        u = rows[last]
        gram = u @ u.conj().T + regularization * np.eye(len(u))
        w = w + step * u.conj().T @ np.linalg.solve(gram, d[last] - u @ w)
        yield w


@sample_by_sample
def weighted_least_squares(rows, d, w, taps, forgetting, regularization):
    r, p = regularization * np.eye(len(w)), 0
    for u, wanted in zip(rows, d, strict=True):
        r, p = forgetting * r + np.outer(u.conj(), u), forgetting * p + u.conj() * wanted
        yield np.linalg.solve(r, p)


@sample_by_sample
def newton(rows, d, w, taps, step, correlation=None, forgetting=None, regularization=0):
    sums, r = regularization * np.eye(len(w)), correlation
    for k, u in enumerate(rows):
        if correlation is None:
            sums = forgetting * sums + np.outer(u.conj(), u)
            r = sums * (1 - forgetting if forgetting < 1 else 1 / (k + 1))
        w = w + step / len(w) * (d[k] - w @ u) * np.linalg.solve(r, u.conj())
        yield w


@sample_by_sample
def transform_lms(rows, d, w, taps, step, transform, forgetting, regularization, correlation=None):
    if correlation is not None:
        transform = np.linalg.eigh(correlation)[1].T
    elif isinstance(transform, str):
        function = scipy.fft.dct if transform == "dct" else scipy.fft.fft
        length = taps if taps > 1 else len(w)
        transform = np.kron(
            function(np.eye(length), axis=0, norm="ortho"), np.eye(len(w) // length)
        )
    powers = count = 0
    for u, wanted in zip(rows, d, strict=True):
        z = transform @ u
        powers, count = forgetting * powers + abs(z) ** 2, forgetting * count + 1
        w = w + step * (wanted - w @ u) * transform.T @ (
            z.conj() / (powers / count + regularization)
        )
        yield w


def some_matrix(size, is_complex):
    parts = np.random.default_rng(size).standard_normal((2, size, size)) / (4 * np.sqrt(size))
    return np.eye(size) + parts[0] + (1j * parts[1] if is_complex else 0)


def some_correlation(size, is_complex):
    return some_matrix(size, is_complex) @ some_matrix(size, is_complex).conj().T


_POWERS = {"step": 0.004, "forgetting": 0.98, "regularization": 0.1}

CASES = {
    "LMS": [
        ({"step": 0.004}, lms),
        ({"step": 0.004, "decay": 100}, lms),
        ({"step": 0.004, "sign_error": True}, lms),
        ({"step": 0.004, "leakage": 0.01}, lms),
        ({"step": 0.002, "momentum": 0.6, "leakage": 0.001, "decay": 500}, lms),
    ],
    "NLMS": [({"step": 0.7, "regularization": 0.1}, nlms)],
    "AffineProjection": [
        ({"step": 0.5, "order": order, "regularization": 0.1}, affine_projection)
        for order in (1, 5)
    ],
    "RLS": [
        ({"forgetting": forgetting, "regularization": 0.1}, weighted_least_squares)
        for forgetting in (0.97, 1)
    ],
    "LMSNewton": [
        ({"step": 0.1, "correlation": some_correlation}, newton),
        ({"step": 0.05, "forgetting": 0.99, "regularization": 1}, newton),
        ({"step": 0.1, "forgetting": 1, "regularization": 1}, newton),
    ],
    "TransformLMS": [
        (_POWERS | {"transform": "dct"}, transform_lms),
        (_POWERS | {"transform": "dft"}, transform_lms),
        (_POWERS | {"transform": "klt", "correlation": some_correlation}, transform_lms),
        (_POWERS | {"transform": some_matrix}, transform_lms),
    ],
}
