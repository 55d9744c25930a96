"""`minimize`: the search loop around a Python function."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from scipy.optimize import LinearConstraint, NonlinearConstraint, OptimizeResult

from kernelsos.solver.arrays import Floats
from kernelsos.solver.optimizer import ObjectiveResult, Optimizer
from kernelsos.solver.outcome import OutcomeError, parse_outcome

MAX_INITIAL_ERRORS = 20  # exceptions before the first value, after which the first is raised

type ConstraintFunction = Callable[[Floats], Floats]


def minimize(
    f: Callable[..., ObjectiveResult],
    box_or_x0: Any = None,
    *,
    budget: int,
    bounds: Any = None,
    args: tuple[Any, ...] = (),
    constraints: Any = (),
    concurrency: int = 1,
    callback: Callable[[Floats], object] | None = None,
    **options: Any,
) -> OptimizeResult:
    """Minimize `f(x)` over a box: `minimize(f, bounds, budget=100)`.

    The options are those of `Optimizer`, and `f` returns what `Optimizer.tell` takes. An exception in `f` is
    a failed evaluation, and is raised only if `f` never returns a value. With `concurrency`, `f` runs in that
    many threads. `callback` gets each point once its value is known, and may raise StopIteration.

    It is also a method for `scipy.optimize.minimize`, which passes x0 second and `bounds` by name.
    """
    if bounds is None:
        bounds = box_or_x0
    elif box_or_x0 is not None:
        options["x0"] = box_or_x0
    if bounds is None or ("jac" in options and bounds is box_or_x0):
        raise ValueError("bounds are needed: a (low, high) pair for each parameter")
    if concurrency < 1:
        raise ValueError(f"concurrency must be at least 1, not {concurrency}")
    for unused in ("jac", "hess", "hessp"):
        options.pop(unused, None)
    options.setdefault("tolerance", options.pop("tol", None))
    constraints = constraints if isinstance(constraints, list | tuple) else [constraints]
    linear = [c for c in constraints if isinstance(c, LinearConstraint)]
    nonlinear = [_to_constraint_function(c) for c in constraints if not isinstance(c, LinearConstraint)]
    earlier = [(x, _add_constraints(result, x, nonlinear)) for x, result in options.pop("evaluations", ())]
    optimizer = Optimizer(bounds, budget=budget, constraints=linear, evaluations=earlier, **options)
    errors = list[Exception]()

    def evaluate_point(x: Floats) -> ObjectiveResult:
        try:
            return _add_constraints(f(x.copy(), *args), x, nonlinear)
        except Exception as error:
            errors.append(error)
            return None

    def record_result(x: Floats, result: ObjectiveResult) -> None:
        optimizer.tell(x, result)
        if optimizer.output_errors:
            errors.append(ValueError(optimizer.output_errors.pop()))
        is_fatal = errors and (len(errors) >= MAX_INITIAL_ERRORS or isinstance(errors[0], OutcomeError))
        if is_fatal and not optimizer.history.succeeded.any():
            raise errors[0]
        if callback:
            callback(x)

    try:
        _run_until_stopped(optimizer, evaluate_point, record_result, concurrency)
    except StopIteration:
        optimizer.stop_reason = None
    except BaseException as error:
        vars(error)["optimizer"] = optimizer
        error.add_note("The evaluations so far are in this exception's `optimizer.result()`.")
        raise
    if errors and not optimizer.history.succeeded.any():
        raise errors[0]
    if errors:
        message = (
            f"f failed at {len(errors)} points, by an exception or a bad result. The first: {errors[0]!r}"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return optimizer.result()


def _run_until_stopped(
    optimizer: Optimizer,
    evaluate_point: Callable[[Floats], ObjectiveResult],
    record_result: Callable[[Floats, ObjectiveResult], None],
    concurrency: int,
) -> None:
    if concurrency == 1:  # in the caller's own thread
        while len(points := optimizer.ask()):
            record_result(points[0], evaluate_point(points[0]))
        return
    with ThreadPoolExecutor(concurrency) as pool:
        running = dict[Future[ObjectiveResult], Floats]()
        while running := running | {
            pool.submit(evaluate_point, x): x for x in optimizer.ask(concurrency - len(running))
        }:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                record_result(running.pop(future), future.result())


def _add_constraints(
    result: ObjectiveResult, x: Any, functions: Sequence[ConstraintFunction]
) -> ObjectiveResult:
    """Parse `result`, and put the values of `functions` at `x` before its own constraints."""
    outcome = parse_outcome(result)
    if outcome.error or not functions:
        return outcome.to_json()
    values = [function(np.array(x, dtype=float)) for function in functions]  # each may modify its own copy
    return outcome.to_json() | {"constraints": np.hstack([*values, outcome.constraints or []])}


def _to_constraint_function(constraint: Any) -> ConstraintFunction:
    """Convert one of SciPy's nonlinear inequalities to a function that is feasible at or below 0."""
    if isinstance(constraint, Mapping) and constraint.get("type") == "ineq":
        return lambda x: -np.atleast_1d(constraint["fun"](x, *constraint.get("args", ())))
    if not isinstance(constraint, NonlinearConstraint) or np.equal(constraint.lb, constraint.ub).any():
        raise ValueError("a constraint must be a LinearConstraint, or an inequality in one of SciPy's forms")

    def compute_violations(x: Floats) -> Floats:
        value = np.atleast_1d(constraint.fun(x))
        low, high = np.broadcast_arrays(constraint.lb, constraint.ub, value)[:2]
        return np.concatenate([(low - value)[np.isfinite(low)], (value - high)[np.isfinite(high)]])

    return compute_violations
