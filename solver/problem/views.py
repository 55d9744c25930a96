"""Views of a problem: simpler problems, with the rows of the history that belong to them.

The search and the bounds handle one objective on a box. Several objectives, conditional parameters and
fidelities are reduced to that here.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np

from kernelsos.solver.arrays import Bools, Floats, Ints
from kernelsos.solver.problem.definition import Problem
from kernelsos.solver.problem.history import History
from kernelsos.solver.problem.parameter import Parameter
from kernelsos.solver.problem.space import Space

type Ranges = Mapping[int, tuple[float, float]]  # by parameter index: low and high


@dataclass(frozen=True)
class View:
    problem: Problem
    history: History
    rows: Ints  # for each row of `history`, its row in the full history


def narrow_parameter(parameter: Parameter, low: float, high: float) -> Parameter:
    """Return a plain number parameter from `low` to `high`, which is fixed if they are equal."""
    return Parameter(parameter.name, low, high, parameter.step if low < high else None, parameter.log)


def create_view(
    problem: Problem, history: History, space: Space, rows: Bools, remaining_budget: float
) -> View:
    """Restrict `problem` to a `space` with the same parameter names, and `history` to the masked `rows`."""
    selected = history.select_rows(rows)
    guess = problem.first_guess
    guess = guess if guess and space.contains(np.array([guess]))[0] else None
    budget = max(selected.spent + int(np.ceil(remaining_budget)), 1)
    return View(
        replace(problem, space=space, budget=budget, first_guess=guess), selected, np.flatnonzero(rows)
    )


def select_fidelity(problem: Problem, history: History, level: int = -1) -> View:
    """Return the problem at one fidelity, by default the target. Without a fidelity, it is unchanged."""
    if (index := problem.space.fidelity_index) is None:
        return View(problem, history, np.arange(len(history)))
    parameters = list(problem.space.parameters)
    costs = parameters[index].relative_costs
    level %= len(costs)
    parameters[index] = narrow_parameter(parameters[index], level, level)
    space = replace(problem.space, parameters=tuple(parameters))
    remaining = problem.get_remaining_budget(history) // costs[level]
    return create_view(problem, history, space, history.x[:, index] == level, remaining)


def select_objective(problem: Problem, history: History, index: int) -> View:
    """Return the problem of the objective `index` alone, with every constraint. Stops are not inherited."""
    name = problem.objectives[index].name
    outputs = tuple(o if o.name == name else replace(o, direction=None) for o in problem.outputs)
    values = history.objectives[:, index] if history.objectives.size else history.values
    single = replace(history, values=values, objectives=history.objectives[:, :0])
    return View(replace(problem, outputs=outputs), single, np.arange(len(history)))


def iter_branches(space: Space) -> Iterator[Space]:
    """Yield the unconditional spaces that partition `space`: one for each way to settle every condition."""
    yield from _split_branch(space, {})


def _split_branch(space: Space, ranges: Ranges) -> Iterator[Space]:
    corner = np.array([[ranges.get(i, (p.low,))[0] for i, p in enumerate(space.parameters)]])
    is_active = space.get_active_mask(corner)[0]
    parents = {parent for _, parent, _ in space.conditions}
    # The conditions are sorted with parents first, so the ancestors of the first open parent are settled.
    open_parents = [i for i in space.condition_order if i in parents and i not in ranges and is_active[i]]
    if open_parents:
        for bounds in _list_parent_ranges(space, open_parents[0]):
            yield from _split_branch(space, {**ranges, open_parents[0]: bounds})
        return
    inactive = {
        i: (value, value) for i, value in enumerate(space.inactive_values.tolist()) if not is_active[i]
    }
    narrowed = {**ranges, **inactive}
    parameters = (
        narrow_parameter(p, *narrowed[i]) if i in narrowed else replace(p, active_if=())
        for i, p in enumerate(space.parameters)
    )
    yield replace(space, parameters=tuple(parameters))


def _list_parent_ranges(space: Space, index: int) -> list[tuple[float, float]]:
    """Return each category, or each run of an integer's values on which no condition changes."""
    parameter = space.parameters[index]
    if parameter.categorical:
        return [(level, level) for level in range(int(parameter.levels))]
    step, value_sets = (
        parameter.step or 1,
        [values for _, parent, values in space.conditions if parent == index],
    )
    end = float(parameter.round_values(np.array(parameter.high))) + step
    edges = sorted(
        {parameter.low, end, *(v + shift for values in value_sets for v in values for shift in (0, step))}
    )
    runs = (
        list(run)
        for _, run in groupby(pairwise(edges), lambda pair: [pair[0] in each for each in value_sets])
    )
    return [(run[0][0], run[-1][1] - step) for run in runs]


def find_branch_rows(space: Space, branch: Space, x: Floats) -> Bools:
    """Return the mask of the rows of `x` whose parents lie within `branch`, which partitions `space`."""
    parents = sorted({parent for _, parent, _ in space.conditions})
    inside: Bools = (branch.low[parents] <= x[:, parents]) & (x[:, parents] <= branch.high[parents])
    return np.asarray(inside.all(axis=1))
