"""Run the named benchmarks, or all: each `bench_NAME.py` here has a `main`."""

import importlib
import os
import sys
from pathlib import Path

# Peers get one core, as we do. BLAS reads this when NumPy is first imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

names = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)
if unknown := set(sys.argv[1:]) - set(names):
    sys.exit(f"no benchmark named {', '.join(unknown)}; choose from {', '.join(names)}")
for name in sys.argv[1:] or names:
    importlib.import_module(f"benchmarks.bench_{name}").main()
