"""Proposal of the point whose evaluation raises a proven bound fastest.

Each point rules out a minimum below some level in a ball around it, and the higher its value, the larger the
ball. Raising the bound to that level means covering the box with such balls. Evaluating at the bound's lowest
point leaves small uncovered regions that each cost an evaluation, so the point is moved to cover them too.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull

from kernelsos.solver.arrays import Bools, Floats
from kernelsos.solver.bounds.cells.tree import CellTree, ScaledBox, get_cell_budget
from kernelsos.solver.bounds.cells.witnesses import CurvatureRule, LipschitzRule
from kernelsos.solver.kernels import compute_squared_distances
from kernelsos.solver.surrogates.global_gp import fit_global_gp
from kernelsos.solver.thinning import thin_points

MAX_HULL_DIMENSION = 4
# Both are empirical.
TARGET_GAP_FRACTION = (
    0.4  # the level to cover, as a fraction of the current gap, where the tolerance lies beyond it
)
DEPTH_OFFSET = 0.03  # regularizes the weights 1/depth of uncovered points; relative to a ball's depth


class BoundMinimum(NamedTuple):
    """The minimizer of the lower bound, and its depth below the best value."""

    point: Floats
    faces: Bools  # the axes on which it touches a face of the box
    depth: float


def _minimize_by_cells(box: ScaledBox, rules: list[LipschitzRule | CurvatureRule]) -> BoundMinimum:
    tree = CellTree(box, rules, get_cell_budget(box.space, rules) // 3)
    tree.refine_bound(0.15)
    lowest = tree.leaves[[tree.center_bound[tree.leaves].argmin()]]
    (center,), (radius,) = tree.get_geometry(lowest)
    return BoundMinimum(center, np.minimum(center, 1 - center) <= radius, -tree.center_bound[lowest[0]])


def _minimize_by_hull(box: ScaledBox, rules: list[LipschitzRule | CurvatureRule]) -> BoundMinimum | None:
    """Minimize the bound exactly, given only a curvature and a low-dimensional continuous box; else None.

    As f − M‖x‖²/2 is concave, it lies above the upper hull of its values, which spans the box once each
    corner has one. On each facet's plane, the bound is a quadratic that separates by axis.
    """
    rule, d = rules[0], len(box.ends)
    is_supported = not box.space.constraints and not box.space.discrete.any() and d <= MAX_HULL_DIMENSION
    if not (
        is_supported and isinstance(rule, CurvatureRule) and rule.constant > 1e-3 and len(rule.y) > d + 1
    ):
        return None
    corners = np.array(list(product((0.0, 1.0), repeat=d)))
    if (corner_distances := compute_squared_distances(corners, rule.t).min(axis=1)).max() > 1e-18:
        return BoundMinimum(corners[corner_distances.argmax()], np.ones(d, bool), np.inf)
    quadratic_term = rule.constant / 2 * rule.sides**2
    lifted = np.column_stack([rule.t, (rule.y - rule.t**2 @ quadratic_term) / (rule.constant + 1)])
    planes = ConvexHull(lifted, qhull_options="QJ").equations
    planes = planes[planes[:, d] > 1e-4]
    planes *= -(rule.constant + 1) / planes[:, [d]]
    points = np.clip(-planes[:, :d] / np.maximum(2 * quadratic_term, 1e-200), 0, 1)
    bounds = planes[:, -1] + (points * (planes[:, :d] + quadratic_term * points)).sum(axis=1) - rule.error
    point = points[bounds.argmin()]
    return BoundMinimum(point, point % 1 == 0, -bounds.min())


def propose_covering_point(
    box: ScaledBox, rules: list[LipschitzRule | CurvatureRule], tolerance: float, rng: np.random.Generator
) -> Floats | None:
    """Return a point of the scaled box, or None if the gap is 0. `tolerance` is in the rules' units."""
    exact = _minimize_by_hull(box, rules)
    minimum_point, faces, gap = exact or _minimize_by_cells(box, rules)
    t, y, sides = rules[0].t, rules[0].y, rules[0].sides
    squares = rules[0].compute_squared_distances_to(minimum_point[None])[0]
    if not gap > 0 or squares.min() == 0:
        return None
    if exact and (gap == np.inf or len(sides) <= 2):  # in a plane, moving it gains nothing
        return minimum_point
    level, radius = (
        -max(tolerance if tolerance < gap else 0, TARGET_GAP_FRACTION * gap),
        np.sqrt(squares.min()) / sides,
    )

    def compute_lower_bounds(values: Floats, squares: Floats) -> Floats:
        decreases: Floats = np.array([rule.compute_max_decrease(squares) for rule in rules])
        bounds: Floats = values - decreases.min(axis=0)
        return bounds

    low, high = np.maximum(minimum_point - radius, -0.05), np.minimum(minimum_point + radius, 1.05)
    candidates = np.concatenate([minimum_point[None], rng.uniform(low, high, (150, len(sides))).clip(0, 1)])
    if isinstance(
        rules[-1], CurvatureRule
    ):  # on a face the slope need not vanish, so candidates must stay on it
        candidates[:, faces] = minimum_point[faces].round()
    x = box.space.round_points(box.from_unit(candidates))
    candidates = box.to_unit(x)

    near = np.argsort(squares)[: 10 * len(sides) + 10]
    width = np.ptp(t[near], axis=0) + np.minimum(radius, 1)
    near = near[thin_points(t[near] / width, y[near], 0.01, len(near))]
    mean, sd = fit_global_gp(t[near] / width, y[near], steps=1).predict(candidates / width)

    test_points = rng.uniform(
        np.maximum(minimum_point - 2 * radius, 0),
        np.minimum(minimum_point + 2 * radius, 1),
        (600, len(sides)),
    )
    depth = level - compute_lower_bounds(y, rules[0].compute_squared_distances_to(test_points)).max(axis=1)
    test_points, depth = np.concatenate([minimum_point[None], test_points[depth > 0]]), depth[depth > 0]
    covers = (
        compute_lower_bounds(
            (mean - sd / 2)[:, None], compute_squared_distances(candidates * sides, test_points * sides)
        )
        >= level
    )
    scores = covers[:, 1:] @ (1 / (depth + DEPTH_OFFSET * abs(mean[0] - level)))
    return np.asarray(candidates[(scores * covers[:, 0] * box.space.satisfies_constraints(x)).argmax()])
