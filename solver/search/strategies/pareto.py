"""Several objectives: maximize the expected hypervolume improvement of local Gaussian processes.

As in MORBO (Daulton, Eriksson, Balandat and Bakshy, 2022), the surrogates are centered on a point of the
front, which changes from step to step. Each objective and constraint has its own learned metric. An
evolutionary search maximizes the acquisition function, so discrete parameters and linear constraints need
only a projection.
"""

from collections.abc import Callable
from dataclasses import replace

import moocore
import numpy as np
from scipy.special import ndtr, ndtri

from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.kernels import compute_squared_distances
from kernelsos.solver.problem.pareto import get_objective_signs, get_reference_point
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.hypervolume import compute_expected_improvement, decompose_nondominated_region
from kernelsos.solver.search.restarts import propose_space_filling_point
from kernelsos.solver.search.state import SearchState
from kernelsos.solver.search.strategies import Candidate, StopReason, trust_region
from kernelsos.solver.search.training_data import get_training_size
from kernelsos.solver.surrogates.hyperparameters import fit_surrogate
from kernelsos.solver.surrogates.local_gp import Hyperparameters, LocalGP, TrainingData


def propose_candidate(
    dataset: SearchDataset, state: SearchState, rng: np.random.Generator
) -> tuple[Candidate | StopReason, SearchState]:
    """Until a point is feasible, the trust-region strategy minimizes the constraint violation."""
    space, options = dataset.space, dataset.options.pareto
    is_initial = len(dataset.usable_rows) < options.initial_points * dataset.dim + 2
    if is_initial or not (dataset.eligible.any() or dataset.in_feasibility_phase):
        u = propose_space_filling_point(dataset, rng) if len(dataset) else np.full(dataset.dim, 0.5)
        return Candidate(space.from_unit(u[None])[0]), state
    if dataset.in_feasibility_phase:
        return trust_region.propose_candidate(
            dataset, replace(state, initial_design_index=2 * dataset.dim), rng
        )

    values = dataset.history.objectives * get_objective_signs(dataset.problem)
    eligible = np.flatnonzero(dataset.eligible)
    front_rows = eligible[moocore.is_nondominated(values[eligible])]
    reference = _select_reference(dataset, values, front_rows)
    front_rows = _reduce_front(values, front_rows, reference, options.max_front_sizes[values.shape[1] - 2])
    center = dataset.u[rng.choice(front_rows)]
    columns = {f"objective {i}": column for i, column in enumerate(values.T)}
    columns |= {f"constraint {i}": dataset.constraints[:, i] for i in _select_constraints(dataset)}
    models = {key: _fit_column(dataset, state, key, column, center) for key, column in columns.items()}
    state = replace(
        state, hyperparameters=state.hyperparameters | {k: m.hyperparameters for k, m in models.items()}
    )
    objectives, constraints = [*models.values()][: values.shape[1]], [*models.values()][values.shape[1] :]
    acquisition = _create_acquisition(dataset, objectives, constraints, center, values[front_rows], reference)
    u = _maximize_acquisition(dataset, acquisition, dataset.u[front_rows], objectives, rng)
    return Candidate(space.from_unit(u[None])[0]), state


def _select_reference(dataset: SearchDataset, values: Floats, front_rows: Ints) -> Floats:
    """Return a point beyond the front. A short front takes its margin from the other points' spread."""
    options, front = dataset.options.pareto, values[front_rows]
    deviations: Floats = abs(values[dataset.usable] - front.min(axis=0))
    spreads: Floats = np.median(deviations, axis=0) / len(front)
    margins: Floats = options.reference_margin * np.ptp(front, axis=0) + spreads
    return get_reference_point(dataset.problem, front, np.where(margins > 0, margins, 1))


