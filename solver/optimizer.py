"""`Optimizer`: ask and tell in Python, with no service."""

import math
import operator
import secrets
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, LinearConstraint, OptimizeResult
from scipy.sparse import issparse

from kernelsos.solver import problem as problems
from kernelsos.solver.arrays import Bools, Floats
from kernelsos.solver.outcome import OutputValue, parse_outcome
from kernelsos.solver.problem import Assumptions, History, KsosSettings, Output, Parameter, Problem, Space
from kernelsos.solver.problem.recording import OutcomeRecorder
from kernelsos.solver.result import Result, compute_result, is_refresh_due
from kernelsos.solver.scipy_result import to_scipy_result
from kernelsos.solver.search import ask, check_space

type ObjectiveResult = float | Mapping[str, Any] | None
MAX_ATTEMPTS = 10  # temporary failures of one point, after which it has failed
ROUNDING_TOLERANCE = 1e-5  # of a value plus half its range: covers float32 and six printed digits


class Optimizer:
    """Proposes points to evaluate, in any number at once, and accepts their results in any order.

    `bounds` has a (low, high) pair or a `Parameter` for each entry of x, or is a `scipy.optimize.Bounds`.
    `constraints` are `scipy.optimize.LinearConstraint`s, which hold at every proposed point.
    `evaluations` are earlier (x, value) pairs, which cost no budget. Other options are as for a job.
    """

    def __init__(
        self,
        bounds: Any,
        *,
        budget: int,
        seed: int | None = None,
        method: Literal["auto", "ksos"] = "auto",
        assume: Mapping[str, Any] | None = None,
        tolerance: float | None = None,
        local_tolerance: float | None = None,
        target_value: float | None = None,
        outputs: Iterable[Mapping[str, Any]] = (),
        direction: Literal["minimize", "maximize"] = "minimize",
        constraints: LinearConstraint | Iterable[LinearConstraint] = (),
        evaluations: Iterable[tuple[ArrayLike, ObjectiveResult]] = (),
        x0: ArrayLike | None = None,
        noisy: bool | None = None,
        ksos: Mapping[str, Any] | None = None,
        backend: Literal["native", "scs"] = "native",
    ) -> None:
        if direction not in ("minimize", "maximize"):
            raise ValueError(f"direction must be 'minimize' or 'maximize', not {direction!r}")
        space = _create_space(bounds, constraints, 1 if x0 is None else np.size(x0))
        check_space(space)
        self.history = History.create_empty(len(space.parameters))
        self.problem = Problem(
            space=space,
            budget=budget,
            seed=secrets.randbits(63) if seed is None else operator.index(seed),
            maximize=direction == "maximize",
            method=method,
            ksos=KsosSettings(**(ksos or {})),
            backend=backend,
            assume=Assumptions(**(assume or {})),
            tolerance=tolerance,
            local_tolerance=local_tolerance,
            target_value=target_value,
            outputs=tuple(Output(**output) for output in outputs),
            noisy=noisy,
            first_guess=None if x0 is None else tuple(_parse_point(space, x0).tolist()),
        )
        self.stop_reason: str | None = None
        self.output_errors: list[str] = []  # why results that reported no error have failed
        self._recorder = OutcomeRecorder(self.problem.outputs)
        self._outputs: list[dict[str, Any] | None] = []  # by row
        self._retry_rows: list[int] = []  # pending rows whose evaluation failed temporarily
        self._attempt_counts = Counter[bytes]()
        self._state: dict[str, Any] | None = None
        self._cached_result: tuple[History, Result | None] = self.history, None
        for x, outcome in evaluations:
            self.tell(x, outcome)

    def ask(self, count: int = 1) -> Floats:
        """Return up to `count` points, in rows. If there are fewer, `stop_reason` says why."""
        due_rows = [row for row in self._retry_rows if self.history.pending[row]]
        retries, self._retry_rows = self.history.x[due_rows[:count]], due_rows[count:]
        return np.concatenate([retries, self._propose_points(count - len(retries))])

    def _propose_points(self, count: int) -> Floats:
        if self.problem.has_stop_criterion:
            analyzed, last = self._cached_result
            counts = (int(np.count_nonzero(~history.pending)) for history in (analyzed, self.history))
            is_due = is_refresh_due(self.problem, *counts) or (last and last.stop_criterion)
            if is_due and (result := self._compute_result()) and result.stop_criterion:
                self.stop_reason = result.stop_criterion
                return self.history.x[:0]
        proposal = ask(self.problem, self.history, self._state, count)
        self._state, self.stop_reason = proposal.state, proposal.reason
        if len(proposal.x):
            self.history = self.history.append_pending(proposal.x)
        return proposal.x

    def tell(self, x: ArrayLike, outcome: ObjectiveResult) -> None:
        """Record a number, or a dict with `value` or `outputs`, and optionally `std_error` and `constraints`.

        NaN, infinity, None and a dict with `error` are failures. `x` may have been rounded, as to float32. A
        point that matches no pending one is imported. After a `temporary` error, `ask` returns the point
        again, up to `MAX_ATTEMPTS` times.
        """
        point, parsed = _parse_point(self.problem.space, x), parse_outcome(outcome, allow_extra_keys=False)
        row = self._find_row(point, self.history.pending)
        if parsed.temporary:
            if row is None:
                return
            self._attempt_counts[key := self.history.x[row].tobytes()] += 1
            if self._attempt_counts[key] < MAX_ATTEMPTS:
                self._retry_rows += [row] * (row not in self._retry_rows)
                return
        observation = self._recorder.project_outcome(parsed, is_earlier=row is None)
        if row is None:
            row, self.history = len(self.history), self.history.append_pending(point[None], imported=True)
        self.history = self._recorder.record_observation(self.history, row, observation)
        self._outputs += [None] * (len(self.history) - len(self._outputs))
        self._outputs[row] = {name: _to_array(each) for name, each in (parsed.outputs or {}).items()} or None
        if observation.error and not parsed.error:
            self.output_errors.append(observation.error)

    def retract(self, x: ArrayLike) -> None:
        """Remove the evaluations at `x`. The point may be told again, or be proposed again."""
        row = self._find_row(_parse_point(self.problem.space, x), np.ones(len(self.history), bool))
        if row is None:
            raise ValueError(f"no evaluation is at {x!s}")
        kept = (self.history.x != self.history.x[row]).any(axis=1)
        self._retry_rows = [int(kept[:row].sum()) for row in self._retry_rows if kept[row]]
        self._outputs = list(compress(self._outputs, kept))
        history = self.history.select_rows(kept)
        constraints = history.constraints[:, ~np.isnan(history.constraints).all(axis=0)]
        self.history, self._state = replace(history, constraints=constraints), None
        self._cached_result = self.history.select_rows(slice(0)), None

    def extend(self, budget: int) -> None:
        """Replace the total budget."""
        self.problem = replace(self.problem, budget=budget)

    def result(self) -> OptimizeResult:
        """Return the best point so far, with its bound and certificate."""
        result = self._compute_result() or Result(None, no_bound_reason="No value is known.")
        was_criterion = self.stop_reason in ("tolerance", "converged", "target")  # a later result can undo it
        reason = result.stop_criterion if was_criterion else self.stop_reason
        return to_scipy_result(self.problem, self.history, self._outputs, result, reason)

    def _compute_result(self) -> Result | None:
        if self._cached_result[0] is not self.history:
            self._cached_result = self.history, compute_result(self.problem, self.history)
        return self._cached_result[1]

    def _find_row(self, point: Floats, candidates: Bools) -> int | None:
        """Return the nearest of the `candidates` that rounding could have turned into `point`."""
        space, x = self.problem.space, self.history.x
        half_spans = [0 if p.log else p.high / 2 - p.low / 2 for p in space.parameters]
        max_errors: Floats = ROUNDING_TOLERANCE * abs(x) + ROUNDING_TOLERANCE * np.array(half_spans)
        max_errors = np.minimum(max_errors, [(p.step or math.inf) / 4 for p in space.parameters])
        with np.errstate(over="ignore"):
            errors: Floats = abs(x - point)
            matches = (errors <= max_errors) | (x.astype(np.float32) == point)
        rows = np.flatnonzero(candidates & matches.all(axis=1))
        return (
            int(rows[(errors / max_errors.clip(min=1e-300))[rows].max(axis=1).argmin()])
            if len(rows)
            else None
        )


