"""Figures of a race between filters, and of the advice that comes from one."""

import contextlib

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adaptfit.core.checks import Array
from adaptfit.report.plots import new_figure
from adaptfit.report.surface_figures import binned, draw_learning, shape_figure
from adaptfit.surface.rules import NoTheory
from adaptfit.tasks.advice import Advice
from adaptfit.tasks.candidates import FILTERS
from adaptfit.tasks.comparison import Comparison, Entry

# Above these numbers of weights the eigenvectors would take many seconds.
_MAX_PREDICTED, _MAX_DRAWN = 1024, 4096


def figures(comparison: Comparison) -> list[Figure]:
    """Learning curves, and the eigenvalues and contours with each filter's path."""
    drawn = [figure(comparison)]
    if comparison.surface.size <= _MAX_DRAWN:
        paths = {entry.filter: entry.path for entry in comparison.entries}
        drawn.append(shape_figure(comparison.surface, paths))
    return drawn


def figure(comparison: Comparison) -> Figure:
    figure, axes, edges = _over_the_floor(comparison)
    for index, entry in enumerate(comparison.entries):
        measured = _smoothed(entry.curve, comparison.edges, edges) / (comparison.power or 1)
        draw_learning(axes, edges, measured, color=f"C{index}", linewidth=1.1, label=entry.filter)
        with contextlib.suppress(NoTheory):
            predicted = binned(_predicted(comparison, entry), edges) / (comparison.power or 1)
            predicted[predicted > 1e3] = np.nan
            draw_learning(axes, edges, predicted, color=f"C{index}", linewidth=0.9, linestyle="--")
    axes.plot([], "--", color="0.4", label="predicted")
    _finish(axes, "Learning curves, measured and predicted")
    return figure


def _predicted(comparison: Comparison, entry: Entry) -> Array:
    if comparison.surface.size > _MAX_PREDICTED or not comparison.surface.rank:
        raise NoTheory
    filter = FILTERS[entry.method].build(comparison.taps, 0, *entry.settings.values())
    return comparison.surface.learning_curve(filter, comparison.samples)


def advice_figure(advice: Advice) -> Figure:
    figure, axes, edges = _over_the_floor(advice)
    for name, curve in advice.curves.items():
        chosen = name == type(advice.filter).__name__
        powers = _smoothed(curve, advice.edges, edges) / (advice.power or 1)
        label = name + " (advised)" * chosen
        draw_learning(axes, edges, powers, linewidth=2.2 if chosen else 0.9, label=label)
    _finish(axes, "Learning curves of the filters that were tried")
    return figure


def _over_the_floor(result: Comparison | Advice) -> tuple[Figure, Axes, Array]:
    """A figure with the Wiener residual on it, and bins wide enough to average a single run."""
    figure, (axes,) = new_figure(1)
    kept = [0]
    for edge in result.edges[1:-1]:
        if 1.2 * kept[-1] + 4 <= edge <= result.edges[-1] / 1.1:
            kept.append(edge)
    edges = np.r_[kept, result.edges[-1]]
    floor = _smoothed(result.wiener_curve, result.edges, edges) / (result.power or 1)
    draw_learning(axes, edges, floor, color="k", linewidth=1.3, label="Wiener floor")
    return figure, axes, edges


def _smoothed(powers: Array, edges: Array, wider: Array) -> Array:
    energies = np.add.reduceat(powers * np.diff(edges), np.searchsorted(edges, wider[:-1]))
    return np.where(np.isfinite(energies), energies, np.nan) / np.diff(wider)


def _finish(axes: Axes, title: str) -> None:
    axes.set(title=title, ylabel="error against d (dB)")
    axes.legend(fontsize="small", frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
