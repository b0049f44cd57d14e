"""Map a decay time over an image stack of photon counts. Usage: decay_map.py FOLDER"""

import subprocess
import sys
from pathlib import Path

import numpy as np

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)

# A round cell on a dark background, with a spot in which the light decays faster.
rows, columns = np.mgrid[:96, :128]
brightness = 400 * (np.hypot(rows - 48, columns - 64) < 42)
tau = np.where(np.hypot(rows - 40, columns - 76) < 14, 1.2, 2.5)
t = np.linspace(0, 12, 32)
stack = np.random.default_rng(0).poisson(brightness[..., None] * np.exp(-t / tau[..., None]) + 2)
np.save(folder / "stack.npy", stack.astype(np.uint16))
np.save(folder / "mask.npy", stack.sum(axis=-1) > 200)

options = "--at t=0:12 --loss poisson --mask mask.npy -o maps.npz --report decay_map.html"
command = ["fit", "stack.npy", "counts = a*exp(-t/tau) + dark", *options.split()]
subprocess.run([sys.executable, "-m", "adaptfit.cli", *command], cwd=folder, check=True)

error = np.load(folder / "maps.npz")["tau"] / tau - 1
print(f"\nThe decay time is off by {np.sqrt(np.nanmean(error**2)):.1%} RMS.")
