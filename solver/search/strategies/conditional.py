"""Conditional parameters: one search for each branch, with the budget shared by rank.

A branch is an unconditional space in which every condition is settled. As in successive halving (Jamieson and
Talwalkar, 2016), the share of a branch falls geometrically with the rank of its best value, but it never
reaches 0, so a branch that improves regains the budget.
"""

from dataclasses import replace
from functools import lru_cache
from itertools import islice

import numpy as np

from kernelsos.solver.arrays import Bools, Floats, Ints
from kernelsos.solver.problem import Space
from kernelsos.solver.problem.views import View, create_view, find_branch_rows, iter_branches
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.state import SearchState
from kernelsos.solver.search.strategies import Candidate, StopReason, ViewStrategy, pareto


@lru_cache(maxsize=32)
def list_branches(space: Space, max_count: int) -> list[Space]:
    """Return the branches of `space`, or none if there are more than `max_count`."""
    branches = list(islice(iter_branches(space), max_count + 1))
    return branches if len(branches) <= max_count else []


def propose_candidate(
    propose_in_view: ViewStrategy,
    branches: list[Space],
    dataset: SearchDataset,
    state: SearchState,
    rng: np.random.Generator,
) -> tuple[Candidate | StopReason, SearchState]:
    """Continue the branch that has used the least of its share, passing over those that are exhausted."""
    problem, history, options = dataset.problem, dataset.history, dataset.options.conditional
    if (
        len(problem.objectives) > 1
    ):  # no single value ranks the branches, so the hypervolume selects among them
        return pareto.propose_candidate(dataset, state, rng)
    masks = [find_branch_rows(dataset.space, branch, history.x) for branch in branches]
    if problem.first_guess is None and dataset.eligible.any():
        start = history.x[
            dataset.best_row
        ]  # a new branch starts from the shared parameters of the best point
    else:
        start = dataset.space.from_unit(np.full((1, dataset.dim), 0.5))[0]
    counts, sizes = (
        np.array([mask.sum() for mask in masks]),
        np.array([branch.dim + 1 for branch in branches]),
    )
    weights = _compute_shares(dataset, masks, sizes)
    is_starting = counts < options.min_points * sizes
    priorities: Floats = np.where(is_starting, counts / sizes - len(history), counts / weights)
    if dataset.remaining_budget <= options.final_fraction * problem.budget and not is_starting.any():
        priorities[[mask[dataset.best_row] for mask in masks]] = -np.inf
    reason: StopReason = "exhausted"
    for i in priorities.argsort(kind="stable").tolist():
        remaining = dataset.remaining_budget
        view = _create_branch_view(dataset, branches[i], masks[i], remaining, start)
        candidate, child = propose_in_view(view, state.children.get(f"branch {i}"), dataset)
        if isinstance(candidate, Candidate):
            return candidate, replace(state, children=state.children | {f"branch {i}": child})
        reason = "waiting" if candidate == "waiting" else reason
    return reason, state


def _create_branch_view(
    dataset: SearchDataset, branch: Space, mask: Bools, remaining: float, start: Floats
) -> View:
    view = create_view(dataset.problem, dataset.history, branch, mask, remaining)
    guess = view.problem.first_guess or tuple(branch.round_points(start[None])[0].tolist())
    return replace(view, problem=replace(view.problem, first_guess=guess))


def _compute_shares(dataset: SearchDataset, masks: list[Bools], sizes: Ints) -> Floats:
    """Rank the branches that still improve by their best value, extrapolated by their recent gain."""
    options = dataset.options.conditional
    bests, gains = np.full((2, len(masks)), np.inf)
    for i, mask in enumerate(masks):
        best_values = np.minimum.accumulate(dataset.merit[mask & dataset.eligible])
        if len(best_values):
            bests[i], gains[i] = best_values[-1], best_values[-2 * sizes[i] :][0] - best_values[-1]
        if len(best_values) <= 2 * sizes[i]:  # the initial design alone says little about convergence
            gains[i] = np.nan
    known: Floats = bests[np.isfinite(bests)]
    spread = float(np.median(known) - known.min()) if len(known) else 0.0
    is_settled = gains <= options.settled_gain * spread
    potentials: Floats = bests - options.extrapolation * np.nan_to_num(gains, nan=spread)
    ranks = np.lexsort([potentials, is_settled]).argsort().clip(max=options.max_rank)
    return np.asarray(
        sizes * options.rank_discount**ranks * np.where(is_settled, options.settled_discount, 1)
    )
