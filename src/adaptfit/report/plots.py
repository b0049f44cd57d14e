"""Which function draws each result, and what all figures share."""

import pkgutil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from adaptfit.core.checks import Array

# A result's class name, and the "module:function" in this package that draws it.
FIGURES: dict[str, str] = {
    "Advice": "comparison_figures:advice_figure",
    "Comparison": "comparison_figures:figure",
    "ConstrainedOptimum": "surface_figures:constrained_figure",
    "Ensemble": "surface_figures:ensemble_figure",
    "ErrorSurface": "surface_figures:figure",
    "Identification": "identification_figures:figure",
    "Modes": "surface_figures:modes_figure",
    "Prediction": "surface_figures:prediction_figure",
    "Application": "application_figures:figure",
    "Cancellation": "cancellation_figures:figure",
    "FitResult": "fit_figures:figure",
    "ManyFits": "many_figures:figure",
    "GroupFits": "many_figures:group_figure",
    "HumRemoval": "hum_figures:figure",
    "Perceptron": "training_figures:figure",
    "Solution": "solution_figures:solution_figure",
}

# A figure is about this many pixels wide, so finer detail would only cost time.
_STRIPES = 1500


def plot_result(result: object) -> Figure:
    for kind in type(result).__mro__:
        if kind.__name__ in FIGURES:
            return pkgutil.resolve_name(f"adaptfit.report.{FIGURES[kind.__name__]}")(result)
    raise TypeError(f"{type(result).__name__} has no figure")


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Show in a notebook, which otherwise draws only the figures that pyplot has seen."""
        return png(self)


def png(figure: Figure) -> bytes:
    from io import BytesIO

    image = BytesIO()
    figure.savefig(image, format="png", dpi=120)
    return image.getvalue()


def new_figure(rows: int, columns: int = 1) -> tuple[Figure, list[Axes]]:
    """A figure as wide as the page, outside pyplot's global state, and its axes row by row."""
    height = 3.3 * rows if columns > 1 else 1.6 + 2.4 * rows
    figure = _Figure(figsize=(10, height), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, gridspec_kw={"hspace": 0.08})
    panels = list(grid.ravel())
    for axes in panels:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def plain(text: object) -> str:
    """A user's text as a label: "$" starts no formula, and "_" hides no legend entry."""
    label = str(text).replace("$", r"\$")
    return " " + label if label.startswith("_") else label


def decibels(power: ArrayLike) -> Array:
    """10·log10, with NaN where there is no power, which a plot leaves as a gap."""
    values = np.asarray(power, float)
    return 10 * np.log10(np.where(values > 0, values, np.nan))


def plot_long(
    axes: Axes, y: ArrayLike, x: ArrayLike | None = None, rate: float | None = None, **style: Any
) -> None:
    """Draw a real signal of any length against `x`, seconds or the sample's index.

    A long one is cut into stripes, of which the lowest and highest samples are drawn, so that
    no spike is lost.
    """
    values = np.asarray(y)
    kept = _extremes(values) if len(values) > 4 * _STRIPES else np.arange(len(values))
    places = kept / (rate or 1) if x is None else np.asarray(x)[kept]
    if "lw" not in style:
        style.setdefault("linewidth", 0.8)
    axes.plot(places, values[kept], **style)


def _extremes(values: Array) -> Array:
    starts = np.linspace(0, len(values), _STRIPES, endpoint=False).astype(int)
    kept = {0, len(values) - 1}
    for start, stripe in zip(starts, np.split(values, starts[1:]), strict=True):
        if not np.isnan(stripe).all():
            kept |= {start + np.nanargmin(stripe), start + np.nanargmax(stripe)}
    return np.array(sorted(kept))
