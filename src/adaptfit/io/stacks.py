"""Stacks of curves in .npy files, and the files that hold a result for each curve."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.io.array_columns import with_fields
from adaptfit.io.atomic import replacing
from adaptfit.io.table_writing import check_table_name, save_array, write_table


def check_maps_name(path: Path) -> None:
    if path.suffix.lower() != ".npz":
        check_table_name(path)


def write_maps(path: Path, maps: Mapping[str, Array]) -> None:
    """Arrays of one shape: by name in .npz, as fields in .npy, or else a row for each place."""
    suffix = path.suffix.lower()
    if suffix not in (".npz", ".npy"):
        write_table(path, {name: values.ravel() for name, values in maps.items()})
        return
    with replacing(path) as partial:
        if suffix == ".npy":
            save_array(partial, with_fields(list(maps), list(maps.values())))
        else:
            with partial.open("wb") as file:
                taken = ("file", "allow_pickle")  # by savez's own arguments
                named: dict[str, Any] = {name + "_" * (name in taken): maps[name] for name in maps}
                np.savez(file, **named)
