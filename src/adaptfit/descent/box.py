"""The variables of a problem: their order, their starting values and their bounds."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from adaptfit.core.checks import Array, as_numbers, require_finite


def given_names(*arguments: Any) -> list[str]:
    """The keys of the first of `arguments` that is a mapping, or a pandas Series with text keys."""
    for argument in arguments:
        if hasattr(argument, "keys"):
            keys = list(argument.keys())
            if all(isinstance(key, str) for key in keys):
                return keys
    return []


def natural_order(names: Iterable[str]) -> list[str]:
    """Alphabetical, with x2 before x10."""
    return sorted(names, key=_padded)


@functools.lru_cache(maxsize=4096)
def _padded(name: str) -> str:
    return re.sub(r"\d+", lambda run: run[0].zfill(12), name)


def read_start(start: Any, names: Sequence[str]) -> Array:
    """A new vector of real numbers, from a number, a sequence or a mapping by name."""
    if given := given_names(start):
        _require_known("start", given, names)
        if missing := [name for name in names if name not in given]:
            raise ValueError(f"start has no value for {', '.join(missing)}; give one for each")
        start = [start[name] for name in names]
    x = np.atleast_1d(as_numbers("start", start))
    if x.ndim != 1 or not x.size or x.dtype.kind == "c":
        raise ValueError(f"start must be a vector of real numbers, not {x.dtype} shaped {x.shape}")
    if names and len(x) != len(names):
        raise ValueError(f"start has {len(x)} values for the variables {', '.join(names)}")
    require_finite("start", x, "give a finite number")
    return x.astype(float)


def default_start(box: Array) -> Array:
    """The middle of each finite range, and otherwise the allowed value nearest to zero."""
    closed = np.isfinite(box).all(axis=0)
    return np.clip(np.where(closed, box / 2, 0.0).sum(axis=0), *box)


def read_bounds(bounds: Any, names: Sequence[str], size: int | None = None) -> Array:
    """Lower and upper limits shaped (2, variables), infinite where there is none.

    `bounds` is a (low, high) pair for each variable, one pair for all, a mapping from names to
    pairs, or SciPy's `Bounds`. None is no limit.
    """
    size = len(names) or size
    if bounds is None:
        return np.repeat([[-np.inf], [np.inf]], size or 1, axis=1)
    if isinstance(bounds, Mapping):
        _require_known("bounds", bounds, names)
        bounds = [bounds.get(name) for name in names]
    elif hasattr(bounds, "lb"):
        bounds = np.squeeze(np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub)))
    try:
        pairs = list(bounds)
        if len(pairs) == 2 and all(np.ndim(end) == 0 for end in pairs):
            pairs = [pairs] * (size or 1)
        box = np.array([_limits(pair) for pair in pairs]).reshape(-1, 2).T.copy()
    except (TypeError, ValueError):
        raise ValueError("bounds must hold a (low, high) pair for each variable") from None
    if not pairs or len(pairs) != (size or len(pairs)):
        raise ValueError(f"bounds has {len(pairs)} pairs for {size or 'the'} variables")
    for index in np.flatnonzero(
        ~(box[0] <= box[1]) | (box[0] == np.inf) | (box[1] == -np.inf)
    ).tolist():
        name = names[index] if names else f"x[{index}]"
        low, high = box[:, index]
        raise ValueError(f"the bounds of {name} are ({low:g}, {high:g}); give low ≤ high")
    return box


def _limits(pair: Any) -> tuple[float, float]:
    low, high = (None, None) if pair is None else pair
    return -np.inf if low is None else float(low), np.inf if high is None else float(high)


def _require_known(argument: str, given: Iterable[str], names: Sequence[str]) -> None:
    if unknown := [str(name) for name in given if name not in names]:
        known = f"the variables are {', '.join(names)}" if names else "the variables have no names"
        raise ValueError(f"{argument} names {', '.join(unknown)}, but {known}")
