"""The DCT and DFT of a delay line, carried on from sample to sample in O(taps).

Over the taps u[n] = x(k − n), bin j keeps C = Σ u[n]·cos(θn + φ) and S = Σ u[n]·sin(θn + φ).
A new sample turns (C, S) by θ, enters at n = 0, and pushes the oldest out at n = taps.
"""

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.compiler import bare
from adaptfit.filters.arithmetic import clear


def rotation_table(name: str, taps: int) -> Array:
    """Cosines and sines of the turn, of the sample that enters and of the one that leaves.

    For the DCT, C is the coefficient. For the DFT, φ = −π/4 makes C the Hartley coefficient, which
    serves real signals, and (C − iS)/(1 + i) the Fourier one.
    """
    turn = np.arange(taps) * (np.pi if name == "dct" else 2 * np.pi) / taps
    phase = turn / 2 if name == "dct" else np.full(taps, -np.pi / 4)
    scale = np.full(taps, np.sqrt(2 / taps))
    if name == "dct":
        scale[0] /= np.sqrt(2)
    enters = scale * np.exp(1j * phase)
    leaves = enters * (-1.0) ** np.arange(taps) if name == "dct" else enters
    return np.array(
        [part for z in (np.exp(1j * turn), enters, leaves) for part in (z.real, z.imag)]
    )


@bare
def turn(table: Array, cosines: Array, sines: Array, new: complex, old: complex) -> None:
    for j in range(len(cosines)):
        c, s = cosines[j], sines[j]
        cosines[j] = table[0, j] * c - table[1, j] * s + table[2, j] * new - table[4, j] * old
        sines[j] = table[1, j] * c + table[0, j] * s + table[3, j] * new - table[5, j] * old


@bare
def recompute(table: Array, cosines: Array, sines: Array, line: Array, stride: int) -> None:
    """Start again from the taps, the oldest of which is line[0], and so shed all rounding."""
    clear(cosines)
    clear(sines)
    for n in range(len(cosines)):
        turn(table, cosines, sines, line[n * stride], 0 * line[0])
