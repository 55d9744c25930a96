"""Convergence diagnostics and held-out metrics of a fit."""

from dataclasses import dataclass

import numpy as np

from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.learning.fitting import HeldOutScores
from kernelsos.solver.learning.losses import Loss

CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Report:
    converged: bool
    newton_steps: int
    newton_decrement: float  # at the last step
    effective_dimension: float
    lam: float
    held_out_rows: int = 0
    held_out_loss: float | None = None  # log loss, or mean squared error
    held_out_error: float | None = None  # misclassification rate, or root mean squared error
    calibration: Floats | None = None  # per bin: mean probability, observed frequency, row count
    confusion: Ints | None = None  # [true class, predicted class]


def compute_held_out_metrics(held_out: HeldOutScores, loss: Loss, target_scale: float) -> dict[str, object]:
    """Return the held-out fields of a `Report`. The targets were divided by `target_scale`."""
    risk = float(held_out.compute_losses(loss).sum())
    fields: dict[str, object] = {"held_out_rows": len(held_out.y)}
    if not loss.is_classification:
        return fields | {
            "held_out_loss": 2 * risk * target_scale * target_scale,
            "held_out_error": (2 * risk) ** 0.5 * target_scale,
        }
    probabilities, true_labels = loss.predict(held_out.scores), held_out.y.astype(np.intp)
    labels, classes = probabilities.argmax(axis=1), probabilities.shape[1]
    return fields | {
        "held_out_loss": risk,
        "held_out_error": float(np.average(labels != true_labels, weights=held_out.weights)),
        "calibration": compute_calibration(probabilities, true_labels, held_out.weights),
        "confusion": np.bincount(true_labels * classes + labels, minlength=classes**2).reshape(
            classes, classes
        ),
    }


def compute_calibration(probabilities: Floats, true_labels: Ints, weights: Floats) -> Floats:
    """Return (mean probability, observed frequency, row count) for each non-empty bin.

    With two classes the probability is that of the second; with more, that of each row's predicted class.
    """
    class_indices = np.ones_like(true_labels) if probabilities.shape[1] == 2 else probabilities.argmax(axis=1)
    predicted = probabilities[np.arange(len(true_labels)), class_indices]
    bins = np.minimum(predicted * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.intp)
    rows, total = np.bincount(bins), np.bincount(bins, weights)
    sums = np.column_stack(
        [np.bincount(bins, weights * predicted), np.bincount(bins, weights * (true_labels == class_indices))]
    )
    return np.column_stack([sums[rows > 0] / total[rows > 0, None], rows[rows > 0]])
