"""The Pareto front of a history, and its hypervolume."""

import moocore
import numpy as np

from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.problem.definition import Problem
from kernelsos.solver.problem.history import History
from kernelsos.solver.problem.incumbent import compute_merit

REFERENCE_MARGIN = 0.1  # beyond the front's worst value, as a fraction of the front's extent


def get_objective_signs(problem: Problem) -> Floats:
    """Return the factors that turn each objective into one to minimize."""
    return np.array([-1.0 if output.direction == "maximize" else 1.0 for output in problem.objectives])


def find_pareto_rows(problem: Problem, history: History) -> Ints:
    """Return the feasible non-dominated rows, from the best to the worst in the first objective."""
    merit = compute_merit(problem.space, history, problem.maximize)
    rows = np.flatnonzero(np.isfinite(merit))
    if len(rows):
        rows = rows[moocore.is_nondominated(history.objectives[rows] * get_objective_signs(problem))]
    return rows[merit[rows].argsort(kind="stable")]


def get_reference_point(problem: Problem, front: Floats, margins: Floats | None = None) -> Floats:
    """Return each objective's own limit, or else its worst value on `front` plus a margin.

    `front` and the result have the signs of `get_objective_signs` applied.
    """
    extents: Floats = np.ptp(front, axis=0)
    if margins is None:
        margins = REFERENCE_MARGIN * np.where(extents > 0, extents, abs(front[0]) + (front[0] == 0))
    reference: Floats = front.max(axis=0) + margins
    for index, (output, sign) in enumerate(
        zip(problem.objectives, get_objective_signs(problem), strict=True)
    ):
        reference[index] = next(
            (sign * limit for side, limit in output.limits if side == sign), reference[index]
        )
    return reference


def compute_hypervolume(problem: Problem, objectives: Floats) -> tuple[float, Floats]:
    """Return the volume that the rows of `objectives` dominate, and its reference point, as measured."""
    signs = get_objective_signs(problem)
    reference = get_reference_point(problem, objectives * signs)
    return float(moocore.hypervolume(objectives * signs, reference)), reference * signs
