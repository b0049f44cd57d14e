"""A model's prediction beside the measurement."""

import numpy as np
from matplotlib.figure import Figure

from adaptfit.report.plots import new_figure, plot_long
from adaptfit.tasks.application import Application


def figure(result: Application) -> Figure:
    predicted, *measured = result._ending.real.T
    index = np.arange(result.samples - len(predicted), result.samples)
    drawn, panels = new_figure(1 + len(measured))
    for values in measured:
        plot_long(panels[0], values, index, color="0.65", label="measured")
        plot_long(panels[1], values - predicted, index)
        panels[1].set_title("Residual")
    plot_long(panels[0], predicted, index, label="predicted")
    part = "" if len(index) == result.samples else f", last {len(index):,} samples"
    panels[0].set_title("Output" + part)
    panels[0].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    panels[-1].set_xlabel("sample")
    return drawn
