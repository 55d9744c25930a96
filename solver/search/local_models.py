"""Fitting a local search's surrogates: of the objective, the returned constraints and the failures.

Each fit starts from the hyperparameters in the state, and returns a state with the improved ones.
"""

from dataclasses import replace

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.search.acquisition import ConstraintSurrogate, SmoothFunction
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.state import OBJECTIVE, LocalSearchState
from kernelsos.solver.search.training_data import (
    build_objective_data,
    get_offsets,
    get_training_size,
    select_nearest_rows,
    select_training_rows,
)
from kernelsos.solver.surrogates.failure_classifier import FailureClassifier
from kernelsos.solver.surrogates.hyperparameters import fit_surrogate
from kernelsos.solver.surrogates.local_gp import Hyperparameters, LocalGP, LocalSurrogate, TrainingData
from kernelsos.solver.surrogates.multi_fidelity import MultiFidelityGP
from kernelsos.solver.thinning import select_separated

LOW_FIDELITY, DISCREPANCY = "low fidelity", "discrepancy"  # keys in `LocalSearchState.hyperparameters`


def fit_objective_model(
    dataset: SearchDataset, state: LocalSearchState
) -> tuple[LocalSurrogate, LocalSearchState]:
    """Fit a noise-free objective, with the lower fidelity as its trend if that predicts better."""
    data = build_objective_data(
        dataset, state, select_training_rows(dataset, state, noisy=False), noisy=False
    )
    model, state = _fit_model(dataset, state, OBJECTIVE, data)
    options = dataset.options.fidelity
    if (
        dataset.lower is None
        or dataset.in_feasibility_phase
        or dataset.fidelity_correlation <= options.min_correlation
    ):
        return model, state
    combined, state = _fit_multi_fidelity_model(dataset, dataset.lower, state, data)
    is_comparable = len(data.values) > options.comparison_points * dataset.dim
    if is_comparable and combined.relative_loo_error > model.relative_loo_error:
        return model, state
    return combined, replace(
        state, hyperparameters=state.hyperparameters | {OBJECTIVE: combined.hyperparameters}
    )


def _fit_multi_fidelity_model(
    dataset: SearchDataset, lower: SearchDataset, state: LocalSearchState, data: TrainingData
) -> tuple[MultiFidelityGP, LocalSearchState]:
    options, offsets = dataset.options, lower.u[lower.usable] - dataset.u[state.center]
    is_first = LOW_FIDELITY not in state.hyperparameters
    metric = state.get_hyperparameters(LOW_FIDELITY, dataset.dim).metric
    distances: Floats = np.linalg.norm(offsets @ metric, axis=1)
    nearest = select_separated(
        offsets,
        distances.argsort(),
        state.radius * options.fidelity.low_separation,
        2 * get_training_size(dataset.dim, options.training),
    )
    low_data = TrainingData(offsets[nearest], lower.observed[lower.usable][nearest])
    iteration_count = options.training.resumed_iterations[1] if is_first else state.fit_iteration_count
    low = fit_surrogate(
        low_data, state.get_hyperparameters(LOW_FIDELITY, dataset.dim), iteration_count, options.surrogate
    )
    state = replace(state, hyperparameters=state.hyperparameters | {LOW_FIDELITY: low.hyperparameters})

    trend = low.to_values(low.predict(data.offsets)[0])
    rho = lower.scale / dataset.scale  # the two agree, until the data say otherwise
    discrepancy, state = _fit_model(
        dataset, state, DISCREPANCY, replace(data, values=data.values - rho * trend, warped=False)
    )
    # One generalized least-squares update of ρ, under a prior.
    projected: Floats = discrepancy.posterior.projector @ (trend / discrepancy.target_scale)
    prior_precision = discrepancy.variance / (options.fidelity.rho_std * rho) ** 2
    rho += float(
        projected @ discrepancy.posterior.whitened_residuals / (projected @ projected + prior_precision)
    )
    residual_data = replace(data, values=data.values - rho * trend, warped=False)
    discrepancy = LocalGP(discrepancy.hyperparameters, residual_data, options.surrogate)
    return MultiFidelityGP(low, discrepancy, rho, data, Hyperparameters(low.hyperparameters.metric)), state


