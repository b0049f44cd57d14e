"""Fits as named columns, ready to be written as a table or as maps."""

from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting.workspace import Status


def result_columns(result: Any, indexed: bool) -> dict[str, Array]:
    """A value for each fit of one or many: its group, parameters, errors, RSS, points and status.

    With `indexed`, the fits of a stack are labelled by their place in it and the status is a word.
    """
    shape = np.shape(result.rss)
    columns = list(getattr(result, "groups", {}).items())
    if indexed and not columns:
        columns = [(f"axis{axis}", places) for axis, places in enumerate(np.indices(shape))]
    for name, values in result.params.items():
        columns += [(name, values), (f"{name}_stderr", result.stderr[name])]
    status = result.status
    if indexed and shape:
        status = np.array([code.name.lower() for code in Status], object)[status]
    columns += [("rss", result.rss), ("points", result.points)]
    columns += [("converged", result.converged), ("status", status)]
    named: dict[str, Array] = {}
    for name, values in columns:
        while name in named:  # a parameter or a group may be called "points"
            name += "_"
        named[name] = np.atleast_1d(values)
    return named
