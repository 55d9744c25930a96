"""Draws the study from its results: the trade-off that the search saw, and the waveform at its best point.

Usage: python3 plot.py job-results/1 snubber.png    (needs matplotlib)
"""

import csv
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

LIMIT = 65  # volts
results = Path(sys.argv[1])
runs = [run for run in csv.DictReader((results / "evaluations.csv").read_text().splitlines()) if run["value"]]
energy = np.array([float(run["value"]) for run in runs])
peak = np.array([float(run["constraint_1"]) + LIMIT for run in runs])
highlighted_rows = {
    "Least loss of any run": energy.argmin(),
    "Best within the limit": np.where(peak <= LIMIT, energy, np.inf).argmin(),
}

figure, (trade_off, waveform) = plt.subplots(1, 2, figsize=(10, 3.6), sharey=True, layout="constrained")
trade_off.scatter(energy, peak, s=12, color="#9aa2b8", label="Each run")
for (label, row), color in zip(highlighted_rows.items(), ("#b45f06", "#4356d6"), strict=True):
    seconds, volts = np.loadtxt(max(results.glob(f"runs/*/{runs[row]['id']}-*/waveform.txt")), unpack=True)
    trade_off.scatter(energy[row], peak[row], s=50, color=color, label=label)
    waveform.plot(1e9 * seconds, volts, color=color, linewidth=1.2)
for axes in (trade_off, waveform):
    axes.axhline(LIMIT, color="#c22f3e", linestyle=":", label=f"{LIMIT} V limit")
    axes.spines[["top", "right"]].set_visible(False)
trade_off.set(xlabel="Energy lost in a cycle, µJ", ylabel="Peak drain voltage, V")
trade_off.legend(frameon=False)
waveform.set(xlabel="Time at turn-off, ns", ylabel="Drain voltage, V", xlim=(40, 300))
figure.savefig(sys.argv[2], dpi=110)
