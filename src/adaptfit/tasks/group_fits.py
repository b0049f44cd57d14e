"""`fit_groups`: one formula, fitted to each group of rows in a long table."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.results import Summary
from adaptfit.fitting.batch.curves import fit_many
from adaptfit.fitting.batch.result import ManyFits
from adaptfit.fitting.result import rounded
from adaptfit.fitting.workspace import Status

_LISTED = 200  # groups in a summary


@dataclass(frozen=True, eq=False)
class GroupFits(ManyFits):
    """A fit for each group, in order of first appearance. `groups` has their labels by column."""

    groups: dict[str, list[str]]
    columns: dict[str, Array] = field(repr=False)
    y: Array = field(repr=False)
    membership: Array = field(repr=False)  # the group of each row

    def summary(self) -> Summary:
        whole = super().summary()
        rows = [(*self.groups, *self.params, "points", "status")]
        for index in range(min(_LISTED, len(self.rss))):
            pairs = ((self.params[name][index], self.stderr[name][index]) for name in self.params)
            rows.append(
                (
                    *(labels[index] for labels in self.groups.values()),
                    *(_with_error(float(value), float(error)) for value, error in pairs),
                    str(self.points[index]),
                    Status(self.status[index]).name.lower().replace("_", " "),
                )
            )
        more = len(self.rss) - _LISTED
        return replace(
            whole, table=rows, notes=[f"{more:,} more groups are not shown."] * (more > 0)
        )


def _with_error(value: float, error: float) -> str:
    if np.isnan(value):
        return ""
    return rounded(value, error) + (f" ± {rounded(error, error)}" if error > 0 else "")


def fit_groups(
    model: str,
    columns: Mapping[str, Array],
    y: Array,
    by: Mapping[str, Sequence[str]],
    *,
    sigma: Array | None = None,
    **options: Any,
) -> GroupFits:
    """Rows whose labels agree in every column of `by` form a group. `options` go to `fit_many`."""
    numbers: dict[tuple[str, ...], int] = {}
    keys = zip(*by.values(), strict=True)
    membership = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    members, parts = [], []
    for chosen, rows in _padded_rows(membership):
        stack = np.where(rows < 0, np.nan, y[rows])
        stacked = {name: column[rows] for name, column in columns.items()}
        spread = None if sigma is None else np.broadcast_to(sigma, y.shape)[rows]
        parts.append(fit_many(model, stacked, stack, sigma=spread, **options))
        members.append(chosen)
    order = np.argsort(np.concatenate(members))
    names = [entry.name for entry in fields(ManyFits)]
    merged = {name: _merged([getattr(part, name) for part in parts], order) for name in names}
    merged["counts"] = dict(sum((Counter(part.counts) for part in parts), Counter()))
    groups = dict(zip(by, map(list, zip(*numbers, strict=True)), strict=True))
    return GroupFits(**merged, groups=groups, columns=dict(columns), y=y, membership=membership)


def _padded_rows(membership: Array) -> Iterator[tuple[Array, Array]]:
    """Groups of like size, and their rows padded with −1. One long group does not pad them all."""
    sizes = np.bincount(membership)
    order, firsts = np.argsort(membership, kind="stable"), np.cumsum(sizes) - sizes
    classes = (np.log(sizes.max() / sizes) / np.log(8)).astype(int)
    for size_class in np.unique(classes):
        chosen = np.flatnonzero(classes == size_class)
        places = np.arange(sizes[chosen].max())
        rows = order.take(firsts[chosen, None] + places, mode="clip")
        yield chosen, np.where(places < sizes[chosen, None], rows, -1)


def _merged(values: list[Any], order: Array) -> Any:
    """Arrays are joined. Anything else is the same in all parts."""
    first = values[0]
    if isinstance(first, dict):
        return {key: _merged([part.get(key) for part in values], order) for key in first}
    return np.concatenate(values)[order] if isinstance(first, np.ndarray) else first
