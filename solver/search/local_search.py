"""Starting a local search, and updating its center and radius with new results."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.radius import StepResult, update_radius
from kernelsos.solver.search.state import LocalSearchState
from kernelsos.solver.thinning import MIN_SEPARATION, select_separated


def start_local_search(
    dataset: SearchDataset,
    own_rows: Sequence[int],
    center: int,
    axis_radius: float,
    first_context_row: int = 0,
) -> LocalSearchState:
    """Start at `center`. The surrogates also see well-separated points from `first_context_row` on."""
    root_dim, max_count = float(np.sqrt(dataset.dim)), dataset.options.training.max_context_points
    separated = select_separated(dataset.u, dataset.sorted_rows, MIN_SEPARATION * root_dim, max_count)
    context_rows = [row for row in np.setdiff1d(separated, own_rows).tolist() if row >= first_context_row]
    return LocalSearchState(
        center_history=(center,),
        own_rows=tuple(own_rows),
        context_rows=tuple(context_rows),
        radius=axis_radius * root_dim,
    )


def resume_local_search(dataset: SearchDataset, center: int, noisy: bool) -> LocalSearchState:
    """Start among existing points, such as imported ones, with a radius that matches their density."""
    d, rows, options = dataset.dim, dataset.usable_rows, dataset.options
    distances: Floats = np.linalg.norm(dataset.u[rows] - dataset.u[center], axis=1)
    order = distances.argsort(kind="stable")[: None if noisy else (options.training.resumed_points + d) * d]
    min_radius, max_radius = options.radius.resumed_range
    radius = float(2 * distances[order[: 2 * d + 1][-1]] / np.sqrt(d))
    radius = min(max(radius, options.radius.noisy_resumed_radius if noisy else min_radius), max_radius)
    own_rows = np.union1d(rows[order], center).tolist()
    min_iterations, max_iterations = options.training.resumed_iterations
    iteration_count = min(len(own_rows) // 2 + min_iterations, max_iterations)
    return replace(start_local_search(dataset, own_rows, center, radius), fit_iteration_count=iteration_count)


def measure_step(dataset: SearchDataset, state: LocalSearchState, row: int) -> float:
    """Return the distance between `row` and the center, in the objective's metric."""
    return float(np.linalg.norm((dataset.u[row] - dataset.u[state.center]) @ state.get_metric(dataset.dim)))


def apply_step_results(dataset: SearchDataset, state: LocalSearchState, noisy: bool) -> LocalSearchState:
    """Update the state for each step that has finished. Under noise, only the surrogate moves the center."""
    options, merit = dataset.options.training, dataset.merit
    iterations_per_step = 2 if dataset.dim < options.double_iteration_dim else 1
    for row, log_radius_change in [step for step in state.pending_steps if not dataset.pending[step.row]]:
        comparison: Literal["better", "equal", "worse"] = "worse"
        if merit[row] == merit[state.center]:
            comparison = "equal"
        elif merit[row] < merit[state.center] and not noisy:
            comparison = "better"
        length = measure_step(dataset, state, row)
        result = StepResult(log_radius_change=log_radius_change, comparison=comparison, length=length)
        state = replace(
            state,
            own_rows=(*state.own_rows, row),
            center_history=(*state.center_history, row if comparison == "better" else state.center),
            radius=update_radius(state.radius, result, dataset.dim, dataset.options.radius),
            fit_iteration_count=min(state.fit_iteration_count + iterations_per_step, options.max_iterations),
        )
    return replace(
        state, pending_steps=tuple(step for step in state.pending_steps if dataset.pending[step.row])
    )
