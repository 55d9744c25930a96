"""Coverage: how large a region of the box can be without containing an evaluated point.

Volumes are fractions of a fixed set of reference points, so they respect steps, conditions and linear
constraints. Two families of regions are tested:

    slabs   every interval of one coordinate
    balls   `BALL_COUNT` fixed centers, each with a distance in two, three or all parameters

The coverage is 1 less the larger of the largest empty slab and the 98th percentile of the empty balls. The
reference points and the balls are part of the certificate's format.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from kernelsos.solver.arrays import Bools, Floats, Ints
from kernelsos.solver.problem import Space

REFERENCE_COUNT, BALL_COUNT = 500, 1000
MAX_EMPTY_BALLS = 20  # 2% of `BALL_COUNT`
MIN_COVERAGE = 0.9  # a statistical bound needs more than this
MIN_CHOICE_POINTS = 3  # distinct points with each category, and with each value that activates a parameter
OUTER_STRETCH = 3  # every second center moves this far out, so that its ball is a corner or a half-space
TIE_TOLERANCE = 1e-9
REJECTION_FACTOR = 20  # draws for each reference point, under linear constraints
CHUNK_SIZE = 2000  # points in one distance matrix


@dataclass(frozen=True)
class Reference:
    """The reference points and balls of a space, in its unit cube."""

    space: Space
    points: Floats  # (REFERENCE_COUNT, d)
    centers: Floats  # (BALL_COUNT, d)
    masks: Floats  # (BALL_COUNT, d): 1 for the coordinates that a ball's distance includes

    @cached_property
    def sorted_columns(self) -> Floats:
        return np.sort(self.points.T, axis=1)

    @cached_property
    def sorted_distances(self) -> Floats:
        return np.sort(self.compute_distances(self.points), axis=1)

    def compute_distances(self, u: Floats) -> Floats:
        """Return the squared distance of each row of `u` (columns) from each center, less a constant."""
        return np.asarray(self.masks @ np.square(u).T - 2 * (self.masks * self.centers) @ u.T)

    def compute_nearest_distances(self, u: Floats) -> Floats:
        """Return the least of `compute_distances` for each center, less `TIE_TOLERANCE`."""
        starts = range(0, len(u), CHUNK_SIZE)
        minima = [self.compute_distances(u[start : start + CHUNK_SIZE]).min(axis=1) for start in starts]
        return np.asarray(np.reshape(minima, (-1, BALL_COUNT)).min(axis=0, initial=np.inf) - TIE_TOLERANCE)

    def locate_values(self, axis: int, values: Floats) -> tuple[Ints, Ints]:
        """Return how many reference points lie below each of `values` on `axis`, and how many not above."""
        column = self.sorted_columns[axis]
        return column.searchsorted(values - TIE_TOLERANCE), column.searchsorted(values + TIE_TOLERANCE)

    def list_empty_slabs(self, axis: int, u: Floats) -> tuple[Ints, Ints]:
        """Return the start and stop, in `sorted_columns[axis]`, of each interval between the rows of `u`."""
        below, not_above = self.locate_values(axis, np.sort(u[:, axis]))
        return np.append(0, not_above), np.append(below, REFERENCE_COUNT)

    @cached_property
    def choices(self) -> list[tuple[int, tuple[float, ...], int]]:
        """For each choice: its parameter's index, its values, and the number of distinct points it needs."""
        space = self.space
        groups = {(parent, values) for _, parent, values in space.conditions}
        for index, parameter in enumerate(space.parameters):
            if parameter.categorical and parameter.levels > 1:
                groups |= {(index, (float(level),)) for level in range(int(parameter.levels))}
        x, choices = np.unique(space.from_unit(self.points), axis=0), sorted(groups)
        counts = (
            self._match_choices(x, choices).sum(axis=1).clip(int(not space.constraints), MIN_CHOICE_POINTS)
        )
        return [(*choice, count) for choice, count in zip(choices, counts.tolist(), strict=True)]

    def match_choices(self, u: Floats) -> Bools:
        """Return the (len(choices), len(u)) mask of the rows of `u` in which each choice is made."""
        return self._match_choices(self.space.from_unit(u), [choice[:2] for choice in self.choices])

    def _match_choices(self, x: Floats, choices: list[tuple[int, tuple[float, ...]]]) -> Bools:
        is_active = self.space.get_active_mask(x)
        rows = [is_active[:, index] & np.isin(x[:, index], values) for index, values in choices]
        return np.array(rows, dtype=bool).reshape(len(choices), len(x))

    def count_missing_choices(self, u: Floats) -> Ints:
        """Return how many more distinct points than the rows of `u` each of `choices` needs."""
        if not self.choices:
            return np.zeros(0, np.intp)
        counts: Ints = self.match_choices(np.unique(u, axis=0)).sum(axis=1)
        return np.maximum([count for *_, count in self.choices] - counts, 0)


