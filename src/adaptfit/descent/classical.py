"""The textbook methods. They work in the user's coordinates, so their paths are the known ones.

`step` means what it does for LMS: steepest descent is x −= (step/2)·g.
"""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.differences import differences
from adaptfit.descent.landscape import Landscape, Point
from adaptfit.descent.line_search import first_step, line_search
from adaptfit.descent.monitor import Stop

# β from the new gradient, the old one and the last direction.
BETA_RULES: dict[str, Callable[[Array, Array, Array], float]] = {
    "polak-ribiere": lambda new, old, q: max(new @ (new - old) / (old @ old), 0.0),
    "fletcher-reeves": lambda new, old, q: new @ new / (old @ old),
    "hestenes-stiefel": lambda new, old, q: new @ (new - old) / (q @ (new - old)),
}


def steepest(land: Landscape, point: Point, *, step: float | None = None) -> Iterator[Point]:
    """With a fixed `step`, or else to the minimum along each gradient."""
    if step is None:
        return conjugate_gradient(land, point, restart=1)
    return heavy_ball(land, point, step=step, momentum=0.0)


def heavy_ball(
    land: Landscape, point: Point, *, step: float | None = None, momentum: float | None = None
) -> Iterator[Point]:
    """Δ ← momentum·Δ − (step/2)·g. What is not given follows from the Hessian at the start.

    A step of our own choosing is halved where it proves too long.
    """
    guarded = step is None
    if step is None or momentum is None:
        bends = np.abs(np.linalg.eigvalsh(hessian(land, point)))
        root = math.sqrt(bends.max() / max(bends.min(), 1e-4 * bends.max())) if bends.any() else 1
        momentum = ((root - 1) / (root + 1)) ** 2 if momentum is None else momentum
        cautious = first_step(land, point, point.gradient)
        step = step or 2 * (1 / bends.max() if bends.any() else cautious)
    velocity = np.zeros_like(point.x)
    while True:
        coasting = velocity.any()
        x = land.clip(point.x + momentum * velocity - step / 2 * point.gradient)
        velocity = x - point.x
        if land.negligible(point, velocity, np.abs(point.gradient * velocity).sum()) and (
            _at_rest(land, point, velocity)
        ):
            return
        value = land.objective.value(x)
        if guarded and value > point.value + land.rounding(point.value):
            step /= 1 if coasting else 2
            velocity[:] = 0
            continue
        yield (point := _fixed_move(land, x, value))


def _at_rest(land: Landscape, point: Point, velocity: Array) -> bool:
    """A coasting point passes through places with no slope."""
    return bool((np.abs(velocity) <= 10 * land.objective.widths).all())


def _fixed_move(land: Landscape, x: Array, value: float) -> Point:
    if value > land.top and (value == math.inf or (np.abs(x) > 1e12 * land.lengths).any()):
        raise Stop("diverged", "the steps diverge; give a smaller step, or none")
    return land.point(x, value)


def conjugate_gradient(
    land: Landscape, point: Point, *, beta: str = "polak-ribiere", restart: int | None = None
) -> Iterator[Point]:
    """It starts afresh every `restart` steps, and when a direction does not lead down."""
    restart = restart or len(point.x)
    downhill = direction = land.allowed(point.x, -point.gradient)
    fall, age = 0.0, 0
    while True:
        new = _line_minimum(land, point, direction, fall)
        if new is None and not age:
            return
        old, age = downhill, (age + 1) % restart if new else 0
        if new:
            point, fall = new, point.value - new.value
            yield point
        downhill = land.allowed(point.x, -point.gradient)
        weight = BETA_RULES[beta](-downhill, -old, direction) if age else 0.0
        direction = land.allowed(point.x, downhill + weight * direction)
        if not -math.inf < point.gradient @ direction < 0:
            direction, age = downhill, 0


