"""The keywords that `fit` and `fit_many` share, checked and put in the parameters' order."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from adaptfit.core.checks import Array, check_choice, check_count, check_number
from adaptfit.fitting.robust import TUNING
from adaptfit.fitting.workspace import LOSSES, METHODS


def named_parameters(*arguments: Any) -> set[str]:
    """The keys of those of `arguments` that are mappings."""
    return {name for given in arguments if hasattr(given, "keys") for name in list(given.keys())}


def read_parameters(
    names: Sequence[str], start: Any, bounds: Any, fixed: Any, defaults: Mapping[str, Any]
) -> tuple[list[Any], list[Any], list[Any]]:
    """Each parameter's start (NaN if it has none), low and high, as numbers or arrays."""
    starts = _by_name("start", names, start, [defaults.get(name, math.nan) for name in names])
    low, high = [-math.inf] * len(names), [math.inf] * len(names)
    if bounds is not None:
        if not hasattr(bounds, "keys"):
            if not _is_pair(bounds) or any(map(np.ndim, bounds)):
                raise ValueError("bounds must map names to (low, high), or be one pair for all")
            bounds = dict.fromkeys(names, bounds)
        for j, pair in enumerate(_by_name("bounds", names, bounds, [(None, None)] * len(names))):
            if not _is_pair(pair):
                raise ValueError(f"the bounds of {names[j]} must be (low, high), not {pair!r}")
            low[j] = -math.inf if pair[0] is None else pair[0]
            high[j] = math.inf if pair[1] is None else pair[1]
    if fixed is not None:
        if not hasattr(fixed, "keys"):
            given = dict(zip(names, starts, strict=True))
            fixed = {
                name: given.get(name, 0) for name in ([fixed] if isinstance(fixed, str) else fixed)
            }
        for j, value in enumerate(_by_name("fixed", names, fixed, [None] * len(names))):
            if isinstance(value, float) and not math.isfinite(value):
                raise ValueError(
                    f"{names[j]} is fixed, but has no value; give fixed={{name: value}}"
                )
            if value is not None:
                starts[j] = low[j] = high[j] = value
    return starts, low, high


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list | np.ndarray) and len(value) == 2


def _by_name(argument: str, names: Sequence[str], given: Any, otherwise: list[Any]) -> list[Any]:
    if given is None:
        return otherwise
    if hasattr(given, "keys"):
        if unknown := [name for name in list(given.keys()) if name not in names]:
            raise ValueError(
                f"{argument} names {unknown[0]!r}, but the parameters are {', '.join(names)}"
            )
        values = [given.get(name) for name in names]
    else:
        values = list(given) if np.iterable(given) else [given]
        if len(values) != len(names):
            raise ValueError(
                f"{argument} has {len(values)} values for the parameters {', '.join(names)}"
            )
    return [
        other if value is None else value for value, other in zip(values, otherwise, strict=True)
    ]


def check_bounds(name: str, low: Any, high: Any) -> None:
    """A NaN among the bounds of many fits is left to spoil its own curve."""
    roomy = (low <= high) & (low < math.inf) & (high > -math.inf)
    if roomy is True:
        return
    many = np.ndim(roomy) > 0
    if not np.all(roomy | (many & np.isnan(np.maximum(low, high)))):
        shown = "" if many else f" ({low:g}, {high:g})"
        raise ValueError(f"the bounds{shown} of {name} leave no room; give low ≤ high")


def read_ridge(names: Sequence[str], ridge: Any) -> float | Array:
    """One penalty for all parameters, or one for each."""
    if not hasattr(ridge, "keys"):
        return 0.0 if ridge is None else check_number("ridge", ridge, ends="[)")
    values = _by_name("ridge", names, ridge, [0.0] * len(names))
    return np.array([check_number("ridge", value, ends="[)") for value in values])


def read_loss(loss: str, scale: Any, sigma: Any, absolute: bool) -> tuple[str, float | None]:
    loss = check_choice("loss", loss, LOSSES)
    if loss == "poisson" and sigma is not None:
        raise ValueError("the Poisson loss sets the weights itself; leave sigma out")
    if absolute and sigma is None and loss != "poisson":
        raise ValueError("absolute_sigma=True needs sigma")
    if scale is None:
        return loss, None
    if loss not in TUNING:
        raise ValueError(f"loss_scale belongs to a robust loss: {', '.join(TUNING)}")
    return loss, check_number("loss_scale", scale)


def read_solver(
    method: str, max_iterations: Any, tolerance: Any, usual_iterations: int, usual_tolerance: float
) -> dict[str, Any]:
    if max_iterations is not None:
        usual_iterations = check_count("max_iterations", max_iterations, 0)
    if tolerance is not None:
        usual_tolerance = check_number("tolerance", tolerance, 0, 1, "[)")
    method = check_choice("method", "more" if method == "moré" else method, METHODS)
    return {"method": method, "max_iterations": usual_iterations, "tolerance": usual_tolerance}
