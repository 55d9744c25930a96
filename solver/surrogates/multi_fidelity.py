"""The autoregressive model of Kennedy and O'Hagan (2000): f(x) = ρ·low(x) + δ(x)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.surrogates.local_gp import Hyperparameters, LocalGP, TrainingData


@dataclass(frozen=True)
class MultiFidelityGP:
    """It predicts heights above the best value, in units of `data.value_scale`."""

    low: LocalGP
    discrepancy: LocalGP  # of the values less ρ times the mean of `low`; not warped
    rho: float
    data: TrainingData
    hyperparameters: Hyperparameters  # whose metric shapes the trust region

    @property
    def targets(self) -> Floats:
        return self.data.heights

    @property
    def noise_std(self) -> float:
        return 0.0

    @cached_property
    def relative_loo_error(self) -> float:
        errors: Floats = abs(self.discrepancy.posterior.compute_loo_errors()) * self.discrepancy.target_scale
        deviations: Floats = abs(self.data.values - np.median(self.data.values))
        return min(float(np.median(errors)) / (float(np.median(deviations)) + 1e-300), 1.0)

    def condition_on_pending(self, offsets: Floats) -> Self:
        return replace(self, discrepancy=self.discrepancy.condition_on_pending(offsets))

    def predict(self, offsets: Floats) -> tuple[Floats, Floats]:
        """The standard deviation is that of δ alone, since the low fidelity is sampled far more densely."""
        mean, std = self.discrepancy.predict(offsets)
        values = self.discrepancy.to_values(mean) + self.rho * self.low.to_values(
            self.low.predict(offsets)[0]
        )
        scale = self.data.value_scale
        return (values - self.data.values.min()) / scale, std * (self.discrepancy.target_scale / scale)

    def predict_with_gradient(self, offset: Floats, std_weight: float = 0) -> tuple[float, Floats]:
        target, gradient = self.discrepancy.predict_with_gradient(offset, std_weight)
        low_target, low_gradient = self.low.predict_with_gradient(offset)
        value = self.discrepancy.to_values(np.array(target)) + self.rho * self.low.to_values(
            np.array(low_target)
        )
        gradient = (
            self.discrepancy.target_scale * gradient
            + self.rho * self.low.get_value_slope(low_target) * low_gradient
        )
        return float(value - self.data.values.min()) / self.data.value_scale, gradient / self.data.value_scale
