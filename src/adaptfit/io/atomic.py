"""Writing a file so that it appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

FilePath = str | os.PathLike[str]

_PARTIAL_FILES: set[Path] = set()


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a path to write, which becomes `path` unless the block fails or is interrupted."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it is not an ordinary file")
    partial = target.with_name(f".adaptfit-{os.urandom(6).hex()}{target.suffix}")
    try:
        _PARTIAL_FILES.add(partial)
        yield partial
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
        _PARTIAL_FILES.discard(partial)


def remove_partial_files() -> None:
    """For a process that is about to end without unwinding."""
    for partial in list(_PARTIAL_FILES):
        with suppress(OSError):
            partial.unlink()


def require_distinct(output: FilePath, source: FilePath) -> None:
    """Refuse to write over an input, under whatever name or link."""
    if os.path.isfile(output) and os.path.isfile(source) and os.path.samefile(output, source):
        raise ValueError(f"{output} is an input and would be overwritten; choose another name")
