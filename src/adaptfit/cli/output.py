"""How a command shows its result: a summary or JSON, and a page."""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click


def emit(
    result: Any,
    as_json: bool,
    report: Path | None,
    *,
    notes: Sequence[str] = (),
    extra: Mapping[str, Any] | None = None,
    figures: Iterable[Any] | None = None,
) -> None:
    """Print a result, and write its page if asked.

    `notes` follow the summary, `extra` adds JSON keys, and `figures` replace `result.plot()`.
    """
    summary = result.summary()
    summary = dataclasses.replace(summary, notes=[*summary.notes, *notes])
    if report is not None:
        from adaptfit.report.page import write_page

        write_page(report, [summary], [result.plot()] if figures is None else figures)
    if as_json:
        click.echo(json.dumps(to_json(result) | to_json(extra or {}), allow_nan=False))
        for note in notes:
            click.echo(f"adaptfit: {note}", err=True)
    else:
        click.echo(summary.text())


def to_json(value: Any) -> Any:
    """Plain data for strict JSON. Infinity and NaN become null, and a complex number an object."""
    if dataclasses.is_dataclass(value):
        shown = (f.name for f in dataclasses.fields(value) if f.repr and not f.name.startswith("_"))
        return {name: to_json(getattr(value, name)) for name in shown}
    if hasattr(value, "tolist"):
        return to_json(value.tolist())
    if hasattr(value, "_asdict"):
        return to_json(value._asdict())
    if isinstance(value, Mapping):
        return {str(key): to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, complex):
        return {"real": to_json(value.real), "imag": to_json(value.imag)}
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else repr(value)
