"""Identify a heat exchanger from a generated log, check the model, and write a report.

Usage: python examples/heat_exchanger.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import adaptfit as af
from adaptfit.report.identification_figures import report_figures
from adaptfit.report.page import write_page

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

# More flow cools the outlet, by 12 °C for each kg/s, after 5 s in the pipe. The steam wanders.
rng = np.random.default_rng(0)
flow = np.repeat(rng.uniform(0.1, 0.7, 1000), 4)
cooling = lfilter(np.r_[np.zeros(5), 0.2], [1, -0.8], flow - 0.4)
outlet = 97 - 12 * cooling + lfilter([0.05], [1, -0.9], rng.standard_normal(len(flow)))
rows = np.column_stack([np.arange(len(flow)), flow, outlet])
header = "time (s),flow (kg/s),outlet (C)"
np.savetxt(folder / "exchanger.csv", rows, "%.4f", ",", header=header, comments="")

table = af.read_table(folder / "exchanger.csv")
flow, outlet = table["flow (kg/s)"], table["outlet (C)"]
model = af.identify(flow, outlet, rate=1)
print(model, "\n")
print(f"At a steady 0.5 kg/s the outlet settles at {model.predict(np.full(200, 0.5))[-1]:.2f} °C.")
print("The true figure is 95.80 °C.\n")

# To follow the exchanger as it fouls, run a filter on the deviations from the operating point.
advice = af.advise(flow - flow.mean(), outlet - outlet.mean())
print(advice)

summaries = [model.summary(), advice.summary()]
write_page(folder / "exchanger.html", summaries, report_figures(model, flow, outlet))
