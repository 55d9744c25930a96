"""Selection of well-separated points from a history that clusters around its minima."""

import numpy as np

from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.kernels import compute_squared_distances

MIN_SEPARATION = 0.02  # times √d: closer points of the unit cube count as duplicates


def select_separated(u: Floats, order: Ints, radius: float, max_count: int) -> Ints:
    """Greedily select, in `order`, up to `max_count` rows of `u` that are more than `radius` apart."""
    kept = list[int]()
    while len(order) and len(kept) < max_count:
        kept.append(order[0])
        order = order[compute_squared_distances(u[order[:1]], u[order])[0] > radius**2]
    return np.array(kept, dtype=np.intp)


def thin_points(u: Floats, values: Floats, radius: float, max_count: int) -> Ints:
    """Select up to `max_count` rows, lowest value first. `radius` grows until they cover all the points."""
    order = np.argsort(values, kind="stable")
    while len(kept := select_separated(u, order, radius, max_count + 1)) > max_count:
        radius *= 1.3
    return kept
