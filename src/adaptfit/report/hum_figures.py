"""The figure of a hum removal."""

from matplotlib.figure import Figure

from adaptfit.report.plots import new_figure, plot_long
from adaptfit.report.spectra_figures import draw_reduction, draw_spectra
from adaptfit.tasks.hum.removal import HumRemoval


def figure(result: HumRemoval) -> Figure:
    """Spectra before and after, and over time the reduction and the hum's frequency and size."""
    if result.frequency is None:
        page, (whole,) = new_figure(1)
        draw_spectra(whole, result.measured, highest=1000)
        whole.set_title("Spectrum: no hum was found")
        return page
    page, (spectrum, reduction, frequency, amplitude) = new_figure(2, 2)
    draw_spectra(spectrum, result.measured, result.frequency * (max(result.harmonics) + 1.5))
    draw_reduction(reduction, result.measured)
    plot_long(frequency, result.frequencies, result.times, linewidth=1.2)
    frequency.set(title="Frequency of the hum", xlabel="time (s)", ylabel="Hz")
    frequency.ticklabel_format(axis="y", useOffset=False)
    plot_long(amplitude, result.amplitudes, result.times, linewidth=1.2)
    amplitude.set(title="Hum removed", xlabel="time (s)", ylabel="RMS, in the signal's units")
    amplitude.set_ylim(0, 1.1 * result.amplitudes.max())
    frequency.sharex(amplitude)
    return page
