"""Fidelities: search each cheap level in turn, and use it as the trend of the next level's surrogate.

The cheap levels share a fixed fraction of the budget, which limits the loss if they are useless. The next
level starts from the best separated points of the one below. While the two correlate, each of its points is
evaluated on the level below too, which keeps the trend exact there.
"""

from dataclasses import replace

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.problem import Assumptions
from kernelsos.solver.problem.views import View, select_fidelity
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.state import SearchState
from kernelsos.solver.search.strategies import Candidate, StopReason, ViewStrategy
from kernelsos.solver.thinning import select_separated


def propose_candidate(
    propose_in_view: ViewStrategy, dataset: SearchDataset, state: SearchState, rng: np.random.Generator
) -> tuple[Candidate | StopReason, SearchState]:
    lower: SearchDataset | None = None
    # Only the target's values enter the bound, so a cheap level spends nothing on coverage.
    cheap_options = replace(dataset.options, restarts=replace(dataset.options.restarts, use_coverage=False))
    for level, view in _list_levels(dataset):
        key, is_target = f"fidelity {level}", level == dataset.space.high[dataset.space.fidelity_index]
        options = dataset.options if is_target else cheap_options
        level_dataset = SearchDataset(view.problem, view.history, options, lower)
        if is_target or level_dataset.remaining_budget > 0:
            if lower is not None and not lower.eligible.any() and lower.pending.any():
                return "waiting", state
            if lower is not None and (x := _select_transfer_point(dataset, level_dataset, lower)) is not None:
                return Candidate(x, is_final=True), state
            start = SearchState(initial_design_index=2 * level_dataset.dim) if lower is not None else None
            candidate, child = propose_in_view(view, state.children.get(key) or start, level_dataset)
            if is_target or candidate != "exhausted":
                return candidate, replace(state, children=state.children | {key: child})
        lower = level_dataset if level_dataset.eligible.any() or level_dataset.pending.any() else lower
    raise AssertionError("the last level is the target")


def _list_levels(dataset: SearchDataset) -> list[tuple[int, View]]:
    """Return the levels worth using with their budgets, the cheapest first and the target last."""
    problem, options, index = dataset.problem, dataset.options.fidelity, dataset.space.fidelity_index
    assert index is not None
    costs, target = problem.space.parameters[index].relative_costs, select_fidelity(problem, dataset.history)
    cheap = [level for level in costs.argsort().tolist() if costs[level] <= options.max_relative_cost]
    levels, d = [], target.problem.space.dim
    for level in cheap:
        budget = min(
            int(options.budget_fraction * problem.budget / len(cheap) / costs[level]), options.max_points * d
        )
        if budget >= d + 2:
            view = select_fidelity(problem, dataset.history, level)
            budget = min(budget, view.history.spent + int((dataset.remaining_budget - 1) / costs[level]))
            # The stops and the assumptions are about the target.
            cheap_problem = replace(
                view.problem,
                budget=max(budget, 1),
                assume=Assumptions(),
                tolerance=None,
                local_tolerance=None,
                target_value=None,
            )
            levels.append((level, replace(view, problem=cheap_problem)))
    return [*levels, (len(costs) - 1, target)]


def _select_transfer_point(
    dataset: SearchDataset, upper: SearchDataset, lower: SearchDataset
) -> Floats | None:
    """Return a start point of `upper` from `lower`, or the last point of `upper` moved to `lower`."""
    options = dataset.options.fidelity
    if len(upper.usable_rows) + upper.pending.sum() < options.start_points:
        order = lower.merit.argsort(kind="stable")[: lower.eligible.sum()]
        rows = select_separated(
            lower.u, order, options.start_separation * upper.dim**0.5, 4 * options.start_points
        )
        return _move_first_new(dataset, lower.history.x[rows], upper)
    index = dataset.space.fidelity_index
    assert index is not None
    cost = dataset.space.parameters[index].relative_costs[int(lower.space.low[index])]
    is_affordable = dataset.problem.get_remaining_budget(dataset.history) - cost >= 1
    is_useful = upper.usable[-1] and upper.fidelity_correlation > options.min_correlation
    return _move_first_new(dataset, upper.history.x[-1:], lower) if is_useful and is_affordable else None


def _move_first_new(dataset: SearchDataset, points: Floats, level: SearchDataset) -> Floats | None:
    """Return the first of `points`, moved to the fidelity of `level`, that has not been evaluated there."""
    index, moved = dataset.space.fidelity_index, points.copy()
    moved[:, index] = level.space.low[index]
    return next(
        (x for x in moved[level.space.contains(moved)] if not (level.history.x == x).all(axis=1).any()), None
    )
