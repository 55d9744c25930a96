"""The trust-region subproblem: minimize an acquisition function within the region and the constraints.

The continuous relaxation is solved by SLSQP (Kraft, 1988) from the best of some random points. Discrete
coordinates are then rounded, and the continuous ones solved for again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from kernelsos.solver.arrays import Bools, Floats
from kernelsos.solver.search.acquisition import Acquisition, SmoothFunction
from kernelsos.solver.search.options.local import SubproblemOptions
from kernelsos.solver.search.region import TrustRegion


@dataclass(frozen=True)
class Subproblem:
    """The functions of this module take and return points of the unit cube."""

    acquisition: Acquisition
    constraints: Sequence[SmoothFunction]
    region: TrustRegion
    options: SubproblemOptions


def solve_subproblem(subproblem: Subproblem, rng: np.random.Generator) -> Floats:
    """Return the minimizer of the relaxation, in which categories keep the center's value."""
    region, options = subproblem.region, subproblem.options
    samples: Floats = rng.normal(size=(options.start_count, region.space.dim))
    lengths: Floats = 10 ** rng.uniform(-options.start_decades, 0, options.start_count)
    samples *= (lengths / np.linalg.norm(samples, axis=1))[:, None]
    free = ~region.space.categorical
    starts: Floats = (region.center + (samples @ region.compute_axes()) * free).clip(0, 1)
    starts = starts[region.compute_distances(starts) <= 1.01 * region.radius]
    return refine_point(subproblem, rank_points(subproblem, np.vstack([starts, region.center]))[0], free)


def rank_points(subproblem: Subproblem, u: Floats) -> Floats:
    """Sort the rows of `u` by their constraint violation, and then by the acquisition function."""
    offsets, violations = u - subproblem.region.center, np.zeros(len(u))
    for constraint in subproblem.constraints:
        violations += constraint(offsets).clip(min=0)
    order = np.lexsort([subproblem.acquisition(offsets), violations])
    return u[order]


def round_solution(
    subproblem: Subproblem, u: Floats, count: int, rng: np.random.Generator
) -> Iterator[Floats]:
    """Return the `count` best grid points near `u` or next to the center, each refined on demand."""
    region, space, options = subproblem.region, subproblem.region.space, subproblem.options
    shifts = rng.uniform(
        -options.rounding_spread, options.rounding_spread, (options.rounding_count, space.dim)
    )
    roundings = space.project_unit(u + space.get_step_lengths(u) * shifts)
    points = np.vstack([space.project_unit(u[None]), roundings, space.list_neighbors(region.center)])

    def refine_continuous(point: Floats) -> Floats:
        wider = replace(region, radius=max(region.radius, float(region.compute_distances(point))))
        return refine_point(replace(subproblem, region=wider), point, ~space.discrete)

    return map(refine_continuous, rank_points(subproblem, np.unique(points, axis=0))[:count])


def refine_point(subproblem: Subproblem, start: Floats, free: Bools) -> Floats:
    """Minimize over the `free` coordinates by SLSQP. Returns `start` if that finds nothing better."""
    if not free.any():
        return start
    region, acquisition, options = subproblem.region, subproblem.acquisition, subproblem.options
    # The variables w are coordinates along the region's axes, scaled so that the start has about unit length.
    base: Floats = np.where(free, 0, start - region.center)
    axes = region.compute_axes(free)
    initial: Floats = np.linalg.solve(axes[:, free].T, (start - region.center)[free])
    length = max(float(np.linalg.norm(initial)), 0.1)
    axes, initial, radius = axes * length, initial / length, 1 / length
    initial_value = acquisition.evaluate_with_gradient(base + initial @ axes)[0]
    scale = max(abs(initial_value), acquisition.scale, 1e-300)
    matrix, limits, is_equality = region.linearize_boundaries(region.center + base, axes, radius)
    slack_cache: dict[bytes, tuple[Floats, Floats]] = {}

    def evaluate_objective(w: Floats) -> tuple[float, Floats]:
        value, gradient = acquisition.evaluate_with_gradient(base + w @ axes)
        return value / scale, axes @ gradient / scale

    def evaluate_slacks(w: Floats) -> tuple[Floats, Floats]:
        if (key := w.tobytes()) not in slack_cache:
            models = [
                constraint.evaluate_with_gradient(base + w @ axes) for constraint in subproblem.constraints
            ]
            linear: Floats = (limits - matrix @ w)[~is_equality]
            slacks = [*linear, radius**2 - w @ w, *(-value for value, _ in models)]
            gradients: list[Floats] = [-matrix[~is_equality], -2 * w, *(-axes @ slope for _, slope in models)]
            slack_cache[key] = np.array(slacks), np.vstack(gradients)
        return slack_cache[key]

    constraints = [
        {"type": "ineq", "fun": lambda w: evaluate_slacks(w)[0], "jac": lambda w: evaluate_slacks(w)[1]}
    ]
    if is_equality.any():
        equalities = -matrix[is_equality]
        constraints.append(
            {"type": "eq", "fun": lambda w: (limits - matrix @ w)[is_equality], "jac": lambda _: equalities}
        )
    tolerance = (
        options.exploitation_tolerance if acquisition.is_exploitation else options.exploration_tolerance
    )
    settings = {"maxiter": options.max_iterations, "ftol": tolerance}
    solution = minimize(
        evaluate_objective, initial, jac=True, method="SLSQP", constraints=constraints, options=settings
    )
    was_feasible = not is_equality.any() and evaluate_slacks(initial)[0].min() >= -1e-9
    is_improved = solution.fun <= initial_value / scale or not was_feasible
    if not (is_improved and solution.x @ solution.x < 1.5 * radius**2):
        return start
    u: Floats = region.center + base + solution.x @ axes
    face_tolerances: Floats = 1e-6 * radius * np.linalg.norm(axes, axis=0)
    u[u > 1 - face_tolerances] = 1
    u[u < face_tolerances] = 0
    return u
