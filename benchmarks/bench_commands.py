"""Warm commands on small files, beside scripts that do the same with pandas and SciPy.

The scripts are given the settings that the commands have to find.
"""

import functools
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table, race

READ = "import numpy as np, pandas as pd; table = pd.read_csv('record.csv')\n"
LEAST_SQUARES = """from scipy.linalg import lstsq, toeplitz
X = np.c_[toeplitz(table.x, np.zeros(16)), np.ones(len(table))]
w = lstsq(X, table.d)[0]
"""
JOBS = {
    "identify record.csv --input x --output d --save model": READ + LEAST_SQUARES + "print(w)",
    "apply model record.csv -o out.csv": READ
    + """from scipy.signal import lfilter
table['predicted'] = lfilter(np.ones(16), 1, table.x); table.to_csv('out.csv')""",
    "compare record.csv --input x --output d --taps 16": READ
    + LEAST_SQUARES
    + """for normalised in (False, True):
    w = np.zeros(17)
    for x, d in zip(X, table.d): w += (d - w @ x) * x * (0.1 / (x @ x) if normalised else 0.005)
w, P = np.zeros(17), 100 * np.eye(17)
for x, d in zip(X, table.d):
    gain = P @ x / (1 + x @ P @ x); w += gain * (d - w @ x); P -= np.outer(gain, x @ P)
print(w)""",
    "cancel record.csv --reference x --signal d -o out.csv": READ
    + LEAST_SQUARES
    + "table['d'] -= X @ w; table.to_csv('out.csv')",
    "cancel record.csv --hum --signal lead -o out.csv": READ
    + """from scipy.signal import filtfilt, iirnotch
table['lead'] = filtfilt(*iirnotch(50, 30, 500), table.lead); table.to_csv('out.csv')""",
    "fit record.csv 'y = a*exp(-t/tau) + c'": READ
    + """from scipy.optimize import curve_fit
print(curve_fit(lambda t, a, tau, c: a * np.exp(-t / tau) + c, table.t, table.y))""",
    "minimize '100*(y - x^2)^2 + (1 - x)^2'": """from scipy.optimize import minimize, rosen
print(minimize(rosen, [0, 0]))""",
}


def write_record(path, samples=3000):
    rng = np.random.default_rng(0)
    t, x, noise = np.arange(samples) / 500, *rng.standard_normal((2, samples))
    d = np.convolve(x, 0.7 ** np.arange(12))[:samples] + 0.05 * noise
    columns = [t, x, d, noise + np.sin(2 * np.pi * 50.1 * t), 3 * np.exp(-t / 2) + 1 + 0.05 * noise]
    np.savetxt(path, np.transpose(columns), "%.5f", ",", header="t,x,d,lead,y", comments="")


def main():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        write_record(Path(folder, "record.csv"))
        # Both sides keep their bytecode, as after an ordinary install.
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}

        def runner(*arguments):
            line = [sys.executable, *arguments]
            return functools.partial(
                subprocess.run, line, cwd=folder, env=environment, check=True, capture_output=True
            )

        for line, script in JOBS.items():
            ours, theirs = race(
                runner("-m", "adaptfit.cli", *shlex.split(line)), runner("-c", script), rounds=2
            )
            rows.append((f"`{line}`", ours, theirs, ours / theirs))
    header = ["command, 3,000 rows", "adaptfit, s", "pandas and SciPy, s", "time ratio"]
    print_table("Warm commands", header, rows)
