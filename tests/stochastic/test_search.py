import math
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from scipy.optimize import rosen

import adaptfit as af
from adaptfit.core.errors import Interrupted

METHODS = ["hybrid", "blind", "matyas", "solis-wets", "genetic"]
BOX = [(-2, 3), (0.1, 0.7)]


def bowl(x):
    return (x[..., 0] - 1) ** 2 + 9 * (x[..., 1] - 0.3) ** 2


def rastrigin(x):
    return float(np.sum(x**2 + 10 - 10 * np.cos(2 * np.pi * x)))


class Recorder:
    def __init__(self, function, interrupt_at=None):
        self.function, self.interrupt_at = function, interrupt_at
        self.points, self.values = [], []

    def __call__(self, x):
        if len(self.points) == self.interrupt_at:
            raise KeyboardInterrupt
        self.points.append(x.copy())
        self.values.append(self.function(x))
        x[:] = np.nan
        return self.values[-1]


@pytest.mark.parametrize("method", METHODS)
class TestEveryMethod:
    def test_finds_a_bowl(self, method):
        result = af.search(bowl, BOX, method=method, budget=3000)
        np.testing.assert_allclose(result.x, [1, 0.3], atol=0.08)
        assert result.value == bowl(result.x)

    @pytest.mark.parametrize("budget", [1, 2, 7, 65, 401])
    def test_keeps_to_the_box_and_the_budget(self, method, budget):
        f = Recorder(lambda x: -x.sum())
        result = af.search(f, BOX, method=method, budget=budget)
        assert result.evaluations == len(f.points) <= budget
        assert (np.min(f.points, axis=0) >= [-2, 0.1]).all()
        assert (np.max(f.points, axis=0) <= [3, 0.7]).all()
        assert result.value == min(f.values)

    def test_nan_is_a_failed_trial(self, method):
        result = af.search(
            lambda x: bowl(x) if x[0] > 0.8 else math.nan, BOX, method=method, budget=3000
        )
        assert result.value < 0.01

    def test_nothing_but_nan_is_a_failure(self, method):
        result = af.search(lambda x: math.nan, BOX, method=method, budget=300)
        assert (result.converged, result.status) == (False, "failed")

    def test_one_seed_gives_one_answer(self, method):
        def run(**options):
            result = af.search(bowl, BOX, method=method, budget=500, history=True, **options)
            return result.path.tobytes(), result.value, result.evaluations

        with ThreadPoolExecutor(3) as pool:
            assert run(seed=4) == run(seed=4, executor=pool)
            assert run(seed=4, vectorized=True) == run(seed=4, vectorized=True, executor=pool)
        assert run(seed=4) != run(seed=5)

    def test_ctrl_c_leaves_the_best_point(self, method):
        f = Recorder(bowl, interrupt_at=137)
        with pytest.raises(Interrupted) as caught:
            af.search(f, BOX, method=method)
        result = caught.value.result
        assert (result.value, result.evaluations, result.converged) == (min(f.values), 137, False)
        np.testing.assert_array_equal(result.x, f.points[np.argmin(f.values)])

    def test_target_callback_and_limit_stop_it(self, method):
        reached = af.search(bowl, BOX, method=method, target=0.05)
        assert reached.converged
        assert reached.value <= 0.05
        assert reached.evaluations < 3000
        assert af.search(bowl, BOX, method=method, callback=lambda x, v: True).status == "stopped"
        assert af.search(rosen, BOX, method=method, max_iterations=3).iterations == 3

    def test_history_never_rises(self, method):
        result = af.search(bowl, BOX, method=method, budget=500, start=[3, 0.1], history=True)
        np.testing.assert_array_equal(result.path[0], [3, 0.1])
        assert (np.diff(result.history) <= 0).all()
        assert result.history[-1] == result.value

    def test_equal_bounds_fix_a_variable(self, method):
        result = af.search(bowl, [(-2, 3), (0.4, 0.4)], method=method, budget=500)
        assert result.x[1] == 0.4
        assert result.value == pytest.approx(0.09, abs=0.01)


def test_processes_give_the_same_answer():
    with ProcessPoolExecutor(2) as pool:
        shared = af.search(rosen, BOX, budget=200, executor=pool)
    assert shared.x.tobytes() == af.search(rosen, BOX, budget=200).x.tobytes()
    assert pickle.loads(pickle.dumps(shared)).value == shared.value