def compute_coverage(space: Space, u: Floats) -> float:
    """Return the coverage of `space` by the rows of `u`, from 0 to 1."""
    if not space.dim:
        return 1.0
    reference = get_reference(space)
    is_nearer: Bools = reference.sorted_distances < reference.compute_nearest_distances(u)[:, None]
    ball_size = np.sort(is_nearer.sum(axis=1))[-MAX_EMPTY_BALLS - 1]
    slabs = (reference.list_empty_slabs(axis, u) for axis in range(space.dim))
    slab_size = max((stops - starts).max() for starts, stops in slabs)
    return (REFERENCE_COUNT - int(max(ball_size, slab_size))) / REFERENCE_COUNT


@lru_cache(maxsize=8)
def get_reference(space: Space) -> Reference:
    points = _sample_reference_points(space)
    centers = np.tile(points, (BALL_COUNT // REFERENCE_COUNT, 1))
    centers[REFERENCE_COUNT:] = 0.5 + OUTER_STRETCH * (centers[REFERENCE_COUNT:] - 0.5)
    free_indices, columns = np.unique(space.parameter_indices, return_inverse=True)
    ranks = _draw_ranks("masks", BALL_COUNT, len(free_indices))
    sizes = np.resize([2, 3, len(free_indices)], BALL_COUNT)
    return Reference(space, points, centers, 1.0 * (ranks < sizes[:, None])[:, columns])


def _draw_ranks(label: str, row_count: int, size: int) -> Ints:
    """Return `row_count` pseudorandom permutations of range(`size`), the same on every platform."""
    keys = np.frombuffer(hashlib.shake_256(label.encode()).digest(4 * row_count * size), "<u4")
    return keys.reshape(row_count, size).argsort(axis=1, kind="stable")


def _sample_latin_hypercube(space: Space, count: int) -> Floats:
    """Return `count` points of the box in the user's units, ignoring the linear constraints."""
    fractions: Floats = (_draw_ranks("points", len(space.parameters), count).T + 0.5) / count
    columns = []
    for p, t in zip(space.parameters, fractions.T, strict=True):
        if p.log:
            columns.append(np.exp((1 - t) * np.log(p.low) + t * np.log(p.high)))
        elif p.step is None:
            columns.append((1 - t) * p.low + t * p.high)
        else:
            columns.append(p.get_level_values(np.floor(t * float(p.levels))))
    return space.round_points(np.column_stack(columns))


def _sample_reference_points(space: Space) -> Floats:
    """Under linear constraints, sample by rejection, or by projection if too few draws meet them."""
    if not space.constraints:
        return space.to_unit(_sample_latin_hypercube(space, REFERENCE_COUNT))
    x = _sample_latin_hypercube(space, REJECTION_FACTOR * REFERENCE_COUNT)
    accepted = space.to_unit(x[space.satisfies_constraints(x)])
    if len(accepted) < REFERENCE_COUNT / 5:
        projected = space.project_unit(space.project_unit(space.to_unit(x[: 4 * REFERENCE_COUNT])))
        is_feasible = space.satisfies_constraints(space.from_unit(projected))
        # On a grid, a projection that misses the constraints may be far from every feasible point.
        accepted = projected[is_feasible] if space.discrete.any() and is_feasible.any() else projected
    return np.resize(accepted, (REFERENCE_COUNT, space.dim))
