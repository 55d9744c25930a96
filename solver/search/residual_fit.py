"""The points behind a local model of the residuals: its initial design, and its training rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import orth

from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.gauss_newton import ResidualModel, SumOfSquares
from kernelsos.solver.search.state import LocalSearchState
from kernelsos.solver.surrogates.residual_model import (
    SeparateKernelModel,
    SharedKernelModel,
    fit_shared_model,
)


@dataclass(frozen=True)
class ResidualFit:
    """A model around one row, with residuals divided by the root of the dataset's `scale`."""

    objective: SumOfSquares
    shared: SharedKernelModel  # it gives the uncertainty
    rows: Ints  # the nearest first


def reclassify_penalties(dataset: SearchDataset) -> SearchDataset:
    """Return `dataset` with its own rule for the penalty values that stand for a failure.

    A penalty is far above the first values, or the highest value and far above the next. The general rule
    accepts a jump anywhere in the sorted values, and convergence to an exact fit leaves one too.
    """
    history, options = dataset.history, dataset.options
    values = history.values[history.succeeded & (history.values > 0)]
    if len(distinct := np.unique(values)) < 2:
        return dataset
    reference = min(distinct[-2], np.quantile(values[: dataset.dim + 1], 0.5, method="higher"))
    is_penalty = history.values / options.least_squares.penalty_ratio > reference
    if (is_penalty == (dataset.failed & history.succeeded)).all():
        return dataset
    history = replace(history, values=np.where(is_penalty, np.nan, history.values))
    options = replace(options, dataset=replace(options.dataset, penalty_ratio=np.inf))
    return SearchDataset(dataset.problem, history, options, dataset.lower)


def get_residuals(dataset: SearchDataset, rows: Ints | int) -> Floats:
    """Return the residuals of `rows`, scaled so that their sums of squares are the dataset's values."""
    return np.asarray(dataset.history.residuals[rows] / np.sqrt(dataset.scale))


def propose_spanning_point(dataset: SearchDataset, local: LocalSearchState, length: float) -> Floats | None:
    """Return a step of `length` along an axis that the local search's rows do not span, if there is one.

    Pending rows count, and a step that has failed is replaced by the opposite one.
    """
    space, d, center = dataset.space, dataset.dim, dataset.u[local.center]
    rows = np.array([*local.own_rows, *(step.row for step in local.pending_steps)])
    offsets: Floats = dataset.u[rows[(dataset.usable | dataset.pending)[rows]]] - center
    basis: Floats = orth(offsets.T, rcond=1e-4)
    lengths: Floats = np.maximum(length, space.get_step_lengths(center))
    inward: Floats = np.diag(np.where(center <= 0.5, lengths, -lengths))
    steps: Floats = np.stack([inward, -inward], axis=1).reshape(2 * d, d)
    steps *= np.where(space.categorical, 2, 1)  # above the present category's indicator
    for u in space.project_unit(center + steps):
        step = u - center
        novelty = np.linalg.norm(step - basis @ (step @ basis))
        is_novel = novelty > dataset.options.least_squares.min_novelty * max(np.linalg.norm(step), length / 2)
        if is_novel and abs(dataset.u - u).max(axis=1).min() > 1e-9:
            return np.asarray(u)
    return None


def fit_residuals(
    dataset: SearchDataset, center: int, rows: Ints, noisy: bool, *, may_be_rounded: bool = False
) -> ResidualFit | None:
    """Fit a model around the row `center` to the nearest of `rows`. Returns None if none differs from it.

    With `may_be_rounded`, the likelihood decides whether the residuals have rounding errors.
    """
    options, d = dataset.options.least_squares, dataset.dim
    size = options.training_size[0] * d + options.training_size[1]
    if noisy:
        size = max(size, min(options.noisy_training_multiple * size, options.max_noisy_training_size))
    rows = rows[dataset.usable[rows]]
    distances: Floats = np.linalg.norm(dataset.u[rows] - dataset.u[center], axis=1)
    order = distances.argsort(kind="stable")
    rows = rows[order[distances[order] > 0][:size]]
    if not len(rows):
        return None
    center_residuals = get_residuals(dataset, center)
    differences: Floats = get_residuals(dataset, rows) - center_residuals
    norms: Floats = np.linalg.norm(differences, axis=1)
    if len(rows) > d:
        typical = max(float(np.median(norms)), float(np.linalg.norm(center_residuals)))
        is_kept = norms <= options.outlier_ratio * typical
        rows, differences = rows[is_kept], differences[is_kept]
    noise_ratios = options.noise_ratios if noisy else options.rounding_ratios if may_be_rounded else [0.0]
    shared = fit_shared_model(dataset.u[rows] - dataset.u[center], differences, options.model, noise_ratios)
    model: ResidualModel = shared
    # A compressed coordinate mixes all the residuals, so it has no structure of its own.
    is_compressed = dataset.history.residual_count > len(center_residuals)
    if (
        not (shared.noise or is_compressed)
        and differences.size * len(rows) <= options.model.max_separate_entries
    ):
        model = SeparateKernelModel(shared, options.model)
    return ResidualFit(SumOfSquares(model, center_residuals), shared, rows)
