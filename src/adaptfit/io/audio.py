"""Audio files, read and written in blocks through libsndfile."""

import os
import re
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from adaptfit.core.blocks import BLOCK_SAMPLES, Sink, Source, spans
from adaptfit.core.checks import Array, require_finite
from adaptfit.io.atomic import FilePath, replacing, require_distinct
from adaptfit.io.channels import Recording

_FORMATS = {
    **{f".{name.lower()}": name for name in ("WAV", "FLAC", "OGG", "MP3", "AIFF", "AU", "CAF")},
    **{".w64": "W64", ".rf64": "RF64", ".oga": "OGG", ".opus": "OGG"},
    **{".aif": "AIFF", ".aifc": "AIFF", ".bwf": "WAV", ".wave": "WAV"},
}
AUDIO_SUFFIXES = frozenset(_FORMATS)
_BITS = {"PCM_S8": 8, "PCM_U8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}
_LOSSLESS = frozenset({*_BITS, "FLOAT", "DOUBLE"})
# libsndfile shortens a cut-off file without an error, and tells only in its log.
_SHORTENED = re.compile(
    r"^ *(data|SSND|Data Size|RIF[FX]|riff|Riff size|FORM) *: (\d+) \(should be (\d+)\)", re.M
)
# What programs that write to a pipe put down for a length that they do not know.
_UNKNOWN_LENGTHS = range(0x7EFF0000, 0x80000100), range(0xFFFFFFF0, 0x100000000)


class AudioFile(Recording):
    """An audio file whose channels are read on demand, with full scale at 1."""

    noun = "channel"

    def __init__(self, path: FilePath) -> None:
        import soundfile

        with open(path, "rb") as file:  # of a missing file, libsndfile says only "System error"
            if _is_unfinished(file):
                raise ValueError(
                    f"{path} holds more samples than its header says, so its recording was cut off;"
                    " repair it, as with sox --ignore-length"
                )
        with _explained(path):
            self._file = soundfile.SoundFile(path)
        self._lock = threading.Lock()
        count = self._file.channels
        names = ["left", "right"] if count == 2 else [f"channel {n + 1}" for n in range(count)]
        self._samples = self._file if self._file.subtype in _LOSSLESS else _decoded(path)
        super().__init__(path, names, self._samples.frames)
        self.dtype = np.dtype("f8" if self._file.subtype in ("DOUBLE", "PCM_32") else "f4")
        # An MP3 file's stated length may be only an estimate.
        if _is_truncated(self._file.extra_info) or self.samples < 0.99 * self._file.frames - 2304:
            raise ValueError(
                f"{path} is truncated after {self.samples:,} samples; copy it again, or re-save it"
                " in an audio editor to accept the loss"
            )
        if not self.samples:
            raise ValueError(f"{path} holds no samples")

    @property
    def rate(self) -> float:
        return self._file.samplerate

    def read(self, start: int, stop: int) -> Array:
        """Every channel, shaped (stop - start, channels)."""
        with self._lock, _explained(self.path):
            if self._samples.tell() != start:
                self._samples.seek(start)
            block = self._samples.read(stop - start, self.dtype.name, always_2d=True)
        if len(block) < stop - start:
            raise ValueError(f"{self.path} is truncated: it ends at sample {start + len(block):,}")
        if self._file.subtype in ("FLOAT", "DOUBLE"):
            require_finite(str(self.path), block, "repair that sample", offset=start)
        return block

    def source(self, indices: Sequence[int]) -> Source:
        return _Channels(self, list(indices))

    def rewrite(self, path: FilePath, indices: Sequence[int]) -> AbstractContextManager[Sink]:
        return self._writing(path, len(self.names), list(indices))

    def write_like(self, path: FilePath, names: Sequence[str]) -> AbstractContextManager[Sink]:
        return self._writing(path, len(names), list(range(len(names))))

    @contextmanager
    def _writing(self, path: FilePath, channels: int, indices: list[int]) -> Iterator[Sink]:
        require_distinct(path, self.path)
        container, subtype = self._format_of(Path(path))
        # Samples wait on disk, since the peak that decides the format is known only at the end.
        with replacing(path) as partial, tempfile.TemporaryFile(dir=partial.parent) as waiting:
            spool = _Spool(waiting, self.dtype)
            yield spool
            subtype, gain = self._headroom(path, container, subtype, spool.peak)
            waiting.seek(0)
            blocks = (gain * block for block in self._merged(waiting, channels, indices))
            with _explained(path, "cannot be written"):
                self._encode(partial, blocks, channels, container, subtype)

    def _format_of(self, path: Path) -> tuple[str, str]:
        import soundfile

        suffix = path.suffix.lower()
        if suffix == self.path.suffix.lower():
            return self._file.format, self._file.subtype
        if suffix not in _FORMATS:
            raise ValueError(f"{path} is to hold audio; end its name with {self.path.suffix}")
        container = _FORMATS[suffix]
        lossless = [self._file.subtype] * (self._file.subtype in _LOSSLESS)
        wishes = ["OPUS"] if suffix == ".opus" else [*lossless, "PCM_24"]
        usable = (wish for wish in wishes if soundfile.check_format(container, wish))
        return container, next(usable, soundfile.default_subtype(container))

    def _headroom(
        self, path: FilePath, container: str, subtype: str, peak: float
    ) -> tuple[str, float]:
        """The sample format and gain that hold `peak` unclipped."""
        import soundfile

        if subtype in ("FLOAT", "DOUBLE") or peak <= 1:
            return subtype, 1.0
        over = f"The result peaks {20 * np.log10(peak):.2g} dB over full scale. To avoid clipping,"
        if soundfile.check_format(container, "FLOAT"):
            self.notes.append(f"{over} {path} holds floating-point samples, not {subtype}.")
            return "FLOAT", 1.0
        self.notes.append(f"{over} all of {path} is that much quieter.")
        return subtype, 1 / peak

    def _merged(self, waiting: IO[bytes], channels: int, indices: list[int]) -> Iterator[Array]:
        for start, stop in spans(0, self.samples):
            data = waiting.read((stop - start) * len(indices) * self.dtype.itemsize)
            block = np.frombuffer(data, self.dtype).reshape(stop - start, len(indices))
            if indices != list(range(channels)):
                block, replaced = self.read(start, stop), block
                block[:, indices] = replaced
            yield block

    def _encode(
        self, path: Path, blocks: Iterable[Array], channels: int, container: str, subtype: str
    ) -> None:
        import soundfile

        if container in ("WAV", "WAVEX"):
            size = self.samples * channels * _BITS.get(subtype, 8 * self.dtype.itemsize) // 8
            container = container if size < 2**32 - 4096 else "RF64"
        steps = 2.0 ** (_BITS[subtype] - 1) if subtype in _BITS else None
        with soundfile.SoundFile(path, "w", self.rate, channels, subtype, format=container) as file:
            for block in blocks:
                # libsndfile rounds down, which would add an offset of half a step.
                file.write(np.rint(block * steps) / steps if steps else block)


def _decoded(path: FilePath) -> Any:
    """A compressed file's samples, in a temporary file. Seeking in Vorbis lands on wrong ones."""
    import soundfile

    class Stream(soundfile.SoundFile):
        def seekable(self) -> bool:
            return False  # or else soundfile would seek after every read

    with _explained(path), Stream(path) as stream, tempfile.TemporaryFile() as plain:
        while len(block := stream.read(BLOCK_SAMPLES, "float32")):
            plain.write(block.data)
        plain.seek(0)
        kept = os.dup(plain.fileno())  # the file lasts until this is closed too
        return soundfile.SoundFile(
            kept, "r", stream.samplerate, stream.channels, "FLOAT", "CPU", "RAW"
        )


def _is_truncated(log: str) -> bool:
    for chunk, promised, held in _SHORTENED.findall(log):
        # Writers leave out a pad byte, or count the header into the whole file's length.
        slack = 1 if chunk in ("data", "SSND", "Data Size") else 64
        unknown = any(int(promised) in span for span in _UNKNOWN_LENGTHS)
        if int(held) < int(promised) - slack and not unknown:
            return True
    return "Last page lacks an end-of-stream bit" in log or "Junk after the last page" in log


def _is_unfinished(file: IO[bytes]) -> bool:
    """Whether samples go on past a WAV's stated end, as when its recorder lost power."""
    head = file.read(8)
    file.seek(8 + int.from_bytes(head[4:], "little"))
    beyond = file.read(1 << 16).rstrip(b"\0") if head[:4] == b"RIFF" else b""
    return len(beyond) > 4096 and not re.match(rb"\0?[A-Za-z]\w\w", beyond)  # or else it is a tag


class _Channels:
    def __init__(self, file: AudioFile, indices: list[int]) -> None:
        self._file = file
        self._indices = None if indices == file.signal_columns() else indices
        self.samples, self.channels = file.samples, len(indices)
        self.rate: float | None = file.rate

    def read(self, start: int, stop: int) -> Array:
        block = self._file.read(start, stop)
        return block if self._indices is None else block.take(self._indices, axis=1)


class _Spool:
    def __init__(self, file: IO[bytes], dtype: np.dtype) -> None:
        self._file, self._dtype = file, dtype
        self._written = 0
        self.peak = 0.0

    def write(self, block: Array) -> None:
        if np.iscomplexobj(block):
            raise ValueError("the result is complex, and audio cannot hold it; use a table or .npy")
        require_finite("the result", block, "audio cannot hold it", offset=self._written)
        self.peak = max(self.peak, float(np.abs(block).max(initial=0)))
        self._file.write(np.ascontiguousarray(block, self._dtype).data)
        self._written += len(block)


@contextmanager
def _explained(path: FilePath, fault: str = "is damaged, truncated or not audio") -> Iterator[None]:
    import soundfile

    try:
        yield
    except soundfile.LibsndfileError as error:
        raise ValueError(f"{path} {fault}: {error.error_string}") from None
