"""The one place that says how Numba compiles and caches our loops."""

import contextlib
import functools
import logging
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching
from numba.core.runtime import rtsys

from adaptfit.core.cache import cache_folder, fingerprint

# These vectorise sums as well as fastmath=True does, and keep NaN and infinity meaningful.
FAST_MATH = frozenset({"reassoc", "contract"})


class _Locator(caching.InTreeCacheLocator):
    """Files a kernel under the fingerprint of everything that it was compiled from."""

    def get_cache_path(self) -> str:
        return str(cache_folder() / "kernels" / self.get_source_stamp())

    def get_source_stamp(self) -> str:
        return fingerprint(Path(self._py_file))


class _CacheFiles(caching.CompileResultCacheImpl):
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):
    _impl_class = _CacheFiles

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first spend 0.2 s on importing tables that only compiling needs.
        rtsys.initialize(target_context)
        compiled = None
        with contextlib.suppress(OSError):
            try:
                compiled = self._load_overload(sig, target_context)
            except (EOFError, pickle.UnpicklingError):  # cut short, as by a power failure
                self.flush()
        if compiled is None:
            logging.getLogger("adaptfit.compiler").info("compiling")
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        from filelock import FileLock

        # Unlocked, two processes can give one file name to two signatures.
        # A full disk only costs the next run a compilation.
        with contextlib.suppress(OSError), FileLock(Path(self.cache_path) / "lock"):
            super().save_overload(sig, data)


def kernel(
    function: Callable[..., Any] | None = None, *, cache: bool = True, **options: Any
) -> Any:
    """Compile on first call, without the GIL, and keep the result on disk.

    Use as `@kernel`, or with Numba's options, as in `@kernel(fastmath=False)`.
    """
    if function is None:
        return functools.partial(kernel, cache=cache, **options)
    defaults = {"nogil": True, "error_model": "numpy", "fastmath": set(FAST_MATH)}
    compiled = numba.njit(**defaults | options)(function)
    if cache and not numba.config.DISABLE_JIT:
        compiled._cache = _Cache(function)
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """A part of a kernel, which LLVM merges into its callers. It is not called from Python."""
    return kernel(
        function, cache=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
    )


def bare(function: Callable[..., Any]) -> Any:
    """A part of a kernel that allocates nothing, and so need not count references to arrays."""
    return kernel(function, cache=False, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
