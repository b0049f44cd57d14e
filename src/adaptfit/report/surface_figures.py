"""Figures of an error surface: eigenvalues, contours with paths, and learning curves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adaptfit.core.checks import Array
from adaptfit.report.plots import decibels, new_figure
from adaptfit.surface.constraints import ConstrainedOptimum
from adaptfit.surface.ensemble import Ensemble
from adaptfit.surface.quadratic import ErrorSurface
from adaptfit.surface.theory import Modes, Prediction


def figure(surface: ErrorSurface) -> Figure:
    """The eigenvalues, and the contours with the paths of steepest descent and Newton's method."""
    paths = {}
    if surface.rank:
        optimum = _first_output(surface)
        steps = np.unique(np.r_[:20, np.geomspace(20, 1e5, 80).round()])[:, None]
        ratios = surface.modes(0.9 * surface.best_step).ratios
        errors = (ratios**steps * (surface.axes.conj().T @ optimum)) @ surface.axes.T
        paths = {"steepest descent": optimum - errors, "Newton": np.outer([0, 1], optimum)}
    return shape_figure(surface, paths)


def shape_figure(surface: ErrorSurface, paths: Mapping[str, Array]) -> Figure:
    figure, (left, right) = new_figure(1, 2)
    figure.set_figheight(4.2)
    left.plot(np.arange(1, surface.size + 1), decibels(surface.eigenvalues[::-1]), ".-")
    left.locator_params(axis="x", integer=True)
    spread = (
        f"spread {surface.spread:.3g}" if surface.rank == surface.size else f"rank {surface.rank}"
    )
    left.set(title=f"Eigenvalues of R: {spread}", xlabel="mode", ylabel="dB")
    _draw_contours(right, surface, paths)
    return figure


def _first_output(surface: ErrorSurface) -> Array:
    return surface.optimum.reshape(surface.size, -1)[:, 0]


def _plane(surface: ErrorSurface) -> tuple[Array, tuple[str, str]]:
    """Two directions, orthonormal over the reals, that span a plane through optimum and zero."""
    optimum = _first_output(surface)
    if np.iscomplexobj(optimum) and surface.size == 1:
        return np.array([[1, 1j]]), ("real part", "imaginary part")
    if np.isrealobj(optimum) and surface.size == 2:
        return np.eye(2), ("weight 0", "weight 1")
    parts = surface.axes.conj().T @ optimum
    shares = np.cumsum(np.abs(parts) ** 2)
    slow = np.arange(surface.size) < np.clip(np.searchsorted(shares, shares[-1] / 2), 1, None)
    directions = []
    for modes, fallback in ((slow, 0), (~slow, -1)):
        direction = surface.axes[:, modes] @ parts[modes]
        length = np.linalg.norm(direction)
        directions.append(direction / length if length else surface.axes[:, fallback])
    return np.column_stack(directions), ("along the slow modes", "along the fast modes")


