"""What a result says about each constraint and each choice."""

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.problem import History, Problem
from kernelsos.solver.problem.incumbent import find_best_row
from kernelsos.solver.problem.outputs import list_constraint_names
from kernelsos.solver.result.types import ChoiceResult, InfeasiblePoint

ACTIVE_FRACTION = 0.01  # of a constraint's typical magnitude: a smaller slack makes it active


def list_active_constraints(problem: Problem, history: History, row: int) -> list[str]:
    """Return the names of the returned constraints that have nearly no slack at `row`, and of equalities."""
    equalities = {output.name for output in problem.outputs if output.tolerance}
    is_tight = -history.constraints[row] <= ACTIVE_FRACTION * _get_typical_magnitudes(history)
    pairs = zip(_name_constraints(problem, history), is_tight.tolist(), strict=True)
    return list(dict.fromkeys(name for name, tight in pairs if tight or name in equalities))


def find_nearest_infeasible(problem: Problem, history: History) -> InfeasiblePoint | None:
    """Return the row in the space with the least total violation, each relative to its typical magnitude."""
    violations: Floats = np.nan_to_num(history.constraints).clip(min=0)
    rows = np.flatnonzero(history.succeeded & problem.space.contains(history.x) & violations.any(axis=1))
    if not len(rows):
        return None
    relative: Floats = violations[rows] / _get_typical_magnitudes(history).clip(min=1e-300)
    row = int(rows[relative.sum(axis=1).argmin()])
    pairs = zip(_name_constraints(problem, history), violations[row].tolist(), strict=True)
    return InfeasiblePoint(row, {name: amount for name, amount in pairs if amount})


def summarize_choices(problem: Problem, history: History) -> list[ChoiceResult]:
    """Return a summary of each category, and of each evaluated value of a parent integer."""
    space, summaries = problem.space, []
    parents = {parent for _, parent, _ in space.conditions}
    is_counted = space.get_active_mask(history.x) & ~history.pending[:, None]
    for i, parameter in enumerate(space.parameters):
        if parameter.levels > 1 and (parameter.categorical or i in parents):
            column = history.x[:, i]
            counted: list[float] = column[is_counted[:, i]].tolist()
            choices = range(int(parameter.levels)) if parameter.categorical else sorted(set(counted))
            for choice in choices:
                selected = history.select_rows(is_counted[:, i] & (column == choice))
                row = find_best_row(space, selected, problem.maximize)
                best_value = None if row is None else float(selected.values[row])
                summaries.append(ChoiceResult(parameter.name, float(choice), len(selected), best_value))
    return summaries


def _name_constraints(problem: Problem, history: History) -> list[str]:
    """Name each column by its output or, as in a table, `constraint_1` and so on."""
    count = history.constraints.shape[1]
    return [*list_constraint_names(problem.outputs), *(f"constraint_{i + 1}" for i in range(count))][:count]


def _get_typical_magnitudes(history: History) -> Floats:
    """Return each constraint's median magnitude over the first successes, which are spread over the box."""
    magnitudes = abs(history.constraints[history.succeeded]).T
    first = [column[~np.isnan(column)][: 2 * history.x.shape[1] + 3] for column in magnitudes]
    return np.array([np.median(column) if len(column) else 1.0 for column in first])
