"""A job's best value and bound, against the number of finished evaluations."""

from collections.abc import Sequence

import numpy as np

from kernelsos.app.schemas import Schema
from kernelsos.solver.arrays import Floats
from kernelsos.solver.problem import History, Problem
from kernelsos.solver.problem.incumbent import compute_merit


class Step(Schema):
    evaluations: int
    value: float | None


class Trace(Schema):
    """Each step holds until the next. A bound of null means that there was none."""

    best: list[Step]
    bounds: list[Step]


def compute_finished_merit(problem: Problem, history: History) -> Floats:
    """Return `compute_merit` for the finished evaluations."""
    return compute_merit(problem.space, history.select_rows(~history.pending), problem.maximize)


def compute_trace(problem: Problem, history: History, bounds: Sequence[tuple[int, float | None]]) -> Trace:
    """Return the trace. Each of `bounds` is a number of evaluations and the bound computed from them."""
    best_merit, sign = (
        np.minimum.accumulate(compute_finished_merit(problem, history)),
        -1 if problem.maximize else 1,
    )
    improving_rows = np.flatnonzero(best_merit < np.concatenate([[np.inf], best_merit[:-1]])).tolist()
    return Trace(
        best=[Step(evaluations=row + 1, value=sign * best_merit[row]) for row in improving_rows],
        bounds=[Step(evaluations=count, value=value) for count, value in bounds],
    )
