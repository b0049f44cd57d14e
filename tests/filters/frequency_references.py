"""The frequency-domain filters, with time-domain weights and NumPy's FFT."""

import numpy as np


def _spectrum(frames, size):
    """At the frequencies midway between the DFT's, along the first axis."""
    turn = np.exp(1j * np.pi * np.arange(len(frames)) / size)
    return np.fft.fft((frames.T * turn).T, size, axis=0)


def _frames(spectra):
    turn = np.exp(-1j * np.pi * np.arange(len(spectra)) / len(spectra))
    return (np.fft.ifft(spectra, axis=0).T * turn).T


def partitioned(x, d, taps, block, step=None, regularization=None, process_noise=1e-8):
    size, inputs, parts = max(8, 1 << (2 * block - 1).bit_length()), x.shape[1], -(-taps // block)
    share, distinct = block / size, size if np.iscomplexobj(x) else size // 2
    lags = np.minimum(np.arange(size), size - np.arange(size))
    window = np.maximum(1 - lags / block, 0) + 0.03 * (lags == 0)
    past = parts * block + size + 1
    line = np.vstack([np.zeros((past, inputs)), x])
    w = np.zeros((parts * block, inputs), x.dtype)
    shape = (size, parts, inputs)
    X, m = np.zeros((2, *shape), complex)
    P = np.full(shape, float(regularization is not None))
    spread, energy, noise, sleep = np.zeros(shape), np.zeros(shape), 0, np.zeros(shape[1:])
    y, moments, loudness, tiny = np.zeros_like(d), np.zeros(2), np.zeros(2), 1e-300
    for k in range(len(d)):
        now = past + k + 1
        y[k] = np.sum(w * line[now - len(w) : now][::-1])
        if (k + 1) % block:
            continue
        e, a = (d - y)[k + 1 - block : k + 1], 0
        loudness += np.sum(abs(np.array([d[k + 1 - block : k + 1], e])) ** 2, axis=1)
        wrong, loudness = loudness[1] > 1.3 * loudness[0], loudness * (1 - block / 1280)
        if block >= 16:
            new, old = line[now - block : now], line[now - block - 1 : now - 1]
            moments = 0.99 * moments + np.real([np.vdot(new, new), np.vdot(old, new)])
            a = 0.95 * moments[1] / moments[0]
            e = np.r_[0, e[1:] - a * e[:-1]]
        X = np.roll(X, 1, axis=1)
        X[:, 0] = _spectrum(line[now - size : now] - a * line[now - size - 1 : now - 1], size)
        E = _spectrum(np.r_[np.zeros(size - block), e], size)[:, None, None]
        W = _spectrum(w.reshape(parts, block, inputs).transpose(1, 0, 2), size)
        left = np.sum(P * abs(X) ** 2, axis=(1, 2))
        left = np.maximum(0.8 * left, _spectrum(window * _frames(left), size).real)
        noise = 0.92 * noise + 0.08 * abs(E) ** 2
        R = share * left[:, None, None] + (noise if regularization is None else regularization)
        change = _frames((step or 1) * P * X.conj() * E / R)[:block].transpose(1, 0, 2)

        old = energy * (1 - 1 / (max(10, parts * inputs) + np.maximum(sleep, 0) / 4))
        energy = old + share * abs(X) ** 2 + tiny
        m = (old * m + X.conj() * E) / energy
        spread = (old / energy) ** 2 * spread + abs(X * E / energy) ** 2 + tiny
        known = np.sum(abs(w) ** 2)
        caution = 1 + 1 / (1 + 50 * np.mean(share * left / R.ravel())) if known else 1
        votes = energy / (energy + 0.02 * energy.mean(0))
        bins = distinct * votes.mean(0)
        excess, along, flat, shaped = (
            distinct * np.mean(term * votes / spread, 0)
            for term in (abs(m) ** 2, (m * W.conj()).real, 1, abs(W) ** 2)
        )
        beyond = np.maximum(excess - bins - caution * (0.05 * bins + 2 * bins**0.5 + 32), 0)
        sleep = np.where(beyond > 0.3 * bins, -1, sleep + (beyond == 0) * (sleep >= 0))
        flat = np.minimum(8 * beyond / flat, 16 * known or np.inf)
        shaped = np.clip(8 * (along**2 / (shaped + tiny) - 12 * caution) / (shaped + 1e-200), 0, 4)
        if step is None:
            P = P * (1 - 0.35 * share * P * abs(X) ** 2 / R) + process_noise * block * abs(W) ** 2
            P = np.maximum(P, flat + np.maximum(shaped, wrong) * abs(W) ** 2)
        elif regularization is None:
            doubt = (1 if flat.any() or wrong else 0.01) * known / (parts * inputs)
            P[...] = max(flat.max(), doubt, 0.99 * min(P.max(), known))
        w[:taps] += (change if np.iscomplexobj(x) else change.real).reshape(-1, inputs)[:taps]
    return y, w[:taps].ravel()


CASES = {
    "FrequencyLMS": [
        ({"block": 4, "step": 0.5, "regularization": 0.1}, partitioned),
        ({"block": 20, "step": 0.3}, partitioned),
    ],
    "FrequencyKalman": [({"block": 16}, partitioned), ({"block": 13}, partitioned)],
}
