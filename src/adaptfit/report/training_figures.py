"""The figure of a perceptron's training."""

from matplotlib.figure import Figure

from adaptfit.fitting.training import Perceptron
from adaptfit.report.plots import new_figure, plot_long


def figure(perceptron: Perceptron) -> Figure:
    if perceptron.training is None:
        raise ValueError("this perceptron has no learning curve to draw; call fit first")
    page, (axes,) = new_figure(1)
    plot_long(axes, perceptron.training.history, linewidth=1.5)
    axes.set(title="Learning curve", xlabel="iteration", ylabel="Σe² + ridge·‖w‖²", yscale="log")
    return page
