import numpy as np
import pytest

import adaptfit as af
from adaptfit.report.plots import png

X = np.linspace(0.1, 4, 30)
NOISE = np.random.default_rng(0).normal(0, 0.01, 30)


def test_the_curve_and_the_residuals_are_those_of_the_fit():
    result = af.fit("a*x + b", X, 2 * X + NOISE)
    top, bottom = result.plot().axes
    line = np.polyfit(X, 2 * X + NOISE, 1)
    x, y = top.lines[1].get_data()
    assert y == pytest.approx(np.polyval(line, x))
    assert bottom.lines[0].get_ydata() == pytest.approx(2 * X + NOISE - np.polyval(line, X))
    assert len(top.collections) == 2


def test_a_large_scatter_is_thinned_and_keeps_its_outlier():
    x = np.linspace(0, 1, 300_000)
    y = x + np.random.default_rng(0).normal(0, 0.1, len(x))
    y[1234] = 7
    drawn = af.fit("a*x + b", x, y, [1, 0]).plot().axes[0].lines[0].get_ydata()
    assert (len(drawn) < 30_000, drawn.max()) == (True, 7)


@pytest.mark.parametrize(
    ("model", "x", "y", "panels"),
    [
        ("R/(1 + 1j*x*tau)", X, 5 / (1 + 2j * X) + NOISE, 2),
        ("a*`$u_{` + b*v", {"$u_{": X, "v": X**2}, X + NOISE, 4),
        ("a*b*x", X, X + NOISE, 2),
        (lambda x, a: a * x + NOISE, X, 2 * X, 2),
    ],
    ids=["complex", "two variables", "undetermined", "tied to its x"],
)
def test_every_kind_of_fit_is_drawn(model, x, y, panels):
    figure = af.fit(model, x, y).plot()
    assert len(figure.axes) == panels
    assert png(figure).startswith(b"\x89PNG")


def test_a_volume_is_mapped_by_its_middle_slice_and_a_list_as_a_series():
    slopes = np.arange(1.0, 25).reshape(3, 2, 4)
    volume = af.fit_many("a*x", X, slopes[..., None] * X, [1]).plot()
    np.testing.assert_allclose(volume.axes[0].images[0].get_array(), slopes[1])
    series = af.fit_many("a*x", X, slopes[0, 0, :, None] * X, [1]).plot()
    np.testing.assert_allclose(series.axes[0].lines[0].get_ydata(), slopes[0, 0])


def test_a_series_of_doses_with_a_control_is_drawn_by_decades():
    dose = np.r_[0, np.geomspace(1e-3, 300, 11)]
    result = af.fit("t/(1 + x/k)", dose, 100 / (1 + dose) + np.cos(np.arange(12)), (90, 2))
    assert result.plot().axes[0].get_xscale() == "symlog"
