"""`method="auto"` for a calibration: a multistart trust-region method on a kernel model of the residuals.

Local searches alternate with rounds of exploration, in which a global model of the residuals selects the
points.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.fit_quality import is_exact_fit, is_good_fit, is_poor_fit
from kernelsos.solver.search.local_search import apply_step_results
from kernelsos.solver.search.noise import detect_noise
from kernelsos.solver.search.replication import is_noise_probe_due, propose_noise_probe
from kernelsos.solver.search.residual_fit import propose_spanning_point, reclassify_penalties
from kernelsos.solver.search.residual_restarts import (
    propose_exploration_point,
    select_restart_row,
    update_hyperparameters,
)
from kernelsos.solver.search.residual_step import StepPlan, plan_step
from kernelsos.solver.search.residual_termination import Termination, check_termination
from kernelsos.solver.search.restarts import propose_space_filling_point
from kernelsos.solver.search.state import LeastSquaresState, LocalSearchState, PendingStep, SearchState
from kernelsos.solver.search.strategies import Candidate, StopReason, trust_region


def propose_candidate(
    dataset: SearchDataset, state: SearchState, rng: np.random.Generator
) -> tuple[Candidate | StopReason, SearchState]:
    if dataset.in_feasibility_phase:  # the residuals say nothing about the constraints
        return trust_region.propose_candidate(dataset, state, rng)
    dataset = reclassify_penalties(dataset)
    u: Floats | None = None
    if not (dataset.eligible.any() or dataset.pending.any()):
        u = propose_space_filling_point(dataset, rng) if dataset.history.spent else np.full(dataset.dim, 0.5)
    else:
        u, state = _propose_local_point(dataset, _update_state(dataset, state))
    if u is None:
        is_tightening = rng.random() < _get_tightening_fraction(dataset)
        u = propose_exploration_point(dataset, _get_progress(state).hyperparameters, is_tightening, rng)
        state = _add_exploration_row(dataset, state)
    return Candidate(dataset.space.from_unit(u[None])[0]), state


def _get_tightening_fraction(dataset: SearchDataset) -> float:
    options = dataset.options.least_squares
    if is_good_fit(dataset):
        return options.tightening_fraction
    return 0.0 if dataset.problem.tolerance is None else options.tolerance_tightening_fraction


def _add_exploration_row(dataset: SearchDataset, state: SearchState) -> SearchState:
    rows = (*state.exploration_rows, len(dataset))
    return replace(state, exploration_rows=rows[-dataset.options.restarts.max_stored_points :])


def _update_state(dataset: SearchDataset, state: SearchState) -> SearchState:
    """Apply new results, and start a local search if one is due."""
    noisy, local = detect_noise(dataset), state.local_search
    has_lost_center = local and not (dataset.eligible[local.center] or dataset.pending[local.center])
    if state.least_squares is None or state.in_feasibility_phase or noisy != state.noisy or has_lost_center:
        state = SearchState(
            least_squares=LeastSquaresState(), noisy=noisy, noise_probe_count=state.noise_probe_count
        )
    if state.local_search is None and not state.minima:
        center = dataset.best_row if dataset.eligible.any() else int(dataset.pending.argmax())
        return _start_local_search(dataset, state, center, is_restart=False)
    if _is_refinement_due(dataset, state):
        state = _start_local_search(dataset, state, dataset.best_row, is_restart=False)
        return _update_progress(state, is_refining=True)
    if local := state.local_search:
        if dataset.pending[local.center]:
            return state
        return replace(state, local_search=_apply_results(dataset, local, noisy))
    return _restart_if_due(dataset, state)


def _apply_results(dataset: SearchDataset, local: LocalSearchState, noisy: bool) -> LocalSearchState:
    """Update the center and the radius, which falls faster after a model step that has overshot."""
    options, row = dataset.options.least_squares, local.last_exploitation_row
    is_new = any(step.row == row for step in local.pending_steps) and dataset.usable[row]
    local = apply_step_results(dataset, local, noisy)
    if is_new and not noisy and dataset.y[row] > options.overshoot_ratio * dataset.y[local.center]:
        length = float(abs(dataset.u[row] - dataset.u[local.center]).max())
        return replace(local, radius=min(local.radius, options.overshoot_factor * length))
    return local


def _get_progress(state: SearchState) -> LeastSquaresState:
    return state.least_squares or LeastSquaresState()


def _update_progress(state: SearchState, **changes: Any) -> SearchState:
    return replace(state, least_squares=replace(_get_progress(state), **changes))


def _start_local_search(
    dataset: SearchDataset, state: SearchState, center: int, *, is_restart: bool
) -> SearchState:
    """Start at the row `center`. A restart sees no earlier row, so that no known basin attracts it."""
    options = dataset.options.least_squares
    rows = np.flatnonzero(~dataset.failed)
    distances: Floats = np.linalg.norm(dataset.u[rows] - dataset.u[center], axis=1)
    nearest = rows[distances.argsort()[: dataset.options.training.max_context_points]].tolist()
    local = LocalSearchState(
        center_history=(center,),
        own_rows=(center,) if is_restart else tuple(nearest),
        context_rows=(),
        radius=options.restart_radius if is_restart else options.first_radius,
    )
    step = options.restart_design_step if state.minima else options.design_step
    exploration_rows = tuple(row for row in state.exploration_rows if row != center)
    state = replace(state, local_search=local, exploration_rows=exploration_rows)
    return _update_progress(
        state, design_step=options.noisy_radius if state.noisy else step, is_refining=False
    )


def _is_refinement_due(dataset: SearchDataset, state: SearchState) -> bool:
    """Return whether to resume at the best minimum, which was located only to the coarse tolerance."""
    options, progress, d = dataset.options.least_squares, _get_progress(state), dataset.dim
    if progress.coarse_row != dataset.best_row or progress.is_refining:
        return False
    if state.noisy:
        return dataset.remaining_budget <= dataset.options.termination.confirmation_budget * d
    delay = options.refinement_delays[is_poor_fit(dataset, dataset.best_row)]
    is_old = len(dataset) - dataset.best_row > delay * d
    return dataset.remaining_budget <= options.refinement_budget * d or (is_old and not state.local_search)


def _restart_if_due(dataset: SearchDataset, state: SearchState) -> SearchState:
    """Restart from a new best point at once, and from the most promising point at the end of a round."""
    options, d, best = dataset.options.least_squares, dataset.dim, dataset.best_row
    if not dataset.eligible[best]:
        return state
    if best in state.exploration_rows if state.noisy else best not in state.minima:
        return _start_local_search(dataset, state, best, is_restart=True)
    if _is_stencil_due(dataset, state):
        state = _start_local_search(dataset, state, best, is_restart=True)
        return _update_progress(state, design_step=options.stencil_step, stencil_row=best)
    if len(dataset) - state.round_start < options.round_size * d:
        return state
    state = _start_round(dataset, state)
    if dataset.remaining_budget <= dataset.options.restarts.min_budget * d or is_exact_fit(dataset):
        return state
    if is_good_fit(dataset) and state.round_count % options.good_fit_rounds:
        return state
    row = select_restart_row(
        dataset, state.exploration_rows, state.minima, _get_progress(state).hyperparameters
    )
    return state if row is None else _start_local_search(dataset, state, row, is_restart=True)


def _is_stencil_due(dataset: SearchDataset, state: SearchState) -> bool:
    """Return whether the best point is an exact fit, with no stencil beside it for the standard errors."""
    options, row, best = dataset.options.least_squares, _get_progress(state).stencil_row, dataset.best_row
    if row is not None and abs(dataset.u[row] - dataset.u[best]).max() <= 2 * options.stencil_step:
        return False
    return is_exact_fit(dataset)


def _start_round(dataset: SearchDataset, state: SearchState) -> SearchState:
    state = _update_progress(
        state, hyperparameters=update_hyperparameters(dataset, _get_progress(state).hyperparameters)
    )
    return replace(state, round_start=len(dataset), round_count=state.round_count + 1)


def _propose_local_point(dataset: SearchDataset, state: SearchState) -> tuple[Floats | None, SearchState]:
    """Return the local search's next point, or None if there is no local search or it must await results."""
    options, local, progress = dataset.options.least_squares, state.local_search, _get_progress(state)
    if local is None or len(local.pending_steps) >= options.max_pending + dataset.dim:
        return None, state
    if progress.design_step:
        if (u := propose_spanning_point(dataset, local, progress.design_step)) is not None:
            return u, _add_step(dataset, state, local, 0.0)
        if local.pending_steps or dataset.pending[local.center]:
            return None, state
        state = _update_progress(state, design_step=None)
    if is_noise_probe_due(dataset, state, local):
        return _propose_probe(dataset, state, local)
    plan, local = plan_step(dataset, local, state.noisy)
    state = replace(state, local_search=local)
    if plan is None:
        return None, _stop_local_search(dataset, state, local, "suspended")
    if not local.pending_steps and (outcome := check_termination(dataset, state, local, plan)):
        if _is_final_probe_due(dataset, state, local):
            return _propose_probe(dataset, state, local)
        return None, _stop_local_search(dataset, state, local, outcome)
    if state.noisy:
        local = replace(local, radius=max(local.radius, options.noisy_radius))
    shrinkage = float(np.log(options.shrink_factor))
    if _is_model_step_due(dataset, local, plan, state.noisy):
        local = replace(local, last_exploitation_row=len(dataset))
        return plan.model_point, _add_step(dataset, state, local, shrinkage)
    if plan.geometry_point is not None:
        is_stationary = plan.model_point is None and not local.pending_steps
        return plan.geometry_point, _add_step(dataset, state, local, shrinkage * is_stationary)
    return None, state if local.pending_steps else _stop_local_search(dataset, state, local, "finished")


