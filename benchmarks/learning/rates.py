"""Excess risk of kernel logistic regression against n, beside the slope −2br/(2br + 1) that theory gives.

On [0, 1] the Matérn kernel of smoothness ν has eigenvalues that fall as j^−b, with b = 2ν + 1. A logit whose
j-th cosine has the amplitude j^−(br + 1/2) has the regularity r. The fits take λ ∝ n^(−b/(2br + 1)).
"""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit, rel_entr

from benchmarks.cache import CACHE_DIRECTORY, compute_cached
from benchmarks.learning.tables import SOURCE_HASH
from benchmarks.report import print_table
from kernelsos.solver import KernelLogisticRegression
from kernelsos.solver.kernels import Sobolev

CASES = [(2, 0.5), (2, 1.0), (4, 1.0)]  # b and r
SIZES = [250, 1000, 4000, 16_000, 64_000]
REPEATS = 12
GRID = np.linspace(0, 1, 4001)


def compute_excess_risk(b, r, count, seed):
    rng, j = np.random.default_rng(seed), np.arange(1, 401)
    probability = expit(
        np.cos(np.pi * GRID[:, None] * j) @ (2 * rng.choice([-1, 1], len(j)) * j ** -(b * r + 0.5))
    )
    x = rng.random(count)
    y = rng.random(count) < np.interp(x, GRID, probability)
    kernel, lam = Sobolev(length=0.5, smoothness=(b - 1) / 2), 0.03 * count ** (-b / (2 * b * r + 1))
    centers = np.linspace(0, 1, 150)[:, None]
    model = KernelLogisticRegression(lam=lam, centers=centers, preprocess=False, kernel=kernel).fit(
        x[:, None], y
    )
    return (
        rel_entr(np.column_stack([1 - probability, probability]), model.predict_proba(GRID[:, None]))
        .sum(axis=1)
        .mean()
    )


def compute_learning_curve(b, r):
    return [np.mean([compute_excess_risk(b, r, count, seed) for seed in range(REPEATS)]) for count in SIZES]


def main(_):
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "rows, n", "ylabel": "excess log loss"})
    rows = []
    for b, r in CASES:
        risks = compute_cached(f"learning/rates/{b}-{r}-{SOURCE_HASH}", partial(compute_learning_curve, b, r))
        predicted, measured = -2 * b * r / (2 * b * r + 1), np.polyfit(np.log(SIZES), np.log(risks), 1)[0]
        rows.append((b, f"{r:g}", f"{predicted:.2f}", f"{measured:.2f}"))
        (dots,) = axes.loglog(SIZES, risks, "o", label=f"b = {b}, r = {r:g}; line of slope {predicted:.2f}")
        line = np.array(SIZES) ** predicted
        axes.loglog(SIZES, line * np.exp(np.mean(np.log(risks / line))), color=dots.get_color())
    print_table(["b", "r", "Predicted slope", "Measured"], rows)
    axes.legend()
    figure.savefig(path := CACHE_DIRECTORY / "learning-rates.png", dpi=110)
    print(f"The plot is {path}")
