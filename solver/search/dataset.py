"""The history as the search sees it: in the unit cube, with values of order 1 that are to be minimized."""

from functools import cached_property

import numpy as np

from kernelsos.solver.arrays import Bools, Floats, Ints
from kernelsos.solver.problem import History, Problem
from kernelsos.solver.problem.incumbent import compute_merit
from kernelsos.solver.search.options import DEFAULT_OPTIONS, SearchOptions
from kernelsos.solver.search.options.local import DatasetOptions
from kernelsos.solver.thinning import MIN_SEPARATION

MAX_CONSTRAINT = 2  # constraint values are scaled to lie within ±this


class SearchDataset:
    """Read-only arrays with one entry for each row of `history`, whose values are already to be minimized.

    Attributes:
        usable: Rows that a surrogate can be fitted to.
        failed: Rows near the box that failed, or returned a penalty value.
        observed: The values over `scale`, and NaN where not `usable`.
        y: What the search minimizes: `observed`, or in the feasibility phase the largest constraint.
        eligible: Rows that can be the center of a trust region.
        merit: `y`, and infinity where not `eligible`.
        equality_tolerances: For each constraint, its tolerance if it is a side of an equality, or 0.
        lower: The dataset of the next lower fidelity, in the same unit cube.
    """

    def __init__(
        self,
        problem: Problem,
        history: History,
        options: SearchOptions = DEFAULT_OPTIONS,
        lower: SearchDataset | None = None,
    ) -> None:
        self.lower = lower
        self.problem, self.history, self.options = problem, history, options
        self.space, self.dim, self.pending = problem.space, problem.space.dim, history.pending
        self.remaining_budget = int(problem.get_remaining_budget(history))
        limit = options.dataset.max_distance
        with np.errstate(over="ignore"):
            self.u: Floats = self.space.to_unit(history.x).clip(-2 * limit, 2 * limit)
        is_near: Bools = (abs(self.u - 0.5) <= limit).all(axis=1)
        self.usable: Bools = history.succeeded & is_near
        is_penalty = _find_penalty_rows(self.u, history.values, self.usable, options.dataset)
        if history.objectives.size:  # there the first objective is often 0 on a whole face
            is_penalty &= history.values > options.dataset.min_multi_objective_penalty
        self.usable &= ~is_penalty
        self.failed: Bools = ~self.usable & ~self.pending & is_near
        self.scale = float(_get_binary_scale(history.values[self.usable]))
        self.observed: Floats = np.where(self.usable, history.values, np.nan) / self.scale
        self.y, self.std_errors = self.observed, history.std_errors / self.scale
        constraint_scales = _get_binary_scale(np.nan_to_num(history.constraints, posinf=0, neginf=0))
        self.constraints: Floats = (history.constraints / constraint_scales).clip(
            -MAX_CONSTRAINT, MAX_CONSTRAINT
        )
        tolerances = [output.tolerance or 0 for output in problem.outputs for _ in output.limits]
        tolerances += [0] * len(constraint_scales)
        self.equality_tolerances: Floats = tolerances[: len(constraint_scales)] / constraint_scales
        self.eligible: Bools = self.usable & np.isfinite(compute_merit(self.space, history))
        self.in_feasibility_phase = False
        if not self.eligible.any():
            self._start_feasibility_phase()
        self.merit: Floats = np.where(self.eligible, self.y, np.inf)

    def _start_feasibility_phase(self) -> None:
        """Minimize the largest constraint instead, if some point in the space is known to violate one."""
        usable = self.usable & ~self.history.feasibility_unknown
        if (infeasible := usable & ~self.history.feasible & self.space.contains(self.history.x)).any():
            violations: Floats = np.nan_to_num(self.constraints, nan=-MAX_CONSTRAINT).max(axis=1)
            self.y = np.where(usable, violations, np.nan)
            if not self.equality_tolerances.any():  # only their own surrogates locate the bands of equalities
                self.constraints = self.constraints[:, :0]
            self.usable, self.eligible, self.in_feasibility_phase = usable, infeasible, True

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def best_row(self) -> int:
        return int(self.merit.argmin())

    @cached_property
    def usable_rows(self) -> Ints:
        return np.flatnonzero(self.usable)

    @cached_property
    def sorted_rows(self) -> Ints:
        """`usable_rows` in ascending order of `y`."""
        return self.usable_rows[self.y[self.usable_rows].argsort(kind="stable")]

    @cached_property
    def representatives(self) -> Ints:
        """For each usable row, the first usable row with the same point. Other rows map to themselves."""
        _, first, groups = np.unique(self.u[self.usable], axis=0, return_index=True, return_inverse=True)
        representatives = np.arange(len(self))
        representatives[self.usable] = self.usable_rows[first[groups]]
        return representatives

    @cached_property
    def replicate_counts(self) -> Ints:
        """For each row, the number of rows that share its representative."""
        return np.bincount(self.representatives)[self.representatives]

    def average_replicates(self, column: Floats) -> Floats:
        """Replace each entry of `column` by the mean over the rows with the same point."""
        totals = np.bincount(self.representatives, column)
        return np.asarray(totals[self.representatives] / self.replicate_counts)

    @cached_property
    def discordant_pairs(self) -> Ints:
        """Pairs of rows within `probe_distance` whose values differ beyond rounding, the largest first."""
        projections: Floats = self.u[self.usable_rows] @ np.sqrt(np.arange(2.0, self.dim + 2))
        rows = self.usable_rows[projections.argsort()]
        values, offsets = self.observed[rows], np.diff(self.u[rows], axis=0)
        distances, changes = np.linalg.norm(offsets, axis=1), abs(np.diff(values))
        typical = float(np.median(abs(values))) if len(rows) else 0.0
        magnitudes: Floats = abs(values[1:]).clip(min=1e-4 * typical)
        is_discordant = (distances <= self.options.noise.probe_distance) & (changes > 1e-9 * magnitudes)
        pairs = np.flatnonzero(is_discordant)
        pairs = pairs[(-changes[pairs]).argsort()]
        return np.column_stack([rows[pairs], rows[pairs + 1]])

    @cached_property
    def fidelity_correlation(self) -> float:
        """The rank correlation with `lower` at the points that both have. It is 1 until three are known."""
        if (lower := self.lower) is None:
            return 0.0
        lower_values = {lower.u[row].tobytes(): lower.observed[row] for row in lower.usable_rows.tolist()}
        keys = ((self.u[row].tobytes(), self.observed[row]) for row in self.usable_rows.tolist())
        pairs = np.array([(value, lower_values[key]) for key, value in keys if key in lower_values])
        if len(pairs) < 3:
            return 1.0
        return float(np.corrcoef(pairs.T.argsort(axis=1).argsort(axis=1))[0, 1])

    def is_adjacent(self, row: int, others: list[int]) -> Bools:
        """Return the mask of the `others` that are too near `row` to lie in another basin."""
        distances: Floats = np.linalg.norm(self.u[others] - self.u[row], axis=1)
        is_adjacent: Bools = distances < MIN_SEPARATION * self.dim**0.5
        return is_adjacent


