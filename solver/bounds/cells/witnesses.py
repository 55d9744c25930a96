"""Lower bounds on a cell of the box, from a few evaluated points: its witnesses.

With ε the error of each value:

    Lipschitz constant L    f(x) ≥ f_i − ε − L‖x − x_i‖
    curvature M             f(x) ≥ Σ w_i f_i − Σ |w_i| (ε + M‖x − x_i‖²/2),  where Σ w_i = 1 and Σ w_i x_i = x

Points `t` lie in the unit cube, scaled linearly, and `sides` turns a difference of them into the user's
distance. Each bound comes with a `rounding`, which exceeds its floating-point error. docs/certificates.md
derives the bounds on a cell.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import qr

from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.kernels import compute_squared_distances

EPS = np.finfo(float).eps
BLOCK_ENTRIES = 100_000  # entries of a cells-by-points table, which should fit the cache


class CellBounds(NamedTuple):
    """One entry for each cell."""

    witnesses: Ints
    bound: Floats  # on the whole cell, with the rounding error subtracted
    rounding: Floats
    center_bound: Floats


@dataclass(frozen=True)
class Rule:
    t: Floats
    y: Floats
    sides: Floats
    constant: float
    error: float

    def compute_squared_distances_to(self, centers: Floats) -> Floats:
        return compute_squared_distances(centers * self.sides, self.t * self.sides)

    def split_blocks(self, count: int) -> list[slice]:
        size = max(BLOCK_ENTRIES // len(self.y), 16)
        return [slice(start, start + size) for start in range(0, count, size)]


class LipschitzRule(Rule):
    """The bound from a Lipschitz constant. A cell's witness is one point."""

    @cached_property
    def start(self) -> Ints | None:
        return np.array([self.y.argmax()])

    def compute_max_decrease(self, squares: Floats) -> Floats:
        """Return how far below a value a minimum can lie, at the squared distances `squares`."""
        return self.constant * np.sqrt(squares)

    def compute_bounds(self, centers: Floats, radii: Floats, inherited: Ints) -> CellBounds:
        """Bound each cell by the tighter of the best witness at its center and the `inherited` one."""
        highest = np.concatenate(
            [
                (
                    self.y - self.compute_max_decrease(self.compute_squared_distances_to(centers[block]))
                ).argmax(axis=1)
                for block in self.split_blocks(len(centers))
            ]
        )
        return _select_tighter(
            *(self._bound_cells(centers, radii, rows) for rows in (highest, inherited[:, 0]))
        )

    def _bound_cells(self, centers: Floats, radii: Floats, rows: Ints) -> CellBounds:
        offsets, top = np.abs(centers - self.t[rows]), self.y[rows] - self.error
        near, far = (np.linalg.norm(v * self.sides, axis=1) for v in (offsets, offsets + radii))
        size = np.abs(self.y[rows]) + self.error + self.constant * np.linalg.norm(self.sides)
        rounding = (16 + len(self.sides)) * EPS * size
        return CellBounds(
            rows[:, None], top - self.constant * far - rounding, rounding, top - self.constant * near
        )

    def find_contradiction(self) -> list[int]:
        """Return the two rows that violate the Lipschitz constant most, or []."""
        worst, pair = 64 * EPS * (np.abs(self.y).max() + self.constant * np.linalg.norm(self.sides)), []
        for block in self.split_blocks(len(self.y)):
            allowed = (
                self.compute_max_decrease(self.compute_squared_distances_to(self.t[block])) + 2 * self.error
            )
            excess = self.y[block, None] - self.y - allowed
            if excess.max() > worst:
                high, low = divmod(int(excess.argmax()), len(self.y))
                worst, pair = excess.max(), [block.start + high, low]
        return pair


