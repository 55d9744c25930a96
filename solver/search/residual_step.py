"""One step of a least-squares local search.

A model step goes to the minimizer of the model's sum of squares in the trust region. A geometry step goes
beside it, along the direction in which the error of the model's gradient could hide the largest gain.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigh, null_space, orth

from kernelsos.solver.arrays import Bools, Floats
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.gauss_newton import SumOfSquares, minimize_squares
from kernelsos.solver.search.local_models import fit_constraint_models, fit_failure_models
from kernelsos.solver.search.region import TrustRegion
from kernelsos.solver.search.residual_fit import ResidualFit, fit_residuals
from kernelsos.solver.search.state import LocalSearchState
from kernelsos.solver.search.step import find_first_new
from kernelsos.solver.search.subproblem import Subproblem, rank_points, refine_point

ACTIVE_DISTANCE = 1e-3  # in trust radii: a constraint this near the solution is active


@dataclass(frozen=True, kw_only=True)
class StepPlan:
    """The two candidates for the next point, each None unless it is new. Gains are in the dataset's units."""

    model_point: Floats | None
    geometry_point: Floats | None
    predicted_gain: float
    hidden_gain: float  # the expected further gain, were the gradient known
    is_interior: bool  # the trust region does not limit the model step


def plan_step(
    dataset: SearchDataset, local: LocalSearchState, noisy: bool
) -> tuple[StepPlan | None, LocalSearchState]:
    """Fit the models and solve the subproblem. The plan is None while there is no row to fit a model to."""
    rows = np.array(local.own_rows + local.context_rows)
    if (fit := fit_residuals(dataset, local.center, rows, noisy)) and noisy:
        local = replace(
            local, center_history=(*local.center_history[:-1], _select_center(dataset, local, fit))
        )
        fit = fit_residuals(dataset, local.center, rows, noisy)
    if fit is None:
        return None, local
    constraints, local = fit_constraint_models(dataset, local, noisy)
    constraints += fit_failure_models(dataset, local, np.vstack([np.zeros(dataset.dim), fit.shared.offsets]))
    center, d = dataset.u[local.center], dataset.dim
    region = TrustRegion(dataset.space, center, np.eye(d), local.radius)
    settings = replace(
        dataset.options.subproblem, max_iterations=dataset.options.least_squares.slsqp_iterations
    )
    subproblem = Subproblem(fit.objective, constraints, region, settings)
    solutions = _solve_subproblem(dataset, subproblem, fit.objective)
    values = fit.objective(np.vstack([center, solutions]) - center)
    model_point = find_first_new(dataset, region, solutions[values[1:] < values[0]])
    solution = solutions[0] if model_point is None else model_point
    gain = max(values[0] - fit.objective.evaluate_with_gradient(solution - center)[0], 0.0)
    hidden_gain, direction = _find_geometry_direction(dataset, subproblem, fit, solution, gain)
    sides = dataset.space.project_unit(solution + np.outer([1, -1], direction))
    sides = sides[np.argsort(-abs((sides - solution) @ direction).round(14), kind="stable")]
    plan = StepPlan(
        model_point=model_point,
        geometry_point=find_first_new(dataset, region, sides) if direction.any() else None,
        predicted_gain=gain,
        hidden_gain=hidden_gain,
        is_interior=bool(np.linalg.norm((solution - center)[~dataset.space.discrete]) < 0.9 * local.radius),
    )
    loo_error = float(np.median(fit.shared.compute_loo_errors()[: d + 1]))
    return plan, replace(local, relative_loo_error=min(loo_error, 10.0), fit_iteration_count=0)


def _select_center(dataset: SearchDataset, local: LocalSearchState, fit: ResidualFit) -> int:
    """Return the local search's row of least modeled value."""
    rows = np.array([local.center, *fit.rows[dataset.eligible[fit.rows] & np.isin(fit.rows, local.own_rows)]])
    return int(rows[fit.objective(dataset.u[rows] - dataset.u[local.center]).argmin()])


