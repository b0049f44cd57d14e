"""The figures of many fits: a map of each parameter, or the curves and parameters of groups."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from adaptfit.core.checks import Array
from adaptfit.fitting.batch.result import ManyFits
from adaptfit.fitting.workspace import Status
from adaptfit.report.fit_figures import draw_points, response_label, scale_axis, title
from adaptfit.report.plots import new_figure, plain
from adaptfit.tasks.group_fits import GroupFits

_MOST_PARAMETERS = 12
_MOST_PIXELS = 800  # along a side of a map
_MOST_LABELS = 40
_MOST_CURVES = 10


def figure(result: ManyFits) -> Figure:
    """Maps where the fits lie on a grid, and otherwise each parameter along the fits."""
    if np.squeeze(result.rss).ndim < 2:
        page, panels = _panels(len(result.params))
        _draw_series(panels, result)
        page.suptitle(title(result.model))
        return page
    names = list(result.params)[:_MOST_PARAMETERS]
    page, panels = _panels(2 * len(names) + 2)
    good = _plane(result.converged)
    pairs = [(_plane(result.params[name]), _plane(result.stderr[name])) for name in names]
    # Fits to bare background fix few of their parameters, and would take up all the colours.
    sure = good & (np.mean([abs(values) > 3 * errors for values, errors in pairs], axis=0) >= 0.5)
    sure = sure if sure.sum() > 0.02 * good.sum() else good
    for index, (name, (values, errors)) in enumerate(zip(names, pairs, strict=True)):
        _draw_map(panels[2 * index], values, good, sure, plain(name))
        _draw_map(panels[2 * index + 1], errors, good, sure, plain(f"{name}, standard error"))
    _draw_map(panels[-2], _plane(result.rss), good, good, "RSS")
    _draw_status(panels[-1], _plane(result.status))
    shape = np.squeeze(result.rss).shape
    middle = ", ".join(str(size // 2) for size in shape[:-2])
    page.suptitle(title(result.model) + (f"  (slice {middle})" if middle else ""))
    return page


def group_figure(result: GroupFits) -> Figure:
    has_curves = len(result.columns) == 1 and not any(
        map(np.iscomplexobj, (result.y, *result.columns.values()))
    )
    page, panels = _panels(min(len(result.params), _MOST_PARAMETERS) + has_curves)
    labels = [plain(", ".join(key)[:24]) for key in zip(*result.groups.values(), strict=True)]
    if has_curves:
        _draw_curves(panels.pop(0), result, labels)
    _draw_series(panels, result)
    for axes in panels:
        axes.set_xlabel(plain(", ".join(result.groups)))
        if len(labels) <= _MOST_LABELS:
            axes.set_xticks(range(len(labels)), labels, rotation=90 * (len("".join(labels)) > 40))
    page.suptitle(title(result.model))
    return page


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    count = min(count, 2 * _MOST_PARAMETERS + 2)
    page, panels = new_figure(math.ceil(count / 2), min(count, 2))
    for spare in panels[count:]:
        spare.remove()
    return page, panels[:count]


def _draw_series(panels: list[Axes], result: ManyFits) -> None:
    good = np.flatnonzero(result.converged)
    for axes, name in zip(panels, result.params, strict=False):
        values, errors = (np.ravel(part[name])[good] for part in (result.params, result.stderr))
        draw_points(axes, good, values)
        if len(good) <= 200:
            errors = np.where(np.isfinite(errors), errors, np.nan)
            axes.errorbar(good, values, errors, fmt="none", color="C0", linewidth=0.8)
        axes.set(xlabel="fit", ylabel=plain(name))


def _draw_curves(axes: Axes, result: GroupFits, labels: list[str]) -> None:
    ((name, x),) = result.columns.items()
    even = scale_axis(axes, x[np.isfinite(x)])
    for group in range(min(len(labels), _MOST_CURVES)):
        rows = (result.membership == group) & np.isfinite(x)
        draw_points(axes, x[rows], result.y[rows], color=f"C{group}", label=labels[group])
        if result.converged[group]:
            grid = np.union1d(even.clip(x[rows].min(), x[rows].max()), x[rows][:300])
            only = replace(result, params={key: p[group] for key, p in result.params.items()})
            axes.plot(grid, only.predict({name: grid}), color=f"C{group}", linewidth=1)
    axes.set(xlabel=plain(name), ylabel=response_label(result.model))
    axes.set_title(f"The first {_MOST_CURVES} groups" * (len(labels) > _MOST_CURVES))
    axes.legend(fontsize="small", ncols=2, loc="best" if len(x) < 5000 else "upper right")


def _plane(values: Array) -> Array:
    """The middle slice of a volume."""
    values = np.squeeze(values)
    return values[tuple(size // 2 for size in values.shape[:-2])]


def _show(axes: Axes, plane: Array, **style: Any) -> Any:
    height, width = plane.shape
    axes.grid(False)
    return axes.imshow(
        plane[:: 1 + height // _MOST_PIXELS, :: 1 + width // _MOST_PIXELS],
        extent=(-0.5, width - 0.5, height - 0.5, -0.5),
        aspect="equal" if 1 / 4 <= height / width <= 4 else "auto",
        interpolation="nearest",
        **style,
    )


def _draw_map(axes: Axes, plane: Array, good: Array, typical: Array, label: str) -> None:
    """The `good` fits, in colours that span the `typical` ones."""
    finite = plane[typical & np.isfinite(plane)]
    low, high = np.percentile(finite, [2, 98]) if finite.size else (0, 1)
    plane = np.where(good, plane, np.nan)
    axes.set(title=label, facecolor="lightgrey")
    axes.figure.colorbar(_show(axes, plane, vmin=low, vmax=high), ax=axes, extend="both")


def _draw_status(axes: Axes, status: Array) -> None:
    codes, places = np.unique(status, return_inverse=True)
    colours = ["whitesmoke" if code == Status.CONVERGED else f"C{code}" for code in codes]
    shades = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(codes) - 0.5}
    image = _show(axes, places.reshape(status.shape), **shades)
    names = [Status(code).name.lower().replace("_", " ") for code in codes]
    axes.figure.colorbar(image, ax=axes).set_ticks(range(len(codes)), labels=names)
    axes.set_title("status")
