"""Find a foetal heartbeat under the mother's in a generated ECG, using her chest leads.

Usage: python examples/foetal_heartbeat.py FOLDER
The command line does the same: adaptfit cancel ecg.csv --reference chest1 chest2 -o foetal.csv
"""

import sys
from pathlib import Path

import numpy as np
from scipy.signal import find_peaks, lfilter

import adaptfit as af
from adaptfit.report.page import write_page
from adaptfit.report.plots import new_figure

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
rng, rate = np.random.default_rng(0), 250
time = np.arange(20 * rate) / rate


def beats(per_minute, width, shift=0.0):
    phase = (per_minute / 60 * time + 0.1 * np.sin(time) - shift) % 1 - 0.5
    return np.exp(-((phase * 60 / per_minute / width) ** 2))


# Each lead sees the two axes of the mother's heart from its own angle.
mother = np.column_stack([beats(78, 0.012), 0.3 * beats(78, 0.05, 0.3) - beats(78, 0.015, 0.03)])
chest = 800 * mother @ [[1, 0.3], [-0.2, 1]] + rng.normal(0, 2, mother.shape)
abdomen = lfilter([0.5, 0.3, 0.2], 1, mother @ [150, -60]) + 20 * beats(136, 0.008)
rows = np.column_stack([time, abdomen + rng.normal(0, 1.5, len(time)), chest])
np.savetxt(folder / "ecg.csv", rows, "%.3f", ",", header="t (s),abdomen,chest1,chest2", comments="")

table = af.read_table(folder / "ecg.csv")
result = af.cancel(table["abdomen"], reference=[table["chest1"], table["chest2"]], rate=table.rate)
print(result, "\n")

peaks, _ = find_peaks(result.cleaned, prominence=0.6 * np.ptp(result.cleaned), distance=rate // 4)
print(f"The foetal heart beats {60 * rate / np.diff(peaks).mean():.0f} times a minute (truly 136).")

figure, (axes,) = new_figure(1)
axes.plot(time[:1000], table["abdomen"][:1000], "C1", label="abdomen")
axes.plot(time[:1000], result.cleaned[:1000], "C0", label="without the mother's heartbeat")
axes.set(xlabel="time (s)", ylabel="µV")
axes.legend(loc="upper right")
write_page(folder / "foetal_heartbeat.html", [result.summary()], [figure, result.plot()])
