"""The initial design: one sweep of a coordinate search, with two steps along each axis from the best point.

It gives the 2d + 1 points from which Powell's BOBYQA builds its first model, but moves on each improvement.
"""

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.problem import History, Space
from kernelsos.solver.search.dataset import SearchDataset


def list_design_axes(space: Space) -> list[int]:
    """Return the coordinate of each step: two for a number, and one for a category or a binary value."""
    levels = [space.parameters[index].levels for index in space.parameter_indices]
    return [k for k in range(space.dim) for _ in range(1 if space.categorical[k] or levels[k] == 2 else 2)]


def count_completed_steps(space: Space, history: History) -> int:
    """Return how many steps `history` replaces. More than d + 1 distinct imported points replace them all."""
    with np.errstate(over="ignore"):
        imported = space.to_unit(history.x[history.imported & history.succeeded]).round(4)
    if len(np.unique(imported, axis=0)) > space.dim + 1:
        return len(list_design_axes(space))
    return max(int(np.count_nonzero(~history.imported & ~history.failed)) - 1, 0)


def propose_design_point(dataset: SearchDataset, axis: int) -> Floats | None:
    """Step along `axis` from the best point: onwards after an improvement, and otherwise the opposite way.

    Returns None if every such step has been evaluated.
    """
    space, step_length = dataset.space, dataset.options.initial_design.step_length
    base = dataset.u[dataset.best_row if dataset.eligible.any() else dataset.pending.argmax()]
    length = 2.0 if space.categorical[axis] else max(step_length, space.get_step_lengths(base)[axis])
    sign = np.random.default_rng([dataset.problem.seed % 2**64, axis]).choice([-1, 1])
    candidates = np.tile(base, (4, 1))
    candidates[:, axis] += sign * length * np.array([1, -1, -2, 2])
    if space.categorical[axis]:
        index = space.parameter_indices[axis]
        candidates[:, np.equal(space.parameter_indices, index) & (np.arange(space.dim) != axis)] = 0
        candidates = candidates[candidates[:, axis] > 0] if space.parameters[index].levels > 2 else candidates
    return next(
        (u for u in space.project_unit(candidates) if abs(dataset.u - u).max(axis=1).min() > 1e-6), None
    )
