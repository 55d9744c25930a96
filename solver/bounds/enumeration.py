"""The proven bound of a finite space whose every point has been evaluated."""

import math

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.bounds.repeats import find_conflicting_repeats
from kernelsos.solver.bounds.samples import BoundResult, BoundUnavailable, Samples
from kernelsos.solver.problem import Problem, Space

# These keep the verifier's enumeration within the limits of docs/certificates.md.
MAX_PREFIXES = 1_000_000  # over all parameters
MAX_WORK = 2e7  # prefixes × constraints
MAX_PREFIXES_PER_EVALUATION = 100  # with conditions, under which many points of the box are the same point


def compute_enumeration_bound(
    problem: Problem, samples: Samples, noisy: bool
) -> BoundResult | BoundUnavailable | None:
    """Return the best value less any declared `value_error`, or None while a point is unevaluated."""
    space, value_error = samples.space, problem.assume.value_error
    points = space.enumerate_points(_get_max_prefix_count(space, len(samples.x) + len(samples.failed)))
    if points is None or len(_to_point_set(space, samples.x, samples.failed)) < len(points):
        return None
    if obstacle := _find_obstacle(problem, samples, noisy, len(points)):
        return obstacle
    value = math.nextafter(samples.best - value_error, -math.inf) if value_error else samples.best
    size = math.prod(int(p.levels) for p in space.parameters)
    evidence = {"size": size if size <= 2**53 else None}
    return BoundResult(value, "enumeration", evidence, {"value_error": value_error or 0.0})


def _get_max_prefix_count(space: Space, evaluation_count: int) -> float:
    if not space.constraints and not space.conditions:
        return evaluation_count
    parameter_count = len(space.parameters)
    max_count = max(MAX_PREFIXES / parameter_count, evaluation_count)
    if not space.constraints:
        return min(max_count, MAX_PREFIXES_PER_EVALUATION * evaluation_count)
    return min(max_count, MAX_WORK / parameter_count / len(space.constraints))


def _to_point_set(space: Space, *arrays: Floats) -> set[tuple[float, ...]]:
    """Return the distinct points of `space` among the rows of `arrays`."""
    x = np.concatenate(arrays)
    return set(map(tuple, space.round_points(x[space.contains(x)]).tolist()))


def _find_obstacle(
    problem: Problem, samples: Samples, noisy: bool, point_count: int
) -> BoundUnavailable | None:
    """Return why evaluating all `point_count` points does not prove the best value, if it does not."""
    space, value_error = samples.space, problem.assume.value_error
    contained = space.contains(samples.x)
    x = np.where(contained[:, None], space.round_points(samples.x), samples.x)
    known = contained & ~samples.feasibility_unknown
    succeeded, failed = _to_point_set(space, x[known]), _to_point_set(space, samples.failed)
    evaluated = _to_point_set(space, x)
    is_unlimited = problem.noisy and value_error is None  # then different values contradict nothing
    pair = [] if is_unlimited else find_conflicting_repeats(x, samples.values, value_error)
    remedy = "Set assume.value_error to the largest possible error of a value."
    if pair:
        cause = "one gave different values"
    elif noisy and value_error is None:
        cause = "the values are noisy"
    elif len(succeeded | failed) < point_count:
        cause, remedy = "some lack a constraint value", "Evaluate those points again."
    elif _to_point_set(space, x[samples.feasible]) & _to_point_set(space, x[known & ~samples.feasible]):
        cause, remedy = "one both met and violated a returned constraint", "Retract the wrong evaluation."
    elif failed & evaluated and failed - succeeded:
        cause, remedy = "one both failed and succeeded", "Evaluate the other failed points again."
    elif problem.noisy is None and value_error is None and len(succeeded) == known.sum():
        cause = "none was evaluated twice to rule out noise"
        remedy = "Set noisy to false if the objective is deterministic, or extend the budget by 1."
    else:
        return None
    return BoundUnavailable(f"Every point was tried, but {cause}, so the best is not proven. {remedy}", pair)