def _get_binary_scale(values: Floats) -> Floats:
    """Return a power of two near the largest magnitude of each column, so that dividing by it is exact."""
    exponents = np.frexp(abs(values).max(axis=0, initial=0))[1]
    return np.asarray(np.ldexp(0.5, exponents))


def _find_penalty_rows(u: Floats, values: Floats, usable: Bools, options: DatasetOptions) -> Bools:
    """Return the mask of the rows with a value such as 1e30, by which many simulations report a failure."""
    rows, is_penalty, min_count = np.flatnonzero(usable), np.zeros(len(values), bool), 3
    if len(rows) <= min_count:
        return is_penalty
    rows = rows[values[rows].argsort()]
    heights: Floats = values[rows[min_count - 1 :]] / 2 - values[rows[0]] / 2
    is_jump: Bools = (heights[1:] / options.penalty_ratio > heights[:-1]) & (heights[:-1] > 0)
    for jump in np.flatnonzero(is_jump)[-1:].tolist():
        # A converged local search leaves such a jump too, but between a tight cluster and the rest.
        is_spread_out = (
            np.ptp(u[rows[: min_count + jump]], axis=0).max(initial=0) > options.min_penalty_extent
        )
        if is_spread_out and heights[jump] > options.min_penalty_variation * abs(values[rows[0]]):
            is_penalty[rows[min_count + jump :]] = True
    return is_penalty
