"""The figure of a cancellation."""

from matplotlib.figure import Figure

from adaptfit.report.plots import decibels, new_figure, plot_long
from adaptfit.report.spectra_figures import draw_reduction, draw_spectra
from adaptfit.tasks.cancellation.result import Cancellation


def figure(result: Cancellation) -> Figure:
    """Spectra before and after, the reduction over time, and the path that was found."""
    page, (spectrum, *others) = new_figure(2, 2) if result.taps else new_figure(1)
    draw_spectra(spectrum, result.measured)
    if result.rate is None:
        spectrum.set(xlabel="frequency (cycles per sample)", ylabel="density (dB)")
    if not others:
        spectrum.set_title("Spectrum: nothing was cancelled")
        return page
    reduction, path, decay = others
    draw_reduction(reduction, result.measured)
    if result.rate is None:
        reduction.set_xlabel("sample")
    unit, scale = ("samples", 1.0) if result.rate is None else ("ms", 1000 / result.rate)
    for number, (taps, lags) in enumerate(zip(result.path.T, result.lags.T, strict=True), 1):
        marker = "." if len(taps) <= 64 else ""
        plot_long(path, taps, scale * lags, label=f"reference {number}", marker=marker)
        plot_long(decay, decibels((taps[::-1] ** 2).cumsum()[::-1]), scale * lags, linewidth=1.2)
    path.set(title="Path", xlabel=f"delay ({unit})", ylabel="weight")
    decay.set(title="Decay of the path", xlabel=f"delay ({unit})", ylabel="energy to come (dB)")
    if 1 < result.path.shape[1] <= 10:
        path.legend(loc="upper right")
    return page
