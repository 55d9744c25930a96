"""One optimizer's attempt at one case."""

from dataclasses import dataclass, field

import numpy as np

from benchmarks.search.cases import Case
from kernelsos.solver.arrays import Floats


class BudgetSpentError(Exception):
    """Stops an optimizer that would go past its budget, or has reached the last target."""


@dataclass
class Trial:
    """Evaluates the case. After each evaluation it notes the true error of the best feasible one seen."""

    case: Case
    budget: int
    seed: int
    target_error: float = -np.inf  # an error at which to stop
    errors: list[float] = field(default_factory=list)
    lowest_observed: float = np.inf

    def evaluate_point(self, x: Floats) -> tuple[float, list[float]]:
        """The value, noise included, and the constraints."""
        if len(self.errors) == self.budget or (self.errors and self.errors[-1] <= self.target_error):
            raise BudgetSpentError
        case = self.case
        value = float(case.function(x))
        constraint_values = case.constraints(x).tolist() if case.constraints else []
        observed = value
        if case.noise:
            observed += np.random.default_rng([self.seed, len(self.errors), *case.name.encode()]).normal(
                0, case.noise
            )
        self.errors.append(self.errors[-1] if self.errors else np.inf)
        if observed < self.lowest_observed and max(constraint_values, default=0) <= 0:
            self.lowest_observed, self.errors[-1] = observed, value - case.minimum
        return observed, constraint_values

    def evaluate_unit_point(self, u: Floats) -> float:
        low, high = self.case.bounds.T
        return self.evaluate_point(low + np.clip(np.ravel(u), 0, 1) * (high - low))[0]

    def record_recommendation(self, x: Floats) -> None:
        """For an optimizer whose final answer need not be its lowest observation."""
        self.errors[-1] = float(self.case.function(x)) - self.case.minimum
