"""`method="auto"`: a multistart trust-region method.

After the initial design, local searches alternate with rounds of exploration, as in TREGO (Diouane, Picheny,
Le Riche and Scotto Di Perrotolo, 2023). The first round lasts until the box is covered.
"""

from dataclasses import replace

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.bounds import propose_tightening_point
from kernelsos.solver.search.coverage import count_coverage_points, is_coverage_due, propose_coverage_point
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.initial_design import list_design_axes, propose_design_point
from kernelsos.solver.search.local_search import apply_step_results, resume_local_search, start_local_search
from kernelsos.solver.search.noise import detect_noise
from kernelsos.solver.search.replication import is_noise_probe_due, propose_noise_probe
from kernelsos.solver.search.restarts import (
    is_closing_gap,
    is_tightening_round,
    propose_space_filling_point,
    select_restart_point,
)
from kernelsos.solver.search.state import LocalSearchState, SearchState
from kernelsos.solver.search.step import propose_step
from kernelsos.solver.search.strategies import Candidate, StopReason
from kernelsos.solver.search.termination import TerminationReason, check_termination, collect_statistics


def propose_candidate(
    dataset: SearchDataset, state: SearchState, rng: np.random.Generator
) -> tuple[Candidate | StopReason, SearchState]:
    u, state = _propose_initial_point(dataset, state, rng)
    if u is None:
        state = update_state(dataset, state)
        if not is_coverage_due(dataset, state):
            u, state = _propose_local_point(dataset, state, rng)
    if u is None:
        u = _propose_exploration_point(dataset, state, rng)
        state = replace(state, exploration_rows=(*state.exploration_rows, len(dataset)))
    return Candidate(dataset.space.from_unit(u[None])[0]), state


def _propose_exploration_point(
    dataset: SearchDataset, state: SearchState, rng: np.random.Generator
) -> Floats:
    if count_coverage_points(dataset, state):
        return propose_coverage_point(dataset, rng)
    if is_tightening_round(dataset, state):
        return propose_tightening_point(dataset.problem, dataset.history, rng)
    return propose_space_filling_point(dataset, rng)


def _propose_initial_point(
    dataset: SearchDataset, state: SearchState, rng: np.random.Generator
) -> tuple[Floats | None, SearchState]:
    """Return the center, then the design, then space-filling points until a model can be fitted."""
    if not dataset.eligible.any() and not dataset.pending.any():
        is_first = not dataset.history.spent
        return np.full(dataset.dim, 0.5) if is_first else propose_space_filling_point(dataset, rng), state
    axes = list_design_axes(dataset.space)
    for index in range(state.initial_design_index, len(axes)):
        state = replace(state, initial_design_index=index + 1)
        if (u := propose_design_point(dataset, axes[index])) is not None:
            return u, state
    values = dataset.y[dataset.usable_rows]
    min_count = 2 if dataset.lower is not None else min(dataset.dim + 2, len(axes))
    if not dataset.eligible.any() or len(values) < min_count or not np.ptp(values):
        return propose_space_filling_point(dataset, rng), state
    return None, state


def _propose_local_point(
    dataset: SearchDataset, state: SearchState, rng: np.random.Generator
) -> tuple[Floats | None, SearchState]:
    local = state.local_search
    if local is None or len(local.pending_steps) >= dataset.options.step.max_pending + 2 * dataset.dim:
        return None, state
    if is_noise_probe_due(dataset, state, local):
        probe = propose_noise_probe(dataset, local, state.noise_probe_count)
        return probe, replace(state, noise_probe_count=state.noise_probe_count + 1)
    u, local = propose_step(dataset, local, state.noisy, rng)
    return u, _end_local_search(dataset, state, local) if u is None else replace(state, local_search=local)


def update_state(dataset: SearchDataset, state: SearchState) -> SearchState:
    """Apply new results, and end, resume or start a local search."""
    state = _resume_suspended_search(dataset, _reset_if_invalid(dataset, state))
    if state.local_search:
        return _update_local_search(dataset, state, state.local_search)
    if state.minima:
        return _restart_if_due(dataset, state)
    rows = dataset.usable_rows.tolist()
    if len(rows) <= 3 * dataset.dim + 3 and not dataset.history.imported.any():  # only the initial design
        local = start_local_search(dataset, rows, dataset.best_row, dataset.options.radius.first_radius)
    else:
        local = resume_local_search(dataset, dataset.best_row, state.noisy)
    return replace(state, local_search=local)


