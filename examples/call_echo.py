"""Remove the echo from a generated call, whose sound cards run on different clocks.

Usage: python examples/call_echo.py FOLDER
The command line does the same: adaptfit cancel mic.wav --reference far.wav -o cleaned.wav
"""

import sys
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import butter, fftconvolve, lfilter, resample

import adaptfit as af
from adaptfit.report.page import write_page

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
rng, rate, samples = np.random.default_rng(0), 16_000, 160_000


def talker():
    syllables = lfilter([0.005], [1, -0.995], np.repeat(rng.random(samples // 3200) < 0.6, 3200))
    return 0.2 * syllables * lfilter(*butter(4, [0.02, 0.4], "band"), rng.standard_normal(samples))


# The echo comes 75 ms late, and a further 100 µs late with every second. Both talk from 4 s on.
far, near = talker(), talker() * (np.arange(samples) > 4 * rate)
room = np.r_[np.zeros(1200), 0.6, 0.04 * rng.standard_normal(1500) * np.exp(-np.arange(1500) / 300)]
echo = resample(fftconvolve(far, room)[:samples], samples + 16)[:samples]
soundfile.write(folder / "far.wav", far, rate)
soundfile.write(folder / "mic.wav", echo + near + 1e-4 * rng.standard_normal(samples), rate)

far, _ = soundfile.read(folder / "far.wav")
mic, rate = soundfile.read(folder / "mic.wav")
result = af.cancel(mic, reference=far, rate=rate)
soundfile.write(folder / "cleaned.wav", result.cleaned, rate)
write_page(folder / "call_echo.html", [result.summary()], [result.plot()])

print(result, "\n")
removed = 10 * np.log10(np.sum(echo**2) / np.sum((result.cleaned - near) ** 2))
print(f"The reduction counts the near-end voice too. The echo itself fell by {removed:.0f} dB.")