def _to_array(output: OutputValue) -> Floats | float | None:
    return np.array(output, dtype=float) if isinstance(output, list) else output


def _parse_point(space: Space, x: ArrayLike) -> Floats:
    point, size = np.array(x, dtype=float).ravel(), len(space.parameters)
    if len(point) != size or not np.isfinite(point).all():
        raise ValueError(f"a point must be {size} finite numbers, not {x!s}")
    exact: Floats = space.remove_rounding_errors(point[None])[0]
    return exact


def _create_space(bounds: Any, constraints: Any, x0_size: int) -> Space:
    """As in SciPy, `Bounds` with a single pair applies to each of the `x0_size` entries of x0."""
    if isinstance(bounds, Bounds):
        bounds = list(zip(bounds.lb, bounds.ub, strict=True)) * (x0_size if len(bounds.lb) == 1 else 1)
    parameters = []
    for i, entry in enumerate(bounds):
        if not isinstance(entry, Parameter):
            if np.shape(entry) != (2,) or any(end is None for end in entry):
                raise ValueError(f"bounds[{i}] must be a (low, high) pair of numbers, not {entry}")
            entry = Parameter(f"x{i}", float(entry[0]), float(entry[1]))
        parameters.append(entry)
    rows = [
        problems.LinearConstraint(tuple(row.tolist()), float(low), float(high))
        for c in ([constraints] if isinstance(constraints, LinearConstraint) else constraints)
        for row, low, high in zip(c.A.toarray() if issparse(c.A) else c.A, c.lb, c.ub, strict=True)
    ]
    return Space(tuple(parameters), tuple(rows))
