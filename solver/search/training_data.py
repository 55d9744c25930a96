"""Selecting the points near a trust region's center, to which its surrogates are fitted."""

import numpy as np

from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.noise import estimate_noise_range
from kernelsos.solver.search.options.local import TrainingOptions
from kernelsos.solver.search.state import LocalSearchState
from kernelsos.solver.surrogates.local_gp import TrainingData


def get_training_size(dim: int, options: TrainingOptions) -> int:
    """Return a few more points than a full quadratic needs, while that is affordable."""
    quadratic_size = int(options.quadratic_multiple * (dim + 1) * (dim + 2) / 2 + 1e-9)
    return min(quadratic_size + options.extra_points * dim, max(options.max_points, options.min_points * dim))


def get_offsets(dataset: SearchDataset, state: LocalSearchState, rows: Ints) -> Floats:
    return np.asarray(dataset.u[rows] - dataset.u[state.center])


def sort_by_distance(dataset: SearchDataset, state: LocalSearchState, rows: Ints) -> Ints:
    """Sort `rows` by their distance from the center, in the objective's metric."""
    mapped = get_offsets(dataset, state, rows) @ state.get_metric(dataset.dim)
    squared_distances: Floats = np.square(mapped).sum(axis=1)
    return rows[squared_distances.argsort(kind="stable")]


def select_nearest_rows(dataset: SearchDataset, state: LocalSearchState, rows: Ints) -> Ints:
    return sort_by_distance(dataset, state, rows)[: get_training_size(dataset.dim, dataset.options.training)]


def select_training_rows(dataset: SearchDataset, state: LocalSearchState, noisy: bool) -> Ints:
    """Return the nearest of the local search's own and context rows, with one row for each distinct point.

    Without noise, rows better than the center are left out: they belong to other basins, and would attract
    it.
    """
    options, rows = dataset.options.training, np.array(state.own_rows + state.context_rows)
    rows, size = rows[dataset.usable[rows]], get_training_size(dataset.dim, options)
    if noisy:
        rows = np.array(list(dict.fromkeys(dataset.representatives[rows].tolist())))
        return sort_by_distance(dataset, state, rows)[
            : min(options.noisy_multiple * size, options.max_points)
        ]
    return select_nearest_rows(dataset, state, rows[dataset.merit[rows] >= dataset.merit[state.center]])


def build_objective_data(
    dataset: SearchDataset, state: LocalSearchState, rows: Ints, noisy: bool
) -> TrainingData:
    """Return the objective's values at `rows`. Under noise, replicates are averaged and weighted."""
    offsets = get_offsets(dataset, state, rows)
    if not noisy:
        return TrainingData(offsets, dataset.y[rows])
    errors = dataset.std_errors
    reported: Floats = errors[rows][errors[rows] > 0]
    typical_error = float(np.median(reported)) if len(reported) else 0.0
    ratios: Floats = np.where(errors > 0, errors / (typical_error or 1), 1)
    variances: Floats = ratios.clip(1e-3, 1e3) ** 2
    weights = dataset.average_replicates(variances) / dataset.replicate_counts
    means, is_member = dataset.average_replicates(dataset.y), np.isin(dataset.representatives, rows)
    return TrainingData(
        offsets,
        means[rows],
        weights[rows],
        warped=False,
        noise_std_range=estimate_noise_range(dataset, typical_error),
        replicate_degrees=int(is_member.sum()) - len(rows),
        replicate_scatter=float(((dataset.y - means) ** 2 / variances)[is_member].sum()),
    )
