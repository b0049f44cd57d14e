"""Opening a file as a table or as audio."""

import copy
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from adaptfit.core.blocks import Source
from adaptfit.io.atomic import FilePath
from adaptfit.io.audio import AUDIO_SUFFIXES, AudioFile
from adaptfit.io.channels import Recording
from adaptfit.io.tables import read_table


def open_recording(path: FilePath, **layout: Any) -> Recording:
    """Audio or a table, by the name's ending. `layout` holds the options of `read_table`."""
    if Path(path).suffix.lower() in AUDIO_SUFFIXES:
        return AudioFile(path)
    return read_table(path, **layout)


def shortened(source: Source, samples: int) -> Source:
    """The first samples of a source that a recording gave."""
    short = copy.copy(source)
    short.samples = samples
    return short


def open_signals(
    recording: Recording, items: Iterable[str], **layout: Any
) -> list[tuple[Recording, list[int]]]:
    """Find each item: a column of `recording`, another file, or FILE:COLUMN. Group them by file."""
    opened = {recording.path.resolve(): recording}
    chosen: dict[Path, list[int]] = {}
    for item in items:
        name, _, column = item.rpartition(":")
        if os.path.isfile(item) and item not in recording.names:
            name, column = item, ""
        elif not os.path.isfile(name):
            name, column = str(recording.path), item
            if Path(item).suffix.lower() in AUDIO_SUFFIXES | {".csv", ".xlsx"}:
                raise ValueError(f"the file {item} does not exist")
        path = Path(name).resolve()
        if path not in opened:
            opened[path] = open_recording(name, **layout)
        found = opened[path].select([column]) if column else opened[path].signal_columns()
        chosen.setdefault(path, []).extend(found)
    return [(opened[path], indices) for path, indices in chosen.items()]