def _reduce_front(values: Floats, rows: Ints, reference: Floats, max_count: int) -> Ints:
    """Drop the rows that contribute the least hypervolume, until `max_count` remain."""
    while len(rows) > max_count:
        contributions = moocore.hv_contributions(values[rows], reference)
        rows = rows[contributions.argsort()[max((len(rows) - max_count) // 4, 1) :]]
    return rows


def _select_constraints(dataset: SearchDataset) -> list[int]:
    """Return the returned constraints that are violated most often."""
    counts = (dataset.constraints[dataset.usable] > 0).sum(axis=0)
    return [i for i in (-counts).argsort().tolist() if counts[i]][: dataset.options.training.max_constraints]


def _fit_column(
    dataset: SearchDataset, state: SearchState, key: str, column: Floats, center: Floats
) -> LocalGP:
    options, rows = dataset.options, np.flatnonzero(dataset.usable & np.isfinite(column))
    start = state.hyperparameters.get(key) or Hyperparameters(np.eye(dataset.dim))
    distances: Floats = np.linalg.norm((dataset.u[rows] - center) @ start.metric, axis=1)
    size = options.pareto.training_multiple * get_training_size(dataset.dim, options.training)
    rows = rows[distances.argsort()[: min(size, options.pareto.max_training_points)]]
    noise_weights = np.ones(len(rows)) if dataset.problem.noisy else None
    data = TrainingData(dataset.u[rows] - center, column[rows], noise_weights, scale_rank=len(rows))
    return fit_surrogate(data, start, options.pareto.fit_iterations, options.surrogate)


def _create_acquisition(
    dataset: SearchDataset,
    objectives: list[LocalGP],
    constraints: list[LocalGP],
    center: Floats,
    front: Floats,
    reference: Floats,
) -> Callable[[Floats], Floats]:
    """Return the expected improvement times the probabilities of feasibility and of success."""
    options = dataset.options.pareto
    pending = dataset.u[dataset.pending][-options.max_training_points :] - center
    believed = np.transpose([model.to_values(model.predict(pending)[0]) for model in objectives])
    objectives = [model.condition_on_pending(pending) for model in objectives]
    origin = front.min(axis=0)
    scales: Floats = (reference - origin).clip(min=1e-300)
    front = (np.vstack([front, believed]) - origin) / scales
    lower, upper = decompose_nondominated_region(moocore.filter_dominated(front), np.ones(len(scales)))
    quantiles: Floats = options.std_factor * ndtri(
        (np.arange(options.quantile_count) + 0.5) / options.quantile_count
    )

    def compute_acquisition(u: Floats) -> Floats:
        samples = []
        for model, shift, scale in zip(objectives, origin, scales, strict=True):
            mean, std = model.predict(u - center)
            samples.append((model.to_values(mean[:, None] + std[:, None] * quantiles) - shift) / scale)
        scores = compute_expected_improvement(
            np.array(samples).clip(min=-options.max_extrapolation), lower, upper
        )
        for model in constraints:
            mean, std = model.predict(u - center)
            scores *= ndtr((model.to_target(0) - mean) / std)
        return scores * _estimate_success_probability(dataset, u)

    return compute_acquisition


def _estimate_success_probability(dataset: SearchDataset, u: Floats) -> Floats:
    """Interpolate success by inverse distance (Shepard's method). At an existing point it is 0."""
    squared_distances = compute_squared_distances(u, dataset.u)
    nearest: Floats = squared_distances.min(axis=1, keepdims=True)
    is_new = nearest[:, 0] > dataset.options.pareto.min_distance**2
    if not dataset.failed.any():
        return is_new.astype(float)
    weights: Floats = ((nearest + 1e-300) / (squared_distances + 1e-300)) ** (dataset.dim / 2 + 1)
    return np.asarray(is_new * (weights @ ~dataset.failed / weights.sum(axis=1)) ** 2)


def _maximize_acquisition(
    dataset: SearchDataset,
    acquisition: Callable[[Floats], Floats],
    front: Floats,
    models: list[LocalGP],
    rng: np.random.Generator,
) -> Floats:
    """Evolve the front's points by differential and Gaussian mutations, the latter in the models' metrics."""
    options, d = dataset.options.pareto, dataset.dim
    count, parents = options.population_size, front
    shapes = [np.eye(d), *(np.linalg.inv(model.hyperparameters.metric) for model in models)]
    population, scores = np.empty((0, d)), np.empty(0)
    for generation in range(options.generation_count):
        base, first, second = parents[rng.integers(len(parents), size=(3, count))]
        steps: Floats = np.vstack(
            [rng.normal(size=(count // len(shapes) + 1, d)) @ shape for shape in shapes]
        )[:count]
        steps *= 10 ** rng.uniform(*options.log_mutation_range, (count, 1)) / np.linalg.norm(
            steps, axis=1, keepdims=True
        )
        differences: Floats = (first - second) * rng.random((count, 1)) * (rng.random((count, 1)) < 0.5)
        children: Floats = base + steps + differences
        is_reset = rng.random((count, d)) < 0.3 / d  # some coordinates jump, often to a face
        children[is_reset] = rng.uniform(-0.5, 1.5, is_reset.sum())
        if not generation:
            children = np.vstack([children, rng.uniform(-0.2, 1.2, (count // 2, d))])
        children = dataset.space.project_unit(children)
        population, scores = (
            np.vstack([population, children]),
            np.concatenate([scores, acquisition(children)]),
        )
        elite = (-scores).argsort()[: options.elite_count]
        population, scores = population[elite], scores[elite]
        parents = population if scores[0] > 0 else front
    return np.asarray(population[0])
