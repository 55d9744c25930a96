"""Fitting the hyperparameters of `LocalGP`, by damped Newton steps on its restricted likelihood (REML).

The Hessian is the average-information matrix, so a step costs a few matrix products. The metric is multiplied
by exp(S/2) for a symmetric S of trace 0, under which the inner product ⟨v, v′⟩ changes by vᵀSv′.
"""

from functools import cache

import numpy as np

from kernelsos.solver.arrays import Bools, Floats, Ints
from kernelsos.solver.surrogates.local_gp import Hyperparameters, LocalGP, TrainingData
from kernelsos.solver.surrogates.options import KernelParameters, LocalGPOptions

POWER, OFFSET, NUGGET = map(KernelParameters._fields.index, ("warp_power", "log_warp_offset", "log_nugget"))
SCALAR_COUNT = len(KernelParameters._fields)


def fit_surrogate(
    data: TrainingData, hyperparameters: Hyperparameters, iteration_count: int, options: LocalGPOptions
) -> LocalGP:
    """Return the model of `data` after `iteration_count` Newton steps from `hyperparameters`."""
    model = LocalGP(hyperparameters, data, options)
    for _ in range(iteration_count if len(data.values) > 2 and data.heights.any() else 0):
        model = LocalGP(_take_newton_step(model), data, options)
    return model


def differentiate_likelihood(model: LocalGP) -> tuple[Floats, Floats]:
    """Return the gradient of the negative restricted log likelihood, and R such that RᵀR is its Hessian.

    The variables are `KernelParameters`, followed by the free entries of S in orthonormal coordinates.
    """
    posterior, residuals = model.posterior, model.posterior.whitened_residuals
    scalar_products, scalar_traces = _differentiate_in_scalars(model)
    metric_products, metric_traces = _differentiate_in_metric(model)
    products: Floats = np.concatenate([scalar_products, metric_products], axis=1)
    traces: Floats = np.concatenate([scalar_traces, metric_traces])
    root: Floats = posterior.projector @ products
    root -= np.outer(residuals, residuals @ root / (residuals @ residuals + 1e-300))
    root /= np.sqrt(2 * model.variance)
    gradient: Floats = (traces - posterior.weights @ products / model.variance) / 2
    if degrees := model.data.replicate_degrees:
        gradient[NUGGET] += (degrees - model.whitened_scatter / model.variance) / 2
        # Replicates fix the noise variance, so the signal variance is no longer profiled out.
        scale_row: Floats = (
            residuals @ (posterior.projector @ products) / (np.linalg.norm(residuals) + 1e-300)
        )
        scale_row[NUGGET] -= np.linalg.norm(residuals)
        root = np.vstack(
            [root, scale_row * np.sqrt(degrees / (degrees + len(residuals)) / (2 * model.variance))]
        )
    return gradient, root


@cache
def _index_free_entries(d: int, max_full_dim: int) -> tuple[Ints, Ints, Floats]:
    """Return the rows and columns of the free entries of S, and weights that make them orthonormal."""
    i, j = np.triu_indices(d) if d <= max_full_dim else np.diag_indices(d)
    return i, j, np.where(i == j, 1, np.sqrt(2))


def _take_newton_step(model: LocalGP) -> Hyperparameters:
    options, metric = model.options, model.hyperparameters.metric
    d, scalars = len(metric), np.array(model.hyperparameters.kernel)
    prior_std, max_steps = np.array(options.prior_std), np.array(options.max_steps)
    i, j, weights = _index_free_entries(d, options.max_full_metric_dim)

    gradient, root = differentiate_likelihood(model)
    gradient[:SCALAR_COUNT] += (scalars - np.array(KernelParameters())) / prior_std**2
    gradient[SCALAR_COUNT:] += _differentiate_metric_prior(metric, options)[i, j] * weights
    diagonal = SCALAR_COUNT + np.flatnonzero(i == j)  # S has trace 0
    gradient[diagonal] -= gradient[diagonal].mean()
    root[:, diagonal] -= root[:, diagonal].mean(axis=1, keepdims=True)

    slopes, (lower, upper) = gradient[:SCALAR_COUNT], _get_scalar_limits(model)
    is_fixed: Bools = ((scalars <= lower) & (slopes > 0)) | ((scalars >= upper) & (slopes < 0))
    is_fixed[[POWER, OFFSET]] |= not model.data.warped
    is_fixed[NUGGET] |= model.data.noise_weights is None
    damping: Floats = np.maximum(options.min_damping / max_steps**2, abs(slopes) / max_steps)
    inverse_damping: Floats = np.full(len(gradient), 1 / (options.metric_damping * d * (d + 4)))
    inverse_damping[:SCALAR_COUNT] = ~is_fixed / (1 / prior_std**2 + damping)
    step = _solve_damped_system(root, gradient, inverse_damping)

    change = np.zeros((d, d))
    change[i, j] = change[j, i] = step[SCALAR_COUNT:] / weights
    rates, axes = np.linalg.eigh(change)
    scalar_step: Floats = step[:SCALAR_COUNT]
    fraction = 1 / max(1, abs(rates).max() / options.max_metric_step, abs(scalar_step / max_steps).max())
    stretches: Floats = np.exp(fraction * rates / 2)
    axes, lengths, _ = np.linalg.svd(metric @ (axes * stretches))
    lengths = np.maximum(lengths, lengths[0] * options.min_axis_ratio)
    geometric_mean = np.exp(np.log(lengths).mean())
    updated: Floats = (scalars + fraction * scalar_step).clip(lower, upper)
    return Hyperparameters(axes * (lengths / geometric_mean), KernelParameters(*updated.tolist()))


