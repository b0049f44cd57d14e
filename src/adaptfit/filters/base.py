"""The streaming base of every filter: what goes in, what comes out, and what is kept."""

import inspect
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core import checks
from adaptfit.core.checks import Array
from adaptfit.core.results import Storable
from adaptfit.core.vectors import padded
from adaptfit.filters.engine import Engine, Layout
from adaptfit.filters.feeding import Call, Shortcut, shortcut

MAX_TAPS = 1 << 20
MAX_WEIGHTS = 1 << 24
MAX_DELAY = 1 << 24

# An error 40 dB above the loudest d so far is no transient.
_RUNAWAY = 1e4
# Multiplications in one compiled call, between which Ctrl-C is heard.
_CALL_COST = 5e8
_CALL_VALUES = 1 << 18
_ADAPT, _FREEZE = np.array([True]), np.array([False])
_MISSING = ("refuse", "skip")
# The settings that leave the meaning of the state as it is.
_TUNABLE = ("step", "forgetting", "regularization", "leakage", "decay", "process_noise", "missing")


class Filter(Storable):
    """An adaptive FIR filter that is fed blocks of any length.

    A subclass keeps each constructor argument in an attribute of the same name, and defines
    `_entry_point`, `_start_arrays`, `_kernel_state` and `_is_stable`.
    """

    # A kernel that hands the algorithm's `advance` to `stream.stream`.
    _entry_point: Any
    # Whether to compute in double precision whatever the signals' type.
    _double: ClassVar[bool] = False

    def __init__(self, taps: int, delay: int, weights: ArrayLike | None, missing: str) -> None:
        self.taps = checks.check_count("taps", taps, high=MAX_TAPS)
        self.delay = checks.check_count("delay", delay, 0, MAX_DELAY)
        self.missing = checks.check_choice("missing", missing, _MISSING)
        self._start = None if weights is None else self._check_weights(weights)
        self.reset()

    def reset(self) -> None:
        """Forget everything, and return to the starting weights."""
        self.history: Array | None = None
        self._engine: Engine | None = None
        self._shortcut: Shortcut | None = None

    @property
    def weights(self) -> Array:
        """A copy of the taps, newest first, shaped (taps, *x.shape[1:], *d.shape[1:])."""
        if self._engine is None:
            return np.zeros(self.taps) if self._start is None else self._start.copy()
        x_shape, d_shape, dtype = self._engine.layout
        taps = self._read_weights(self._engine)
        return np.array(taps, dtype, order="C").reshape(self.taps, *x_shape, *d_shape)

    def process(
        self,
        x: ArrayLike,
        d: ArrayLike,
        adapt: ArrayLike = True,
        *,
        missing: str | None = None,
        history: int | None = None,
    ) -> tuple[Array, Array]:
        """Filter `x` towards `d`, and return the output and the a-priori error, shaped like `d`.

        `adapt` is one flag, or one for each sample. `missing` overrides the constructor's.
        `history=n` leaves the weights after every n-th sample of the stream in `self.history`.
        A call that raises changes nothing.
        """
        plain = self._shortcut if type(adapt) is bool and history is missing is None else None
        if plain and (results := plain(x, d, _ADAPT if adapt else _FREEZE)):
            return results
        skip = checks.check_choice("missing", missing or self.missing, _MISSING) == "skip"
        stride = None if history is None else checks.check_count("history", history)
        return self._process(Call(x, d, adapt, skip), stride)

    def _process(self, call: Call, stride: int | None) -> tuple[Array, Array]:
        layout = self._layout_for(call)
        call.allocate(layout.dtype)
        seen = self._engine.samples if self._engine else 0
        history = None
        if stride:
            rows = (seen % stride + call.samples) // stride
            history = np.empty((rows, self.taps, *layout.x_shape, *layout.d_shape), layout.dtype)
        if call.samples:
            engine = self._engine_for(layout)
            with engine.undone_on_failure(call.samples > self._longest(layout) or bool(stride)):
                for start, stop in call.pieces(self._longest(layout), seen, stride):
                    call.feed(self, engine, start, stop)
                    if stride and history is not None and (seen + stop) % stride == 0:
                        row = history[(stop - 1) // stride]
                        row[...] = self._read_weights(engine).reshape(row.shape)
            self._install(engine)
        if stride:
            self.history = history
        return call.results()

    def _layout_for(self, call: Call) -> Layout:
        """The state only ever widens: from single to double precision, and from real to complex."""
        x_shape, d_shape, dtype = call.x.shape[1:], call.d.shape[1:], call.dtype
        if self._engine is None:
            complex_start = self._start is not None and np.iscomplexobj(self._start)
            if complex_start or self._needs_complex():
                dtype = np.promote_types(dtype, np.complex64)
            return Layout(x_shape, d_shape, dtype)
        known = self._engine.layout
        if not call.samples:
            return known
        if (x_shape, d_shape) != known[:2]:
            raise ValueError(
                f"samples of x and d were shaped {known.x_shape} and {known.d_shape}, and are now "
                f"{x_shape} and {d_shape}; keep samples in rows, or reset() the filter"
            )
        return known._replace(dtype=np.promote_types(dtype, known.dtype))

    def _engine_for(self, layout: Layout) -> Engine:
        old = self._engine
        if old is not None and old.layout == layout:
            return old
        shape = (self.taps, layout.inputs, layout.outputs)
        if math.prod(shape) > MAX_WEIGHTS:
            raise ValueError(
                f"{shape[0]} taps × {shape[1]} inputs × {shape[2]} outputs is past the limit of "
                f"{MAX_WEIGHTS:,} weights; samples go in rows"
            )
        working = np.promote_types(layout.dtype, np.float64) if self._double else layout.dtype
        size = self.taps * layout.inputs
        engine = Engine(
            layout,
            working,
            {"weights": np.zeros((layout.outputs, padded(size)), working)}
            | self._start_arrays(layout, working),
            past=self._lookback() + self.delay,
            runaway=math.inf if self._is_stable(size) else _RUNAWAY,
            start_gain=0.0 if self._start is None else size * float(np.sum(abs(self._start) ** 2)),
        )
        engine.bind(self._entry_point, self._kernel_state(engine))
        if self._start is not None:
            wanted = (self.taps, *layout.x_shape, *layout.d_shape)
            if self._start.squeeze().shape != tuple(n for n in wanted if n != 1):
                raise ValueError(f"weights is shaped {self._start.shape}; x and d need {wanted}")
            self._write_weights(engine, self._start.reshape(shape))
            engine.initial[...] = engine.arrays["weights"]
        if old is not None:
            engine.adopt(old.export())
            self._write_weights(engine, self._read_weights(old))
        return engine

    def _install(self, engine: Engine) -> None:
        self._shortcut = (
            None if len(engine.gaps) else shortcut(engine, self._longest(engine.layout))
        )
        self._engine = engine

    def _longest(self, layout: Layout) -> int:
        """The most samples for one compiled call."""
        by_memory = _CALL_VALUES // max(layout.inputs, layout.outputs)
        return max(4, min(by_memory, int(_CALL_COST / self._cost(layout))))

    def _check_weights(self, weights: ArrayLike) -> Array:
        start = np.array(checks.as_numbers("weights", weights), ndmin=1)
        if len(start) != self.taps != 1:
            raise ValueError(f"weights has {len(start)} rows, but taps is {self.taps}")
        checks.require_finite("weights", start)
        return start

    # Copying and storing

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments: `type(f)(**f.settings)` is a fresh filter like `f`."""
        names = inspect.signature(type(self)).parameters
        return {name: getattr(self, "_start" if name == "weights" else name) for name in names}

    @property
    def state(self) -> dict[str, Array]:
        """A copy of all that the filter has learnt and remembers; empty before the first sample."""
        if self._engine is None:
            return {}
        x_shape, d_shape, dtype = self._engine.layout
        examples = {"x": np.empty((0, *x_shape), dtype), "d": np.empty((0, *d_shape), dtype)}
        return examples | self._engine.export()

    @classmethod
    def restore(cls, settings: Mapping[str, Any], state: Mapping[str, Array]) -> Self:
        """The filter that had these `settings` and this `state`."""
        restored = cls(**settings)
        if state:
            layout = restored._layout_for(Call(state["x"], state["d"], True, False))
            engine = restored._engine_for(layout)
            engine.adopt(state)
            for name, sizes in restored._index_limits().items():
                if np.any((engine.arrays[name] < 0) | (engine.arrays[name] >= sizes)):
                    raise ValueError(f"the stored state's {name!r} is out of range")
            restored._install(engine)
        return restored

    def __setattr__(self, name: str, value: Any) -> None:
        """The kernel holds a copy of the settings, so a new one is checked and bound anew."""
        if name[0] == "_" or name == "history" or name not in vars(self):
            super().__setattr__(name, value)
        elif name in _TUNABLE:
            changed = self.restore(self.settings | {name: value}, self.state)
            vars(self).update(vars(changed), history=self.history)
        else:
            raise AttributeError(
                f"{name} cannot change; make a new filter, with weights= if need be"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.settings, self.state), {"history": self.history}

    def __repr__(self) -> str:
        parameters = inspect.signature(type(self)).parameters
        shown = (
            f"{name}=array{value.shape}" if isinstance(value, np.ndarray) else f"{name}={value!r}"
            for name, value in self.settings.items()
            if isinstance(value, np.ndarray) or value != parameters[name].default
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    # What an algorithm defines

    def _start_arrays(self, layout: Layout, working: np.dtype[Any]) -> dict[str, Array]:
        """Every array that lasts between calls. "weights" is added unless it is among them."""
        raise NotImplementedError

    def _kernel_state(self, engine: Engine) -> Any:
        """The named tuple that `advance` gets: `engine.arrays`, scratch arrays and settings."""
        raise NotImplementedError

    def _is_stable(self, size: int) -> bool:
        """Whether no data can make these settings diverge, with `size` weights for each output."""
        raise NotImplementedError

    def _stable_step(self, size: int, energy: float) -> float:
        """A step that holds where no regressor has more than this energy."""
        return 1.0

    def _index_limits(self) -> dict[str, tuple[int, ...]]:
        """What the state's arrays must stay below, where the kernel uses them as indices."""
        return {}

    def _needs_complex(self) -> bool:
        return False

    def _lookback(self) -> int:
        """How many past samples `advance` finds at the start of the line."""
        return self.taps - 1

    def _cost(self, layout: Layout) -> float:
        """Multiplications for one sample, roughly."""
        return 2.0 * self.taps * layout.inputs * layout.outputs

    def _read_weights(self, engine: Engine) -> Array:
        """The taps, newest first, shaped (taps, inputs, outputs)."""
        return self._taps_view(engine)

    def _write_weights(self, engine: Engine, weights: Array) -> None:
        self._taps_view(engine)[...] = weights

    def _taps_view(self, engine: Engine) -> Array:
        inputs = engine.layout.inputs
        stored = engine.arrays["weights"][:, : self.taps * inputs]
        return stored.reshape(-1, self.taps, inputs).transpose(1, 2, 0)[::-1]
