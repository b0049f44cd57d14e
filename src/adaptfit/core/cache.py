"""Where compiled code is kept: a folder of the user's alone, keyed by the source that made it."""

import atexit
import functools
import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parent.parent
_IMPORT = re.compile(r"^from (adaptfit[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def cache_folder() -> Path:
    """The private cache, or a folder that lasts for this process where none can be written."""
    folder = Path(os.environ.get("ADAPTFIT_CACHE") or platformdirs.user_cache_dir("adaptfit"))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK) and _is_private(folder):
            return folder
    except OSError:
        pass
    scratch = tempfile.mkdtemp(prefix="adaptfit-")
    atexit.register(_remove, scratch, os.getpid())
    return Path(scratch)


def _is_private(folder: Path) -> bool:
    # What lies here is run as code, so nobody else may be able to write it.
    status = folder.stat()
    return os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child leaves its parent's folder alone
        shutil.rmtree(folder, ignore_errors=True)


@functools.cache
def fingerprint(path: Path) -> str:
    """A hash of a source file and of every module of this package that it imports, at any depth.

    Numba looks at the kernel's own file only, so it would keep callers of a changed function.
    """
    seen, queue = {path}, [path]
    digest = hashlib.sha256()
    for source in queue:
        text, imports = _read(source)
        # A kernel remembers its module's name, so a file that has moved counts as changed.
        digest.update(os.fsencode(os.path.relpath(source, _PACKAGE)) + text)
        queue.extend(other for other in imports if other not in seen)
        seen.update(imports)
    return digest.hexdigest()[:20]


@functools.cache
def _read(path: Path) -> tuple[bytes, list[Path]]:
    text = path.read_bytes()
    imports = []
    for module, names in _IMPORT.findall(text.decode()):
        target = _PACKAGE.joinpath(*module.split(".")[1:])
        imports.append(target.with_suffix(".py"))
        imports.extend(target / f"{name}.py" for name in re.findall(r"\w+", names))
    return text, [candidate for candidate in imports if candidate.is_file()]
