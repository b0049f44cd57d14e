"""Figures of an identified model: its responses and its residual."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from adaptfit.core.blocks import Source
from adaptfit.report.plots import decibels, new_figure
from adaptfit.tasks.identification.record import Record, Window
from adaptfit.tasks.identification.result import Identification

_MAX_INPUTS_DRAWN = 8


def report_figures(
    model: Identification, x: ArrayLike | Source, d: ArrayLike | Source
) -> list[Figure]:
    """The model, and the learning curves, eigenvalues and contours from a short race."""
    from adaptfit.report.comparison_figures import figures
    from adaptfit.tasks.comparison import compare_on

    record, window = Record.of(x, d), Window(model.delay, model.taps)
    size = window.size(record.inputs)
    methods = ["lms", "nlms", "transform", "rls"] if size <= 256 else ["lms", "nlms"]
    methods += [model.method] if model.settings and model.method not in methods else []
    race = compare_on(record, window, methods, samples=max(1 << 16, 32 * size))
    return [figure(model), *figures(race)]


def figure(model: Identification) -> Figure:
    figure, (impulse, frequency, close_up, residual) = new_figure(2, 2)
    _draw_impulse_response(impulse, model)
    _draw_frequency_response(frequency, model)
    trace, rate = model._trace, model.rate or 1
    time = "time (s)" if model.rate else "sample"
    d, error = trace.close_up.real
    times = np.arange(trace.position - len(d), trace.position) / rate
    for values, label in ((d, "d, less its mean"), (d - error, "model"), (error, "residual")):
        close_up.plot(times, values, linewidth=0.8, label=label)
    close_up.set(title="The end of the record", xlabel=time)
    counts, *energies = trace.sums
    times = (np.arange(len(counts)) + 0.5) * trace.samples / len(counts) / rate
    for energy, label, colour in zip(energies, ("d", "residual"), ("C0", "C2"), strict=True):
        residual.plot(times, decibels(energy / np.maximum(counts, 1)), colour, lw=0.8, label=label)
    residual.set(
        title=f"Residual: {model.residual_db:.1f} dB on unseen samples",
        xlabel=time,
        ylabel="power (dB)",
    )
    for axes in (close_up, residual):
        axes.margins(y=0.2)
        axes.locator_params(axis="x", nbins=5)
        axes.legend(fontsize="small", frameon=False, ncols=3, loc="upper center")
    return figure


def _draw_impulse_response(axes: Axes, model: Identification) -> None:
    responses = model.weights.reshape(model.taps, -1).T[:_MAX_INPUTS_DRAWN]
    errors = None if model.stderr is None else model.stderr.reshape(model.taps, -1).T
    if order := len(model.feedback):
        from scipy.signal import lfilter

        drive = np.pad(responses, ((0, 0), (0, 200 + 10 * order)))
        responses, errors = lfilter([1], np.r_[1, -model.feedback], drive), None
    circular = np.iscomplexobj(responses)
    lags = model.delay + np.arange(responses.shape[1])
    for index, response in enumerate(np.abs(responses) if circular else responses):
        style = ".-" if len(lags) <= 100 else "-"
        axes.plot(lags, response, style, linewidth=0.9, label=f"x{index + 1}")
        if errors is not None:
            band = np.where(np.isfinite(errors[index]), 2 * errors[index], np.nan)
            axes.fill_between(lags, response - band, response + band, alpha=0.25, linewidth=0)
    axes.axhline(0, color="0.5", linewidth=0.6)
    title = "Impulse response" + ", ± 2 standard errors" * (errors is not None)
    axes.set(title=title, xlabel="lag (samples)", ylabel="magnitude" if circular else "weight")
    if len(responses) > 1:
        axes.legend(fontsize="small", frameon=False)


def _draw_frequency_response(axes: Axes, model: Identification) -> None:
    frequencies = np.linspace(-0.5 if np.iscomplexobj(model.weights) else 0, 0.5, 1025)
    with np.errstate(all="ignore"):
        gains = model.frequency_response(frequencies).reshape(len(frequencies), -1)
    powers = np.abs(gains[:, :_MAX_INPUTS_DRAWN]) ** 2
    axes.plot(frequencies * (model.rate or 1), decibels(powers), linewidth=0.9)
    unit = "Hz" if model.rate else "cycles a sample"
    axes.set(title="Frequency response", xlabel=f"frequency ({unit})", ylabel="gain (dB)")
