"""How every benchmark times and prints."""

import os
import time
from pathlib import Path

DATA = Path(os.environ.get("ADAPTFIT_DATA", Path(__file__).parents[2] / "shared" / "data"))


def race(*runners, seconds=0.3, rounds=3):
    """Each runner's best time in seconds. They take turns after a warm-up, so noise hits all."""
    for run in runners:
        run()
    best = [float("inf")] * len(runners)
    deadline = time.perf_counter() + seconds
    while rounds > 0 or time.perf_counter() < deadline:
        rounds -= 1
        for index, run in enumerate(runners):
            start = time.perf_counter()
            run()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def print_table(title, header, rows):
    """Print a Markdown table, with numbers to three digits."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{float(f'{c:.3g}'):,.10g}" if isinstance(c, float) else str(c) for c in row)
        print(f"| {' | '.join(cells)} |", flush=True)
