"""Input checks, whose messages name the argument, the position and the remedy."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

SAMPLE_TYPES = frozenset(map(np.dtype, (np.float32, np.float64, np.complex64, np.complex128)))


def as_numbers(name: str, values: ArrayLike) -> Array:
    """An array of one of `SAMPLE_TYPES`, copied only to convert. Masked entries become NaN."""
    try:
        array = np.asarray(values)
        if array.dtype not in SAMPLE_TYPES:
            array = array.astype(_sample_type(array))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    mask = getattr(values, "_mask", None)
    return np.where(mask, np.nan, array) if isinstance(mask, np.ndarray) else array


def _sample_type(array: Array) -> np.dtype[Any]:
    native = array.dtype.newbyteorder("=")
    if native in SAMPLE_TYPES:
        return native
    if array.dtype.kind not in "biufcO":
        raise TypeError(f"it holds {'text' if array.dtype.kind in 'SUT' else array.dtype}")
    return np.dtype(np.complex128 if array.dtype.kind == "c" else np.float64)


def as_signal(name: str, values: ArrayLike) -> Array:
    """Samples shaped (samples,) or (samples, channels)."""
    array = as_numbers(name, values)
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise ValueError(f"{name} must be (samples,) or (samples, channels), not {array.shape}")
    return array


def require_same_length(x: Array, d: Array) -> None:
    if len(x) != len(d):
        raise ValueError(
            f"x has {len(x)} samples and d has {len(d)}; give equal lengths, with samples in rows"
        )


def require_finite(
    name: str, array: Array, remedy: str = "remove or fill it", *, offset: int = 0
) -> None:
    """Refuse the first NaN or infinity. `offset` is the index of a block's first row."""
    rows = max(1, 65_536 * len(array) // max(1, array.size))
    for start in range(0, len(array), rows):
        finite = np.isfinite(array[start : start + rows])
        if not finite.all():
            row, *rest = np.unravel_index(np.argmin(finite), finite.shape)
            place = ", ".join(map(str, (offset + start + row, *rest)))
            value = array[start + row][tuple(rest)]
            raise ValueError(f"{name}[{place}] is {value}; {remedy}")


def check_count(name: str, value: Any, low: int = 1, high: int | None = None) -> int:
    """A whole number from `low` to `high`. Floats such as 1e6 count."""
    whole = isinstance(value, numbers.Real) and math.isfinite(value) and value % 1 == 0
    if not whole or isinstance(value, bool) or value < low or (high is not None and value > high):
        span = f"of at least {low}" if high is None else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be a whole number {span}, not {value!r}")
    return int(value)


def check_number(
    name: str, value: Any, low: float = 0, high: float = math.inf, ends: str = "()"
) -> float:
    """A real number in an interval, whose `ends` are written "()", "[)", "(]" or "[]"."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        if (
            low < number < high
            or (number, ends[0]) == (low, "[")
            or (number, ends[1]) == (high, "]")
        ):
            return number
    raise ValueError(
        f"{name} must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}, not {value!r}"
    )


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """One of `choices`, in any letter case."""
    if isinstance(value, str) and value.lower() in choices:
        return value.lower()
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
