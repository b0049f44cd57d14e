"""Fit three overlapping peaks with no starting values. Usage: spectrum_peaks.py FOLDER"""

import subprocess
import sys
from pathlib import Path

import numpy as np

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)

# A band with a shoulder on either side, on a sloping baseline.
wavelength = np.linspace(450, 650, 401)
absorbance = 0.2 - 2e-4 * wavelength + np.random.default_rng(0).normal(0, 0.003, 401)
for height, centre, width in [(0.35, 518, 9), (0.9, 543, 11), (0.45, 571, 13)]:
    absorbance += height * np.exp(-0.5 * ((wavelength - centre) / width) ** 2)
table = np.column_stack([wavelength, absorbance])
np.savetxt(folder / "spectrum.csv", table, "%.5g", ",", header="nm,absorbance", comments="")

peaks = " + ".join(f"a{k}*exp(-0.5*((nm - centre{k})/width{k})^2)" for k in (1, 2, 3))
command = ["fit", "spectrum.csv", f"absorbance = {peaks} + b + c*nm", "--report", "spectrum.html"]
subprocess.run([sys.executable, "-m", "adaptfit.cli", *command], cwd=folder, check=True)
