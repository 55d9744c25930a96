"""The user's box as [−1, 1]^d, over the parameters that are not fixed."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from kernelsos.solver.arrays import Bools, Floats
from kernelsos.solver.bounds.polynomial.lasserre import Cuts
from kernelsos.solver.problem import Space


@dataclass(frozen=True)
class Cube:
    space: Space

    @property
    def free(self) -> Bools:
        return self.space.low < self.space.high

    @property
    def d(self) -> int:
        return int(self.free.sum())

    def to_cube(self, x: Floats) -> Floats:
        """Map the rows of `x` to the cube. Each coordinate is within 4 rounding errors of its exact value."""
        low, high, x = self.space.low[self.free], self.space.high[self.free], x[:, self.free]
        return ((x - low) - (high - x)) / (high - low)

    def from_cube(self, s: Floats) -> Floats:
        """Map the rows of `s` to the nearest points of the box that are on its steps."""
        x = np.tile(self.space.low, (len(s), 1))
        x[:, self.free] = (1 - s) / 2 * self.space.low[self.free] + (1 + s) / 2 * self.space.high[self.free]
        return self.space.round_points(x)

    def compute_cuts(self) -> Cuts:
        """Return each constraint limit as g₀ + Σ g_j s_j ≥ 0 with ‖g‖₁ = 1, rounded only at the end."""
        ends = [(Fraction(p.low), Fraction(p.high)) for p in self.space.parameters]
        cuts = []
        for constraint in self.space.constraints:
            terms = [(Fraction(a), *end) for a, end in zip(constraint.coefficients, ends, strict=True)]
            middle = sum(a * (low + high) / 2 for a, low, high in terms)
            slopes = [a * (high - low) / 2 for a, low, high in terms if low < high]
            for sign, limit in ((1, constraint.low), (-1, constraint.high)):
                if np.isfinite(limit):
                    line = [middle - Fraction(limit), *slopes]
                    cuts.append(tuple(float(sign * g / (sum(map(abs, line)) or 1)) for g in line))
        return tuple(cuts)
