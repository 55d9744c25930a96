"""Verification of a proof by enumeration. Steps and constraints are read in decimal, as written."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import batched

import numpy as np

from kernelsos.solver.verify.schema import (
    MAX_WORK,
    TOO_LARGE_MESSAGE,
    Array,
    Certificate,
    Constraint,
    Enumeration,
    InvalidError,
    Parameter,
    require,
    to_decimal,
)

type Levels = tuple[int, ...]  # a point, or a prefix of one, as level indices
MAX_PREFIXES = 1_000_000
BATCH_SIZE = 1000  # unlisted points whose inactive entries are filled at once
LIMIT_TOLERANCE = Fraction(1, 10**14)  # relative, so that three steps of 0.3333333333333333 reach 1


@dataclass(frozen=True)
class Inequality:
    """Σ term_j ≤ `limit` in integers, where term j is `slopes[j]` times a level index below the last."""

    slopes: list[int]
    last_terms: list[int]  # the last level is clipped to `high`
    limit: int


def compute_enumeration_bound(certificate: Certificate, enumeration: Enumeration) -> Fraction:
    """Return the best value less `value_error`, if every point within the linear constraints is listed."""
    parameters, constraint_count = certificate.parameters, len(certificate.constraints)
    require(all(p.levels < math.inf for p in parameters), "A continuous parameter cannot be enumerated.")
    size = math.prod(int(p.levels) for p in parameters)
    require(
        enumeration.size == (size if size <= 2**53 else None),
        f"The box does not have {enumeration.size} points.",
    )
    require(30 * len(parameters) * constraint_count <= MAX_WORK, TOO_LARGE_MESSAGE)
    evaluated = _collect_evaluated_points(certificate)
    free = [p for p in parameters if p.levels > 1]
    inequalities = [i for c in certificate.constraints for i in _to_inequalities(c, parameters)]
    max_prefixes = max(MAX_PREFIXES, len(parameters) * len(certificate.evaluated_points))
    max_prefixes = min(max_prefixes, int(MAX_WORK / max(constraint_count, 1)))
    points = _iterate_points([int(p.levels) - 1 for p in free], inequalities, max_prefixes)
    for batch in batched((levels for levels in points if levels not in evaluated), BATCH_SIZE, strict=False):
        for levels in sorted(_fill_inactive(certificate, batch) - evaluated)[:1]:
            indices = iter(levels)
            x = [float(p.get_level_value(next(indices) if p.levels > 1 else 0)) for p in parameters]
            raise InvalidError(f"The point {x} was never tried, or its feasibility is unknown.")
    return Fraction(certificate.best) - Fraction(certificate.assume["value_error"])


def _fill_inactive(certificate: Certificate, points: tuple[Levels, ...]) -> set[Levels]:
    """Return `points` with each inactive parameter at its `inactive_value`."""
    if not certificate.conditions:
        return set(points)
    parameters = certificate.parameters
    indices = np.zeros((len(points), len(parameters)))
    indices[:, [p.levels > 1 for p in parameters]] = points
    x: Array = np.array([p.low for p in parameters]) + indices * np.array([p.step or 0 for p in parameters])
    is_active = certificate.get_active_mask(x)
    for condition in certificate.conditions:
        p, column = parameters[condition.parameter], condition.parameter
        index = p.get_level_indices(np.array(condition.inactive_value))
        require(
            0 <= index < p.levels, f"The inactive_value of parameters[{column}] is not one of its values."
        )
        indices[~is_active[:, column], column] = index
    return {tuple(map(int, row)) for row in indices[:, [p.levels > 1 for p in parameters]].tolist()}


def _collect_evaluated_points(certificate: Certificate) -> set[Levels]:
    """Return the points that are known to be feasible, to violate a returned constraint, or to fail."""
    x = certificate.x
    feasible = _to_level_set(certificate, x[certificate.feasible])
    if certificate.version == 1:
        succeeded = _to_level_set(certificate, x)
    else:
        violates = (certificate.returned_constraints > 0).any(axis=1)
        succeeded = feasible | _to_level_set(certificate, x[violates])
        feasible_points = set(map(tuple, x[certificate.feasible].tolist()))
        require(
            feasible_points.isdisjoint(map(tuple, x[violates].tolist())),
            "One point both meets and violates a returned constraint.",
        )
    failed_points = certificate.evaluated_points[len(x) :]
    failed = _to_level_set(certificate, failed_points[~certificate.may_be_outside(failed_points)])
    is_intermittent = not failed.isdisjoint(_to_level_set(certificate, x[~certificate.may_be_outside(x)]))
    require(
        not (is_intermittent and failed - succeeded),
        "One point is in both points and failed, so a failure does not show that a point has no value.",
    )
    return succeeded | _to_level_set(certificate, failed_points)


def _to_level_set(certificate: Certificate, x: Array) -> set[Levels]:
    """Return the level indices of the free parameters, for each row of `x` that is on the steps."""
    parameters = certificate.parameters
    indices = np.transpose([p.get_level_indices(column) for p, column in zip(parameters, x.T, strict=True)])
    on_steps = indices[~np.isnan(indices).any(axis=1)]
    return {tuple(map(int, row)) for row in on_steps[:, [p.levels > 1 for p in parameters]].tolist()}


def _to_inequalities(constraint: Constraint, parameters: list[Parameter]) -> Iterator[Inequality]:
    """Yield each finite limit of `constraint`, over the parameters with more than one level."""
    terms = [(to_decimal(a), p) for a, p in zip(constraint.coefficients, parameters, strict=True)]
    offset = sum(a * to_decimal(p.low) for a, p in terms)
    free_terms = [(a, p) for a, p in terms if p.levels > 1]
    slopes = [a * to_decimal(p.step or 0) for a, p in free_terms]
    last_terms = [a * (p.get_level_value(int(p.levels) - 1) - to_decimal(p.low)) for a, p in free_terms]
    unit = math.lcm(*(term.denominator for term in slopes + last_terms))
    for sign, limit in ((-1, constraint.min), (1, constraint.max)):
        if limit is not None:
            slack = sign * (to_decimal(limit) - offset) + (unit > 1) * LIMIT_TOLERANCE * abs(
                to_decimal(limit)
            )
            yield Inequality(
                [int(sign * unit * slope) for slope in slopes],
                [int(sign * unit * term) for term in last_terms],
                math.floor(unit * slack),
            )


def _iterate_points(last: list[int], inequalities: list[Inequality], max_prefixes: int) -> Iterator[Levels]:
    """Yield the points that meet `inequalities`, depth first. `last` holds each last level index.

    An inequality's slack is its limit less the prefix's terms and the minima of the remaining terms. Only
    levels that keep every slack nonnegative are visited.
    """

    def extend_prefix(prefix: Levels, slacks: list[int]) -> Iterator[tuple[Levels, list[int]]]:
        axis = len(prefix)
        terms = [(i.slopes[axis], i.last_terms[axis]) for i in inequalities]
        limits = [slack + min(last_term, 0) for slack, (_, last_term) in zip(slacks, terms, strict=True)]
        first, final = 0, last[axis]
        for limit, (slope, last_term) in zip(limits, terms, strict=True):
            if slope < 0:
                first = max(first, -(limit // -slope))
            elif last_term > limit:
                final = min(final, limit // slope)
        for level in range(first, final + 1):
            used = [last_term if level == last[axis] else slope * level for slope, last_term in terms]
            yield (*prefix, level), [limit - term for limit, term in zip(limits, used, strict=True)]

    slacks = [i.limit - sum(min(term, 0) for term in i.last_terms) for i in inequalities]
    root: list[tuple[Levels, list[int]]] = [((), slacks)] if min(slacks, default=0) >= 0 else []
    stack, prefix_count = [iter(root)], 0
    while stack:
        if (node := next(stack[-1], None)) is None:
            stack.pop()
        elif len(node[0]) == len(last):
            yield node[0]
        else:
            prefix_count += 1
            require(prefix_count <= max_prefixes, TOO_LARGE_MESSAGE)
            stack.append(extend_prefix(*node))
