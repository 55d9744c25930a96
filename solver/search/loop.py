"""The search loop that every interface drives: `ask` for points, and tell their values to the history."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.bounds.proven import find_proof_obstacle
from kernelsos.solver.problem import History, Problem
from kernelsos.solver.problem.incumbent import find_best_row, has_reached_target
from kernelsos.solver.problem.views import View
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.initial_design import count_completed_steps
from kernelsos.solver.search.noise import detect_noise
from kernelsos.solver.search.options import DEFAULT_OPTIONS, SearchOptions
from kernelsos.solver.search.repair import repair_point
from kernelsos.solver.search.replication import propose_after_enumeration, propose_scheduled_replicate
from kernelsos.solver.search.state import SearchState, dump_state, load_state
from kernelsos.solver.search.strategies import (
    Candidate,
    SearchStrategy,
    StopReason,
    conditional,
    fidelity,
    ksos,
    least_squares,
    pareto,
    polynomial,
    trust_region,
)
from kernelsos.solver.threads import limit_blas_threads


@dataclass(frozen=True)
class Proposal:
    x: Floats  # in the user's units, inside the box and within the linear constraints
    state: dict[str, Any]  # JSON for the next `ask`
    reason: StopReason | None = None  # why there are fewer points than requested


@limit_blas_threads()
def ask(
    problem: Problem,
    history: History,
    state: dict[str, Any] | None,
    count: int = 1,
    options: SearchOptions = DEFAULT_OPTIONS,
) -> Proposal:
    """Propose up to `count` points, which must become the next rows of `history`.

    Args:
        state: From the previous proposal. With None, the search resumes from the best point, and no longer
            knows which basins it has already searched.
    """
    history, first_row = history.to_minimization(problem.maximize), len(history)
    search_state = load_state(state, first_row) or _create_state(problem, history)
    reason: StopReason | None = None
    while len(history) < first_row + count and not reason:
        candidate, search_state = _propose_next(SearchDataset(problem, history, options), search_state)
        if isinstance(candidate, Candidate):
            history = history.append_pending(candidate.x[None])
        else:
            reason = candidate
    return Proposal(history.x[first_row:], dump_state(search_state, len(history)), reason)


def _create_state(problem: Problem, history: History) -> SearchState:
    return SearchState(initial_design_index=count_completed_steps(problem.space, history))


def _propose_next(dataset: SearchDataset, state: SearchState) -> tuple[Candidate | StopReason, SearchState]:
    """Return a final candidate with the state that follows, or the reason for none with `state` unchanged."""
    problem, history, space = dataset.problem, dataset.history, dataset.space
    if dataset.remaining_budget <= 0:
        return "budget", state
    if _is_target_met(dataset):
        return "target", state
    rng = np.random.default_rng([problem.seed % 2**64, len(history)])
    existing = history.x[~history.feasibility_unknown]  # one of unknown feasibility may be evaluated again
    candidate: Candidate | StopReason
    next_state = state
    if problem.first_guess and not history.spent and (existing != problem.first_guess).any(axis=1).all():
        candidate = Candidate(space.round_points(np.array([problem.first_guess], dtype=float))[0])
    elif space.fidelity_index is None and (not space.dim or _is_enumerated(dataset, existing)):
        candidate = Candidate(space.round_points(space.low[None])[0])
    elif replicate := propose_scheduled_replicate(dataset, state):
        candidate, next_state = replicate
    else:
        candidate, next_state = _select_strategy(dataset)(dataset, state, rng)
    if isinstance(candidate, Candidate) and not candidate.is_final:
        x = repair_point(space, existing, candidate.x, rng)
        if x is None:
            candidate, next_state = propose_after_enumeration(dataset, state)
        else:
            candidate = Candidate(x, is_final=True)
    return candidate, next_state if isinstance(candidate, Candidate) else state


def _propose_in_view(
    view: View, state: SearchState | None, parent: SearchDataset
) -> tuple[Candidate | StopReason, SearchState]:
    lower = parent.lower if view.problem.space == parent.space else None
    dataset = SearchDataset(view.problem, view.history, parent.options, lower)
    return _propose_next(dataset, state or _create_state(view.problem, view.history))


def _is_target_met(dataset: SearchDataset) -> bool:
    """Under noise one value proves nothing, so there the result's interval decides instead."""
    problem = dataset.problem
    if problem.target_value is None or (row := find_best_row(dataset.space, dataset.history)) is None:
        return False
    value = dataset.history.to_minimization(problem.maximize).values[row]
    return has_reached_target(problem, value) and not detect_noise(dataset)


def _is_enumerated(dataset: SearchDataset, existing: Floats) -> bool:
    """Return whether every point of the box is a row of `existing`, so that no strategy need be consulted."""
    space = dataset.space
    return (
        len(existing) >= space.size
        and len(np.unique(existing[space.contains(existing)], axis=0)) >= space.size
    )


def _select_strategy(dataset: SearchDataset) -> SearchStrategy:
    """Fidelities and conditions are reduced first, to views on which the loop runs again."""
    problem, options = dataset.problem, dataset.options.conditional
    if problem.space.fidelity_index is not None:
        return partial(fidelity.propose_candidate, _propose_in_view)
    max_branches = min(problem.budget // options.min_budget, options.max_branches)
    if problem.space.conditions and (branches := conditional.list_branches(problem.space, max_branches)):
        return partial(conditional.propose_candidate, _propose_in_view, branches)
    if len(problem.objectives) > 1:
        return pareto.propose_candidate
    if problem.method == "ksos":
        return ksos.propose_candidate
    if problem.assume.polynomial_degree is not None and not find_proof_obstacle(problem, bool(problem.noisy)):
        return polynomial.propose_candidate
    return least_squares.propose_candidate if problem.is_calibration else trust_region.propose_candidate
