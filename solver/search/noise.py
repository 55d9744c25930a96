"""Detecting and measuring noise.

No surrogate can distinguish noise from a rugged function. Two evaluations at nearly the same point can: a
rugged function gives them nearly the same value, and a noisy one does not.
"""

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.search.dataset import SearchDataset

SAME_POINT_DISTANCE = 1e-12
MAX_TESTED_PAIRS = 10


def detect_noise(dataset: SearchDataset) -> bool:
    """Return the problem's `noisy` if it is set, and otherwise what standard errors and close pairs show."""
    if dataset.problem.noisy is not None:
        return dataset.problem.noisy
    return bool((dataset.std_errors[dataset.usable_rows] > 0).any()) or _has_noisy_pair(dataset)


def estimate_noise_range(dataset: SearchDataset, typical_std_error: float) -> tuple[float, float]:
    """Return limits on the noise's standard deviation, lest a fit mistake ruggedness for noise."""
    options, rows = dataset.options.noise, dataset.usable_rows
    if typical_std_error:
        return typical_std_error, options.max_std_error_factor * typical_std_error
    if (dataset.representatives[rows] != rows).sum() >= options.min_pooled_degrees:
        return 0.0, np.inf  # the likelihood of the replicates fixes it
    if len(changes := np.diff(dataset.observed[dataset.discordant_pairs])) < options.probe_count:
        return 0.0, np.inf
    mean_square = float(np.square(changes).mean())
    return 0.0, options.max_noise_factor * float(np.sqrt(mean_square / 2))


def _has_noisy_pair(dataset: SearchDataset) -> bool:
    u, values, rows, pairs = dataset.u, dataset.observed, dataset.usable_rows, dataset.discordant_pairs
    options = dataset.options.noise
    if (u[pairs[:, 0]] == u[pairs[:, 1]]).all(axis=1).any():
        return True
    for first, second in pairs[:MAX_TESTED_PAIRS].tolist():
        separation = float(np.linalg.norm(u[second] - u[first]))
        distances: Floats = np.linalg.norm(u[rows] - u[first], axis=1)
        others = np.flatnonzero(distances > 2 * options.probe_distance)
        if not len(others):
            return len(rows) <= MAX_TESTED_PAIRS and separation < SAME_POINT_DISTANCE
        cluster_size, repeat_count = len(rows) - len(others), int((distances <= SAME_POINT_DISTANCE).sum())
        neighbors = others[distances[others].argsort()[: dataset.dim + 2]]
        if distances[neighbors[0]] > options.isolation_distance and cluster_size <= max(4, repeat_count):
            # Even a function as rough as Brownian motion varies only with the square root of the distance.
            changes: Floats = abs(values[rows[neighbors]] - values[first])
            max_change = float(np.median(changes)) * (separation / distances[neighbors].mean()) ** 0.5
            if abs(values[second] - values[first]) > max_change:
                return True
    return False
