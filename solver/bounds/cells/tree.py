"""The scaled box and its bisection tree."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kernelsos.solver.arrays import Bools, Floats, Ints
from kernelsos.solver.bounds.cells.witnesses import CurvatureRule, LipschitzRule
from kernelsos.solver.problem import Space

MAX_CELLS = 30_000
MAX_WORK = 4e7  # cells × witnesses × axes
MAX_EXACT_WORK = 2e7  # cells × (axes + 1)⁴, for the simplices that the verifier inverts in fractions
MAX_TRAVERSAL_WORK = 5e5  # cells × parameters × (1 + constraints/10), which the verifier walks
MAX_DEPTH = 40  # bisections of one axis


@dataclass(frozen=True)
class ScaledBox:
    """The free parameters, scaled linearly to the unit cube, whatever their scale in the search."""

    space: Space
    free: Bools
    half_spans: Floats  # halves cannot overflow
    ends: Floats  # cells run from 0 to this: the last step's index for integers, and otherwise 1
    is_integer: Bools

    @classmethod
    def from_space(cls, space: Space) -> Self:
        free = space.low < space.high
        parameters = [p for p in space.parameters if p.low < p.high]
        is_integer = np.array(
            [p.step is not None and 1 < p.levels < 1e15 and p.step % 1 == p.low % 1 == 0 for p in parameters],
            bool,
        )
        ends = [p.levels - 1 if w else 1 for p, w in zip(parameters, is_integer, strict=True)]
        spans = [
            end * (p.step or 0) / 2 if w else p.high / 2 - p.low / 2
            for p, w, end in zip(parameters, is_integer, ends, strict=True)
        ]
        return cls(space, free, np.array(spans), np.array(ends, dtype=float), is_integer)

    def to_unit(self, x: Floats) -> Floats:
        return (x[:, self.free] / 2 - self.space.low[self.free] / 2) / self.half_spans

    def from_unit(self, t: Floats) -> Floats:
        x = np.tile(self.space.low, (len(t), 1))
        x[:, self.free] = 2 * (x[:, self.free] / 2 + t * self.half_spans)
        return x

    def is_excluded(self, centers: Floats, radii: Floats) -> Bools:
        """Return the mask of the cells that violate a linear constraint everywhere, beyond rounding."""
        rows, low, high = self.space.linear
        middle = self.from_unit(centers) @ rows.T
        radius = 2 * (radii * self.half_spans) @ np.abs(rows[:, self.free]).T
        radius += 1e-11 * (np.abs(rows) @ np.maximum(np.abs(self.space.low), np.abs(self.space.high)))
        return np.asarray(((middle - radius > high) | (middle + radius < low)).any(axis=1))


class CellTree:
    """Cells stored in order of creation. The two children of a cell are adjacent."""

    def __init__(self, box: ScaledBox, rules: list[LipschitzRule | CurvatureRule], max_count: int) -> None:
        d, max_count = len(box.ends), max_count + 1
        self.box, self.rules, self.count = box, rules, 1
        self.low, self.high = np.zeros((max_count, d)), np.tile(box.ends, (max_count, 1))
        self.axis, self.first_child = np.full(max_count, -1), np.zeros(max_count, dtype=np.intp)
        self.bound, self.rounding, self.center_bound = np.zeros((3, max_count))
        self.rule = np.zeros(max_count, dtype=np.intp)
        self.witnesses = [np.tile(np.asarray(rule.start), (max_count, 1)) for rule in rules]
        self._update_bounds(np.array([0]))

    @property
    def leaves(self) -> Ints:
        return np.flatnonzero(self.axis[: self.count] < 0)

    def get_geometry(self, cells: Ints) -> tuple[Floats, Floats]:
        """Return the centers and half-widths of `cells`."""
        low, high, ends = self.low[cells], self.high[cells], 2 * self.box.ends
        return (low + high) / ends, (high - low) / ends

    def refine_bound(self, precision: float, goal: float = -math.inf) -> None:
        """Bisect until the bound is within `precision` of the rules' limit, and at `goal` if attainable."""
        while remaining_splits := (len(self.axis) - self.count) // 2:
            leaves = self.leaves
            ceiling = min(self.center_bound[leaves].min(), 0)
            target = max((1 + precision) * ceiling - 1e-7, goal if goal < ceiling else -math.inf)
            wide = (self.get_geometry(leaves)[1] > 2.0**-MAX_DEPTH).any(axis=1)
            weak = leaves[(self.bound[leaves] < target) & wide]
            if not len(weak):
                break
            self._bisect_cells(
                weak[
                    np.argsort(self.bound[weak], kind="stable")[
                        : max(remaining_splits // 4, min(remaining_splits, 64))
                    ]
                ]
            )

    def _bisect_cells(self, cells: Ints) -> None:
        radii = self.get_geometry(cells)[1]
        axis = np.where(radii > 2.0**-MAX_DEPTH, radii * self.rules[0].sides, -1).argmax(axis=1)
        children = self.count + np.arange(2 * len(cells))
        self.count += len(children)
        self.axis[cells], self.first_child[cells] = axis, children[::2]
        parents: Ints = cells.repeat(2)
        for table in (self.low, self.high, *self.witnesses):
            table[children] = table[parents]
        middle, is_integer = (self.low[cells, axis] + self.high[cells, axis]) / 2, self.box.is_integer[axis]
        self.high[children[::2], axis] = np.where(is_integer, np.floor(middle), middle)
        self.low[children[1::2], axis] = np.where(is_integer, np.floor(middle) + 1, middle)
        self._update_bounds(children)

    def _update_bounds(self, cells: Ints) -> None:
        centers, radii = self.get_geometry(cells)
        found = [
            r.compute_bounds(centers, radii, w[cells])
            for r, w in zip(self.rules, self.witnesses, strict=True)
        ]
        for table, result in zip(self.witnesses, found, strict=True):
            table[cells] = result.witnesses
        bounds, roundings, middles = (np.array([result[k] for result in found]) for k in (1, 2, 3))
        self.rule[cells] = bounds.argmax(axis=0)
        self.rounding[cells] = roundings[self.rule[cells], np.arange(len(cells))]
        self.bound[cells], self.center_bound[cells] = bounds.max(axis=0), middles.max(axis=0)
        if self.box.space.constraints:
            self.bound[cells[self.box.is_excluded(centers, radii)]] = np.inf
            self.center_bound[cells[self.box.is_excluded(centers, 0 * radii)]] = np.inf

    def serialize_nodes(self, sample_indices: Ints) -> list[Any]:
        """List the nodes depth first: an axis for a split, witnesses for a leaf, or None if excluded."""
        parameters, axes, first = (
            np.flatnonzero(self.box.free).tolist(),
            self.axis.tolist(),
            self.first_child,
        )
        witnesses = [sample_indices[table[: self.count]].tolist() for table in self.witnesses]
        listed, stack = list[Any](), [0]
        while stack:
            cell = stack.pop()
            if axes[cell] >= 0:
                listed.append(parameters[axes[cell]])
                stack += [int(first[cell]) + 1, int(first[cell])]
            else:
                listed.append(None if self.bound[cell] == np.inf else witnesses[self.rule[cell]][cell])
        return listed


def get_cell_budget(space: Space, rules: list[LipschitzRule | CurvatureRule]) -> int:
    """Return the maximum number of cells that the solver's and the verifier's work limits allow."""
    n, d = rules[0].t.shape
    max_count = min(MAX_CELLS, MAX_TRAVERSAL_WORK / len(space.parameters) / (1 + len(space.constraints) / 10))
    if isinstance(rules[-1], CurvatureRule):
        n, max_count = n + 20 * d, min(max_count, MAX_EXACT_WORK / (d + 1) ** 4)
    return int(min(max_count, MAX_WORK / (n * d)))
