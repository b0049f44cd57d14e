"""The figure of one fit: data, curve and bands over the residuals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adaptfit.core.checks import Array
from adaptfit.fitting.result import FitResult
from adaptfit.models.formula import split_equation
from adaptfit.report.plots import new_figure, plain

_CURVE_POINTS = 800
_MOST_BARS = 300
_CELLS = (450, 250)  # points closer than one such cell of a panel cover each other
_MOST_VARIABLES = 5


def figure(result: FitResult) -> Figure:
    if len(result.columns) == 1 and np.isrealobj(next(iter(result.columns.values()))):
        return _curve_figure(result)
    return _agreement_figure(result)


def draw_points(axes: Axes, x: Array, y: Array, **style: Any) -> None:
    """A scatter plot of any size. Of points that would cover each other, one is drawn."""
    finite = np.isfinite(x) & np.isfinite(y)
    x, y = x[finite], y[finite]
    size = 5 if len(x) < 200 else 2.5
    if len(x) > 20_000:
        across = axes.xaxis.get_transform().transform(x)
        column, row = (
            ((values - values.min()) / (np.ptp(values) or 1) * (cells - 1)).astype(int)
            for values, cells in zip((across, y), _CELLS, strict=True)
        )
        grid = np.full(_CELLS, -1)
        grid[column, row] = np.arange(len(x))
        x, y = x[grid[grid >= 0]], y[grid[grid >= 0]]
    axes.plot(x, y, ".", markersize=size, **style)


def _curve_figure(result: FitResult) -> Figure:
    ((name, x),) = result.columns.items()
    page, (top, bottom) = new_figure(2)
    top.get_gridspec().set_height_ratios([2.4, 1])  # type: ignore[union-attr]
    top.sharex(bottom)
    grid, curve, bands = _curves(result, name, x, scale_axis(bottom, x))
    residuals, label = _residuals(result)
    for colour, (part, take) in enumerate(_parts(result.y).items()):
        data, fitted = ("C0", "C1") if not part else (f"C{colour}",) * 2
        if result.sigma is not None and len(x) <= _MOST_BARS:
            top.errorbar(x, take(result.y), result.sigma, fmt="none", color=data, linewidth=0.8)
        draw_points(top, x, take(result.y), color=data, label=f"data{part}")
        draw_points(bottom, x, take(residuals), color=data)
        top.plot(grid, take(curve), color=fitted, linewidth=1.5, label=f"fit{part}", zorder=4)
        for (kind, (low, high)), alpha in zip(bands.items(), (0.35, 0.12), strict=False):
            text = None if colour else f"95% {kind} band"
            top.fill_between(
                grid, take(low), take(high), color=fitted, alpha=alpha, lw=0, label=text, zorder=3
            )
    _frame_data(top, np.concatenate([take(result.y) for take in _parts(result.y).values()]))
    top.set(title=title(result.model, result.converged), ylabel=response_label(result.model))
    top.legend(loc="best" if len(x) < 5000 else "upper right")
    top.tick_params(labelbottom=False)
    bottom.axhline(0, color="grey", linewidth=0.8)
    bottom.set(xlabel=plain(name), ylabel=label)
    return page


def scale_axis(axes: Axes, x: Array) -> Array:
    """Choose the scale of the x axis, and return points that lie evenly along it."""
    least = x[x > 0].min(initial=np.inf)
    # Data that crowds at the low end of several decades was meant for a logarithmic axis.
    if x.min() >= 0 and x.max() > 300 * least and np.median(x) < 0.1 * x.max():
        if x.min() > 0:
            axes.set_xscale("log")
        else:  # as with the control in a series of doses
            axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(least)))
    scale = axes.xaxis.get_transform()
    low, high = scale.transform(np.array([x.min(), x.max()]))
    return scale.inverted().transform(np.linspace(low, high, _CURVE_POINTS)).clip(x.min(), x.max())


def _curves(
    result: FitResult, name: str, x: Array, even: Array
) -> tuple[Array, Array, dict[str, tuple[Array, Array]]]:
    """Where the fit is drawn, its values there, and the bands that are known."""
    grid = np.union1d(even, x[:: 1 + len(x) // 3000])  # a narrow peak shows where it was measured
    kinds = ["confidence"] if result.converged and not result.undetermined else []
    if kinds and result.loss == "squares" and result.sigma is None:
        kinds.append("prediction")
    with np.errstate(all="ignore"):
        try:
            curve = result.predict({name: grid})
        except ValueError:  # a function such as a convolution may work on the measured x alone
            order = np.argsort(x)
            return x[order], result.predict()[order], {}
        return grid, curve, {kind: result.band({name: grid}, kind=kind) for kind in kinds}


def _frame_data(axes: Axes, y: Array) -> None:
    """Keep a pole between two points, or a very wide band, from squashing the data."""
    low, high = axes.get_ylim()
    reach = np.ptp(y) or abs(y[0]) or 1
    axes.set_ylim(max(low, y.min() - reach / 2), min(high, y.max() + reach / 2))


def _agreement_figure(result: FitResult) -> Figure:
    """With several variables: data against fit, and the residuals along each variable."""
    columns = list(result.columns.items())[:_MOST_VARIABLES]
    page, (first, *panels) = new_figure((len(columns) + 2) // 2, 2)
    fitted, (residuals, label) = result.predict(), _residuals(result)
    # A spare panel shows the residuals against the fit, where unequal noise is plain to see.
    columns.append(("fit", fitted))
    for part, take in _parts(result.y).items():
        draw_points(first, take(fitted), take(result.y), label=f"data{part}")
        for axes, (_, values) in zip(panels, columns, strict=False):
            draw_points(axes, abs(values) if np.iscomplexobj(values) else values, take(residuals))
    first.axline((result.y[0].real,) * 2, slope=1, color="grey", linewidth=0.8)
    first.set(xlabel="fit", ylabel=response_label(result.model))
    if np.iscomplexobj(result.y):
        first.legend(loc="upper left")
    for axes, (name, values) in zip(panels, columns, strict=False):
        axes.axhline(0, color="grey", linewidth=0.8)
        axes.set(xlabel=plain(f"|{name}|" if np.iscomplexobj(values) else name), ylabel=label)
    page.suptitle(title(result.model, result.converged))
    return page


def _parts(y: Array) -> dict[str, Callable[[Array], Array]]:
    return {", real": np.real, ", imaginary": np.imag} if np.iscomplexobj(y) else {"": np.real}


def _residuals(result: FitResult) -> tuple[Array, str]:
    if result.sigma is not None:
        return result.residuals / result.sigma, "residual / sigma"
    if result.loss == "poisson":
        spread = np.sqrt(result.predict().clip(min=np.finfo(float).tiny))
        return result.residuals / spread, "residual / √fit"
    return result.residuals, "residual"


def response_label(model: str) -> str:
    return plain(split_equation(model)[0] or "y")


def title(model: str, converged: bool = True) -> str:
    text = model if len(model) < 90 else model[:87] + "..."
    return plain(text) + ("" if converged else "  (not converged)")