def _reset_if_invalid(dataset: SearchDataset, state: SearchState) -> SearchState:
    """Discard the local searches if the objective has changed, or a noisy incumbent is to be confirmed."""
    noisy, in_feasibility_phase = detect_noise(dataset), dataset.in_feasibility_phase
    has_changed = (noisy, in_feasibility_phase) != (state.noisy, state.in_feasibility_phase)
    has_lost_center = state.local_search and not dataset.eligible[state.local_search.center]
    confirmation_budget = dataset.options.termination.confirmation_budget * dataset.dim
    if (
        has_changed
        or has_lost_center
        or (noisy and state.minima and dataset.remaining_budget <= confirmation_budget)
    ):
        state = replace(state, local_search=None, suspended_search=None, minima=(), exploration_rows=())
    return replace(state, noisy=noisy, in_feasibility_phase=in_feasibility_phase)


def _resume_suspended_search(dataset: SearchDataset, state: SearchState) -> SearchState:
    suspended, budget = state.suspended_search, dataset.options.termination.suspension_budget * dataset.dim
    if suspended is None or dataset.remaining_budget > budget:
        return state
    local = suspended if suspended.center == dataset.best_row else state.local_search
    return replace(state, local_search=local, suspended_search=None)


def _update_local_search(dataset: SearchDataset, state: SearchState, local: LocalSearchState) -> SearchState:
    local = apply_step_results(dataset, local, state.noisy)
    reason = check_termination(collect_statistics(dataset, state, local), dataset.options.termination)
    if reason is TerminationReason.SLOW_CONVERGENCE:
        suspended = local if local.center == dataset.best_row else state.suspended_search
        state = replace(state, has_slow_convergence=True, suspended_search=suspended)
    if not reason and _is_overtaken(dataset, state):
        return _restart_if_due(dataset, _end_local_search(dataset, state, local))
    return _end_local_search(dataset, state, local) if reason else replace(state, local_search=local)


def _is_overtaken(dataset: SearchDataset, state: SearchState) -> bool:
    """Return whether the final phase should go to a better point, found while the first search was paused."""
    is_final_phase = dataset.remaining_budget <= dataset.options.restarts.final_phase * dataset.dim
    return is_final_phase and not (state.noisy or state.minima) and dataset.best_row in state.exploration_rows


def _end_local_search(dataset: SearchDataset, state: SearchState, local: LocalSearchState) -> SearchState:
    return replace(state, minima=(*state.minima, local.center), local_search=None, round_start=len(dataset))


def _restart_if_due(dataset: SearchDataset, state: SearchState) -> SearchState:
    """Restart from a new best point at once, and from a point in another basin at the end of a round."""
    d, options, minima, best = dataset.dim, dataset.options.restarts, list(state.minima), dataset.best_row
    is_tightening, start, first_row = is_tightening_round(dataset, state), None, 0
    round_size = (options.tightening_size if is_tightening else options.space_filling_size) * d
    gain = dataset.merit[minima].min() - dataset.merit[best]
    # A late step of an ended search may be the best too, but it is adjacent to that search's minimum.
    is_new_basin = best in state.exploration_rows or not dataset.is_adjacent(best, minima).any()
    if is_new_basin and gain > (dataset.problem.tolerance or 0) / dataset.scale / 2:
        start = best
    elif len(dataset) - state.round_start <= round_size or count_coverage_points(dataset, state):
        return state
    else:
        # After a space-filling round the search sees only that round's points, so no known basin attracts it.
        first_row = 0 if is_tightening else state.round_start
        candidates = [row for row in state.exploration_rows if dataset.eligible[row] and row >= first_row]
        if (
            candidates
            and not is_closing_gap(dataset.problem)
            and dataset.remaining_budget > options.min_budget * d
        ):
            start = select_restart_point(dataset, candidates, minima)
    radii = dataset.options.radius
    radius = radii.first_radius if state.has_slow_convergence else radii.restart_radius
    return replace(
        state,
        local_search=None
        if start is None
        else start_local_search(dataset, [start], start, radius, first_row),
        exploration_rows=tuple(
            row for row in state.exploration_rows[-options.max_stored_points :] if row != start
        ),
        round_start=len(dataset),
        round_count=state.round_count + 1,
    )
