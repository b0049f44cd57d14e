"""Commands on small and large files, beside scripts that do the same with pandas and SciPy.

The scripts are given the settings that the commands have to find.
"""

import functools
import os
import shlex
import subprocess
import sys
import tempfile
import timeit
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


def write_record(path, samples):
    rng = np.random.default_rng(0)
    t, x, noise = np.arange(samples) / 500, *rng.standard_normal((2, samples))
    d = np.convolve(x, 0.7 ** np.arange(12))[:samples] + 0.05 * noise
    columns = [
        t,
        x,
        d,
        noise + np.sin(2 * np.pi * 50.1 * t),
        3 * np.exp(-3 * t / t[-1]) + 1 + 0.05 * noise,
    ]
    np.savetxt(path, np.transpose(columns), "%.5f", ",", header="t,x,d,lead,y", comments="")


def runner(folder, *arguments, cache=None):
    # Both sides keep their bytecode, as after an ordinary install.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
    if cache:
        environment["ADAPTFIT_CACHE"] = cache
    line = [sys.executable, *arguments]
    return functools.partial(
        subprocess.run, line, cwd=folder, env=environment, check=True, capture_output=True
    )


def rows(folder, samples, cold):
    write_record(Path(folder, "record.csv"), samples)
    for line, script in JOBS.items():
        command = functools.partial(runner, folder, "-m", "adaptfit.cli", *shlex.split(line))
        ours, theirs = race(command(), runner(folder, "-c", script), rounds=2)
        first = "not run"
        if cold:
            first = timeit.timeit(command(cache=tempfile.mkdtemp(dir=folder)), number=1)
        yield f"`{line}`", ours, theirs, theirs / ours, first


def main():
    header = ["command", "warm, s", "pandas and SciPy, s", "speed ratio", "first run, s"]
    with tempfile.TemporaryDirectory() as folder:
        for samples, cold in (3000, True), (300_000, False):
            print_table(f"Commands on {samples:,} rows", header, rows(folder, samples, cold))
