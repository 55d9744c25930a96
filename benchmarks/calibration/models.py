"""What the simulators of the calibration benchmark share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.integrate import odeint

from kernelsos.solver.arrays import Floats

type Simulator = Callable[..., Any]  # from the parameters to one curve, or to one in each row
type Range = float | tuple[float, float]  # a nominal value, or the ends of a linear range
RANGE_FACTOR = 4  # a nominal value v has the logarithmic range from v/4 to 4v


@dataclass(frozen=True)
class Model:
    simulate: Simulator
    ranges: Sequence[Range]

    def compute_curves(self, u: Floats) -> Floats:
        """Simulate at the point `u` of the unit cube, and return one curve in each row."""
        parameters = [
            each[0] + t * (each[1] - each[0])
            if isinstance(each, tuple)
            else each * RANGE_FACTOR ** (2 * t - 1)
            for each, t in zip(self.ranges, u.tolist(), strict=True)
        ]
        return np.atleast_2d(self.simulate(*parameters))


def register_model(models: dict[str, Model], *ranges: Range) -> Callable[[Simulator], Simulator]:
    """Return a decorator that adds `simulate_NAME` to `models` under NAME."""

    def add_model(simulate: Simulator) -> Simulator:
        models[simulate.__name__.removeprefix("simulate_")] = Model(simulate, ranges)
        return simulate

    return add_model


def integrate_ode(
    compute_rates: Callable[..., Any], initial: Sequence[float], end: float, count: int
) -> Floats:
    """Return each state at `count` evenly spaced times after 0. `compute_rates` takes t and the states."""
    times = np.linspace(0, end, count + 1)
    states = odeint(
        lambda y, t: compute_rates(t, *y.tolist()), initial, times, rtol=1e-8, atol=1e-9, mxstep=5000
    )
    return np.asarray(states[1:].T)


def integrate_linear(matrix: Any, initial: Any, times: Floats) -> Floats:
    """Return each state of y′ = `matrix`·y at `times`. The matrix must be diagonalizable."""
    rates, modes = np.linalg.eig(np.array(matrix, dtype=float))
    amplitudes = modes * np.linalg.solve(modes, initial)
    return np.asarray((amplitudes @ np.exp(np.outer(rates, times))).real)
