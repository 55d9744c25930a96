"""One step of a local search: fit the surrogates, solve the subproblem, plan the radius.

Most steps minimize the lower confidence bound, and exploitation steps minimize the mean. Where the surrogate
is inaccurate, or its solution is too near another point, the step is the best of some random points.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.search.acquisition import LowerConfidenceBound
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.local_models import (
    fit_and_recenter,
    fit_constraint_models,
    fit_failure_models,
    fit_objective_model,
)
from kernelsos.solver.search.local_search import measure_step
from kernelsos.solver.search.radius import StepConditions, expand_radius, plan_radius_change
from kernelsos.solver.search.region import TrustRegion
from kernelsos.solver.search.state import LocalSearchState, PendingStep
from kernelsos.solver.search.subproblem import Subproblem, rank_points, round_solution, solve_subproblem
from kernelsos.solver.search.training_data import get_offsets, select_nearest_rows
from kernelsos.solver.surrogates.local_gp import LocalSurrogate

DUPLICATE_SPACING = 1e-9  # in trust radii: nearer points are the same point


def propose_step(
    dataset: SearchDataset, state: LocalSearchState, noisy: bool, rng: np.random.Generator
) -> tuple[Floats | None, LocalSearchState]:
    """Return the next point, or None if the region holds no new one, and the state with that step pending."""
    options, d = dataset.options.step, dataset.dim
    model, subproblem, state = _build_subproblem(dataset, state, noisy)
    state, rejected_at = replace(state, step_count=state.step_count + 1), None
    in_final_phase = dataset.remaining_budget <= options.final_phase * d and not noisy
    if is_exploitation := _is_exploitation_due(dataset, state, noisy):
        state = replace(state, last_exploitation_row=len(dataset))
    elif state.pending_steps and not noisy:
        region = replace(subproblem.region, radius=options.pending_radius_factor * state.radius)
        subproblem = replace(subproblem, region=region)

    def sample_step(fraction: float, kappa: float) -> Floats | None:
        points = subproblem.region.sample_points(subproblem.options.sample_count, fraction, rng)
        ranked = rank_points(replace(subproblem, acquisition=LowerConfidenceBound(model, kappa)), points)
        return find_first_new(dataset, subproblem.region, ranked)

    if not is_exploitation and rng.random() < min(
        options.max_random_probability, state.relative_loo_error**2
    ):
        u = sample_step(options.random_radius, options.noisy_random_kappa if noisy else options.random_kappa)
    else:
        kappa = 0 if is_exploitation else options.final_kappa if in_final_phase else options.kappa
        subproblem = replace(subproblem, acquisition=LowerConfidenceBound(model, kappa))
        solution = solve_subproblem(subproblem, rng)
        if (u := select_admissible_point(dataset, subproblem, solution, rng)) is None:
            u = sample_step(options.fallback_radius, options.random_kappa)
            rejected_at = _locate_rejection(dataset, state, subproblem.region, solution)

    conditions = StepConditions(
        dim=d,
        relative_loo_error=state.relative_loo_error,
        pending_count=len(state.pending_steps),
        in_final_phase=in_final_phase,
        is_restart_cheap=not (noisy or dataset.failed.any() or subproblem.constraints),
        is_noise_dominated=noisy and _is_noise_dominated(dataset, model, subproblem.region, rng),
        rejected_at=rejected_at,
    )
    if u is None:
        return None, state
    step = PendingStep(len(dataset), plan_radius_change(conditions, dataset.options.radius))
    return u, replace(state, pending_steps=(*state.pending_steps, step))


def _build_subproblem(
    dataset: SearchDataset, state: LocalSearchState, noisy: bool
) -> tuple[LocalSurrogate, Subproblem, LocalSearchState]:
    """Fit the surrogates. The objective's is conditioned on the pending and failed points nearby."""
    model: LocalSurrogate
    model, state = fit_and_recenter(dataset, state) if noisy else fit_objective_model(dataset, state)
    constraints, state = fit_constraint_models(dataset, state, noisy)
    constraints += fit_failure_models(dataset, state, model.data.offsets)
    # The new metric can shorten the region along the direction of recent progress, so cover that again.
    progress = 0 if noisy else measure_step(dataset, state, state.center_history[state.last_fit_index])
    state = replace(
        state,
        radius=expand_radius(state.radius, progress, dataset.options.radius),
        relative_loo_error=model.relative_loo_error,
        fit_iteration_count=0,
        last_fit_index=len(state.center_history) - 1,
    )
    unobserved_rows = select_nearest_rows(dataset, state, np.flatnonzero(~dataset.usable))
    model = model.condition_on_pending(get_offsets(dataset, state, unobserved_rows))
    region = TrustRegion(dataset.space, dataset.u[state.center], model.hyperparameters.metric, state.radius)
    return (
        model,
        Subproblem(LowerConfidenceBound(model, 0), constraints, region, dataset.options.subproblem),
        state,
    )


