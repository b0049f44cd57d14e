"""The panels that show a cleaning: spectra before and after, and the reduction over time."""

from matplotlib.axes import Axes

from adaptfit.report.plots import decibels, plot_long
from adaptfit.tasks.spectra import BeforeAfter


def draw_spectra(axes: Axes, measured: BeforeAfter, highest: float = float("inf")) -> None:
    """Both spectra, up to `highest` Hz."""
    shown = (measured.frequencies > 0) & (measured.frequencies <= highest)
    styles = zip(measured.spectra, ("before", "after"), ("C1", "C0"), strict=True)
    for spectrum, label, colour in styles:
        levels = decibels(spectrum[shown])
        plot_long(axes, levels, measured.frequencies[shown], label=label, color=colour)
    axes.set(title="Spectrum", xlabel="frequency (Hz)", ylabel="density (dB re unit²/Hz)")
    axes.margins(x=0)
    axes.legend(loc="upper right")


def draw_reduction(axes: Axes, measured: BeforeAfter) -> None:
    before, after = decibels(measured.levels)
    axes.plot(measured.times, before - after, marker="." if len(before) < 20 else "")
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.set(title="Reduction", xlabel="time (s)", ylabel="input over output power (dB)")