def fit_and_recenter(dataset: SearchDataset, state: LocalSearchState) -> tuple[LocalGP, LocalSearchState]:
    """Fit a noisy objective, and move the center to the local search's point of least posterior mean."""
    rows = select_training_rows(dataset, state, noisy=True)
    model, state = _fit_model(
        dataset, state, OBJECTIVE, build_objective_data(dataset, state, rows, noisy=True)
    )
    is_own = np.isin(rows, dataset.representatives[list(state.own_rows)])
    rows = np.array([*rows[dataset.eligible[rows] & is_own], state.center])
    best_row = int(rows[model.predict(get_offsets(dataset, state, rows))[0].argmin()])
    if best_row == state.center:
        return model, state
    state = replace(state, center_history=(*state.center_history[:-1], best_row))
    data = build_objective_data(dataset, state, select_training_rows(dataset, state, noisy=True), noisy=True)
    return LocalGP(model.hyperparameters, data, model.options), state


def fit_constraint_models(
    dataset: SearchDataset, state: LocalSearchState, noisy: bool
) -> tuple[list[SmoothFunction], LocalSearchState]:
    """Model the returned constraints that are violated near the center, or come nearest to it."""
    models, options = list[SmoothFunction](), dataset.options.training
    if not dataset.constraints.shape[1]:
        return models, state
    rows = select_training_rows(dataset, state, noisy)
    table = dataset.constraints[rows]
    columns = np.flatnonzero(np.isfinite(table).any(axis=0))
    high, low = np.nanmax(table[:, columns], axis=0), np.nanmin(table[:, columns], axis=0)
    slacks: Floats = -high / (high - low + 1e-300)
    tightest = sorted(zip(slacks.tolist(), columns.tolist(), strict=True))[: options.max_constraints]
    for column in [column for slack, column in tightest if slack < options.max_constraint_slack]:
        is_known, tolerance = np.isfinite(table[:, column]), dataset.equality_tolerances[column]
        values = table[is_known, column] + options.equality_inset * tolerance
        data = TrainingData(get_offsets(dataset, state, rows[is_known]), values, warped=False)
        model, state = _fit_model(dataset, state, f"constraint {column}", data)
        models.append(ConstraintSurrogate(model, 0 if tolerance else options.constraint_margin))
    return models, state


def fit_failure_models(
    dataset: SearchDataset, state: LocalSearchState, succeeded: Floats
) -> list[SmoothFunction]:
    """Classify the nearby failures against the `succeeded` offsets, if a recent step has failed.

    Older failures are dropped, so that an isolated failure excludes no region.
    """
    options = dataset.options.failures
    if not dataset.failed[list(state.own_rows[-dataset.dim - options.memory_steps :])].any():
        return []
    failed = get_offsets(dataset, state, select_nearest_rows(dataset, state, np.flatnonzero(dataset.failed)))
    mapping = state.get_metric(dataset.dim) / state.radius
    distances: Floats = np.linalg.norm(failed @ mapping, axis=1)
    failed = failed[distances < options.max_distance]
    return [FailureClassifier(succeeded, failed, mapping, options)] if len(failed) else []


def _fit_model(
    dataset: SearchDataset, state: LocalSearchState, key: str, data: TrainingData
) -> tuple[LocalGP, LocalSearchState]:
    start = state.get_hyperparameters(key, dataset.dim)
    if not data.warped:
        start = replace(start, kernel=start.kernel._replace(warp_power=1.0))
    model = fit_surrogate(data, start, state.fit_iteration_count, dataset.options.surrogate)
    return model, replace(state, hyperparameters=state.hyperparameters | {key: model.hyperparameters})
