"""The transforms z = T·x of transform-domain filters, for x ordered as `weights.ravel()`."""

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.checks import Array, check_choice
from adaptfit.filters.settings import as_correlation, as_square, require_size

NAMES = ("dct", "dft", "klt")


def check_transform(transform: str | ArrayLike, correlation: ArrayLike | None) -> str | Array:
    """One of `NAMES`, or an invertible matrix."""
    if isinstance(transform, str):
        name = check_choice("transform", transform, NAMES)
        if name == "klt" and correlation is None:
            raise ValueError('transform="klt" needs correlation=, the matrix that it diagonalises')
        return name
    matrix = as_square("transform", transform)
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    if not lengths.all() or np.linalg.matrix_rank(matrix / lengths) < len(matrix):
        raise ValueError("transform is singular; it must be invertible")
    return matrix


def transform_matrix(
    transform: str | ArrayLike, size: int, correlation: ArrayLike | None = None, inputs: int = 1
) -> Array:
    """The orthonormal DCT-II, the unitary DFT, the Karhunen-Loève transform, or a given matrix.

    The DCT and DFT run along each input's taps, or across the inputs where each has one tap.
    """
    checked = check_transform(transform, correlation)
    if not isinstance(checked, str):
        require_size("transform", checked, size)
        return checked
    if checked == "klt":
        assert correlation is not None
        matrix = as_correlation(correlation)
        require_size("correlation", matrix, size)
        return np.linalg.eigh(matrix)[1].T
    if inputs == size:
        inputs = 1
    return np.kron(apply_transform(checked, np.eye(size // inputs)), np.eye(inputs))


def apply_transform(name: str, values: Array, *, inverse: bool = False) -> Array:
    """The DCT or DFT along the first axis."""
    import scipy.fft

    pair = (scipy.fft.dct, scipy.fft.idct) if name == "dct" else (scipy.fft.fft, scipy.fft.ifft)
    return pair[inverse](values, axis=0, norm="ortho")
