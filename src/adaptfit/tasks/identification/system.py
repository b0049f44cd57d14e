"""`identify`: offset, dead time, length and weights, judged on unseen samples."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.blocks import Source, spans
from adaptfit.core.checks import Array, check_choice, check_count, check_number
from adaptfit.core.progress import progress_bar
from adaptfit.surface.measuring import check_size
from adaptfit.tasks.arena import Arena, race_span
from adaptfit.tasks.candidates import FILTERS
from adaptfit.tasks.identification.colour import autocorrelation, whitener
from adaptfit.tasks.identification.estimate import Estimate
from adaptfit.tasks.identification.folds import Folds
from adaptfit.tasks.identification.record import Record, Window
from adaptfit.tasks.identification.result import Identification, Model, Trace, ratio_db
from adaptfit.tasks.identification.structure import Structure, find_structure

METHODS = ("least-squares", *FILTERS)
MAX_PAST_OUTPUTS = 1024


def identify(
    x: ArrayLike | Source,
    d: ArrayLike | Source,
    taps: int | None = None,
    *,
    delay: int | None = None,
    past_outputs: int | str = 0,
    method: str = "least-squares",
    step: float | None = None,
    forgetting: float | None = None,
    rate: float | None = None,
    progress: bool = False,
) -> Identification:
    """Fit d from x, with an offset. `taps` and `delay` are chosen on unseen samples if left out.

    `past_outputs`, a number or "auto", makes it an ARX model. `method` may name an adaptive filter,
    which then runs once through the record, with `step` or `forgetting` if given.
    """
    method = check_choice("method", method, METHODS)
    order = (
        None
        if past_outputs == "auto"
        else check_count("past_outputs", past_outputs, 0, MAX_PAST_OUTPUTS)
    )
    settings = {
        name: value
        for name, value in (("step", step), ("forgetting", forgetting))
        if value is not None
    }
    if method == "least-squares" and settings:
        raise ValueError(f"{min(settings)} belongs to an adaptive method, such as rls or nlms")
    if method != "least-squares" and order != 0:
        raise ValueError(f"past_outputs needs least squares, not {method}")
    record = Record.of(x, d)
    rate = record.x.source.rate if rate is None else check_number("rate", rate)
    with progress_bar(progress, 3, "identifying") as advance:
        structure = checked_structure(record, taps, delay, order)
        window = (
            structure.best.window if method == "least-squares" else structure.to_track(taps, delay)
        )
        advance(1)
        estimate = Estimate.fit(record, window)
        advance(1)
        if method == "least-squares":
            model, measured = _by_least_squares(estimate)
    if method != "least-squares":
        model, measured = _by_filter(estimate, method, settings, progress)
    # A filter may track a system that no fixed weights explain.
    tracked = method != "least-squares" and measured["residual_db"] < -0.5
    useful = tracked or (structure.best.useful and measured["residual_db"] < 0.5)
    return Identification(
        **vars(model),
        **measured,
        method=method,
        taps=window.taps,
        samples=record.samples,
        rate=rate,
        useful=useful,
        notes=list(_notes(estimate, structure, useful, measured)),
    )


def checked_structure(
    record: Record, taps: int | None, delay: int | None, order: int | None = 0
) -> Structure:
    """`find_structure`, for settings as the user gave them."""
    taps = None if taps is None else check_count("taps", taps)
    delay = None if delay is None else check_count("delay", delay, 0)
    least = Window(delay or 0, taps or 1, order or 0)
    check_size(least.taps, record.inputs)
    if (needed := least.reach + least.size(record.inputs) + 4) > record.samples:
        raise ValueError(
            f"{least.size(record.inputs):,} weights after a delay of {least.delay:,} need at least"
            f" {needed:,} samples, and there are {record.samples:,}; use fewer taps or less delay"
        )
    return find_structure(record, taps, delay, order)


def _by_least_squares(estimate: Estimate) -> tuple[Model, dict[str, Any]]:
    record, window = estimate.record, estimate.window
    trace, correlation = Trace.starting(record.samples, record.rows(window)[0]), np.zeros(())
    weighted = weight = 0.0
    for d, residual, loudness in estimate.residuals():
        weighted, weight = weighted + loudness @ np.abs(residual) ** 2, weight + loudness.sum()
        trace.add(d, residual)
        correlation = correlation + autocorrelation(residual)
    errors, offset_error = estimate.standard_errors(correlation)
    # The weights rest on the loud passages, so what counts is the noise there.
    if weighted > weight * (noise := correlation[0].real / trace.sums[0].sum()) > 0:
        errors *= math.sqrt(weighted / weight / noise)
    model = _model(record, window, estimate.weights, estimate.offset)
    return model, {
        "settings": {},
        "residual_db": ratio_db(_unseen_error(record, window), trace.output_power),
        "fitted_db": trace.residual_db,
        "simulation_db": _simulated(record, window, model)
        if window.past_outputs
        else trace.residual_db,
        "stderr": errors[: model.weights.size].reshape(model.weights.shape),
        "feedback_stderr": errors[model.weights.size :],
        "offset_stderr": offset_error,
        "_trace": trace,
    }


def _unseen_error(record: Record, window: Window) -> float:
    """The mean error over the second half, each piece predicted from the rest of the record."""
    folds = Folds(record, window, record.rows(window), judged_from=record.samples // 2)
    errors = folds.errors(window.columns(record.inputs), np.array([window.size(record.inputs)]))
    return float(errors.sum() / folds.samples)


def _by_filter(
    estimate: Estimate, method: str, settings: dict[str, float], progress: bool
) -> tuple[Model, dict[str, Any]]:
    record, window = estimate.record, estimate.window
    candidate = FILTERS[method]
    if unknown := set(settings) - {candidate.setting}:
        raise ValueError(f"{method} takes {candidate.setting}, not {unknown.pop()}")
    if not settings:
        arena = Arena(
            *estimate.levelled(*race_span(record, window)), window.taps, 0, full_line=True
        )
        settings = {candidate.setting: arena.value(arena.race([method])[0][0])}
    filter = candidate.build(window.taps, 0, settings[candidate.setting])
    first, last = record.rows(window)
    trace = Trace.starting(record.samples, 0)
    with progress_bar(progress, last, method) as advance:
        for start, stop in spans(0, last):
            # Before `first`, d answers to inputs that the record does not hold.
            adapt = np.arange(start, stop) >= first if start < first else True
            _, error = filter.process(*estimate.levelled(start, stop), adapt)
            trace.add(record.d.read(start, stop)[:, 0], error)
            advance(stop - start)
    weights = filter.weights.ravel()
    model = _model(record, window, weights, estimate.offset_for(weights))
    final = _simulated(record, window, model)
    return model, {
        "settings": settings,
        "residual_db": trace.residual_db,
        "fitted_db": final,
        "simulation_db": final,
        **dict.fromkeys(("stderr", "feedback_stderr", "offset_stderr")),
        "_trace": trace,
    }


def _simulated(record: Record, window: Window, model: Model) -> float:
    """The residual in dB of the model run from x alone, after the first measured outputs."""
    first, last = record.rows(window)
    past = record.d.read(first - window.past_outputs, first)[:, 0] + record.d.mean
    trace = Trace.starting(record.samples, first)
    with np.errstate(all="ignore"):
        for output in model.run(record.x.source, None, first, last, past):
            d = record.d.read(trace.position, trace.position + len(output))[:, 0]
            trace.add(d, d + record.d.mean - output)
    return trace.residual_db if np.isfinite(trace.late).all() else math.inf


def _model(record: Record, window: Window, weights: Array, offset: complex) -> Model:
    """The model, resting at zero unless another level explains the first samples far better."""
    on_x, feedback = np.split(weights, [window.taps * record.inputs])
    x, d = record.x, record.d
    idle = offset / (1 - feedback.sum()) if abs(1 - feedback.sum()) > 1e-9 else 0 * offset
    levels = [(0 * x.mean, idle), (0 * x.mean, 0 * idle), (x.mean, d.mean[0])]
    levels.append((x.opening_level(), d.opening_level()[0]))
    shaped = on_x.reshape(window.taps, *record.input_shape)
    models = [Model(window.delay, offset, shaped, feedback, *level) for level in levels]
    # The samples whose regressors lie outside the record.
    ends = [(0, min(window.reach, record.samples)), (record.rows(window)[1], record.samples)]
    errors = np.zeros(len(models))
    for start, stop in (end for end in ends if end[0] < end[1]):
        for index, model in enumerate(models):
            output = np.hstack(list(model.run(x.source, d.source, start, stop, feedback)))
            errors[index] += np.linalg.norm(d.source.read(start, stop)[:, 0] - output)
    best = models[int(np.argmax(errors <= 1.5 * errors.min()))]
    return replace(best, resting_output=np.asarray(best.resting_output).item())


def _is_predictable(residual: Array) -> bool:
    return whitener(autocorrelation(residual), len(residual))[1] < 0.05


def _notes(
    estimate: Estimate, structure: Structure, useful: bool, measured: dict[str, Any]
) -> Iterable[str]:
    window = estimate.window
    if not useful and structure.echo:
        yield (
            f"No fixed weights explain d, though it follows x near lag {structure.echo[0]:,}."
            " The system may be changing: an adaptive method such as rls can track it."
        )
    elif not useful:
        yield "x explains nothing of d on unseen samples: do not use this model."
    elif structure.leading:
        yield (
            f"d leads x: the model needs x up to {-window.delay:,} samples ahead."
            " Check that input and output are not swapped, and that their clocks agree."
        )
    elif structure.causal.truncated:
        yield (
            "The response goes on past the longest model tried."
            " Past outputs, more taps or a longer record may do better."
        )
    elif measured["residual_db"] > -10 and _is_predictable(measured["_trace"].close_up[1]):
        yield (
            "The residual is large and far from white. Remove any trend from d,"
            " or try past outputs if the system is slow or integrates."
        )
    if estimate.rank < len(estimate.weights):
        yield (
            f"The input determines only {estimate.rank:,} of {len(estimate.weights):,} directions"
            " of the weights, so the model holds only for inputs like it."
        )
    if estimate.record.single_event:
        yield (
            "x changes only once, so no samples could be held out:"
            " the residuals are those of the fit, and a penalty on length chose the taps."
        )
    if window.past_outputs and measured["simulation_db"] > 0:
        yield "The model predicts one step ahead, but fails when it runs from x alone."
