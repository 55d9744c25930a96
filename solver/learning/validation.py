"""Cross-validation of one model configuration. A single regularization path covers every λ."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import pdist

from kernelsos.solver.arrays import Bools, Floats, Ints
from kernelsos.solver.kernels import Kernel, Radial, compute_squared_distances
from kernelsos.solver.learning.additive import create_bins, fit_additive_model
from kernelsos.solver.learning.encoding import Curve, Encoder
from kernelsos.solver.learning.fitting import HeldOutScores, TrainingData, attach_data
from kernelsos.solver.learning.folds import assign_group_folds, find_duplicate_groups
from kernelsos.solver.learning.losses import Logistic, Loss, Squared
from kernelsos.solver.learning.model import Model
from kernelsos.solver.learning.newton import NewtonSolver
from kernelsos.solver.learning.nystrom import Basis
from kernelsos.solver.learning.rows import TrainingRows

FOLD_COUNT = 5
MIN_HELD_OUT_ROWS = 1500
MIN_LAM = 1e-11
ALL_ROWS = -1


@dataclass(frozen=True)
class ModelConfig:
    """All settings of a model except λ."""

    curves: list[Curve] | None  # None uses the columns unchanged
    kernel: Kernel
    has_relative_length: bool  # the kernel length is in median distances between rows
    centers: int | Floats
    additive: bool = False
    metrics: list[Floats] | None = None  # one per fold, then one for all rows
    center_weights: Floats | None = None  # for sampling centers; defaults to the row weights


@dataclass(frozen=True)
class Trial:
    config: ModelConfig
    lam: float
    models: list[Model]  # one for each fold
    held_out: HeldOutScores
    losses: Floats  # contribution of each held-out duplicate group to the mean loss


class CrossValidator:
    def __init__(
        self,
        data: TrainingData,
        loss: Loss,
        categorical: Collection[int],
        intercept: bool,
        device: str | None,
        rng: np.random.Generator,
    ) -> None:
        self.data, self.loss, self.categorical = data, loss, categorical
        self.intercept, self.device = intercept, device
        self._groups = find_duplicate_groups(data.x, data.y, loss, categorical)
        self._group_count = int(self._groups.max()) + 1
        fold_indices = assign_group_folds(self._groups, data.y, loss, FOLD_COUNT, rng)
        fold_count = min(FOLD_COUNT, -(-MIN_HELD_OUT_ROWS * FOLD_COUNT // self._group_count))
        self.folds = [fold_indices == fold for fold in range(fold_count) if (fold_indices == fold).any()]
        self._sampling_keys = rng.exponential(size=len(data))
        self._effects: dict[bytes, list[list[Curve]]] = {}

    def build_components(
        self, config: ModelConfig, fold: int = ALL_ROWS
    ) -> tuple[Encoder | None, Kernel, Floats]:
        """Return the encoder, kernel and encoded centers, learned without the targets held out in `fold`."""
        rows = np.ones(len(self.data), bool) if fold == ALL_ROWS else ~self.folds[fold]
        encoder = self._build_encoder(config, rows, config.metrics[fold] if config.metrics else None)
        encode = encoder or np.asarray
        if isinstance(config.centers, int):
            centers = encode(
                self.data.x[self._order_rows_randomly(config.center_weights, rows)[: config.centers]]
            )
        else:
            centers = encode(config.centers)
        kernel = config.kernel
        if config.has_relative_length:
            distances = pdist(encode(self.data.x[self._order_rows_randomly(None, rows)[:300]]))
            median_distance = np.median(distances[distances > 0]) if distances.any() else 1.0
            kernel = replace(kernel, length=float(np.asarray(kernel.length) * median_distance))
        return encoder, kernel, centers

    def evaluate_config(self, config: ModelConfig, lam: float | None) -> Trial:
        """Follow all folds' paths until the held-out loss stops decreasing, or evaluate only `lam`."""
        count, paths = self._group_count, []
        for fold, is_held_out in enumerate(self.folds):
            encoder, kernel, centers = self.build_components(config, fold)
            newton = NewtonSolver(
                self.loss, Basis(kernel, centers, self.intercept), self.device, low_precision=True
            )
            encoded = replace(self.data, x=encoder(self.data.x)) if encoder else self.data
            attach_data(newton, encoded, is_held_out, lam or 0.01 / count)
            paths.append((encoder, newton))
        indices = np.concatenate([np.flatnonzero(is_held_out) for is_held_out in self.folds])
        rows, groups = self.data[indices], np.unique(self._groups[indices], return_inverse=True)[1]
        scale = paths[0][1].basis.scale
        best, stall_count = None, 0
        for mu in [lam] if lam else scale * 10 ** np.arange(np.log10(3 / count), np.log10(MIN_LAM), -0.5):
            for _, newton in paths:
                newton.follow_path(mu)
            scores = np.vstack(
                [newton.shards.map_shards(TrainingRows.get_held_out_scores)[0] for _, newton in paths]
            )
            held_out = HeldOutScores(scores, rows.y, rows.weights)
            losses: Floats = np.bincount(groups, held_out.compute_losses(self.loss)).astype(np.float64)
            risk, min_risk = losses.sum(), np.inf if best is None else best.losses.sum()
            stall_count = (
                0
                if risk < min(0.998 * min_risk, min_risk - 1e-4 * self.loss.is_classification)
                else stall_count + 1
            )
            if best is None or risk < min_risk:
                best = Trial(
                    config,
                    float(mu),
                    [newton.build_model(encoder) for encoder, newton in paths],
                    held_out,
                    losses,
                )
            if risk > 1.1 * min_risk or (
                stall_count and mu < 0.05 * scale / count and (stall_count > 1 or risk > 1.005 * min_risk)
            ):
                break
        assert best is not None
        return best

    def compute_gradient_outer_products(self, trial: Trial) -> list[Floats]:
        """Return, for each fold, the summed outer product of the model's gradient in the features."""
        outer_products = []
        for fold, (model, is_held_out) in enumerate(zip(trial.models, self.folds, strict=True)):
            assert model.encoder
            assert isinstance(model.kernel, Radial)
            rows = self.data[self._order_rows_randomly(None, ~is_held_out)[:2000]]
            z = model.encoder(rows.x)
            r2 = compute_squared_distances(
                model.kernel.scale_points(z), model.kernel.scale_points(model.centers)
            )
            values = model.kernel.evaluate_profile(r2)
            slopes = (model.kernel.evaluate_profile(r2 * 1.0001) - values) / np.where(r2 > 1e-9, r2, np.inf)
            weights = self.loss.compute_curvature(
                values @ model.coef[1:] + model.coef[0], rows.y, np.ones(len(z))
            )[1]
            slopes *= np.sqrt(weights)[:, None]
            outer = np.zeros((z.shape[1], z.shape[1]))
            for coef in model.coef[1:].T:
                gradients = z * (slopes @ coef)[:, None] - slopes @ (coef[:, None] * model.centers)
                outer += gradients.T @ gradients
            metrics = trial.config.metrics
            outer_products.append(metrics[fold] @ outer @ metrics[fold].T if metrics else outer)
        return outer_products

    def compute_center_weights(self, trial: Trial) -> Floats:
        """Return weights for sampling centers that favor rows with a large loss gradient."""
        slope = self.loss.compute_value_and_gradient(
            trial.models[0].compute_scores(self.data.x), self.data.y
        )[1]
        gradient_norms = np.abs(slope).sum(axis=1) + 1e-12
        center_weights: Floats = self.data.weights * (gradient_norms + 0.2 * gradient_norms.mean())
        return center_weights

    def _order_rows_randomly(self, center_weights: Floats | None, rows: Bools) -> Ints:
        """Return the indices of `rows`, ordered so that each prefix is a weighted random sample."""
        keys = self._sampling_keys / (self.data.weights if center_weights is None else center_weights)
        return np.flatnonzero(rows)[np.argsort(keys[rows])]

    def _build_encoder(self, config: ModelConfig, rows: Bools, metric: Floats | None) -> Encoder | None:
        if config.curves is None or not config.additive:
            return Encoder(config.curves, metric) if config.curves else None
        effects = self._get_additive_effects(rows)
        curves = [*config.curves, *(curve for output in effects for curve in output)]
        inputs = np.repeat(
            np.arange(len(config.curves) + len(effects)), [1] * len(config.curves) + [len(e) for e in effects]
        )
        metric = np.eye(len(config.curves) + len(effects)) if metric is None else metric
        return Encoder(curves, metric[inputs])

    def _get_additive_effects(self, rows: Bools) -> list[list[Curve]]:
        key = rows.tobytes()
        if key not in self._effects:
            data = self.data[rows]
            bins, loss = (
                create_bins(data.x, self.categorical),
                Logistic() if self.loss.is_classification else Squared(),
            )
            is_multiclass = self.loss.is_classification and self.loss.outputs > 1
            targets = (
                [1.0 * (data.y == label) for label in range(self.loss.outputs)] if is_multiclass else [data.y]
            )
            self._effects[key] = [fit_additive_model(bins, y, data.weights, loss) for y in targets]
        return self._effects[key]