def one_at_a_time(land: Landscape, point: Point, *, principal: bool) -> Iterator[Point]:
    """To the minimum along each coordinate in turn, or along each eigenvector of the Hessian."""
    while True:
        size, origin = len(point.x), point
        axes = np.linalg.eigh(hessian(land, point))[1].T if principal else None
        for index in range(size):
            axis = np.eye(1, size, index)[0] if axes is None else axes[index]
            direction = land.allowed(point.x, -np.sign(point.gradient @ axis) * axis)
            if new := _line_minimum(land, point, direction, 0.0):
                yield (point := new)
        if point is origin:
            return


def _line_minimum(land: Landscape, point: Point, direction: Array, fall: float) -> Point | None:
    """None where it gains nothing. The first trial expects the same `fall` as the last step."""
    step, slope = first_step(land, point, direction), point.gradient @ direction
    if fall and slope < 0:
        step = min(-2 * fall / slope, 10 * step)
    new = line_search(land, point, direction, step, exact=True)
    if new is None or land.negligible(point, new.x - point.x, point.value - new.value):
        return None
    return new


def newton(land: Landscape, point: Point, *, step: float | None = None) -> Iterator[Point]:
    """x −= step·H⁻¹g. With no `step`, negative curvature is reversed and the line is searched."""
    while True:
        bends, axes = _principal_axes(land, point)
        slopes = point.gradient @ axes
        direction = -axes @ (slopes / (np.abs(bends) if step is None else bends))
        if land.negligible(point, direction, 0.5 * (slopes**2 / np.abs(bends)).sum()):
            return
        if step is not None:
            x = land.clip(point.x + step * direction)
            new = _fixed_move(land, x, land.objective.value(x)) if (x != point.x).any() else None
        else:
            direction = land.allowed(point.x, direction)
            longest = 1e3 * first_step(land, point, direction) if bends[0] < 1e-12 else 1.0
            new = line_search(land, point, direction, min(longest, 1.0))
        if new is None:
            return
        yield (point := new)


def damped_newton(land: Landscape, point: Point) -> Iterator[Point]:
    """x −= (H + λ·D)⁻¹g, with D the diagonal of H, and λ lowered on success and raised if not."""
    damping = 1e-3
    while True:
        bends, axes = _principal_axes(land, point)
        slopes = point.gradient @ axes
        for failures in itertools.count(1):
            step = -axes @ (slopes / (bends + damping + max(-2 * bends[0], 0)))
            if land.negligible(point, step, -0.5 * (point.gradient @ step)) or failures > 50:
                return
            x = land.clip(point.x + step)
            if (value := land.objective.value(x)) < point.value:
                break
            damping *= 2**failures
        damping = max(damping / 10, 1e-15)
        yield (point := land.point(x, value))


def _principal_axes(land: Landscape, point: Point) -> tuple[Array, Array]:
    """Eigenvalues and axes of the Hessian with its diagonal scaled to one, in free variables."""
    matrix = hessian(land, point)
    free = ~land.blocked(point.x, -point.gradient) & (land.box[0] < land.box[1])
    sizes = np.abs(point.x) + land.lengths
    diagonal = np.maximum(np.abs(np.diag(matrix)), 1e-8 * np.abs(point.gradient) / sizes)
    scales = free / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
    bends, axes = np.linalg.eigh(matrix * scales * scales[:, None] + np.diag(scales == 0))
    return np.where(np.abs(bends) < 1e-15, 1e-15, bends), axes * scales[:, None]


def hessian(land: Landscape, point: Point) -> Array:
    """Exact or supplied where it is known, and otherwise from differences of the gradient."""
    objective = land.objective
    if objective.curvatures is not None:
        matrix = objective.sign * objective.curvatures(point.x)
    else:
        widths = np.maximum(objective.widths, 1e-4 * land.sizes(point.x))
        matrix = differences(objective.gradient, point.x, point.gradient, widths, land.box, True)
    return np.nan_to_num((matrix + matrix.T) / 2, posinf=0, neginf=0)