def _solve_subproblem(dataset: SearchDataset, subproblem: Subproblem, objective: SumOfSquares) -> Floats:
    """Return the solution, or with discrete parameters one for each of the best roundings, the best first."""
    space, region, options = dataset.space, subproblem.region, dataset.options.least_squares
    center = region.center
    half_widths: Floats = np.maximum(region.radius, space.get_step_lengths(center))

    def refine_coordinates(start: Floats, free: Bools) -> Floats:
        if not free.any():
            return start
        lower: Floats = np.where(free, (center - half_widths).clip(min=0), start) - center
        upper: Floats = np.where(free, (center + half_widths).clip(max=1), start) - center
        offset = minimize_squares(objective, start - center, lower, upper, options.max_iterations)
        u: Floats = np.where(free, center + offset, start)
        u[u < 1e-15], u[u > 1 - 1e-15] = 0, 1
        is_feasible = not space.constraints or space.satisfies_constraints(space.from_unit(u[None]))[0]
        if is_feasible and all(constraint(offset[None])[0] <= 0 for constraint in subproblem.constraints):
            return u
        wider = replace(
            region, radius=float(half_widths[free].max() + np.linalg.norm((start - center)[~free]))
        )
        return refine_point(replace(subproblem, region=wider), np.where(free, center, start), free)

    relaxed = refine_coordinates(center, ~space.categorical)
    if not space.discrete.any():
        return relaxed[None]
    rounded = space.project_unit(relaxed[None])[0]
    points = np.vstack([rounded, space.list_neighbors(rounded), space.list_neighbors(center), center])
    points = np.unique(np.where(space.discrete, points, rounded), axis=0)
    if space.discrete.all():
        return rank_points(subproblem, points)
    # Rank each rounding by the part of its residuals that the continuous coordinates cannot cancel.
    basis: Floats = orth(objective.predict_residuals(rounded - center)[1][:, ~space.discrete])
    residuals = np.array([objective.predict_residuals(u - center)[0] for u in points])
    order = np.linalg.norm(residuals - residuals @ basis @ basis.T, axis=1).argsort()
    starts = [np.where(space.discrete, center, rounded), *points[order[: options.max_roundings]]]
    return rank_points(subproblem, np.array([refine_coordinates(u, ~space.discrete) for u in starts]))


def _find_geometry_direction(
    dataset: SearchDataset, subproblem: Subproblem, fit: ResidualFit, solution: Floats, gain: float
) -> tuple[float, Floats]:
    """Return the hidden gain, and the offset from `solution` of a point that would reveal most of it.

    With C the covariance of the gradient Jᵀr and H the Gauss–Newton Hessian, the hidden gain is tr(H⁻¹C).
    """
    options, region, shared = dataset.options.least_squares, subproblem.region, fit.shared
    offset, value = solution - region.center, fit.objective.scale
    residuals, jacobian = fit.objective.predict_residuals(offset)
    covariance = shared.compute_gradient_covariance(offset, dataset.u[dataset.pending] - region.center)
    amplitude = shared.compute_amplitude(residuals)
    gradient_stds: Floats = np.sqrt(amplitude * covariance.diagonal().clip(min=0))
    free = _find_free_directions(subproblem, solution, residuals @ jacobian, gradient_stds)
    noise = options.noisy_geometry_gain * shared.noise * shared.amplitude
    change = max(gain, options.min_geometry_gain * value, noise)
    if not (free.size and change):
        return 0.0, np.zeros(dataset.dim)
    hessian: Floats = (jacobian @ free).T @ (jacobian @ free) / change
    hessian += ((options.geometry_radius * region.radius) ** -2 + 1e-13 * hessian.trace()) * np.eye(
        len(hessian)
    )
    variances, directions = eigh(free.T @ covariance @ free, hessian)
    direction: Floats = free @ directions[:, -1]
    if direction @ (0.5 - solution) < 0:
        direction = -direction
    return float(amplitude * variances.clip(min=0).sum() / change), direction


def _find_free_directions(
    subproblem: Subproblem, u: Floats, gradient: Floats, gradient_stds: Floats
) -> Floats:
    """Return an orthonormal basis of the continuous directions tangent to the active constraints at `u`.

    A face of the box counts only if the gradient points out of it by two standard deviations.
    """
    region, tolerance = subproblem.region, ACTIVE_DISTANCE * subproblem.region.radius
    is_held: Bools = ((u <= 0) & (gradient > 2 * gradient_stds)) | (
        (u >= 1) & (gradient < -2 * gradient_stds)
    )
    matrix, below, above = region.space.linearize_constraints(u)
    rows = list(zip(np.minimum(below, above), matrix, strict=True))
    for constraint in subproblem.constraints:
        value, slope = constraint.evaluate_with_gradient(u - region.center)
        rows.append((-value, slope))
    normals = [
        row / norm for slack, row in rows if (norm := np.linalg.norm(row)) and slack < tolerance * norm
    ]
    axes: Floats = np.eye(len(u))[:, ~(is_held | region.space.discrete)]
    return axes @ null_space(np.array(normals) @ axes) if normals and axes.size else axes
