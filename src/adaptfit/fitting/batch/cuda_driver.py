"""Moving chunks to a GPU and back. Each host thread has a stream, so copies and kernels overlap."""

import math
import queue
import threading
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting.batch.stack import merges, on_device
from adaptfit.fitting.many_kernel import COUNTS, Batch
from adaptfit.models.rows import RowCode

MAX_PARAMETERS = 32  # a thread's memory grows with their square
_THREADS_PER_BLOCK = 64
_LAUNCH = threading.Lock()
_IDLE: "dict[int, queue.LifoQueue[_Channel]]" = defaultdict(queue.LifoQueue)  # by GPU


def current_gpu() -> int:
    """The number of the GPU that this thread has chosen, or else 0."""
    advice = 'install the extra with pip install "adaptfit[cuda]"'
    try:
        from numba import cuda

        if cuda.is_available():
            return int(getattr(cuda.gpus.current, "id", 0))
        reason = "no NVIDIA GPU with a working driver was found"
        if getattr(cuda, "implementation", "") != "NVIDIA":
            reason += f", and numba-cuda is missing; {advice}"
    except ImportError as error:
        reason = f"numba-cuda cannot be imported ({error}); {advice}"
    raise ValueError(f'device="cuda" is not available: {reason}')


def is_device_array(array: Any) -> bool:
    return on_device(array) or hasattr(array, "__cuda_array_interface__")


def fetch(value: Any) -> Any:
    """An argument with its arrays on the host, where checks and starts are worked out."""
    if isinstance(value, Mapping):
        return {key: fetch(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(fetch, value))
    return _view(value).copy_to_host() if is_device_array(value) else value


def _view(array: Any) -> Any:
    from numba import cuda

    cuda.synchronize()  # PyTorch does not say which stream is still writing it
    return array if on_device(array) else cuda.as_cuda_array(array)


def as_rows(array: Any) -> Any:
    """A CuPy, PyTorch or Numba array as (fits, points), in the memory where it lies."""
    view = _view(array)
    # Numba's reshape takes a transposed array for a plain one, which would mix the curves.
    if not merges(view, view.ndim) or view.strides[-1] != view.dtype.itemsize:
        raise ValueError(
            "Y is on the GPU but is not contiguous; use cupy.ascontiguousarray or Y.contiguous()"
        )
    *shape, points = view.shape
    return view.reshape(math.prod(shape), points)


class _Channel:
    """A stream, and buffers that outlive a chunk: pinning memory takes longer than copying it."""

    def __init__(self) -> None:
        from numba import cuda

        self.cuda, self.stream = cuda, cuda.stream()
        self.buffers: dict[tuple[str, Any], tuple[Array, Any]] = {}

    def pair(self, role: str, shape: tuple[int, ...], dtype: Any) -> tuple[Array, Any]:
        """Pinned host memory, and device memory of the same shape."""
        key, size = (role, np.dtype(dtype)), math.prod(shape)
        if key not in self.buffers or len(self.buffers[key][0]) < size:
            self.buffers[key] = (
                self.cuda.pinned_array(size, dtype),
                self.cuda.device_array(size, dtype, stream=self.stream),
            )
        host, device = self.buffers[key]
        return host[:size].reshape(shape), device[:size].reshape(*shape)

    def send(self, role: str, array: Any) -> Any:
        if on_device(array):
            return array
        host, device = self.pair(role, array.shape, array.dtype)
        host[...] = array
        device.copy_to_device(host, stream=self.stream)
        return device


def solve_batch(code: RowCode, batch: Batch, settings: Array, gpu: int) -> tuple[Array, Array]:
    """As `solving.solve_batch`. `batch.y` may be on the device, and of any real type."""
    from numba import cuda

    if (n := batch.start.shape[1]) > MAX_PARAMETERS:
        raise ValueError(f'device="cuda" takes up to {MAX_PARAMETERS} parameters, not {n}')
    with cuda.gpus[gpu]:
        try:
            channel = _IDLE[gpu].get_nowait()
        except queue.Empty:
            channel = _Channel()
        answer = _solve_on(channel, code, batch, settings)
    _IDLE[gpu].put(channel)
    return answer


def _solve_on(
    channel: _Channel, code: RowCode, batch: Batch, settings: Array
) -> tuple[Array, Array]:
    from adaptfit.fitting.batch.cuda_kernel import build

    fits, n = batch.y.shape[0], batch.start.shape[1]
    arrays = tuple(channel.send(role, array) for role, array in batch._asdict().items())
    constants = channel.send("constants", np.append(code.constants, 0.0))  # never empty
    options = channel.send("settings", settings)
    outputs = (
        channel.pair("values", (2 * n + 2, fits), float),
        channel.pair("counts", (COUNTS, fits), np.int32),
    )
    with _LAUNCH:  # a launch returns at once, unless it has to compile
        kernel = build(code.source, n, len(code.constants), batch.columns.shape[1])
        launch = kernel[math.ceil(fits / _THREADS_PER_BLOCK), _THREADS_PER_BLOCK, channel.stream]
        launch(options, constants, arrays, outputs[0][1], outputs[1][1])
    for host, device in outputs:
        device.copy_to_host(host, stream=channel.stream)
    channel.stream.synchronize()
    values, counts = (np.array(host) for host, _ in outputs)
    return values, counts