def test_formula_is_maximised_by_name():
    result = af.search("x + abs(sin(32*x))", {"x": (0, np.pi)}, maximize=True, budget=2000)
    assert result.converged
    assert result.value == pytest.approx(4.092993589, abs=1e-9)
    assert result.params["x"] == pytest.approx(3.093481990, abs=1e-7)


def test_error_surface():
    surface = af.ErrorSurface([[1, 0.5], [0.5, 1]], [1, 0], 2)
    np.testing.assert_allclose(af.search(surface, (-3, 3), budget=500).x, [4 / 3, -2 / 3], 1e-6)


ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
HARD = {
    "ripples": lambda x: rastrigin(x - 1.3),
    "valley": rosen,
    "creases": lambda x: np.abs(ROTATION @ (x - 1.3)) @ [1, 3, 10, 30],
    "terraces": lambda x: np.sum(np.floor(np.abs(ROTATION @ (x - 1.3)) * 20)),
    "ill-conditioned": lambda x: (ROTATION @ (x - 1.3)) ** 2 @ [1, 1e2, 1e4, 1e6],
    "corner": lambda x: np.sum(x + 5),
}


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize(("x_unit", "f_unit"), [(1, 1), (1e-9, 1e12), (1e7, 1e-15)])
def test_hybrid_solves_hard_costs_in_any_units(name, x_unit, f_unit):
    box = [(-5 * x_unit, 5 * x_unit)] * 4
    result = af.search(lambda x: f_unit * HARD[name](x / x_unit), box, target=1e-8 * f_unit)
    assert result.converged


def test_hybrid_is_converged_only_at_a_minimum():
    assert not af.search(rosen, [(-5, 5)] * 6, budget=100).converged
    assert af.search(rosen, [(-5, 5)] * 6, budget=3000).converged
    for budget in (150, 400, 1000, 6000):
        result = af.search(HARD["creases"], [(-5, 5)] * 4, budget=budget)
        assert not result.converged or result.value < 1e-6


def test_a_shrinking_step_can_miss_the_global_basin():
    def found(**settings):
        runs = (
            af.search(
                lambda w: (w[0] ** 2 - 1) ** 2 + 0.3 * w[0],
                [(-2, 2)],
                method="solis-wets",
                start=[1],
                step=0.25,
                target=0,
                max_iterations=1000,
                seed=seed,
                **settings,
            )
            for seed in range(50)
        )
        return sum(run.x[0] < 0 for run in runs)

    assert found(adapt=False) == 50
    assert found(tolerance=1e-9) < 30
    assert found() >= 48


def test_solis_wets_follows_its_rules():
    f = Recorder(lambda x: float(x @ x))
    af.search(
        f, [(-50, 50)] * 2, method="solis-wets", start=[9, 9], step=0.01, adapt=False, budget=80
    )
    rng, w, bias, expected = np.random.default_rng(0), np.array([9.0, 9]), 0, []
    while len(expected) < 79:
        move = bias + rng.standard_normal(2)
        expected.append(w + move)
        if (w + move) @ (w + move) < w @ w:
            w, bias = w + move, 0.2 * bias + 0.4 * move
            continue
        expected.append(w - move)
        if (w - move) @ (w - move) < w @ w:
            w, bias = w - move, bias - 0.4 * move
        else:
            bias = 0.5 * bias
    np.testing.assert_allclose(f.points[1:], expected[:79], atol=1e-10)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bounds": [(0, None), (0, 1)]}, r"finite bounds; give x\[0\]"),
        ({"bounds": [(1, 0), (0, 1)]}, "low ≤ high"),
        ({"budget": 0}, "budget"),
        ({"method": "annealing"}, "method must be one of"),
        ({"step": 0.1}, "step is not a setting of method 'hybrid'"),
        ({"method": "matyas", "step": -1}, "step"),
        ({"method": "genetic", "selection": "best"}, "selection"),
        ({"start": [9, 9]}, "within the bounds"),
        ({"seed": -1}, "seed"),
        ({"f": lambda x: x}, "one real number"),
        ({"f": lambda x: x.sum(), "vectorized": True}, "for each of its"),
    ],
)
def test_bad_input_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        af.search(**{"f": bowl, "bounds": BOX} | options)
