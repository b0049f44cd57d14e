"""The saved form of filters and results: a ZIP file of one JSON document and its arrays.

Loading runs no code from the file. It builds plain data, and the classes listed here.
"""

import dataclasses
import functools
import importlib
import json
import math
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from adaptfit.io.atomic import FilePath, replacing

FORMAT, VERSION = "adaptfit", 1
_MANIFEST = "manifest.json"

# A file names a class without its module, so classes may move. Renaming one, or a field, changes
# the format.
_MODULES = {
    "descent.solution": "Solution",
    "filters.affine_projection": "AffineProjection",
    "filters.frequency.kalman": "FrequencyKalman",
    "filters.frequency.lms": "FrequencyLMS",
    "filters.lms": "LMS",
    "filters.newton": "LMSNewton",
    "filters.nlms": "NLMS",
    "filters.rls": "RLS",
    "filters.transform": "TransformLMS",
    "fitting.batch.result": "ManyFits",
    "fitting.network_solving": "Training",
    "fitting.result": "FitResult",
    "fitting.training": "Perceptron",
    "models.bases": "GaussianRBF",
    "stochastic.genetic": "Evolution",
    "surface.constraints": "ConstrainedOptimum",
    "surface.ensemble": "Ensemble",
    "surface.measuring": "Bowl",
    "surface.moments": "Recursion Forgetting Boosted",
    "surface.quadratic": "ErrorSurface",
    "surface.roots": "Root",
    "surface.running_powers": "RunningPowers",
    "surface.theory": "Modes Prediction",
    "tasks.advice": "Advice",
    "tasks.application": "Application",
    "tasks.cancellation.result": "Cancellation",
    "tasks.comparison": "Comparison Entry",
    "tasks.group_fits": "GroupFits",
    "tasks.hum.removal": "HumRemoval",
    "tasks.identification.result": "Identification Trace",
    "tasks.spectra": "BeforeAfter",
}
CLASSES = {name: f"adaptfit.{where}" for where, names in _MODULES.items() for name in names.split()}


def write_archive(stored: object, path: FilePath, columns: Mapping[str, Any] | None = None) -> None:
    """Save a filter or a result. Functions of the caller's own, which it may hold, are left out.

    `columns` names the "input" and "output" of the file that a model came from.
    """
    arrays: dict[int, tuple[str, np.ndarray]] = {}
    content = _encode(stored, arrays)
    manifest = {"format": FORMAT, "version": VERSION, "columns": columns or {}, "content": content}
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        # ZipInfo's fixed date makes equal objects give equal files.
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for name, array in arrays.values():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _encode(value: Any, arrays: dict[int, tuple[str, np.ndarray]]) -> Any:
    encode = functools.partial(_encode, arrays=arrays)
    if isinstance(value, np.ndarray):
        plain = value.astype(str) if value.dtype == object else value
        return {"array": arrays.setdefault(id(plain), (f"{len(arrays)}.npy", plain))[0]}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": repr(value)}
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, complex):
        return {"complex": [encode(value.real), encode(value.imag)]}
    if CLASSES.get(name := type(value).__name__) == type(value).__module__:
        return {"object": name, **{key: encode(part) for key, part in _parts(value).items()}}
    if isinstance(value, list):
        return list(map(encode, value))
    if type(value) is tuple:
        return {"tuple": list(map(encode, value))}
    if isinstance(value, Mapping):
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if callable(value):
        return None
    raise ValueError(f"a {name} cannot be saved; only this package's filters and results can")


def _parts(stored: Any) -> dict[str, Any]:
    if hasattr(stored, "restore"):
        return {"settings": stored.settings, "state": stored.state}
    if hasattr(stored, "_asdict"):
        return {"fields": stored._asdict()}
    return {"fields": {f.name: getattr(stored, f.name) for f in dataclasses.fields(stored)}}


def load(path: FilePath) -> Any:
    """Read the filter or result that `save` wrote. A filter carries on where it stopped."""
    return read_archive(path)[0]


def read_archive(path: FilePath) -> tuple[Any, dict[str, Any]]:
    """What was saved, and the names of its columns."""
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            manifest = json.loads(archive.read(_MANIFEST))
            version = {FORMAT: manifest["version"]}[manifest["format"]]
            if version == VERSION:
                return _decode(manifest["content"], archive), dict(manifest["columns"])
        except (
            zipfile.BadZipFile,
            ArithmeticError,
            AttributeError,
            EOFError,
            LookupError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            raise ValueError(f"{path} is damaged, or was not saved by adaptfit: {error}") from None
    raise ValueError(
        f"{path} has format version {version}, and this adaptfit reads {VERSION}; upgrade adaptfit"
    )


def _decode(node: Any, archive: zipfile.ZipFile) -> Any:
    decode = functools.partial(_decode, archive=archive)
    match node:
        case list():
            return list(map(decode, node))
        case {"array": name}:
            with archive.open(name) as member:
                return np.lib.format.read_array(member, allow_pickle=False)
        case {"float": text}:
            return float(text)
        case {"complex": parts}:
            return complex(*decode(parts))
        case {"tuple": items}:
            return tuple(decode(items))
        case {"dict": pairs}:
            return dict(decode(pairs))
        case {"object": name} if name in CLASSES:
            kind = getattr(importlib.import_module(CLASSES[name]), name)
            if hasattr(kind, "restore"):
                return kind.restore(decode(node["settings"]), decode(node["state"]))
            return _built(kind, decode(node["fields"]))
        case dict():
            raise ValueError(f"it holds an unknown {node.get('object', 'entry')}")
    return node


def _built(kind: Any, fields: dict[str, Any]) -> Any:
    if issubclass(kind, tuple):
        return kind(**fields)
    # Some results have a constructor that takes other things than their fields.
    built = object.__new__(kind)
    for field in dataclasses.fields(kind):
        defaulted = field.name not in fields and field.default is not dataclasses.MISSING
        object.__setattr__(built, field.name, field.default if defaulted else fields[field.name])
    return built
