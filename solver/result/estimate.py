"""The gain that is left in the best point's basin, and whether the search has converged there.

The search's local surrogate is fitted again around the best point, and its mean is minimized nearby,
within the constraints. Nothing here is about other basins.
"""

from dataclasses import dataclass, replace

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.problem import History, Problem
from kernelsos.solver.search import Incumbent
from kernelsos.solver.search.acquisition import LowerConfidenceBound
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.incumbent import fit_incumbent_model
from kernelsos.solver.search.local_models import fit_constraint_models, fit_failure_models
from kernelsos.solver.search.local_search import resume_local_search
from kernelsos.solver.search.region import TrustRegion
from kernelsos.solver.search.state import OBJECTIVE, LocalSearchState
from kernelsos.solver.search.subproblem import Subproblem, rank_points, round_solution, solve_subproblem
from kernelsos.solver.search.training_data import build_objective_data, select_training_rows
from kernelsos.solver.surrogates.hyperparameters import fit_surrogate
from kernelsos.solver.surrogates.local_gp import LocalGP

RADIUS_FACTOR = 1.5  # the mean is minimized within this many distances to the 2d-th nearest point
GAIN_SIGMAS = 0.3  # the mean alone predicts too little gain
NEIGHBOR_SIGMAS = 2.0  # on a grid, an untried neighbor must be worse by this much
VALUE_TOLERANCE = 1e-6  # of the typical height of the first points
POINT_TOLERANCE = 2e-3  # in the unit cube
CHUNK_SIZE = 2000  # rows in one prediction
MIN_NOISY_POINTS = 10  # times d, before a noisy search can have converged


@dataclass(frozen=True)
class BasinEstimate:
    gain: float = 0.0  # at least 0, in the user's units
    converged: bool = False
    # Under noise, for each row of the history: μ + σ less the best point's μ, in the user's units.
    noisy_heights: Floats | None = None


