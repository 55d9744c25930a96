"""The proven bounds: by enumeration, or from the user's assumptions."""

import math
from fractions import Fraction

import numpy as np

from kernelsos.solver.bounds.cells import compute_cells_bound
from kernelsos.solver.bounds.enumeration import compute_enumeration_bound
from kernelsos.solver.bounds.polynomial import compute_polynomial_bound
from kernelsos.solver.bounds.repeats import find_conflicting_repeats
from kernelsos.solver.bounds.samples import RELATIVE_VALUE_ERROR, BoundResult, BoundUnavailable, Samples
from kernelsos.solver.problem import Problem


def has_shape_assumption(problem: Problem) -> bool:
    assume = problem.assume
    return any(value is not None for value in (assume.lipschitz, assume.curvature, assume.polynomial_degree))


def find_proof_obstacle(problem: Problem, noisy: bool) -> BoundUnavailable | None:
    """Return why the assumptions cannot give a proof for `problem`, regardless of its values, or None."""
    if any(p.categorical and p.levels > 1 for p in problem.space.parameters):
        return BoundUnavailable(
            "The assumptions prove nothing across categories, which have no distance between them."
        )
    if noisy and problem.assume.value_error is None:
        return BoundUnavailable(
            "A proof from noisy values needs assume.value_error, the largest possible error of a value."
        )
    return None


def compute_proven_bounds(
    problem: Problem, samples: Samples, declared_noisy: bool, noise: float
) -> list[BoundResult | BoundUnavailable]:
    """Return each proof that applies, or the reason why it fails.

    Args:
        problem: Supplies the assumptions and the tolerance.
        samples: Must include a feasible one.
        declared_noisy: Whether the user set `noisy` or reported a standard error.
        noise: The estimated standard deviation of the values. A tenth of a rounding error is not noise.
    """
    attempts: list[BoundResult | BoundUnavailable] = []
    # An enumeration subtracts no default error, so it tolerates only the best value's own rounding.
    noisy = declared_noisy or noise > RELATIVE_VALUE_ERROR * abs(samples.best) / 10
    if enumerated := compute_enumeration_bound(problem, samples, noisy):
        attempts.append(enumerated)
    if has_shape_assumption(problem) and not isinstance(enumerated, BoundResult):
        noisy = declared_noisy or noise > samples.get_value_error(None) / 10
        attempts += _prove_from_assumptions(problem, samples, noisy)
    return [_validate_bound(a, samples) if isinstance(a, BoundResult) else a for a in attempts]


def _prove_from_assumptions(
    problem: Problem, samples: Samples, noisy: bool
) -> list[BoundResult | BoundUnavailable]:
    if obstacle := find_proof_obstacle(problem, noisy):
        return [obstacle]
    assume = problem.assume
    if pair := find_conflicting_repeats(samples.x, samples.values, assume.value_error):
        reason = (
            "One point gave different values, which contradicts the assumptions. "
            "Set assume.value_error to the largest possible error of a value."
        )
        return [BoundUnavailable(reason, pair)]
    attempts = compute_cells_bound(samples, assume, problem.tolerance)
    if assume.polynomial_degree is not None:
        attempts.append(compute_polynomial_bound(samples, assume))
    return attempts


def _validate_bound(bound: BoundResult, samples: Samples) -> BoundResult | BoundUnavailable:
    """Return `bound`, unless its gap overflows or a sample that it covers lies below it."""
    if not math.isfinite(samples.best - bound.value):
        return BoundUnavailable("The gap between the best value and the proven bound overflows a float.")
    covered = samples.feasible if bound.method == "enumeration" else samples.space.contains(samples.x)
    lowest = int(np.where(covered, samples.values, np.inf).argmin())
    if float(samples.values[lowest]) < Fraction(bound.value) - Fraction(bound.assume["value_error"]):
        return BoundUnavailable(
            "A value is lower than the assumptions allow, so they prove nothing.", [lowest]
        )
    return bound
