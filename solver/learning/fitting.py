"""A fit with fixed settings.

The regularization path runs without a few held-out rows, which are scored at its end and included in the last
Newton steps, so the held-out loss costs little. On a large table the path starts on a subsample.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from kernelsos.solver.arrays import Bools, Floats, Ints
from kernelsos.solver.learning.folds import assign_folds, assign_group_folds
from kernelsos.solver.learning.losses import Loss
from kernelsos.solver.learning.newton import MU_DECREASE_FACTOR, NewtonSolver
from kernelsos.solver.learning.rows import LocalShards, Shards, TrainingRows

MAX_HELD_OUT_ROWS = 2000
SAMPLE_ROWS_PER_CENTER = 15

ShardFactory = Callable[[TrainingRows], AbstractContextManager[Shards]]


def create_local_shards(rows: TrainingRows) -> AbstractContextManager[Shards]:
    return nullcontext(LocalShards(rows))


@dataclass(frozen=True)
class TrainingData:
    x: Floats  # float32 for a large table
    y: Floats
    weights: Floats

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Ints | Bools) -> TrainingData:
        return TrainingData(self.x[rows], self.y[rows], self.weights[rows])


@dataclass(frozen=True)
class HeldOutScores:
    """Scores of rows that were excluded from the fit."""

    scores: Floats
    y: Floats
    weights: Floats

    def compute_losses(self, loss: Loss) -> Floats:
        """Return each row's contribution to the weighted mean loss."""
        parts: Floats = (
            loss.compute_value_and_gradient(self.scores, self.y)[0] * self.weights / self.weights.sum()
        )
        return parts


@dataclass(frozen=True)
class FitResult:
    converged: bool
    effective_dimension: float
    held_out: HeldOutScores | None


def attach_data(
    newton: NewtonSolver, data: TrainingData, held_out: Bools, lam: float, shards: Shards | None = None
) -> None:
    shards = shards or LocalShards(TrainingRows(data.x, data.y, data.weights, held_out))
    shards.map_shards(TrainingRows.scale_weights, 1 / data.weights[~held_out].sum(), False)
    newton.attach_data(shards, len(data), data.x[:: max(1, len(data) // 32)], lam)


def fit_model(
    newton: NewtonSolver,
    data: TrainingData,
    lam: float,
    rng: np.random.Generator,
    groups: Ints | None,
    create_shards: ShardFactory,
) -> FitResult:
    """Fit `data` at `lam`. Given each row's duplicate group in `groups`, also score held-out groups."""
    loss, size = newton.loss, newton.basis.size
    fold_count = max(8, len(data) // MAX_HELD_OUT_ROWS)
    is_held_out: Bools = np.zeros(len(data), bool)
    if groups is not None:
        is_held_out = assign_group_folds(groups, data.y, loss, fold_count, rng) == 0
    subsampling_factor = len(data) // max(SAMPLE_ROWS_PER_CENTER * size, 20_000)
    if subsampling_factor > 2:
        sample = data[(assign_folds(data.y, loss, subsampling_factor, rng) <= 0) & ~is_held_out]
        attach_data(newton, sample, np.zeros(len(sample), bool), lam)
        newton.follow_path(lam * subsampling_factor)
    with create_shards(TrainingRows(data.x, data.y, data.weights, is_held_out)) as shards:
        attach_data(newton, data, is_held_out, lam, shards)
        held_out = _follow_held_out_path(newton, data[is_held_out], lam) if is_held_out.any() else None
        shards.map_shards(TrainingRows.scale_weights, 1 / data.weights.sum(), True)
        # A small convex problem is cheap to solve to a tighter tolerance.
        tolerance_factor = np.clip(len(data) * size * loss.outputs / 1e7, 1e-3, 1) if loss.is_convex else 1
        converged = newton.minimize_objective(lam, loss.tolerance * float(tolerance_factor))
        return FitResult(converged, newton.estimate_effective_dimension(), held_out)


def _follow_held_out_path(newton: NewtonSolver, rows: TrainingData, lam: float) -> HeldOutScores:
    """Follow the path to `lam` and score `rows`.

    Restore `newton` to the last μ before overfitting, from which the held-out rows are fitted in few steps.
    """
    min_risk, mu, start = np.inf, np.inf, (newton.beta, newton.mu)
    while mu > lam:
        mu = lam if newton.mu < lam * MU_DECREASE_FACTOR * 1.01 else newton.mu / MU_DECREASE_FACTOR
        newton.follow_path(mu)
        if mu == lam and not newton.loss.is_classification:
            newton.minimize_objective(lam, 1e-3)
        held_out = HeldOutScores(
            np.concatenate(newton.shards.map_shards(TrainingRows.get_held_out_scores)), rows.y, rows.weights
        )
        risk = held_out.compute_losses(newton.loss).sum()
        min_risk = min(min_risk, risk)
        if risk <= 1.2 * min_risk:
            start = newton.beta, newton.mu
    if start[1] != newton.mu:
        newton.restore_state(*start)
    return held_out
