"""An additive model Σ_j f_j(x_j), whose sum becomes one more input of the kernel.

A radial kernel cannot resolve a spike or a step in one of many columns; a binned curve of that column can.
Each f_j has a Gaussian prior whose size and roughness maximize the evidence, so an irrelevant column gets 0.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.learning.encoding import Curve, clip_to_safe_range, create_lookup_curve
from kernelsos.solver.learning.losses import Loss

BACKFITTING_SWEEPS = 5
VARIANCES = np.logspace(-3, 1.5, 10)
ROUGHNESS = (0.0, 0.3)  # the fraction of a bin's variance that is independent of adjacent bins
MIN_LEVEL_COUNT = 5


@dataclass(frozen=True)
class Bins:
    column: int
    bin_values: Floats  # an extra last bin holds missing values
    bin_indices: Ints
    ordered: bool


def create_bins(x: Floats, categorical: Collection[int]) -> list[Bins]:
    """Return the bins of each non-constant column of `x`. `categorical` holds column indices."""
    max_bins, all_bins = int(np.clip(len(x) // 150, 12, 160)), []
    for column, cells in enumerate(map(clip_to_safe_range, x.T)):
        is_present = ~np.isnan(cells)
        bin_values, value_indices, counts = np.unique(
            cells[is_present], return_inverse=True, return_counts=True
        )
        group = np.arange(len(bin_values))
        if column in categorical:
            is_frequent = counts >= MIN_LEVEL_COUNT
            bin_values, group = (
                bin_values[is_frequent],
                np.where(is_frequent, np.cumsum(is_frequent) - 1, is_frequent.sum()),
            )
        elif len(bin_values) > max_bins:  # blend row and distinct-value quantiles to separate rare values
            rank = (np.cumsum(counts) - counts / 2) / counts.sum() + group / len(bin_values)
            _, first_indices, group = np.unique(
                (rank * max_bins / 2).astype(int), return_index=True, return_inverse=True
            )
            bin_values = bin_values[(first_indices + np.r_[first_indices[1:], len(bin_values)]) // 2]
        bin_indices = np.full(len(x), len(bin_values))
        bin_indices[is_present] = group[value_indices]
        if len(bin_values) > 1:
            all_bins.append(Bins(column, bin_values, bin_indices, column not in categorical))
    return all_bins


def fit_additive_model(columns: list[Bins], y: Floats, weights: Floats, loss: Loss) -> list[Curve]:
    """Fit one curve per column by backfitting, with one Newton step per column. `loss` has one output."""
    weights = weights / weights.mean()
    mean = np.average(y, weights=weights)
    scores = np.full(
        (len(y), 1), np.log((mean + 1e-9) / (1 - mean + 1e-9)) if loss.is_classification else mean
    )
    effects = [np.zeros(len(bins.bin_values) + 1) for bins in columns]
    for _ in range(BACKFITTING_SWEEPS):
        for bins, effect in zip(columns, effects, strict=True):
            slope = loss.compute_value_and_gradient(scores, y)[1][:, 0]
            noise = 1.0 if loss.is_classification else np.mean(weights * slope**2) + 1e-6
            gradient = np.bincount(bins.bin_indices, weights * slope, len(effect)) / noise
            curvature = (
                np.bincount(bins.bin_indices, loss.compute_curvature(scores, y, weights)[1], len(effect))
                / noise
            )
            change = np.clip(
                _compute_posterior_mean(effect, gradient, curvature + 1e-9, bins.ordered) - effect, -3, 3
            )
            effect += change
            scores[:, 0] += change[bins.bin_indices]
            intercept_gradient = weights @ loss.compute_value_and_gradient(scores, y)[1]
            scores -= intercept_gradient / loss.compute_curvature(scores, y, weights)[1].sum()
    return [
        Curve(bins.column, bins.bin_values, effect[:-1], effect[-1])
        if bins.ordered
        else create_lookup_curve(bins.column, bins.bin_values, effect[:-1] - effect[-1])
        for bins, effect in zip(columns, effects, strict=True)
    ]


def _compute_posterior_mean(effect: Floats, gradient: Floats, curvature: Floats, ordered: bool) -> Floats:
    """Return the bins' posterior mean, observing `effect` − `gradient`/`curvature` at that precision."""
    root = np.sqrt(curvature)
    observed, best, min_deviance = root * effect - gradient / root, np.zeros_like(effect), -2.0
    position = np.r_[np.linspace(0, 1, len(effect) - 1), 100]
    for roughness in ROUGHNESS if ordered else (1.0,):
        if ordered:
            distances: Floats = np.abs(position[:, None] - position)
            prior: Floats = (1 - roughness) * np.exp(-distances) + roughness * np.eye(len(root))
            spectrum, vectors = np.linalg.eigh(root[:, None] * prior * root)
        else:
            spectrum, vectors = curvature, None
        rotated = observed if vectors is None else observed @ vectors
        signal = VARIANCES[:, None] * np.maximum(spectrum, 0)
        deviance = (np.log1p(signal) - rotated**2 * signal / (1 + signal)).sum(axis=1)
        if deviance.min() < min_deviance:
            min_deviance, chosen = deviance.min(), signal[deviance.argmin()]
            shrunk = rotated * chosen / (1 + chosen)
            best = (shrunk if vectors is None else vectors @ shrunk) / root
    return best