def _get_scalar_limits(model: LocalGP) -> tuple[Floats, Floats]:
    """Return the limits of `KernelParameters`, with the nugget's narrowed to `noise_std_range`."""
    lower, upper = np.array(model.options.lower_limits, float), np.array(model.options.upper_limits, float)
    noise_range: Floats = np.array(model.data.noise_std_range) / model.target_scale
    log_nuggets: Floats = 2 * np.log(noise_range.clip(1e-150, 1e150)) - np.log(model.variance)
    lower[NUGGET], upper[NUGGET] = log_nuggets.clip(lower[NUGGET], upper[NUGGET])
    return lower, upper


def _differentiate_metric_prior(metric: Floats, options: LocalGPOptions) -> Floats:
    """Return the prior's gradient in S.

    The prior is strong, so sampling noise leaves the metric isotropic. Its gradient is bounded, so strong
    anisotropy is possible where the data demand it.
    """
    rows: Floats = metric / np.linalg.norm(metric, axis=1, keepdims=True)
    column_norms: Floats = np.linalg.norm(metric, axis=0)
    anisotropy: Floats = np.diag(2 * np.log(column_norms))
    penalty: Floats = options.alignment_penalty * rows.T @ rows + options.anisotropy_penalty * anisotropy
    eigenvalues, axes = np.linalg.eigh(penalty)
    limit, median = options.max_penalty_gradient, float(np.median(eigenvalues))
    saturated: Floats = len(metric) * limit * np.tanh((eigenvalues - median) / limit)
    return np.asarray((axes * saturated) @ axes.T)


def _solve_damped_system(root: Floats, gradient: Floats, inverse_damping: Floats) -> Floats:
    """Return −(rootᵀ·root + Diag(1/inverse_damping))⁻¹·gradient, by Woodbury's identity if `root` is wide."""
    scale = np.sqrt(inverse_damping)
    root, gradient = root * scale, gradient * scale
    is_wide = root.shape[1] > len(root)
    system = root @ root.T if is_wide else root.T @ root
    np.fill_diagonal(system, system.diagonal() * (1 + 1e-12) + 1)
    solution: Floats = np.linalg.solve(system, root @ gradient if is_wide else gradient)
    return scale * (solution @ root - gradient) if is_wide else -scale * solution


def _differentiate_in_scalars(model: LocalGP) -> tuple[Floats, Floats]:
    """With K′ the kernel matrix's derivative in each scalar, return K′·weights and tr(precision·K′).

    The warp's two parameters change the targets instead, and their traces come from its Jacobian.
    """
    weights, precision, terms = model.posterior.weights, model.posterior.precision, model.terms
    heights, logs, power = model.data.heights, model.log_heights, model.warp_power
    derivatives = (
        model.linear_weight * terms.inner_products,
        terms.remainder,
        -2 * terms.remainder_slopes * terms.squared_distances,
    )
    powers: Floats = np.exp(power * logs)
    fractions: Floats = heights / (heights + np.exp(model.hyperparameters.kernel.log_warp_offset))
    products: list[Floats] = [derivative @ weights for derivative in derivatives]
    products += [
        -2 * (logs * powers - model.targets) / power,
        2 * powers * fractions,
        model.nuggets * weights,
    ]
    traces = [float(np.vdot(precision, derivative)) for derivative in derivatives]
    traces += [-2 * logs.sum(), 2 * ((power - 1) * fractions.sum() + len(heights) - 1)]
    traces.append(precision.diagonal() @ model.nuggets)
    return np.column_stack(products), np.array(traces)


def _differentiate_in_metric(model: LocalGP) -> tuple[Floats, Floats]:
    """Return the same for each entry of S.

    There K′_ab = cross_ab·v_aᵀSv_b + own_ab·v_aᵀSv_a + own_ba·v_bᵀSv_b.
    """
    v, terms, options, norms = model.v, model.terms, model.options, model.squared_norms
    weights, precision = model.posterior.weights, model.posterior.precision
    i, j, scale = _index_free_entries(v.shape[1], options.max_full_metric_dim)
    cross: Floats = model.linear_weight + 2 * (terms.inner_products - terms.remainder_slopes)
    growth: Floats = model.growth / (options.core_squared_radius + norms)
    own: Floats = (
        terms.remainder_slopes + growth[:, None] * terms.remainder + options.isotropic_weight * norms
    )
    own_traces: Floats = (precision * own).sum(axis=1)
    traces: Floats = v.T @ (precision * cross) @ v + 2 * (v.T * own_traces) @ v
    weighted: Floats = cross @ (weights[:, None] * v) + (own @ weights)[:, None] * v
    left, right = v[:, i], v[:, j]
    products: Floats = (left * weighted[:, j] + right * weighted[:, i]) / 2 + (own.T * weights) @ (
        left * right
    )
    return products * scale, traces[i, j] * scale