def _is_exploitation_due(dataset: SearchDataset, state: LocalSearchState, noisy: bool) -> bool:
    options = dataset.options.step
    if options.exploitation_interval is None:
        return False
    interval = options.noisy_exploitation_interval if noisy else options.exploitation_interval
    is_due = state.step_count % round(max(dataset.dim, 3) * interval) == 1
    is_pending = any(step.row == state.last_exploitation_row for step in state.pending_steps)
    return (is_due or dataset.remaining_budget <= options.final_exploitation_steps) and not is_pending


def select_admissible_point(
    dataset: SearchDataset, subproblem: Subproblem, solution: Floats, rng: np.random.Generator
) -> Floats | None:
    """Return `solution`, or its best rounding to the grid, unless that is too near another point."""
    options, region, pending = dataset.options.step, subproblem.region, dataset.u[dataset.pending]
    candidates: Iterable[Floats] = [solution]
    if dataset.space.discrete.any():
        candidates = round_solution(subproblem, solution, options.max_roundings, rng)

    def is_clear_of_pending(u: Floats) -> bool:
        min_distance = options.pending_spacing * region.compute_distances(u)
        return bool((region.compute_distances(pending, u) > min_distance).all())

    # Closely spaced steps stall on a rugged function, and against the boundary of a failing region.
    spacing = options.min_spacing * min(max(dataset.dim, 4), 10)
    spacing = DUPLICATE_SPACING if subproblem.acquisition.is_exploitation else spacing
    return find_first_new(dataset, region, filter(is_clear_of_pending, candidates), spacing)


def find_first_new(
    dataset: SearchDataset,
    region: TrustRegion,
    candidates: Iterable[Floats],
    spacing: float = DUPLICATE_SPACING,
) -> Floats | None:
    """Return the first of `candidates` that is more than `spacing` trust radii from every row."""
    for u in candidates:
        min_distance = spacing * max(region.radius, float(region.compute_distances(u)))
        if region.compute_distances(dataset.u, u).min() > min_distance:
            return u
    return None


def _locate_rejection(
    dataset: SearchDataset, state: LocalSearchState, region: TrustRegion, solution: Floats
) -> Literal["interior", "boundary"]:
    """A pending step that blocks a solution on the boundary is no sign that the region is too large."""
    is_on_boundary = (
        region.compute_distances(solution) > dataset.options.radius.boundary_fraction * region.radius
    )
    return "boundary" if state.pending_steps and is_on_boundary else "interior"


def _is_noise_dominated(
    dataset: SearchDataset, model: LocalSurrogate, region: TrustRegion, rng: np.random.Generator
) -> bool:
    options = dataset.options
    points = region.sample_points(options.subproblem.sample_count, options.step.random_radius, rng)
    means = model.predict(np.vstack([region.center, points]) - region.center)[0]
    return bool(abs(means - means[0]).mean() < options.radius.min_signal_to_noise * model.noise_std)
