"""Greedy selection of the unspecified settings by held-out loss.

The order is: encoding, learned metric, kernel and bandwidth, number of centers. A candidate must improve on
the incumbent by more than the sampling noise. Each step takes the incumbent trial and returns the new one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.kernels import Gaussian, Radial
from kernelsos.solver.learning.encoding import build_feature_curves
from kernelsos.solver.learning.validation import CrossValidator, ModelConfig, Trial

MAX_FEATURES = 1000  # for an additive model or a metric
MAX_ADDITIVE_OUTPUTS = 10
METRIC_ROUNDS = 5
METRIC_POWER = 0.7


@dataclass(frozen=True)
class ModelSelector:
    validator: CrossValidator
    lam: float | None
    should_select_kernel: bool
    on_trial: Callable[[], None]

    def evaluate_config(self, config: ModelConfig) -> Trial:
        self.on_trial()
        return self.validator.evaluate_config(config, self.lam)

    def choose_geometry(self, start: Trial) -> Trial:
        """Select the encoding, metric and kernel.

        The additive model is tried in a separate branch, because its output masks interactions from the
        metric.
        """
        data, outputs = self.validator.data, self.validator.loss.outputs
        if start.config.curves is None:
            return self.choose_kernel(start)
        ranked = build_feature_curves(data.x, data.weights, self.validator.categorical, ranks=True)
        plain = _select_better_trial(start, self.evaluate_config(replace(start.config, curves=ranked)))
        if len(ranked) > MAX_FEATURES:
            return self.choose_kernel(plain)
        best = self.learn_metric(plain)
        if outputs <= MAX_ADDITIVE_OUTPUTS and len(ranked) * outputs <= MAX_FEATURES:
            additive = self.evaluate_config(replace(plain.config, additive=True))
            if _select_better_trial(plain, additive) is additive:
                best = _select_better_trial(best, self.learn_metric(additive))
        return self.choose_kernel(best)

    def choose_kernel(self, trial: Trial) -> Trial:
        """Compare the incumbent Laplace kernel with a Gaussian, and tune the bandwidth of the better."""
        if self.should_select_kernel:
            smooth = self.choose_bandwidth(
                self.evaluate_config(replace(trial.config, kernel=Gaussian(length=0.7)))
            )
            if _select_better_trial(trial, smooth) is smooth:
                return smooth
        return self.choose_bandwidth(trial)

    def choose_bandwidth(self, start: Trial) -> Trial:
        """Halve the bandwidth while the loss improves; if the first halving fails, double it instead."""
        trial = start
        for factor in (0.5, 2.0):
            for _ in range(6):
                last, trial = trial, self._try_scaled_bandwidth(trial, factor)
                if trial is last:
                    break
            if trial is not start:
                break
        return trial

    def learn_metric(self, trial: Trial) -> Trial:
        """Scale the inputs by the average gradient outer product, as recursive feature machines do."""
        if not isinstance(trial.config.kernel, Radial) or len(trial.config.curves or ()) < 2:
            return trial
        forms: list[Callable[[Floats], Floats]] = [np.diag, np.asarray]  # diagonal or full metric
        for _ in range(METRIC_ROUNDS):
            outer_products = self.validator.compute_gradient_outer_products(trial)
            if not all(outer_product.trace() > 0 for outer_product in outer_products):
                break
            outer_products = [outer_product / outer_product.trace() for outer_product in outer_products]
            outer_products.append(np.sum(outer_products, axis=0))
            candidates = [
                self.evaluate_config(
                    replace(
                        trial.config, metrics=[_compute_metric_factor(form(item)) for item in outer_products]
                    )
                )
                for form in forms
            ]
            best_index = int(np.argmin([item.losses.sum() for item in candidates]))
            last, trial, forms = (
                trial,
                _select_better_trial(trial, candidates[best_index]),
                [forms[best_index]],
            )
            if trial is last:
                break
        return trial

    def add_centers(self, trial: Trial, max_centers: int) -> Trial:
        """Double the centers, up to `max_centers`, while the loss improves by at least 1%.

        Too few centers favor a wide Gaussian, so a narrower one is tried again after a large improvement.
        """
        may_narrow = trial.config.has_relative_length and isinstance(trial.config.kernel, Gaussian)
        while isinstance(count := trial.config.centers, int) and count < max_centers:
            next_count = max_centers if 2.5 * count > max_centers else 2 * count
            larger = self.evaluate_config(
                replace(
                    trial.config,
                    centers=next_count,
                    center_weights=self.validator.compute_center_weights(trial),
                )
            )
            if larger.losses.sum() > 0.99 * trial.losses.sum():
                return min(trial, larger, key=lambda item: item.losses.sum())
            has_large_gain, trial = larger.losses.sum() < 0.96 * trial.losses.sum(), larger
            if may_narrow and has_large_gain:
                trial = self._try_scaled_bandwidth(larger, 0.5)
                may_narrow = trial is larger
        return trial

    def _try_scaled_bandwidth(self, trial: Trial, factor: float) -> Trial:
        """Return the better of `trial` and a trial with `factor` times its bandwidth."""
        kernel = replace(trial.config.kernel, length=factor * float(np.asarray(trial.config.kernel.length)))
        return _select_better_trial(trial, self.evaluate_config(replace(trial.config, kernel=kernel)))


def _select_better_trial(incumbent: Trial, candidate: Trial) -> Trial:
    gains = incumbent.losses - candidate.losses
    noise = gains.std() * np.sqrt(len(gains))
    return candidate if gains.sum() > max(0.5 * noise, 1e-3 * incumbent.losses.sum(), 1e-7) else incumbent


def _compute_metric_factor(outer_product: Floats) -> Floats:
    """Return A with AAᵀ ∝ `outer_product`^METRIC_POWER. A vector denotes a diagonal matrix."""
    spectrum, vectors = (
        (outer_product, np.eye(len(outer_product)))
        if outer_product.ndim == 1
        else np.linalg.eigh(outer_product)
    )
    spectrum = np.maximum(spectrum / spectrum.max(), 0) ** METRIC_POWER
    is_significant = spectrum > 1e-4
    root: Floats = vectors[:, is_significant] * np.sqrt(spectrum[is_significant])
    return root
