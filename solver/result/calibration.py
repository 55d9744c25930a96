"""Standard errors and correlations of a calibration's parameters.

They are those of linearized regression, s²(JᵀJ)⁻¹. The Jacobian J comes from the local model of the
residuals, so it costs no evaluation. A direction in which J is no larger than the model's own error counts as
flat.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh, null_space

from kernelsos.solver.arrays import Bools, Floats
from kernelsos.solver.problem import History, Problem, Space
from kernelsos.solver.problem.incumbent import clip_estimate, compute_gap
from kernelsos.solver.result.diagnostics import list_active_bounds
from kernelsos.solver.result.types import Calibration, Result
from kernelsos.solver.search import Incumbent
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.residual_fit import ResidualFit, fit_residuals, reclassify_penalties
from kernelsos.solver.thinning import select_separated

MIN_LEVELS = 10  # a stepped parameter with fewer values is held fixed, as a category is
MIN_SPACING, MAX_ROWS = 1e-6, 400  # of the model's rows, in the unit cube
MIN_SIGNIFICANCE = 4.0  # ‖Jv‖² over its expected squared error, below which the direction v is flat
MIN_PARTICIPATION = 0.02  # of a parameter in a flat direction of unit length, from which it is unidentifiable
MAX_STD_ERROR = 1.0  # in the unit cube: with a larger one, the data say less than the range does
# The squared error in a flat direction, over the squares of its own columns of J, and of the mean column.
MAX_FLAT_ERRORS = (1e-4, 1e-6)
ROUGH_SIGNIFICANCE = 50.0  # below it in any direction that is not flat, the standard errors get a note
ROUGH_NOTE = "The standard errors are rough. More evaluations near the best point would help."
NO_JACOBIAN_NOTE = "Standard errors need more evaluations near the best point."


def refine_noisy_incumbent(problem: Problem, history: History, result: Result, best: Incumbent) -> Result:
    """Select the best point again with the residual model, which averages noise better than the scalar one.

    The value is then the expected sum of squares, which includes the noise's variance.
    """
    dataset = reclassify_penalties(SearchDataset(problem, history))
    if not (best.interval and (fit := fit_residuals(dataset, best.row, dataset.usable_rows, noisy=True))):
        return result
    is_eligible = dataset.eligible[fit.rows]
    rows = np.append(best.row, fit.rows[is_eligible])
    changes = fit.objective(dataset.u[rows] - dataset.u[best.row])
    expected = fit.objective.scale + changes.min() + fit.shared.noise * fit.shared.amplitude
    row, value, margin = (
        int(rows[changes.argmin()]),
        float(expected * dataset.scale),
        np.ptp(best.interval) / 2,
    )
    interval = (float(max(value - margin, 0)), float(value + margin))
    bound = result.bound.value if result.bound else None
    return replace(
        result,
        best=replace(best, row=row, value=value, observed=float(history.values[row]), interval=interval),
        estimate=clip_estimate(result.estimate or 0, value, bound),
        gap=None if bound is None else compute_gap(value, bound),
        alternatives=list(dict.fromkeys([row, *result.alternatives[1:]])),
        on_bounds=list_active_bounds(problem.space, history.x[row]),
    )


def add_calibration(problem: Problem, history: History, result: Result, best: Incumbent) -> Result:
    """Return `result` with its `calibration`, or with a note if the Jacobian is not yet known."""
    dataset = reclassify_penalties(SearchDataset(problem, history))
    distances: Floats = np.linalg.norm(dataset.u[dataset.usable_rows] - dataset.u[best.row], axis=1)
    rows = dataset.usable_rows[distances.argsort(kind="stable")]
    rows = rows if best.noisy else select_separated(dataset.u, rows, MIN_SPACING, MAX_ROWS)
    fit = fit_residuals(dataset, best.row, rows, best.noisy, may_be_rounded=True)
    basis = _find_fitted_directions(problem.space, history.x[best.row])
    is_weighted = all(o.std_error is not None for o in problem.outputs if o.measured is not None)
    # In the dataset's units. Without declared errors it is the reduced chi-square, once the rank is known.
    degrees = history.residual_count - basis.shape[1]
    variance = (1 if is_weighted else max(best.value, 0) / max(degrees, 1)) / dataset.scale
    if not (fit and len(fit.rows) >= basis.shape[1] and (estimate := _invert_hessian(fit, basis, variance))):
        return replace(result, notes=[*result.notes, NO_JACOBIAN_NOTE])
    inverse, flat, is_rough = estimate
    result = replace(result, notes=[*result.notes, ROUGH_NOTE]) if is_rough else result
    if not is_weighted:
        degrees += flat.shape[1]
        variance = max(best.value, 0) / degrees / dataset.scale if degrees > 0 else np.nan
    return replace(
        result, calibration=_describe_parameters(problem.space, history.x[best.row], inverse, flat, variance)
    )


def _find_fitted_directions(space: Space, x: Floats) -> Floats:
    """Return orthonormal columns that span the active numeric coordinates, within the linear equalities."""
    is_fitted = np.array([p.levels >= MIN_LEVELS and not p.categorical for p in space.parameters])
    is_fitted &= space.get_active_mask(x[None])[0]
    axes: Floats = np.eye(space.dim)[:, is_fitted[space.parameter_indices]]
    _, low, high = space.linear
    normals: Floats = space.linearize_constraints(space.to_unit(x[None])[0])[0][low == high] @ axes
    return axes @ null_space(normals) if normals.size else axes


def _invert_hessian(fit: ResidualFit, basis: Floats, variance: float) -> tuple[Floats, Floats, bool] | None:
    """Return a generalized inverse of JᵀJ on `basis`, a basis of the flat directions, and whether J is rough.

    Returns None if a direction looks flat only because the model is inaccurate there.
    """
    d, size = basis.shape
    if not size:
        return np.zeros((d, d)), basis, False
    jacobian: Floats = fit.objective.predict_residuals(np.zeros(d))[1] @ basis
    hessian: Floats = jacobian.T @ jacobian
    mean_curvature = float(hessian.diagonal().mean())
    covariance = fit.shared.compute_gradient_covariance(np.zeros(d), np.empty((0, d)))
    variances, vectors = np.linalg.eigh(basis.T @ covariance @ basis)
    errors: Floats = fit.shared.amplitude * variances.clip(min=1e-13) + 1e-15 * mean_curvature + 1e-200
    whitening: Floats = vectors / np.sqrt(errors)
    significances, rotation = eigh(whitening.T @ hessian @ whitening)
    directions: Floats = whitening @ rotation  # each has an expected squared error of 1
    is_flat: Bools = significances < MIN_SIGNIFICANCE
    limits: Floats = np.maximum(MAX_FLAT_ERRORS[0] * hessian.diagonal(), MAX_FLAT_ERRORS[1] * mean_curvature)
    if mean_curvature and (limits.clip(min=variance) @ directions[:, is_flat] ** 2 < 1).any():
        return None
    roots: Floats = basis @ directions[:, ~is_flat] / np.sqrt(significances[~is_flat])
    is_rough = bool((significances[~is_flat] < ROUGH_SIGNIFICANCE).any())
    return roots @ roots.T, np.linalg.qr(basis @ directions[:, is_flat])[0], is_rough


def _describe_parameters(
    space: Space, x: Floats, inverse: Floats, flat: Floats, variance: float
) -> Calibration:
    """Convert the covariance `variance`·`inverse` from the unit cube to the parameters' names and units."""
    roots: Floats = np.sqrt(inverse.diagonal())
    errors: Floats = roots * np.sqrt(variance)
    is_flat: Bools = np.linalg.norm(flat, axis=1) > MIN_PARTICIPATION
    is_unidentifiable: Bools = is_flat | (errors > MAX_STD_ERROR)
    determined = np.flatnonzero(~is_flat & (roots > 0) & np.isfinite(errors)).tolist()
    names = [p.name for p in space.parameters]
    axis_names = [names[index] for index in space.parameter_indices]
    std_errors: dict[str, float | None] = dict.fromkeys(names)
    correlations: dict[str, dict[str, float | None]] = {name: dict.fromkeys(names) for name in names}
    for axis in determined:
        p, value = space.parameters[index := space.parameter_indices[axis]], x[index]
        half_derivative = value * (np.log(p.high) - np.log(p.low)) / 2 if p.log else p.high / 2 - p.low / 2
        std_errors[p.name] = float(2 * errors[axis] * half_derivative)
        row: Floats = (inverse[axis, determined] / roots[axis] / roots[determined]).clip(-1, 1)
        correlations[p.name] |= dict(zip([axis_names[k] for k in determined], row.tolist(), strict=True))
        correlations[p.name][p.name] = 1.0
    return Calibration(
        std_errors, correlations, [axis_names[axis] for axis in np.flatnonzero(is_unidentifiable)]
    )
