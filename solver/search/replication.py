"""Evaluating a point again, or nearly so: to detect noise, to measure it, and to average it out."""

from dataclasses import replace

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.search.acquisition import LowerConfidenceBound, compute_knowledge_gradient
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.incumbent import fit_incumbent_model
from kernelsos.solver.search.noise import detect_noise
from kernelsos.solver.search.state import LocalSearchState, SearchState
from kernelsos.solver.search.strategies import Candidate, StopReason
from kernelsos.solver.search.training_data import get_offsets, select_nearest_rows


def is_noise_probe_due(dataset: SearchDataset, state: SearchState, local: LocalSearchState) -> bool:
    """Return whether to test for noise, where the surrogate fits poorly, or to measure known noise."""
    d, options = dataset.dim, dataset.options.noise
    if dataset.problem.noisy is False or dataset.space.discrete.all() or (dataset.std_errors > 0).any():
        return False
    if state.noisy:
        return (
            state.noise_probe_count < options.probe_count
            and dataset.remaining_budget > options.probe_budget * d
        )
    is_suspect = local.relative_loo_error > options.probe_loo_error and local.stagnant_step_count >= d + 2
    return is_suspect and not state.noise_probe_count and dataset.remaining_budget > d


def propose_noise_probe(dataset: SearchDataset, local: LocalSearchState, probe_index: int) -> Floats:
    """Return a point next to a good one of the local search, but not the best, where steps cluster."""
    rows = np.array([row for row in local.own_rows if dataset.eligible[row]])
    row = rows[dataset.y[rows].argsort()[(len(rows) // 4 + 2 * probe_index) % len(rows)]]
    u, free = dataset.u[row], ~dataset.space.discrete
    signs: Floats = np.where(u < 0.5, 0.5, -0.5)
    return np.asarray(u + signs * dataset.options.noise.probe_distance * free / np.sqrt(free.sum()))


def propose_scheduled_replicate(
    dataset: SearchDataset, state: SearchState
) -> tuple[Candidate, SearchState] | None:
    """Repeat a point if that is due in a discrete space, where no new point can be close to an old one.

    That tests for noise if the surrogate fits poorly, measures it, and confirms the answer before the end.
    """
    problem, options, local = dataset.problem, dataset.options.noise, state.local_search
    has_local_search = (local or state.minima) and dataset.eligible.any() and not dataset.in_feasibility_phase
    if problem.noisy is False or not dataset.space.discrete.all() or not has_local_search:
        return None
    repeat_count = len(dataset) - len(np.unique(dataset.u, axis=0))
    if not detect_noise(dataset):
        is_suspect = local and local.relative_loo_error > options.discrete_probe_error
        is_due = is_suspect and not repeat_count and dataset.remaining_budget > dataset.dim
        probe = Candidate(dataset.history.x[dataset.best_row], is_final=True)
        return (probe, state) if is_due and problem.assume.value_error is None else None
    is_confirming = dataset.remaining_budget <= options.confirmation_fraction * problem.budget
    is_measuring = repeat_count < options.probe_count and not (dataset.std_errors > 0).any()
    return propose_replicate(dataset, state) if is_confirming or is_measuring else None


def propose_after_enumeration(
    dataset: SearchDataset, state: SearchState
) -> tuple[Candidate | StopReason, SearchState]:
    """Decide how to continue once every feasible point has been proposed.

    A noisy space is never exhausted. Where noise is neither declared nor excluded, the best point is
    evaluated a second time, which either reveals noise or supports a proof by enumeration.
    """
    problem, history = dataset.problem, dataset.history
    is_feasible = dataset.eligible.any() and not dataset.in_feasibility_phase
    if is_feasible and detect_noise(dataset):
        return propose_replicate(dataset, state)
    if problem.noisy is False or (problem.assume.value_error is not None and not problem.noisy):
        return "exhausted", state
    if history.pending.any():
        return "waiting", state
    best = history.x[dataset.best_row]
    was_repeated = (history.x[~history.feasibility_unknown] == best).all(axis=1).sum() > 1
    return Candidate(best, is_final=True) if is_feasible and not was_repeated else "exhausted", state


def propose_replicate(dataset: SearchDataset, state: SearchState) -> tuple[Candidate, SearchState]:
    """Repeat the point of greatest knowledge gradient or, without a model, the least repeated one."""
    rows = np.unique(dataset.representatives[dataset.eligible])
    scores: Floats = dataset.replicate_counts[rows].astype(float)
    if fit := fit_incumbent_model(dataset, state.hyperparameters):
        model, local = fit
        pending_rows = select_nearest_rows(dataset, local, np.flatnonzero(dataset.pending))
        model = model.condition_on_pending(get_offsets(dataset, local, pending_rows))
        options, offsets = dataset.options.noise, get_offsets(dataset, local, rows)
        best = LowerConfidenceBound(model, options.replication_kappa)(offsets).argsort()[
            : options.max_replication_candidates
        ]
        rows, offsets = rows[best], offsets[best]
        noise_variance = model.noise_std**2 / max(options.lookahead_fraction * dataset.remaining_budget, 1)
        scores = -compute_knowledge_gradient(
            model.predict(offsets)[0], model.predict_covariance(offsets), noise_variance
        )
        state = replace(state, hyperparameters=state.hyperparameters | local.hyperparameters)
    return Candidate(dataset.history.x[rows[scores.argmin()]], is_final=True), state
