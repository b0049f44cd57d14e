"""Identify a heater from a generated record, through the command line, and write a report.

Usage: python examples/demo.py FOLDER
"""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "demo")
folder.mkdir(parents=True, exist_ok=True)

# A heater switched at random. The air answers after 6 samples, with a gain of 1.5 °C/V.
rng = np.random.default_rng(1)
volts = np.repeat(rng.choice([2.0, 6.0], 1500), 4)
lags = np.arange(40)
response = np.r_[np.zeros(6), (lags + 1) * np.exp(-lags / 3.5)]
response *= 1.5 / response.sum()
air = 21 + np.convolve(np.r_[np.full(45, 4.0), volts], response, "valid")
air += rng.normal(0, 0.1, len(air))
rows = np.column_stack([0.05 * np.arange(len(air)), volts, air])
header = "time (s),heater (V),air (°C)"
np.savetxt(folder / "heater.csv", rows, "%.3f", ",", header=header, comments="", encoding="utf-8")

for line in (
    "identify heater.csv --input heater --output air --save heater.adaptfit --report report.html",
    "apply heater.adaptfit heater.csv -o predicted.csv",
):
    print(f"\n$ adaptfit {line}\n", flush=True)
    subprocess.run(
        [sys.executable, "-m", "adaptfit.cli", *shlex.split(line)], cwd=folder, check=True
    )

print(f"\nThe true steady gain is 1.5. Open {folder / 'report.html'} to see the figures.")
