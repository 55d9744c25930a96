"""Whether a least-squares fit looks like the global minimum. It steers the budget, and never the bound."""

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.residual_fit import get_residuals


def get_typical_value(dataset: SearchDataset) -> float:
    """Return the median of the first d + 1 values."""
    return float(np.median(dataset.y[dataset.usable_rows[: dataset.dim + 1]]))


def is_poor_fit(dataset: SearchDataset, row: int) -> bool:
    """Return whether the value at `row` is not far below the first ones."""
    return bool(dataset.y[row] > dataset.options.least_squares.poor_fit_ratio * get_typical_value(dataset))


def is_exact_fit(dataset: SearchDataset) -> bool:
    """Return whether the best value is so near 0 that no other basin can be better."""
    ratio = dataset.options.least_squares.exact_fit_ratio
    return bool(dataset.merit[dataset.best_row] <= ratio * get_typical_value(dataset))


def is_good_fit(dataset: SearchDataset) -> bool:
    """Return whether the best value is far below the first ones, and its misfit looks like noise."""
    if not dataset.eligible.any() or is_poor_fit(dataset, dataset.best_row):
        return False
    return measure_reachable_fraction(dataset) < dataset.options.least_squares.max_reachable_fraction


def measure_reachable_fraction(dataset: SearchDataset) -> float:
    """Return the fraction of the best value that lies in the directions along which the residuals vary.

    It is small where the misfit is noise, and large in a wrong basin. Changes smaller than the misfit count
    less.
    """
    options, misfit = dataset.options.least_squares, get_residuals(dataset, dataset.best_row)
    changes: Floats = get_residuals(dataset, dataset.usable_rows[-options.max_model_points :]) - misfit
    if not (value := float(misfit @ misfit)):
        return 0.0
    norms: Floats = np.linalg.norm(changes, axis=1, keepdims=True)
    changes /= np.maximum(norms / options.max_change_ratio, value**0.5)
    gram: Floats = changes @ changes.T + np.eye(len(changes))
    projections: Floats = changes @ misfit
    return float(projections @ np.linalg.solve(gram, projections)) / value
