"""Repairing a proposed point, so that it is new and meets the linear constraints after rounding."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from kernelsos.solver.arrays import Floats
from kernelsos.solver.problem import Space

MAX_ENUMERATED_POINTS = 200_000
PERTURBATION_COUNTS = (10, 60)  # random perturbations before enumeration, and before box splitting
MAX_MILP_NODES = 10_000
CONTINUOUS_UNITS = 1000  # in a continuous parameter's range, which conditions the MILP


def check_space(space: Space) -> None:
    """Raise ValueError if no point of the box meets the linear constraints."""
    center = space.from_unit(np.full((1, space.dim), 0.5))[0]
    if find_nearest_feasible(space, center, space.low, space.high) is None:
        raise ValueError("no point within the parameters' bounds meets all the linear constraints")


def repair_point(space: Space, existing: Floats, target: Floats, rng: np.random.Generator) -> Floats | None:
    """Return a feasible point at or near `target` that is no row of `existing`, if one exists."""
    for attempt in range(PERTURBATION_COUNTS[1]):
        if (
            attempt == PERTURBATION_COUNTS[0]
            and (grid := space.enumerate_points(MAX_ENUMERATED_POINTS)) is not None
        ):
            return _find_nearest_new(space, grid, existing, target)
        shift = rng.normal(size=(1, space.dim)) * min(1e-3 * 2.0**attempt, 0.5)
        start = space.from_unit(space.to_unit(target[None]) + shift)[0] if attempt else target
        x = find_nearest_feasible(space, start, space.low, space.high)
        if x is not None and not (existing == x).all(axis=1).any():
            return x
    return _find_new_by_splitting(space, existing, target)


def _find_nearest_new(space: Space, grid: Floats, existing: Floats, target: Floats) -> Floats | None:
    known = set(map(tuple, existing.tolist()))
    distances: Floats = np.square(space.to_unit(grid) - space.to_unit(target[None])).sum(axis=1)
    return next((x for x in grid[distances.argsort()] if tuple(x.tolist()) not in known), None)


def _find_new_by_splitting(space: Space, existing: Floats, target: Floats) -> Floats | None:
    """Search the whole grid, splitting each box around its feasible point if that is in `existing`."""
    boxes = [(space.low, space.round_points(space.high[None])[0])]
    while boxes:
        low, high = (corner.copy() for corner in boxes.pop())
        if (x := find_nearest_feasible(space, target.clip(low, high), low, high)) is None:
            continue
        if not (existing == x).all(axis=1).any():
            return x
        for i, parameter in enumerate(space.parameters):
            if parameter.step:
                below, above = parameter.round_values(x[i] + np.array([-parameter.step, parameter.step]))
                is_axis = np.arange(len(x)) == i
                if low[i] <= below < x[i]:
                    boxes.append((low.copy(), np.where(is_axis, below, high)))
                if x[i] < above <= high[i]:
                    boxes.append((np.where(is_axis, above, low), high.copy()))
                low[i] = high[i] = x[i]
    return None


def find_nearest_feasible(space: Space, x: Floats, low: Floats, high: Floats) -> Floats | None:
    """Return the point between `low` and `high` that meets the constraints and is nearest to `x` in L1 norm.

    A mixed-integer program finds it. The unknowns are each parameter's moves up and down, in steps.
    """
    if space.satisfies_constraints(x[None])[0]:
        return x
    matrix, lower_limits, upper_limits = space.linear
    is_stepped = np.tile([p.step is not None for p in space.parameters], 2)
    units = np.array([p.step or (p.high - p.low) / CONTINUOUS_UNITS or 1 for p in space.parameters])
    moves: Floats = np.hstack([matrix * units, -matrix * units])
    row_scales: Floats = abs(moves).max(axis=1).clip(min=np.finfo(float).tiny)
    max_moves: Floats = np.concatenate([(high - x) / units, (x - low) / units])
    max_moves[is_stepped] = np.floor(max_moves[is_stepped] + 1e-9)
    costs: Floats = units / np.maximum(space.high - space.low, units)
    lower, upper = ((limits - matrix @ x) / row_scales for limits in (lower_limits, upper_limits))
    for inset in (0, 1e-9, 1e-5):  # a solution on the boundary can round to the wrong side of it
        margins = inset * (lower_limits < upper_limits)
        solution = milp(
            np.tile(costs, 2) * CONTINUOUS_UNITS,
            constraints=LinearConstraint(moves / row_scales[:, None], lower + margins, upper - margins),
            integrality=is_stepped,
            bounds=Bounds(0, max_moves),
            options={"node_limit": MAX_MILP_NODES},
        ).x
        if solution is None:
            return None
        up, down = np.split(solution, 2)
        moved = space.round_points((x + (up - down) * units)[None])
        if space.satisfies_constraints(moved)[0]:
            return np.asarray(moved[0])
    return None
