"""NIST's 27 nonlinear regressions, with their certified parameters and standard deviations.

nist.json holds the Statistical Reference Datasets of NIST's Information Technology Laboratory, each with the
reference that NIST gives for it. It was converted from the copy of NIST's files in lmfit's repository.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy import arctan, cos, exp, pi, polyval, sin

from kernelsos.solver import Parameter
from kernelsos.solver.arrays import Floats


def _compute_rational(b: Floats, x: Floats) -> Floats:
    size = len(b) // 2 + 1
    return np.asarray(polyval(b[:size][::-1], x) / (1 + x * polyval(b[size:][::-1], x)))


def _compute_enso(b: Floats, x: Floats) -> Floats:
    cycles = ((12, b[1], b[2]), b[3:6], b[6:9])
    return np.asarray(b[0] + sum(c * cos(2 * pi * x / t) + s * sin(2 * pi * x / t) for t, c, s in cycles))


# By the start of a dataset's name.
FORMULAS: dict[str, Callable[..., Floats]] = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": lambda b, x: b[0] * (1 - exp(-b[1] * x)),
    "Chwirut": lambda b, x: exp(-b[0] * x) / (b[1] + b[2] * x),
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": _compute_enso,
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-(((x - b[2]) / b[1]) ** 2) / 2),
    "Gauss": lambda b, x: (
        b[0] * exp(-b[1] * x) + sum(a * exp(-(((x - c) / w) ** 2)) for a, c, w in (b[2:5], b[5:]))
    ),
    "Hahn1": _compute_rational,
    "Kirby2": _compute_rational,
    "Lanczos": lambda b, x: b[::2] @ exp(-np.outer(b[1::2], x)),
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": lambda b, x: b[0] * (1 - exp(-b[1] * x)),
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, time, temperature: b[0] - b[1] * time * exp(-b[2] * temperature),  # of log y
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
    "Thurber": _compute_rational,
}


@dataclass(frozen=True)
class Regression:
    name: str
    starts: Floats  # NIST's two, in rows
    certified: Floats
    std_devs: Floats
    sum_of_squares: float
    y: Floats
    x: Floats  # one row for each predictor

    def compute_residuals(self, b: Floats) -> Floats:
        formula = next(formula for prefix, formula in FORMULAS.items() if self.name.startswith(prefix))
        with np.errstate(all="ignore"):
            return formula(b, *self.x) - (np.log(self.y) if self.name == "Nelson" else self.y)

    @property
    def parameters(self) -> list[Parameter]:
        """The hull of both starts and the solution, widened on each side by half its width plus 10%.

        A range is logarithmic if all three are positive.
        """
        parameters = []
        for index, values in enumerate(np.vstack([self.starts, self.certified]).T):
            is_log = bool(values.min() > 0)
            scaled = np.log(values) if is_log else values
            margin = np.ptp(scaled) / 2 + 0.1 * (1 if is_log else abs(values).min())
            ends = np.array([scaled.min() - margin, scaled.max() + margin])
            low, high = (exp(ends) if is_log else ends).tolist()
            parameters.append(Parameter(f"b{index + 1}", low, high, log=is_log))
        return parameters


def load_regressions() -> dict[str, Regression]:
    datasets = json.loads(Path(__file__).with_name("nist.json").read_text())
    arrays = ("starts", "certified", "std_devs", "y", "x")
    return {
        name: Regression(
            name, sum_of_squares=fields["sum_of_squares"], **{key: np.array(fields[key]) for key in arrays}
        )
        for name, fields in datasets.items()
    }
