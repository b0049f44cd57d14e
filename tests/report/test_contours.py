import numpy as np
import pytest

import adaptfit as af
from adaptfit.report.contours import plot_contours
from adaptfit.report.plots import new_figure, png


def test_a_path_that_lies_in_a_plane_keeps_its_shape():
    rng = np.random.default_rng(0)
    plane = np.linalg.qr(rng.normal(size=(5, 2)))[0].T
    centre, steps = rng.normal(size=5), rng.normal(size=(6, 2))
    _, (axes,) = new_figure(1)
    plot_contours(
        axes, lambda x: np.sum((x - centre) ** 2), centre, {"path": centre + steps @ plane}
    )
    drawn = axes.lines[0].get_xydata()
    assert drawn @ drawn.T == pytest.approx(steps @ steps.T)


def test_the_function_is_drawn_within_its_bounds_only():
    def cost(x):
        assert (x >= 0).all()
        return float(np.sum(np.sqrt(x)))

    for size in (1, 2, 3):
        result = af.minimize(cost, np.arange(1, size + 1), bounds=(0, None), history=True)
        assert png(result.plot())


def test_names_stay_text_and_constraints_are_drawn():
    result = af.minimize("`$a^$`^2 + b^2", ineq="`$a^$` + b >= 1", history=True)
    figure = result.plot()
    assert png(figure)
    assert figure.axes[0].get_xlabel() == r"\$a^\$"
    assert len(figure.axes[0].collections) == 4


def test_an_evolution_shows_its_mean_fitness():
    result = af.evolve(lambda bits: bits.sum(1), bits=16, generations=5, vectorized=True)
    assert result.plot().axes[1].lines[-1].get_ydata() == pytest.approx(result.mean_fitness)
