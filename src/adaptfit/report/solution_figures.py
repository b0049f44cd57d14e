"""The figure of a `Solution`: where the point lies, and how the value got there."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adaptfit.descent.solution import Solution
from adaptfit.report.contours import plot_contours
from adaptfit.report.plots import new_figure, plain, plot_long

_NAMED_TICKS = 20


def solution_figure(solution: Solution) -> Figure:
    """The contours take about 5,000 calls of the objective. A loaded result shows its point."""
    progress = solution.history is not None or hasattr(solution, "mean_fitness")
    figure, panels = new_figure(1, 1 + progress)
    figure.set_figheight(4.5)
    if solution._function is None or solution.x.dtype == bool:
        _plot_point(panels[0], solution)
    else:
        plot_contours(
            panels[0],
            solution._function,
            solution.x,
            {} if solution.path is None else {solution.method: solution.path},
            solution.names,
            solution.bounds,
            solution._constraints,
            len(solution.multipliers.get("eq", ())),
        )
    if progress:
        _plot_progress(panels[1], solution)
    return figure


def _plot_point(axes: Axes, solution: Solution) -> None:
    bits = solution.x.dtype == bool
    axes.plot(solution.x.astype(float), "o" if len(solution.x) < 200 else ".")
    axes.set(xlabel="bit" if bits else "variable", ylabel="best point")
    if bits:
        axes.set(yticks=(0, 1), ylim=(-0.2, 1.2))
    elif len(solution.x) <= _NAMED_TICKS:
        axes.set_xticks(range(len(solution.x)), map(plain, solution.names))


def _plot_progress(axes: Axes, solution: Solution) -> None:
    """The gap to the final value on a scale of logarithms, or a population's fitness."""
    values, means = solution.history, getattr(solution, "mean_fitness", None)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    if means is not None:
        if values is not None:
            plot_long(axes, values, label="best so far", linewidth=1.5)
        plot_long(axes, means, label="mean", linewidth=1.5)
        axes.set(xlabel="generation", ylabel="fitness")
        axes.legend()
        return
    assert values is not None
    gaps = np.abs(values - solution.value)
    if np.count_nonzero(gaps) > 2:
        plot_long(axes, np.where(gaps > 0, gaps, np.nan), linewidth=1.5)
        axes.set(yscale="log", xlabel="iteration", ylabel="distance from the final value")
    else:
        axes.plot(values, ".-")
        axes.set(xlabel="iteration", ylabel="value")