def _propose_probe(
    dataset: SearchDataset, state: SearchState, local: LocalSearchState
) -> tuple[Floats, SearchState]:
    """Propose a point beside another. The first, which detects noise, avoids the last steps' cluster."""
    if not state.noisy:
        early_rows = np.flatnonzero(dataset.eligible)[: 3 * dataset.dim]
        distances: Floats = np.linalg.norm(dataset.u[early_rows] - dataset.u[local.center], axis=1)
        rows = early_rows[distances > dataset.options.least_squares.design_step]
        local = replace(local, own_rows=(int(rows[dataset.y[rows].argmin()]),)) if len(rows) else local
    probe = propose_noise_probe(dataset, local, state.noise_probe_count)
    return probe, replace(state, noise_probe_count=state.noise_probe_count + 1)


def _is_final_probe_due(dataset: SearchDataset, state: SearchState, local: LocalSearchState) -> bool:
    """Return whether noise may have ended the first search."""
    if state.noisy or state.minima or dataset.problem.noisy is not None or dataset.space.discrete.all():
        return False
    is_suspect = local.relative_loo_error > dataset.options.least_squares.probe_loo_error
    return is_suspect and not state.noise_probe_count and not is_poor_fit(dataset, local.center)


def _is_model_step_due(dataset: SearchDataset, local: LocalSearchState, plan: StepPlan, noisy: bool) -> bool:
    """Allow one pending model step, and alternate with geometry steps while the gradient is uncertain."""
    if plan.model_point is None or any(
        step.row == local.last_exploitation_row for step in local.pending_steps
    ):
        return False
    is_uncertain = (
        noisy or plan.hidden_gain > dataset.options.least_squares.geometry_ratio * plan.predicted_gain
    )
    can_alternate = plan.geometry_point is not None and dataset.remaining_budget > 1
    return not (is_uncertain and can_alternate and local.last_exploitation_row == len(dataset) - 1)


def _add_step(
    dataset: SearchDataset, state: SearchState, local: LocalSearchState, log_radius_change: float
) -> SearchState:
    steps = (*local.pending_steps, PendingStep(len(dataset), log_radius_change))
    return replace(state, local_search=replace(local, pending_steps=steps, step_count=local.step_count + 1))


def _stop_local_search(
    dataset: SearchDataset, state: SearchState, local: LocalSearchState, outcome: Termination
) -> SearchState:
    if local.center == dataset.best_row or state.noisy:
        state = _update_progress(state, coarse_row=dataset.best_row if outcome == "suspended" else None)
    state = _update_progress(state, is_refining=False)
    return _start_round(dataset, replace(state, minima=(*state.minima, local.center), local_search=None))
