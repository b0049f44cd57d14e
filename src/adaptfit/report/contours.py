"""Paths over the contours of a function, in a plane through its best point."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from adaptfit.core.checks import Array
from adaptfit.report.plots import plain

_GRID = 70
_LEVELS = 14
_PATH_POINTS = 2000


class Plane(NamedTuple):
    """The points origin + u·directions, where u = (x − origin)·readers for those in the plane."""

    origin: Array
    directions: Array
    readers: Array
    labels: list[str]
    limits: Array

    def coordinates(self, points: Array) -> Array:
        return (points - self.origin) @ self.readers


def plot_contours(
    axes: Axes,
    function: Callable[[Array], Any],
    centre: Array,
    paths: Mapping[str, Array] | None = None,
    names: Sequence[str] | None = None,
    bounds: Array | None = None,
    constraints: Callable[[Array], Array] | None = None,
    equalities: int = 0,
) -> None:
    """Draw `function` around `centre`, and each path, shaped (steps, variables), on top.

    Above two variables, the plane is the one through `centre` that holds most of the paths, which
    are projected onto it. One variable gives a curve. Of the `constraints`, the first
    `equalities` are drawn as lines, and the others shade the region where they are negative.
    The function is never called outside `bounds`, which are shaped (2, variables).
    """
    centre = np.asarray(centre, float)
    names = [plain(name) for name in names or (f"x[{i}]" for i in range(len(centre)))]
    tracks = {label: _thinned(np.asarray(path, float)) for label, path in (paths or {}).items()}
    box = np.repeat([[-np.inf], [np.inf]], len(centre), 1) if bounds is None else bounds
    plane = _plane(centre, list(tracks.values()), names, box)
    ticks = [np.linspace(a, b, _GRID if len(centre) > 1 else 1000) for a, b in plane.limits.T]
    grid = plane.origin + np.stack(np.meshgrid(*ticks), -1) @ plane.directions
    heights = _sample(function, grid, box)[..., 0]
    levels: Any = np.moveaxis(_sample(constraints, grid, box), -1, 0) if constraints else []
    if len(centre) == 1:
        _draw_curve(axes, ticks[0], heights, levels[equalities:])
    else:
        _draw_surface(axes, ticks, heights)
        _draw_constraints(axes, ticks, levels, equalities)
        axes.set_ylim(*plane.limits[:, 1])

    def placed(points: Array) -> Any:
        if len(centre) == 1:
            return points[:, 0], _sample(function, points, box)[:, 0]
        return plane.coordinates(points).T

    for index, (label, track) in enumerate(tracks.items()):
        style: dict[str, Any] = {"color": f"C{(1, 3, 2, 4, 5, 6)[index % 6]}", "linewidth": 1}
        axes.plot(*placed(track), ".-" if len(track) < 200 else "-", label=plain(label), **style)
        axes.plot(*placed(track[:1]), "o", fillstyle="none", **style)
    axes.plot(*placed(centre[None]), "k*", markersize=11, label="best point", clip_on=False)
    axes.set(xlim=plane.limits[:, 0], xlabel=plane.labels[0], ylabel=plane.labels[1])
    axes.legend(fontsize="small")


def _thinned(path: Array) -> Array:
    """The finite points; of a long path, every early step and ever fewer of the later ones."""
    path = path[np.isfinite(path).all(axis=1)]
    if len(path) <= _PATH_POINTS:
        return path
    return path[np.unique(np.geomspace(1, len(path), _PATH_POINTS).round().astype(int) - 1)]


def _plane(centre: Array, tracks: list[Array], names: list[str], box: Array) -> Plane:
    size = len(centre)
    offsets = np.vstack([centre, *tracks]) - centre
    reach = np.abs(offsets).max(axis=0)
    reach = np.where(reach > 0, reach, np.where(centre != 0, np.abs(centre), 1.0))
    if size > 2 and np.linalg.matrix_rank(offsets / reach) > 1:
        # Each variable counts by its own travel, unless all travel about as far.
        reach = reach if reach.max() > 1000 * np.median(reach) else np.ones(size)
        axes = np.linalg.svd(offsets / reach, full_matrices=False)[2][:2]
        labels = [f"along {_mixture(axis, names)}" for axis in axes]
        readers = (axes / reach).T
        return Plane(centre, axes * reach, readers, labels, _around(offsets @ readers))
    chosen = np.arange(min(size, 2))
    directions = np.eye(len(chosen), size)
    origin = np.where(directions.any(axis=0), 0.0, centre)
    seen = np.vstack([offsets, reach / 2, -reach / 2]) + centre
    limits, ends = _around(seen[:, chosen]), box[:, chosen]
    whole = np.isfinite(ends).all(axis=0) & (np.diff(ends, axis=0)[0] < 30 * reach[chosen])
    limits = np.where(ends[0] == ends[1], limits, np.where(whole, ends, np.clip(limits, *ends)))
    return Plane(origin, directions, directions.T, [*names, "value"][:2], limits)


def _around(points: Array) -> Array:
    low, high = points.min(axis=0), points.max(axis=0)
    margin = np.maximum(0.2 * (high - low), 1e-9 * np.abs(high))
    return np.array([low - margin, high + margin])


def _mixture(axis: Array, names: list[str]) -> str:
    largest = np.argsort(-np.abs(axis))[:2]
    return " ".join(f"{axis[index]:+.2f}·{names[index]}" for index in largest) + " …"


def _sample(function: Callable[[Array], Any], points: Array, box: Array) -> Array:
    """The values at each point along a last axis, NaN outside the box and where undefined."""
    flat = points.reshape(-1, points.shape[-1])
    slack = 1e-12 * np.abs(flat)
    inside = ((flat >= box[0] - slack) & (flat <= box[1] + slack)).all(axis=1)
    with np.errstate(all="ignore"):
        found = {row: _value(function, np.clip(flat[row], *box)) for row in np.flatnonzero(inside)}
    values = np.full((len(flat), max(map(np.size, found.values()), default=1)), np.nan)
    for row, value in found.items():
        values[row] = value
    return np.where(np.isfinite(values), values, np.nan).reshape(*points.shape[:-1], -1)


def _value(function: Callable[[Array], Any], x: Array) -> Any:
    try:
        return np.ravel(function(x))
    except (ArithmeticError, ValueError):  # the picture reaches where the solver never went
        return np.nan


def _draw_curve(axes: Axes, ticks: Array, heights: Array, inequalities: Any) -> None:
    axes.plot(ticks, heights, linewidth=1)
    for level in inequalities:
        axes.fill_between(
            ticks, 0, 1, where=level < 0, color="0.5", alpha=0.3, linewidth=0,
            transform=axes.get_xaxis_transform(),
        )  # fmt: skip


def _draw_surface(axes: Axes, ticks: list[Array], heights: Array) -> None:
    """Bands of set areas, finer near the bottom, which suit any range of values."""
    known = heights[np.isfinite(heights)]
    levels: Any = (
        np.unique(np.quantile(known, np.linspace(0, 1, _LEVELS) ** 2)) if known.size else []
    )
    if len(levels) > 1:
        from matplotlib.colors import BoundaryNorm

        axes.grid(False)
        bands = axes.contourf(
            *ticks, heights, levels, cmap="Blues_r", norm=BoundaryNorm(levels, 256), alpha=0.6
        )
        axes.contour(*ticks, heights, levels[1:-1], colors="0.35", linewidths=0.4, linestyles="-")
        axes.figure.colorbar(bands, ax=axes, format="%.4g")


def _draw_constraints(axes: Axes, ticks: list[Array], levels: Any, equalities: int) -> None:
    for index, level in enumerate(levels[:50]):
        if (level < 0).any() and index >= equalities:
            axes.contourf(*ticks, level, [-np.inf, 0], colors="0.3", alpha=0.3)
        if (level < 0).any() and (level > 0).any():
            axes.contour(*ticks, level, [0], colors="k", linewidths=1.2, linestyles="-")
