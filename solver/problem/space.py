"""The search space in the user's units, and its map to the unit cube, in which the surrogates work.

A point `x` has one entry for each parameter. Its image `u` has one coordinate for each free number or binary
choice, one for each category of a larger choice (one-hot encoding), and none for a fixed parameter.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Self

import numpy as np

from kernelsos.solver.arrays import Bools, Floats
from kernelsos.solver.problem.parameter import Parameter

CONSTRAINT_TOLERANCE = 1e-12  # relative; applies to the linear constraints in `Space._tolerates_rounding`
PROJECTION_ITERATIONS = 12


@dataclass(frozen=True)
class LinearConstraint:
    """low ≤ coefficients · x ≤ high, with one coefficient for each parameter."""

    coefficients: tuple[float, ...]
    low: float = -math.inf
    high: float = math.inf


class ConditionError(ValueError):
    """The `active_if` of the parameter at `index` is invalid."""

    def __init__(self, detail: str, space: Space, index: int) -> None:
        super().__init__(f"{space.parameters[index].name}: active_if: {detail}")
        self.detail, self.index = detail, index


@dataclass(frozen=True)
class Space:
    parameters: tuple[Parameter, ...]
    constraints: tuple[LinearConstraint, ...] = ()

    def __post_init__(self) -> None:
        if not self.parameters:
            raise ValueError("there must be at least one parameter")
        if any(len(c.coefficients) != len(self.parameters) for c in self.constraints):
            raise ValueError("a linear constraint needs one coefficient for each parameter")
        if sum(p.costs is not None for p in self.parameters) > 1:
            raise ValueError("at most one parameter can be a fidelity")
        for child, _, _ in self.conditions:
            if any(constraint.coefficients[child] for constraint in self.constraints):
                raise ConditionError("a parameter in a linear constraint cannot be conditional", self, child)

    @classmethod
    def from_bounds(cls, bounds: Iterable[Sequence[float]]) -> Self:
        return cls(tuple(Parameter(f"x{i}", float(low), float(high)) for i, (low, high) in enumerate(bounds)))

    @cached_property
    def dim(self) -> int:
        """The dimension of the unit cube."""
        return sum(p.width for p in self.parameters)

    @cached_property
    def size(self) -> float:
        """The number of points in the box, ignoring constraints and conditions."""
        return math.prod(float(p.levels) for p in self.parameters)

    @cached_property
    def low(self) -> Floats:
        return np.array([p.low for p in self.parameters], dtype=float)

    @cached_property
    def high(self) -> Floats:
        return np.array([p.high for p in self.parameters], dtype=float)

    @cached_property
    def parameter_indices(self) -> list[int]:
        """For each coordinate of the unit cube, the index of its parameter."""
        return [i for i, p in enumerate(self.parameters) for _ in range(p.width)]

    @cached_property
    def discrete(self) -> Bools:
        """Mask of the coordinates whose parameter has a step."""
        return np.array([self.parameters[i].step is not None for i in self.parameter_indices], dtype=bool)

    @cached_property
    def categorical(self) -> Bools:
        """Mask of the coordinates whose parameter is categorical."""
        return np.array([self.parameters[i].categorical for i in self.parameter_indices], dtype=bool)

    @cached_property
    def fidelity_index(self) -> int | None:
        return next((i for i, p in enumerate(self.parameters) if p.costs), None)

    @cached_property
    def conditions(self) -> list[tuple[int, int, tuple[float, ...]]]:
        """(child index, parent index, the parent's activating values), with parents before their children."""
        return [(i, *condition) for i in self.condition_order for condition in self._parse_conditions(i)]

    @cached_property
    def condition_order(self) -> list[int]:
        """The parameters' indices in a topological order of their conditions."""
        graph = {i: dict(self._parse_conditions(i)) for i in range(len(self.parameters))}
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            names = " -> ".join(self.parameters[i].name for i in error.args[1])
            raise ConditionError(f"the conditions form a cycle: {names}", self, error.args[1][0]) from None

    def _parse_conditions(self, index: int) -> list[tuple[int, tuple[float, ...]]]:
        conditions = []
        for name, values in self.parameters[index].active_if:
            parent_index = next((i for i, p in enumerate(self.parameters) if p.name == name), None)
            if parent_index is None:
                raise ConditionError(f"there is no parameter {name!r}", self, index)
            parent = self.parameters[parent_index]
            if parent.step is None or parent.step % 1 or parent.low % 1 or parent.costs:
                raise ConditionError(f"the parent {name!r} must be categorical or an integer", self, index)
            if not values or (parent.round_values(np.array(values)) != values).any():
                raise ConditionError(
                    f"expected values that {name!r} can take, not {list(values)}", self, index
                )
            conditions.append((parent_index, values))
        return conditions

    @cached_property
    def inactive_values(self) -> Floats:
        """The value that each parameter has where it is inactive: mid-range, or the first category."""
        middles = [p.low**0.5 * p.high**0.5 if p.log else p.low / 2 + p.high / 2 for p in self.parameters]
        pairs = zip(self.parameters, middles, strict=True)
        return np.array([p.low if p.categorical else p.round_values(np.array(middle)) for p, middle in pairs])

    def get_active_mask(self, x: Floats) -> Bools:
        """Return the mask of the entries of `x` whose parameter is active in their row."""
        is_active = np.ones(x.shape, bool)
        for child, parent, values in self.conditions:
            is_active[:, child] &= is_active[:, parent] & np.isin(x[:, parent], values)
        return is_active

    def fill_inactive(self, x: Floats) -> Floats:
        """Return `x` with `inactive_values` in its inactive entries, so that equal designs are equal rows."""
        return np.where(self.get_active_mask(x), x, self.inactive_values) if self.conditions else x

    @cached_property
    def linear(self) -> tuple[Floats, Floats, Floats]:
        """The constraints as (A, low, high), for low ≤ Ax ≤ high."""
        matrix = np.array([c.coefficients for c in self.constraints], float).reshape(-1, len(self.parameters))
        return (
            matrix,
            np.array([c.low for c in self.constraints]),
            np.array([c.high for c in self.constraints]),
        )

    @cached_property
    def _tolerates_rounding(self) -> Bools:
        """Mask of the constraints that get `CONSTRAINT_TOLERANCE`.

        Equalities need it, and so do fractional steps, for 0.1 + 0.2 to meet a limit of 0.3. Integers add
        exactly, and a continuous parameter can stay strictly inside the limit.
        """
        matrix, low, high = self.linear
        continuous = np.array([p.levels == math.inf for p in self.parameters])
        fractional = np.array([bool(p.low % 1 or (p.step or 0) % 1) for p in self.parameters])
        inexact = ((matrix != 0) & fractional | (matrix % 1 != 0)).any(axis=1)
        return np.asarray((low == high) | (inexact & ~matrix[:, continuous].any(axis=1)))

    @cached_property
    def _axes(self) -> tuple[Bools, Floats, Floats]:
        """For each coordinate: whether it is logarithmic, and its bounds, halved so as not to overflow."""
        indices = self.parameter_indices
        is_log = np.array([self.parameters[i].log for i in indices], dtype=bool)
        bounds = np.stack([self.low[indices], self.high[indices]])
        bounds[:, is_log] = np.log(bounds[:, is_log])
        return is_log, bounds[0] / 2, bounds[1] / 2

    @cached_property
    def _one_hot_columns(self) -> list[tuple[int, slice]]:
        starts = {i: self.parameter_indices.index(i) for i, p in enumerate(self.parameters) if p.width > 1}
        return [(i, slice(start, start + self.parameters[i].width)) for i, start in starts.items()]

    def to_unit(self, x: Floats) -> Floats:
        """Map the rows of `x` to the unit cube. Points outside the box map outside the cube."""
        is_log, low, high = self._axes
        u = x[:, self.parameter_indices]
        if is_log.any():
            u[:, is_log] = np.log(np.maximum(u[:, is_log], np.finfo(float).tiny))
        u = (u / 2 - low) / np.where(high > low, high - low, 1)
        for i, columns in self._one_hot_columns:
            u[:, columns] = x[:, i, None] == np.arange(columns.stop - columns.start)
        return u

    def from_unit(self, u: Floats) -> Floats:
        """Return the points of the box nearest to the rows of `u`. The cube's faces map exactly to bounds."""
        (is_log, low, high), indices = self._axes, self.parameter_indices
        u = np.clip(u, 0, 1)
        interior = 2 * (low + u * (high - low))
        if is_log.any():
            interior[:, is_log] = np.exp(interior[:, is_log])
        x = np.tile(self.low, (len(u), 1))
        x[:, indices] = np.where(u == 0, x[:, indices], np.where(u == 1, self.high[indices], interior))
        for i, columns in self._one_hot_columns:
            x[:, i] = u[:, columns].argmax(axis=1)
        return self.round_points(x)

    def round_points(self, x: Floats) -> Floats:
        """Clip the rows of `x` to the box, round them to its steps, and fill their inactive entries."""
        x = np.clip(x, self.low, self.high)
        for i, parameter in enumerate(self.parameters):
            if parameter.step is not None:
                x[:, i] = parameter.round_values(x[:, i])
        return self.fill_inactive(x)

    def remove_rounding_errors(self, x: Floats) -> Floats:
        """Move each entry of `x` that only rounding puts outside its range, or off its step, back on to it.

        Call this on every point that a user supplies. Inactive entries, which may be NaN, are filled.
        """
        nearest = self.round_points(x)
        tolerances = [p.get_rounding_tolerance(nearest[:, i]) for i, p in enumerate(self.parameters)]
        is_rounded: Bools = abs(nearest / 2 - x / 2) <= np.transpose(tolerances) / 2
        return self.fill_inactive(np.where(is_rounded, nearest, x))

    def satisfies_constraints(self, x: Floats) -> Bools:
        """Return the mask of the rows of `x` that meet the linear constraints."""
        matrix, low, high = self.linear
        totals = x @ matrix.T
        slack = np.where(self._tolerates_rounding, CONSTRAINT_TOLERANCE * (np.abs(x) @ np.abs(matrix).T), 0)
        return np.asarray(((low - slack <= totals) & (totals <= high + slack)).all(axis=1))

    def contains(self, x: Floats) -> Bools:
        """Return the mask of the rows of `x` that are in the box, on its steps and within the constraints."""
        tolerances = np.array([1e-9 * (p.step or 0) for p in self.parameters])
        in_box = (np.abs(self.round_points(x) - x) <= tolerances).all(axis=1)
        return np.asarray(in_box) & self.satisfies_constraints(x)

    def enumerate_points(self, max_count: float = math.inf) -> Floats | None:
        """List the points that meet the linear constraints, in lexicographic order.

        Each prefix is extended only by the levels that interval propagation cannot exclude, so a small
        feasible set in a huge box is cheap. Returns None if the space is continuous, or if more than
        `max_count` prefixes remain at any stage.
        """
        if any(p.levels == math.inf for p in self.parameters):
            return None
        x = self.low[None].copy()
        for i, parameter in enumerate(self.parameters):
            if parameter.levels > 1:
                first, last = self._bound_level_indices(x, i)
                if (counts := np.maximum(last - first + 1, 0)).sum() > max_count:
                    return None
                prefixes = np.repeat(np.arange(len(x)), counts.astype(np.intp))
                offsets = np.arange(len(prefixes)) - (counts.cumsum() - counts)[prefixes]
                x = x[prefixes]
                x[:, i] = parameter.get_level_values(first[prefixes] + offsets)
        x = x[self.satisfies_constraints(x)]
        return np.unique(self.fill_inactive(x), axis=0) if self.conditions else x

    def _bound_level_indices(self, x: Floats, index: int) -> tuple[Floats, Floats]:
        """Return the first and last level of parameter `index` that may be feasible after each prefix."""
        parameter, later = self.parameters[index], slice(index + 1, None)
        first, last = np.zeros(len(x)), np.full(len(x), float(parameter.levels - 1))
        for row, low, high in zip(*self.linear, strict=True):
            extremes = np.sort([row[later] * self.low[later], row[later] * self.high[later]], axis=0).sum(1)
            slack = 10 * CONSTRAINT_TOLERANCE * (np.abs(row) @ np.maximum(-self.low, self.high))
            totals = x[:, : index + 1] @ row[: index + 1]  # with the parameter at its first level
            lower, upper = low - slack - totals - extremes[1], high + slack - totals - extremes[0]
            if slope := row[index] * (parameter.step or 0):
                lower, upper = (lower / slope, upper / slope)[:: 1 if slope > 0 else -1]
                first, last = np.maximum(first, np.ceil(lower)), np.minimum(last, np.floor(upper + 1e-9))
        return first, last

    def project_unit(self, u: Floats) -> Floats:
        """Project the rows of `u` on to the box and its steps, and cyclically on to the linear constraints.

        The iteration count is fixed, so a result may still violate a constraint slightly.
        """
        if not self.constraints:
            return self.to_unit(self.from_unit(u)) if self.discrete.any() else np.clip(u, 0, 1)
        x, span = self.from_unit(u), self.high - self.low
        for _ in range(PROJECTION_ITERATIONS):
            for row, low, high in zip(*self.linear, strict=True):
                norm = np.hypot.reduce(row * span, initial=0) or 1
                totals = x @ row
                x += np.outer((totals.clip(low, high) - totals) / norm, row * span / norm * span)
            x = x.clip(self.low, self.high)
        return self.to_unit(self.round_points(x))

    def _get_half_derivatives(self, x: Floats) -> Floats:
        """Return half of dx/du at the point `x`, for each coordinate."""
        is_log, low, high = self._axes
        return np.asarray((high - low) * np.where(is_log, x[self.parameter_indices], 1))

    def get_step_lengths(self, u: Floats) -> Floats:
        """Return the length of one step along each coordinate at `u`, which is 0 for a continuous one."""
        steps = np.array([self.parameters[i].step or 0 for i in self.parameter_indices])
        half_derivatives = self._get_half_derivatives(self.from_unit(u[None])[0])
        return np.where(self.categorical, 1, steps / 2 / half_derivatives)

    def list_neighbors(self, u: Floats) -> Floats:
        """Return the images of the feasible points that differ from `u` by one step or one category."""
        x, neighbors = self.from_unit(u[None])[0], []
        for i, p in enumerate(self.parameters):
            if p.step is not None:
                adjacent = x[i] + np.array([-p.step, p.step])
                values = np.arange(p.levels) if p.categorical else p.round_values(adjacent)
                neighbors += [np.where(np.arange(len(x)) == i, v, x) for v in values if v != x[i]]
        points = np.reshape(neighbors, (-1, len(x)))
        return self.to_unit(points[self.satisfies_constraints(points)])

    def linearize_constraints(self, u: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the linear constraints near `u` as (A, below, above), for −below ≤ A·offset ≤ above."""
        matrix, low, high = self.linear
        if not len(matrix):
            return np.empty((0, self.dim)), low, high
        x = self.from_unit(u[None])[0]
        half_derivatives = np.where(self.categorical, 0, self._get_half_derivatives(x))
        normals = 2 * matrix[:, self.parameter_indices] * half_derivatives
        totals = matrix @ x + normals @ (u - self.to_unit(x[None])[0])
        return normals, totals - low, high - totals
