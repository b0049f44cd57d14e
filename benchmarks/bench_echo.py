"""The long filters and `cancel` beside SpeexDSP: echo removed, and time."""

import numpy as np
from scipy.signal import oaconvolve

import adaptfit as af
from benchmarks.echo_scenes import BLOCK, scenes
from benchmarks.speex import LIBRARY, Speex, as_int16
from benchmarks.timing import DATA, print_table, race

TAPS = 2048


def quality():
    scores = []
    for name, scene in scenes(DATA):
        outputs = (
            af.FrequencyKalman(TAPS, BLOCK).process(scene.far, scene.mic)[1],
            af.cancel(scene.mic, reference=scene.far, rate=scene.rate, taps=TAPS).cleaned,
            af.cancel(scene.mic, reference=scene.far, rate=scene.rate).cleaned,
        )
        scores.append([scene.removed_by_speex(TAPS), *map(scene.removed, outputs)])
        yield name, *_pairs(scores[-1])
    yield "mean", *_pairs(np.mean(scores, axis=0))


def _pairs(scores):
    return (f"{whole:.1f} / {half:.1f}" for whole, half in scores)


def _call(samples, taps):
    random = np.random.default_rng(0)
    far = 0.05 * np.convolve(random.standard_normal(samples), [1, 0.8, 0.3], "same")
    path = random.standard_normal(taps) * np.exp(-5 * np.arange(taps) / taps)
    mic = oaconvolve(far, path / np.linalg.norm(path))[:samples]
    return far.astype("f4"), (mic + 1e-3 * random.standard_normal(samples)).astype("f4")


def filter_speed(blocks=400):
    for taps in (256, 1024, 2048, 4096, 20_480):
        far, mic = _call(blocks * BLOCK, taps)
        pieces = list(zip(far.reshape(-1, BLOCK), mic.reshape(-1, BLOCK), strict=True))
        speex, whole_numbers = Speex(taps), (as_int16(far), as_int16(mic))
        lms, kalman = af.FrequencyLMS(taps, BLOCK), af.FrequencyKalman(taps, BLOCK)
        theirs, *ours = race(
            lambda speex=speex, signals=whole_numbers: speex.process(*signals),
            lambda lms=lms, far=far, mic=mic: lms.process(far, mic),
            lambda kalman=kalman, far=far, mic=mic: kalman.process(far, mic),
            lambda kalman=kalman, pieces=pieces: [kalman.process(*piece) for piece in pieces],
        )
        yield taps, theirs / blocks * 1e6, *(theirs / time for time in ours)


def cancel_speed():
    for seconds, rate in (1, 8000), (10, 16_000), (100, 16_000):
        far, mic = _call(seconds * rate, TAPS // 2)
        signals = as_int16(far), as_int16(mic)
        theirs, *ours = race(
            lambda rate=rate, signals=signals: Speex(TAPS, BLOCK, rate).process(*signals),
            lambda x=far, d=mic, rate=rate: af.cancel(d, reference=x, rate=rate, taps=TAPS),
            lambda x=far, d=mic, rate=rate: af.cancel(d, reference=x, rate=rate),
            rounds=1,
        )
        yield f"{seconds} s, {rate} Hz", *(seconds / time for time in (theirs, *ours))


def main():
    if not LIBRARY:
        print("\nThe echo benchmark needs SpeexDSP: install libspeexdsp1.")
        return
    if DATA.is_dir():
        header = ["scene", "Speex", "FrequencyKalman", "cancel", "cancel, own length"]
        print_table(f"Echo removed in dB at {TAPS} taps: whole / second half", header, quality())
    header = [
        "taps",
        "Speex µs a block",
        "FrequencyLMS",
        "FrequencyKalman",
        "the same, a call a block",
    ]
    print_table(
        f"Long filters: times Speex's speed, block {BLOCK}, float32", header, filter_speed()
    )
    header = ["recording", "Speex, one pass", f"cancel, {TAPS} taps", "cancel, own length"]
    print_table("Cancelling: times real time", header, cancel_speed())
