import numpy as np
import pytest
from scipy import signal

import adaptfit as af
from adaptfit.report.identification_figures import report_figures
from adaptfit.report.plots import png
from tests.surface.references import R2, coloured, noise


def titles(figures):
    return " | ".join(axes.get_title() for figure in figures for axes in figure.axes)


def record(inputs=(), dtype=float):
    rng = np.random.default_rng(0)
    x = noise(rng, (3000, *inputs), dtype)
    d = signal.lfilter([0, 0, 1, 0.5], [1, -0.3], x.reshape(3000, -1).sum(axis=1))
    return x, d + 0.1 * coloured(rng, 3000, 0.5, dtype)


@pytest.mark.parametrize(
    ("signals", "settings"),
    [
        (record(), {"rate": 50}),
        (record((2,)), {"past_outputs": 1}),
        (record(dtype=complex), {"taps": 1, "method": "nlms"}),
        (record()[::-1], {}),
    ],
)
def test_the_report_has_every_panel(signals, settings):
    figures = report_figures(af.identify(*signals, **settings), *signals)
    for panel in ("Impulse", "Frequency", "Residual", "Learning", "Eigenvalues", "Contours"):
        assert panel in titles(figures)
    assert sum(len(png(figure)) for figure in figures) < 600_000


def test_paths_run_from_zero_to_the_optimum():
    surface = af.ErrorSurface(R2, [1, 0], 2)
    lines = {line.get_label(): line.get_xydata() for line in surface.plot().axes[1].lines}
    for method in ("steepest descent", "Newton"):
        np.testing.assert_allclose(lines[method][[0, -1]], [[0, 0], surface.optimum], atol=1e-12)


@pytest.mark.parametrize(
    ("make", "title"),
    [
        (lambda: af.ErrorSurface(1, 1, 2), "The error surface"),
        (lambda: af.ErrorSurface(np.zeros((3, 3)), np.zeros(3), 2), "rank 0"),
        (lambda: af.ErrorSurface(R2, np.eye(2), 2).transformed("dft"), "Contours"),
        (lambda: af.ErrorSurface(R2, [1, 0], 2).predict(0.9), "Learning curve"),
        (lambda: af.ErrorSurface(R2, [1, 0], 2).modes(0.1), "Time constants"),
        (lambda: af.ErrorSurface(R2, [1, 0], 2).solve(ridge=1), "Constrained"),
        (lambda: af.simulate(af.NLMS(3), [1, 2], 100, runs=3), "Learning curve of NLMS"),
        (lambda: af.advise(*record()), "tried"),
        (lambda: af.compare(*record()), "measured and predicted"),
        (lambda: af.identify(record()[0], np.zeros(3000)), "Impulse"),
    ],
)
def test_results_plot_and_survive_saving(make, title, tmp_path):
    result = make()
    result.save(tmp_path / "saved")
    loaded = af.load(tmp_path / "saved")
    assert str(loaded) == str(result)
    assert "<table>" in loaded._repr_html_()
    figure = loaded.plot()
    assert title in titles([figure])
    assert png(figure)