class CurvatureRule(Rule):
    """The bound from a maximum curvature. A cell's witnesses are d + 1 affinely independent points."""

    @cached_property
    def start(self) -> Ints | None:
        """Well spread witnesses, or None where the points all lie in a hyperplane."""
        n, d = self.t.shape
        if n <= d:
            return None
        triangle, order = qr(np.column_stack([np.ones(n), self.t - 0.5]).T, mode="r", pivoting=True)
        return np.asarray(order[: d + 1], dtype=np.intp) if abs(triangle[d, d]) > 1e-8 else None

    def compute_max_decrease(self, squares: Floats) -> Floats:
        """Return how far below a value an interior minimum can lie, at the squared distances `squares`."""
        return self.constant / 2 * squares

    def compute_bounds(self, centers: Floats, radii: Floats, inherited: Ints) -> CellBounds:
        """Bound each cell by the tighter of the best simplex at its center and the `inherited` one."""
        best = np.concatenate(
            [self._run_simplex(centers[b], inherited[b])[0] for b in self.split_blocks(len(centers))]
        )
        return _select_tighter(*(self._bound_cells(centers, radii, rows) for rows in (best, inherited)))

    def find_contradiction(self) -> list[int]:
        """Return up to d + 2 rows that no function of this curvature interpolates, or [] if none is found."""
        assert self.start is not None
        perturbation = 1e-9 * np.sqrt(np.arange(2, len(self.sides) + 2))  # avoids ties between pivots
        for block in self.split_blocks(len(self.y)):
            centers = self.t[block] + perturbation
            if found := self._run_simplex(centers, np.tile(self.start, (len(centers), 1)))[1]:
                return found
        return []

    def _build_affine_matrix(self, centers: Floats, rows: Ints) -> Floats:
        """Return the rows (1, t_i − center). The inverse holds the barycentric weights, then their slopes."""
        return np.concatenate([np.ones((*rows.shape, 1)), self.t[rows] - centers[:, None]], axis=2)

    def _run_simplex(self, centers: Floats, start: Ints) -> tuple[Ints, list[int]]:
        """Return the witnesses with the highest bound at each center, and any contradiction found.

        Finding the weights is a linear program, solved for all centers at once by the simplex method. Any
        basis is feasible, so it may stop at any time. Each pivot is also a test of the curvature.
        """
        penalties = self.compute_max_decrease(self.compute_squared_distances_to(centers)) + self.error
        bases, active, contradiction = start.copy(), np.arange(len(centers)), list[int]()
        signs = np.where(np.linalg.inv(self._build_affine_matrix(centers, bases))[:, 0] < 0, -1.0, 1.0)
        for _ in range(20 + 6 * len(self.sides)):
            at, rows, sign, each = centers[active], bases[active], signs[active], np.arange(len(active))
            inverse, penalty = np.linalg.inv(self._build_affine_matrix(at, rows)), penalties[active]
            own = penalty[each[:, None], rows]
            plane = np.einsum("kij,kj->ki", inverse, self.y[rows] - sign * own)
            residuals = self.y - plane[:, 1:] @ self.t.T
            residuals -= (plane[:, 0] - (plane[:, 1:] * at).sum(axis=1))[:, None]
            excess = np.abs(residuals) - penalty
            entering = excess.argmax(axis=1)
            side = np.sign(residuals[each, entering])
            coordinates = np.einsum(
                "kj,kji->ki", self._build_affine_matrix(at, entering[:, None])[:, 0], inverse
            )
            size = np.abs(self.y[rows]).max(axis=1) + own.max(axis=1) + np.abs(self.y[entering])
            rounding = _bound_rounding_error(inverse, 1 + np.abs(coordinates).sum(axis=1), size)
            improves = excess[each, entering] > rounding

            contradiction = contradiction or self._find_violated_relation(
                np.column_stack([entering, rows]),
                np.column_stack([-np.ones(len(rows)), coordinates]),
                rounding,
            )

            rates = sign * side[:, None] * coordinates
            usable = rates > 1e-9 * np.abs(coordinates).max(axis=1, keepdims=True)
            leaving = np.where(usable, np.abs(inverse[:, 0]) / np.where(usable, rates, 1), np.inf).argmin(
                axis=1
            )
            rows[each, leaving], sign[each, leaving] = entering, side
            moves = (
                improves
                & usable.any(axis=1)
                & (np.linalg.slogdet(self._build_affine_matrix(at, rows))[0] != 0)
            )
            active = active[moves]
            bases[active], signs[active] = rows[moves], sign[moves]
            if not len(active):
                break
        return bases, contradiction

    def _find_violated_relation(self, rows: Ints, relations: Floats, rounding: Floats) -> list[int]:
        """Return the first set of `rows` whose values contradict the curvature, or [].

        Each has a relation z with Σ z_i = 0 and Σ z_i x_i = 0. About any center, Taylor's theorem then gives
        |Σ z_i f_i| ≤ Σ |z_i| (ε + M‖x_i − center‖²/2).
        """
        weights, points = np.abs(relations), self.t[rows] * self.sides
        centers = np.einsum("ki,kij->kj", weights / weights.sum(axis=1, keepdims=True), points)
        allowed = self.compute_max_decrease(np.square(points - centers[:, None]).sum(axis=2)) + self.error
        broken = np.abs((relations * self.y[rows]).sum(axis=1)) > (weights * allowed).sum(axis=1) + rounding
        return [int(row) for k in np.flatnonzero(broken)[:1] for row in rows[k, weights[k] > 1e-12]]

    def _bound_cells(self, centers: Floats, radii: Floats, rows: Ints) -> CellBounds:
        affine = self._build_affine_matrix(centers, rows)
        inverse, offsets = np.linalg.inv(affine), np.abs(affine[:, :, 1:])
        weights, slopes = inverse[:, 0], inverse[:, 1:]
        near, far = (np.square(v * self.sides).sum(axis=2) for v in (offsets, offsets + radii[:, None]))
        half = self.constant / 2
        heights = self.y[rows] - half * near

        # With nonnegative weights, the bound is a quadratic that separates by axis.
        linear_term, quadratic_term = np.einsum("kji,ki->kj", slopes, heights), half * self.sides**2
        step = np.minimum(np.abs(linear_term) / np.maximum(2 * quadratic_term, 1e-300), radii)
        middle = (weights * heights).sum(axis=1) - self.error
        least = middle + (quadratic_term * step**2 - np.abs(linear_term) * step).sum(axis=1)
        weight_variation = np.einsum("kji,kj->ki", np.abs(slopes), radii)
        least -= 2 * (np.maximum(weight_variation - weights, 0) * (half * far + self.error)).sum(axis=1)
        middle -= 2 * (np.maximum(-weights, 0) * (half * near + self.error)).sum(axis=1)

        size = (np.abs(self.y[rows]) + self.constant * far).max(axis=1) + self.error
        rounding = _bound_rounding_error(inverse, (np.abs(weights) + weight_variation).sum(axis=1), size)
        return CellBounds(rows, least - rounding, rounding, middle - rounding)


def _bound_rounding_error(inverse: NDArray[np.floating], weight: Floats, size: Floats) -> Floats:
    """Bound the error of a sum of terms up to `size`, whose weights from `inverse` total `weight`."""
    relative = 32 * inverse.shape[1] * EPS * (1 + np.abs(inverse).sum(axis=(1, 2)))
    error: Floats = np.where(relative < 1e-2, relative * weight * size, np.inf)
    return error


def _select_tighter(first: CellBounds, second: CellBounds) -> CellBounds:
    wins = first.bound >= second.bound
    return CellBounds(
        np.where(wins[:, None], first.witnesses, second.witnesses),
        np.where(wins, first.bound, second.bound),
        np.where(wins, first.rounding, second.rounding),
        np.maximum(first.center_bound, second.center_bound),
    )
