"""Exploration between least-squares local searches, and the choice of the next starting point.

A global model of the residuals sees far more than their sum does: a curve of the right frequency and the
wrong phase has a high value, yet its residuals show where the fit is.
"""

from collections.abc import Sequence

import numpy as np

from kernelsos.solver.arrays import Bools, Floats, Ints
from kernelsos.solver.bounds.region import Region
from kernelsos.solver.bounds.residuals import MIN_SPACING, minimize_envelope, select_model_rows
from kernelsos.solver.bounds.samples import Samples
from kernelsos.solver.kernels import compute_squared_distances
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.fit_quality import is_good_fit
from kernelsos.solver.search.residual_fit import get_residuals
from kernelsos.solver.search.restarts import propose_space_filling_point
from kernelsos.solver.surrogates.global_residual_gp import MAX_LEVERAGE, GlobalResidualGP, fit_hyperparameters
from kernelsos.solver.thinning import MIN_SEPARATION


def _select_rows(dataset: SearchDataset, is_tightening: bool) -> Ints:
    rows, max_count = dataset.usable_rows, dataset.options.least_squares.max_model_points
    best = int(np.searchsorted(rows, dataset.best_row))
    spacing = MIN_SPACING if is_tightening else MIN_SEPARATION
    return rows[
        select_model_rows(dataset.u[rows], dataset.y[rows], best, max(max_count, 6 * dataset.dim), spacing)
    ]


def update_hyperparameters(dataset: SearchDataset, previous: tuple[float, ...]) -> tuple[float, ...]:
    """Improve the global model's hyperparameters. They are empty until there are enough rows."""
    if (
        not dataset.eligible.any()
        or len(rows := _select_rows(dataset, is_good_fit(dataset))) < dataset.dim + 2
    ):
        return previous
    start, iteration_count = (
        np.array(previous) if previous else None,
        dataset.options.least_squares.fit_iterations,
    )
    return tuple(
        fit_hyperparameters(dataset.u[rows], get_residuals(dataset, rows), start, iteration_count).tolist()
    )


def propose_exploration_point(
    dataset: SearchDataset, hyperparameters: Sequence[float], is_tightening: bool, rng: np.random.Generator
) -> Floats:
    """Return the candidate that is likeliest to be well below the best value.

    If `is_tightening`, the candidates are the minima of the bound's envelope.
    """
    if (
        not (hyperparameters and dataset.eligible.any())
        or len(rows := _select_rows(dataset, is_tightening)) < 3
    ):
        return propose_space_filling_point(dataset, rng)
    options, best_value = dataset.options.least_squares, float(dataset.y[dataset.best_row])
    max_leverage = MAX_LEVERAGE if is_tightening else options.exploration_leverage
    model = GlobalResidualGP(
        dataset.u[rows], get_residuals(dataset, rows), np.array(hyperparameters), max_leverage
    )
    region = Region(Samples.from_history(dataset.space, dataset.history))
    is_cautious = bool(dataset.failed.any()) and rng.random() > options.risk_fraction
    if is_tightening:
        level = options.tightening_ratio * best_value
        u = minimize_envelope(
            model, region, level, options.tightening_starts, options.tightening_iterations, rng
        )[0]
        u = u[_is_useful(dataset, region, u, options.tightening_spacing, is_cautious)]
        if len(u):
            return np.asarray(u[model.compute_scores(u, level).argmin()])
    u = _sample_candidates(dataset, model, rng)
    if not len(u := u[_is_useful(dataset, region, u, MIN_SEPARATION, is_cautious)]):
        return propose_space_filling_point(dataset, rng)
    return np.asarray(u[model.compute_scores(u, options.target_ratio * best_value).argmin()])


def _is_useful(dataset: SearchDataset, region: Region, u: Floats, spacing: float, is_cautious: bool) -> Bools:
    """Return the mask of the rows of `u` that are far from every row, and further from those without a value.

    If `is_cautious`, they must also be well nearer to a success than to a failure.
    """
    distances: Floats = compute_squared_distances(u, dataset.u) / dataset.dim
    limits: Floats = np.where(dataset.usable, spacing, dataset.options.least_squares.pending_spacing)
    to_failure, to_success = (
        distances[:, mask].min(axis=1, initial=np.inf) for mask in (dataset.failed, dataset.usable)
    )
    is_risky: Bools = (to_failure < dataset.options.least_squares.risk_ratio**2 * to_success) & is_cautious
    return np.asarray((distances > limits**2).all(axis=1) & ~is_risky & (region.compute_barrier(u) == 0))


def _sample_candidates(dataset: SearchDataset, model: GlobalResidualGP, rng: np.random.Generator) -> Floats:
    """Return uniform points, or copies of the best point with a few coordinates redrawn.

    Coordinates with a short length are redrawn most, as the local minima lie along them.
    """
    options, d = dataset.options.least_squares, dataset.dim
    count = options.candidate_count
    u: Floats = rng.uniform(options.boundary_margin, 1 - options.boundary_margin, (count, d))
    if rng.random() < options.mutation_fraction:
        weights: Floats = 1 / model.lengths / (1 / model.lengths).sum()
        is_redrawn = rng.random((count, d)) < options.extra_mutation_rate * weights
        is_redrawn[np.arange(count), rng.choice(d, count, p=weights)] = True
        u = np.where(is_redrawn, u, dataset.u[dataset.best_row])
    return dataset.space.project_unit(u)


def select_restart_row(
    dataset: SearchDataset, candidates: Sequence[int], minima: Sequence[int], hyperparameters: Sequence[float]
) -> int | None:
    """Return the candidate whose change of the residuals correlates most with the best point's misfit.

    The correlation ignores sign and size, which a local search corrects easily. It also ignores the change
    that all the candidates share. Candidates beside one of `minima` are left out.
    """
    rows = np.array([row for row in candidates if dataset.eligible[row]], dtype=np.intp)
    if not (len(rows) and hyperparameters):
        return None
    misfit = get_residuals(dataset, dataset.best_row)
    changes = _normalize_rows(get_residuals(dataset, rows) - misfit)
    if len(rows) > 3:
        common = _normalize_rows(changes.mean(axis=0))
        changes = _normalize_rows(changes - np.outer(changes @ common, common))
    weights: Floats = np.exp(min(hyperparameters[:-1]) - np.array(hyperparameters[:-1]))
    distances = compute_squared_distances(dataset.u[rows] * weights, dataset.u[list(minima)] * weights)
    is_apart = distances.min(axis=1) > dataset.options.least_squares.basin_distance**2
    scores: Floats = abs(changes @ misfit)
    return int(rows[is_apart][scores[is_apart].argmax()]) if is_apart.any() else None


def _normalize_rows(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-150))