def estimate_basin(problem: Problem, history: History, best: Incumbent) -> BasinEstimate:
    """Predict how far the minimum of the basin of `best` lies below its value."""
    dataset = SearchDataset(problem, history.to_minimization(problem.maximize))
    if not dataset.dim:
        return BasinEstimate(converged=not best.noisy)
    is_modeled = dataset.eligible[best.row] and not dataset.in_feasibility_phase
    if not is_modeled or (fit := fit_local_model(dataset, best)) is None:
        return BasinEstimate()
    model, local = fit
    step = _minimize_mean(dataset, model, local, best.noisy)
    means, stds = model.predict(np.array([0 * step, step]))
    is_new = np.linalg.norm(dataset.u - dataset.u[local.center] - step, axis=1).min() > 0
    gain = max(float(means[0] - means[1] + GAIN_SIGMAS * stds[1] * (is_new and not best.noisy)), 0)
    gain *= model.target_scale
    if best.interval:
        uncertainty = gain * dataset.scale + (best.interval[1] - best.interval[0]) / 2
        limit = best.noise if problem.local_tolerance is None else problem.local_tolerance
        converged = uncertainty <= limit and len(dataset.usable_rows) >= MIN_NOISY_POINTS * dataset.dim
        chunks = np.array_split(dataset.u - dataset.u[local.center], 1 + len(dataset) // CHUNK_SIZE)
        upper_means: Floats = np.concatenate([np.add(*model.predict(chunk)) for chunk in chunks])
        heights: Floats = (upper_means - means[0]) * model.target_scale * dataset.scale
        return BasinEstimate(gain * dataset.scale, converged, heights)
    heights, offsets = _list_best_points(dataset)
    max_gain = np.inf if dataset.space.discrete.all() else float(heights[: dataset.dim + 2][-1])
    gain = min(gain, max_gain) if is_new else 0.0
    converged = _has_converged(dataset, model, gain, heights, np.vstack([offsets[:2], step]))
    return BasinEstimate(gain * dataset.scale, converged)


def fit_local_model(dataset: SearchDataset, best: Incumbent) -> tuple[LocalGP, LocalSearchState] | None:
    """Returns None if the values are all equal, or too few to show a slope along each axis."""
    rows = dataset.usable_rows
    if len(np.unique(dataset.representatives[rows])) < min(dataset.dim + 2, dataset.space.size):
        return None
    if best.noisy or not np.ptp(dataset.y[rows]):
        return fit_incumbent_model(dataset)
    local = resume_local_search(dataset, best.row, noisy=False)
    data = build_objective_data(
        dataset, local, select_training_rows(dataset, local, noisy=False), noisy=False
    )
    start = local.get_hyperparameters(OBJECTIVE, dataset.dim)
    model = fit_surrogate(data, start, local.fit_iteration_count, dataset.options.surrogate)
    return model, replace(local, hyperparameters={OBJECTIVE: model.hyperparameters})


def _minimize_mean(dataset: SearchDataset, model: LocalGP, local: LocalSearchState, noisy: bool) -> Floats:
    """Return the offset from the center at which the mean is least, subject to the constraints' models."""
    metric, center, rng = model.hyperparameters.metric, dataset.u[local.center], np.random.default_rng(0)
    distances: Floats = np.sort(np.linalg.norm(model.data.offsets @ metric, axis=1))
    local = replace(local, radius=RADIUS_FACTOR * float(distances[: 2 * dataset.dim + 1][-1]) or local.radius)
    returned = fit_constraint_models(dataset, local, noisy)[0]
    # The classifier is fitted only after a recent failure, so list the failures as the last steps.
    failed_last = replace(local, own_rows=(*local.own_rows, *np.flatnonzero(dataset.failed).tolist()))
    constraints = returned + fit_failure_models(dataset, failed_last, model.data.offsets)
    region = TrustRegion(dataset.space, center, metric, local.radius)
    subproblem = Subproblem(LowerConfidenceBound(model, 0), constraints, region, dataset.options.subproblem)
    u = solve_subproblem(subproblem, rng)
    if dataset.space.discrete.any():
        u = rank_points(subproblem, np.array([center, *round_solution(subproblem, u, 2, rng)]))[0]
    # The classifier keeps clear of failures, but their region's edge may lie half way to the nearest.
    failed: Floats = dataset.u[dataset.failed]
    nearest = failed[region.compute_distances(failed).argsort()[:1]]
    nearest = nearest[region.compute_distances(nearest) <= region.radius]
    midpoints = dataset.space.project_unit((center + nearest) / 2)
    candidates: Floats = np.vstack([u, midpoints[(midpoints != nearest).any(axis=1)]])
    return np.asarray(rank_points(replace(subproblem, constraints=returned), candidates)[0] - center)


def _list_best_points(dataset: SearchDataset) -> tuple[Floats, Floats]:
    """Return the heights and offsets of the 2d + 3 best distinct points, from the best up."""
    rows = np.unique(dataset.representatives[dataset.eligible])
    offsets: Floats = dataset.u[rows] - dataset.u[dataset.best_row]
    heights: Floats = dataset.y[rows] - dataset.y[dataset.best_row]
    distances: Floats = np.linalg.norm(offsets, axis=1)
    # Another minimum can be as low, so take the best of the nearest points.
    nearest = distances.argsort(kind="stable")[: 4 * dataset.dim + 6]
    order = nearest[heights[nearest].argsort(kind="stable")[: 2 * dataset.dim + 3]]
    return heights[order].clip(min=0), offsets[order]


def _has_converged(
    dataset: SearchDataset, model: LocalGP, gain: float, heights: Floats, offsets: Floats
) -> bool:
    """Decide from the best points' `heights`, and the `offsets` of the best two and the predicted one."""
    problem, center = dataset.problem, dataset.u[dataset.best_row]
    if dataset.space.discrete.all():
        neighbors = dataset.space.list_neighbors(center)
        untried = neighbors[[not (dataset.u[~dataset.pending] == u).all(axis=1).any() for u in neighbors]]
        return bool((LowerConfidenceBound(model, NEIGHBOR_SIGMAS)(untried - center) > 0).all())
    if len(heights) < 2 * dataset.dim + 3:
        return False
    first_heights: Floats = abs(
        dataset.y[dataset.usable_rows[: 4 * dataset.dim]] - dataset.y[dataset.best_row]
    )
    is_precise = gain + heights[1] <= VALUE_TOLERANCE * np.median(first_heights)
    if is_precise and abs(offsets[: 3 if gain else 2]).max() <= POINT_TOLERANCE:
        return True
    # The search leaves a basin at a fraction of `tolerance`, measured on its d + 1 best points.
    gap_limit = dataset.options.termination.gap_fraction * (problem.tolerance or 0) / dataset.scale
    local_limit = (problem.local_tolerance or 0) / dataset.scale
    return bool(heights[dataset.dim] < gap_limit or gain + heights[-1] <= local_limit)
