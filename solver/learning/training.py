"""Training: select the unspecified settings on a sample, then fit on all rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.kernels import Gaussian, Kernel, Sobolev, create_kernel
from kernelsos.solver.learning.encoding import Encoder, build_feature_curves
from kernelsos.solver.learning.fitting import ShardFactory, TrainingData, create_local_shards, fit_model
from kernelsos.solver.learning.folds import RowSource, find_duplicate_groups
from kernelsos.solver.learning.losses import Loss
from kernelsos.solver.learning.model import BATCH_ROWS, Model
from kernelsos.solver.learning.newton import NewtonSolver
from kernelsos.solver.learning.nystrom import Basis
from kernelsos.solver.learning.report import Report, compute_held_out_metrics
from kernelsos.solver.learning.selection import ModelSelector
from kernelsos.solver.learning.validation import CrossValidator, ModelConfig, Trial

MAX_CENTERS = 4000
MAX_VALIDATION_CENTERS = 2400
SAMPLE_ROWS = 40_000
SAMPLE_CELLS = 10_000_000
MIN_SAMPLED_CLASS_ROWS = 300  # a rare class is oversampled to this size, and down-weighted
MAX_EXPANDED_ROWS = 200

ProgressCallback = Callable[[str, float], None]  # receives the stage and the approximate fraction completed


@dataclass(frozen=True)
class Settings:
    """Training settings. A field that is None is selected from the data."""

    kernel: str | Kernel | None = None
    sigma: float | None = None
    lam: float | None = None
    centers: int | Floats | None = None
    fit_intercept: bool = True
    preprocess: bool = True
    categorical: tuple[int, ...] = ()
    seed: int = 0
    device: str | None = None


def train_model(
    x: RowSource,
    y: Floats,
    weights: Floats,
    loss: Loss,
    settings: Settings,
    progress: ProgressCallback = lambda stage, fraction: None,
    create_shards: ShardFactory = create_local_shards,
) -> tuple[Model, Report]:
    """Return the fitted model and its report.

    Class labels in `y` are 0, 1, 2…, each occurring at least once. All `weights` are positive.
    """
    x, y, weights = _expand_integer_weights(x, y, weights)
    weights = weights / _compute_magnitude(weights)
    offset, target_scale = _compute_target_scale(y, weights, loss, settings.fit_intercept)
    y = y if loss.is_classification else (y - offset) / target_scale
    rng = np.random.default_rng(settings.seed)
    sample = _sample_rows(x, y, weights, loss, rng)
    validator = CrossValidator(
        sample, loss, settings.categorical, settings.fit_intercept, settings.device, rng
    )
    config, lam, held_out = _create_initial_config(sample, loss, settings), settings.lam, None
    if validator.folds and (
        config.has_relative_length or lam is None or (settings.centers is None and len(y) > 1000)
    ):
        trial = _select_config(validator, config, settings, len(y), progress)
        config, held_out = trial.config, trial.held_out
        lam = lam or trial.lam * (0.8 * len(sample) / len(y)) ** 0.8
    lam = lam or 0.01 / len(y)
    config = replace(config, centers=_choose_final_centers(config, settings, len(y), len(sample), loss))
    encoder, kernel, centers = validator.build_components(config)
    basis = Basis(kernel, centers, settings.fit_intercept)
    newton = NewtonSolver(
        loss, basis, settings.device, lambda: progress("fitting", 1 - 0.4 * 0.9**newton.steps)
    )
    data = TrainingData(_encode_rows(x, len(y), encoder, centers.shape[1]), y, weights)
    groups = find_duplicate_groups(x, y, loss, settings.categorical) if held_out is None else None
    result = fit_model(newton, data, lam, rng, groups, create_shards)
    coef = np.zeros((1 + len(centers), loss.outputs))
    coef[np.r_[0, 1 + basis.center_indices]] = basis.compute_coefficients(newton.beta) * (
        target_scale if loss.is_convex else target_scale**0.5
    )
    coef[0] += offset
    report = Report(result.converged, newton.steps, newton.decrement, result.effective_dimension, lam)
    if held_out := held_out or result.held_out:
        report = replace(report, **compute_held_out_metrics(held_out, loss, target_scale))  # type: ignore[arg-type]
    return Model(loss, encoder, kernel, centers, coef, settings.device), report


def _select_config(
    validator: CrossValidator, config: ModelConfig, settings: Settings, rows: int, progress: ProgressCallback
) -> Trial:
    fractions = (0.6 * (1 - 0.9**trials) for trials in count())
    selection = ModelSelector(
        validator,
        settings.lam,
        settings.kernel is None,
        lambda: progress("choosing settings", next(fractions)),
    )
    trial = selection.evaluate_config(config)
    if config.has_relative_length:
        trial = selection.choose_geometry(trial)
    if settings.centers is None:
        limit = min(
            _get_max_centers(rows, validator.loss), MAX_VALIDATION_CENTERS, int(0.8 * len(validator.data))
        )
        trial = selection.add_centers(trial, limit)
    return trial


def _create_initial_config(sample: TrainingData, loss: Loss, settings: Settings) -> ModelConfig:
    kernel = settings.kernel or (Sobolev(length=2.0) if settings.sigma is None else Gaussian())
    if isinstance(kernel, str):
        kernel = create_kernel({"name": kernel})
    if settings.sigma is not None:
        kernel = replace(kernel, length=settings.sigma)
    has_relative_length = settings.sigma is None and not isinstance(settings.kernel, Kernel)
    x = sample.x.astype(np.float64, copy=False)
    curves = (
        build_feature_curves(x, sample.weights, settings.categorical, ranks=False)
        if settings.preprocess
        else None
    )
    centers = (
        (400 if len(sample) < 8000 or loss.outputs > 5 else 600)
        if settings.centers is None
        else settings.centers
    )
    return ModelConfig(curves, kernel, has_relative_length, centers)


def _choose_final_centers(
    config: ModelConfig, settings: Settings, rows: int, sample_size: int, loss: Loss
) -> int | Floats:
    if settings.centers is not None:
        return settings.centers
    assert isinstance(config.centers, int)
    return int(
        np.clip(config.centers * (1.6 * rows / sample_size) ** 0.5, 1000, _get_max_centers(rows, loss))
    )


def _get_max_centers(rows: int, loss: Loss) -> int:
    return int(np.clip(4e9 / (rows * (4 + loss.outputs)), 1000, MAX_CENTERS))


def _sample_rows(
    x: RowSource, y: Floats, weights: Floats, loss: Loss, rng: np.random.Generator
) -> TrainingData:
    limit = min(SAMPLE_ROWS * 25 / (24 + loss.outputs), max(5000, SAMPLE_CELLS / x[:1].size))
    if len(y) <= limit:
        return TrainingData(x[:], y, weights)
    groups = y.astype(np.intp) if loss.is_classification else np.zeros(len(y), np.intp)
    counts = np.bincount(groups)
    probability = np.clip(min(MIN_SAMPLED_CLASS_ROWS, limit / len(counts)) / counts, limit / len(y), 1)[
        groups
    ]
    rows = np.flatnonzero(rng.random(len(y)) < probability)
    return TrainingData(x[rows], y[rows], weights[rows] / probability[rows])


def _expand_integer_weights(x: RowSource, y: Floats, weights: Floats) -> tuple[RowSource, Floats, Floats]:
    """Repeat the rows of a tiny table by their weights and sort them, so that neither affects the folds."""
    if len(y) > MAX_EXPANDED_ROWS or weights.sum() > MAX_EXPANDED_ROWS or (weights % 1).any():
        return x, y, weights
    table = np.repeat(np.column_stack([x[:], y]), weights.astype(np.intp), axis=0)
    table = table[np.lexsort(table.T)]
    return table[:, :-1], table[:, -1], np.ones(len(table))


def _compute_target_scale(y: Floats, weights: Floats, loss: Loss, intercept: bool) -> tuple[float, float]:
    if loss.is_classification:
        return 0.0, 1.0
    size = _compute_magnitude(y)
    offset = float(np.average(y / size, weights=weights)) if intercept and loss.is_convex else 0.0
    return offset * size, float(np.average((y / size - offset) ** 2, weights=weights)) ** 0.5 * size or 1.0


def _compute_magnitude(values: Floats) -> float:
    """Return a power of two near max |`values`|. Dividing by it is exact and prevents overflow."""
    return math.ldexp(0.5, math.frexp(np.abs(values).max())[1])


def _encode_rows(x: RowSource, rows: int, encoder: Encoder | None, width: int) -> Floats:
    if encoder is None:
        return x[:]
    encoded: Floats = np.empty((rows, width), np.float32 if rows * width > 2e7 else np.float64)
    for start in range(0, rows, BATCH_ROWS):
        encoded[start : start + BATCH_ROWS] = encoder(x[start : start + BATCH_ROWS])
    return encoded