def _draw_contours(axes: Axes, surface: ErrorSurface, paths: Mapping[str, Array]) -> None:
    optimum = _first_output(surface)
    if surface.size == 1 and np.isrealobj(optimum):
        weights = optimum[0] + (abs(optimum[0]) or 1) * np.linspace(-1.2, 1.2, 101)
        axes.plot(
            weights, np.ravel(surface.minimum)[0] + surface.R[0, 0] * (weights - optimum) ** 2
        )
        axes.set(title="The error surface", xlabel="weight", ylabel="cost")
        return
    plane, names = _plane(surface)
    curvature, centre = (plane.conj().T @ surface.R @ plane).real, (optimum @ plane.conj()).real
    reach = 1.15 * (np.linalg.norm(centre) or 1)
    offsets = np.stack(np.meshgrid(*2 * [np.linspace(-reach, reach, 161)]), axis=-1)
    excess = np.einsum("...i,ij,...j", offsets, curvature, offsets)
    if excess.max() > 0:
        levels = excess.max() * 0.5 ** np.arange(12, 0, -1)
        axes.contour(
            *(centre + offsets).transpose(2, 0, 1), excess, levels, colors="0.75", linewidths=0.7
        )
    for index, direction in enumerate(np.linalg.eigh(curvature)[1].T):
        ends = centre + np.outer([-2 * reach, 2 * reach], direction)
        axes.plot(
            *ends.T, "--", color="0.3", linewidth=0.8, label=None if index else "principal axes"
        )
    for label, path in paths.items():
        axes.plot(*(path @ plane.conj()).real.T, linewidth=1.1, label=label)
    axes.plot(*centre, "k*", label="optimum")
    low, high = np.minimum(centre, 0) - reach / 4, np.maximum(centre, 0) + reach / 4
    middle, half = (low + high) / 2, max(high - low) / 2
    title = "Contours and paths" + (", in a plane through the optimum" if surface.size > 2 else "")
    axes.set(xlim=middle[0] + [-half, half], ylim=middle[1] + [-half, half], aspect="equal")
    axes.set(title=title, xlabel=names[0], ylabel=names[1])
    axes.grid(False)
    axes.legend(fontsize="small", frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))


def binned(curve: Array, edges: Array) -> Array:
    """The means of a curve between `edges`, which start at 0 and end at its length."""
    return (np.add.reduceat(curve, edges[:-1]).T / np.diff(edges)).T


def draw_learning(axes: Axes, edges: Array, powers: Array, **style: Any) -> None:
    """Draw the mean powers between `edges` against the sample, on a logarithmic axis."""
    axes.semilogx((edges[:-1] + edges[1:] + 1) / 2, decibels(powers), **style)
    axes.set_xlabel("sample")


def _widening_edges(samples: int) -> Array:
    return np.unique(np.r_[0, np.geomspace(1, samples, 400).round()]).astype(int)


def ensemble_figure(ensemble: Ensemble) -> Figure:
    figure, (axes,) = new_figure(1)
    edges = _widening_edges(len(ensemble.curve))
    draw_learning(
        axes, edges, binned(ensemble.curve, edges), label=f"mean of {ensemble.runs:,} runs"
    )
    if ensemble.predicted is not None:
        draw_learning(
            axes, edges, binned(ensemble.predicted, edges), linestyle="--", label="predicted"
        )
    if ensemble.floor is not None:
        _draw_floor(axes, ensemble.floor)
    axes.set(title=f"Learning curve of {ensemble.filter}", ylabel="mean-square error (dB)")
    axes.legend(frameon=False)
    return figure


def _draw_floor(axes: Axes, floors: Array | float) -> None:
    for index, level in enumerate(np.ravel(decibels(floors))):
        axes.axhline(level, color="k", linewidth=0.8, label=None if index else "Wiener floor")


def prediction_figure(prediction: Prediction) -> Figure:
    figure, (axes,) = new_figure(1)
    edges = _widening_edges(100_000)
    curve = np.minimum(prediction.learning_curve(edges[-1]), 1e300)
    draw_learning(axes, edges, binned(curve, edges), label="predicted")
    _draw_floor(axes, prediction._surface.minimum)
    axes.set(title=f"Learning curve of {prediction.method}", ylabel="mean-square error (dB)")
    axes.legend(frameon=False)
    return figure


def modes_figure(modes: Modes) -> Figure:
    figure, (axes,) = new_figure(1)
    axes.loglog(modes.eigenvalues, modes.time_constants, "o")
    axes.set(title="Time constants", xlabel="eigenvalue", ylabel="steps")
    return figure


def constrained_figure(optimum: ConstrainedOptimum) -> Figure:
    figure, (axes,) = new_figure(1)
    weights = optimum.weights.reshape(-1, np.size(optimum.cost))
    circular = np.iscomplexobj(weights)
    axes.plot(np.abs(weights) if circular else weights, ".-")
    axes.set(
        title="Constrained optimum", xlabel="weight", ylabel="magnitude" if circular else "value"
    )
    return figure
