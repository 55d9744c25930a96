"""Encoding of a table's columns as kernel inputs: one univariate curve per feature, then a linear map.

Scaling, ranks, one-hot codes, missing-value indicators and learned effects are all piecewise-linear curves.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from kernelsos.solver.arrays import Floats

MAX_ONE_HOT_LEVELS = 48  # per column; the most frequent levels are encoded
MAX_ONE_HOT_FEATURES = 2000  # over all columns
MIN_COLUMN_RANGE = 1e-200  # a narrower column is treated as constant, since its slopes would overflow
MIN_KNOT_MAGNITUDE, MAX_KNOT_MAGNITUDE = 1e-280, 1e300  # for nonzero knots
RANK_KNOTS = 48
EXTRAPOLATION_WIDTHS = 100  # a standardizing curve is linear this many range widths beyond the data
CHUNK_CELLS = 2**20


@dataclass(frozen=True)
class Curve:
    column: int
    knots: Floats
    values: Floats  # constant beyond the knots
    if_empty: float = 0.0


@dataclass(frozen=True)
class Encoder:
    curves: Sequence[Curve]
    matrix: Floats | None = None  # (curves, inputs of the kernel)

    def __call__(self, x: Floats) -> Floats:
        if len(x) > (chunk_rows := max(1, CHUNK_CELLS // len(self.curves))):
            return np.vstack([self(x[start : start + chunk_rows]) for start in range(0, len(x), chunk_rows)])
        if len(x) <= 4:
            features = self._interpolate_small_batch(x)
        else:
            columns = np.ascontiguousarray(x.T)
            features = np.array([np.interp(columns[c.column], c.knots, c.values) for c in self.curves]).T
        features = np.where(np.isnan(x[:, self._columns]), self._if_empty, features)
        return features if self.matrix is None else features @ self.matrix

    def _interpolate_small_batch(self, x: Floats) -> Floats:
        """Interpolate all curves by one binary search over the complex keys (curve index) + i·(knot)."""
        keys, values, slopes, lows, highs = self._concatenated_curves
        above_lows: Floats = np.fmax(x[:, self._columns], lows)
        inside: Floats = np.fmin(above_lows, highs)
        segments = keys.searchsorted(np.arange(len(lows)) + 1j * inside, "right") - 1
        features: Floats = values[segments] + slopes[segments] * (inside - keys.imag[segments])
        return features

    @cached_property
    def _concatenated_curves(self) -> tuple[np.ndarray, ...]:
        keys = np.concatenate([index + 1j * curve.knots for index, curve in enumerate(self.curves)])
        slopes = [np.r_[np.diff(curve.values) / np.diff(curve.knots), 0] for curve in self.curves]
        lows, highs = np.array([curve.knots[[0, -1]] for curve in self.curves]).T
        return keys, np.concatenate([c.values for c in self.curves]), np.concatenate(slopes), lows, highs

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.array([curve.column for curve in self.curves])

    @cached_property
    def _if_empty(self) -> Floats:
        return np.array([curve.if_empty for curve in self.curves])


def create_lookup_curve(column: int, codes: Floats, values: Floats, if_empty: float = 0.0) -> Curve:
    """Return a curve that maps the integers `codes` to `values`, and all other integers to 0."""
    knots = np.unique(codes[:, None] + np.array([-0.5, 0, 0.5]))
    heights = np.zeros(len(knots))
    heights[np.searchsorted(knots, codes)] = values
    return Curve(column, knots, heights, if_empty)


def clip_to_safe_range(cells: Floats) -> Floats:
    """Flush tiny `cells` to zero and clip huge ones, so that slopes and knot spans cannot overflow."""
    return np.where(
        np.abs(cells) < MIN_KNOT_MAGNITUDE, 0, cells.clip(-MAX_KNOT_MAGNITUDE, MAX_KNOT_MAGNITUDE)
    )


def build_feature_curves(
    x: Floats, weights: Floats, categorical: Collection[int], *, ranks: bool
) -> list[Curve]:
    """Return curves that standardize numbers or, with `ranks`, map them to normal scores.

    Columns in `categorical` are one-hot encoded. A constant column gets no curve.
    """
    curves, origin = [], np.zeros(1)
    for column, cells in enumerate(map(clip_to_safe_range, x.T)):
        is_present = ~np.isnan(cells)
        levels, level_indices = np.unique(cells[is_present], return_inverse=True)
        frequencies = (
            np.bincount(level_indices, weights[is_present]) / weights[is_present].sum()
            if is_present.any()
            else origin
        )
        if is_present.any() and not is_present.all():
            curves.append(Curve(column, origin, origin, 1.0))
        if len(levels) < 2 or levels[-1] - levels[0] < MIN_COLUMN_RANGE:
            continue
        if column in categorical:
            frequent_levels = np.argsort(-frequencies, kind="stable")[
                : min(MAX_ONE_HOT_LEVELS, max(1, MAX_ONE_HOT_FEATURES // len(categorical)))
            ]
            curves += [create_lookup_curve(column, levels[[level]], np.ones(1)) for level in frequent_levels]
        elif len(levels) == 2 and ranks:
            curves.append(Curve(column, levels, np.array([-0.7, 0.7])))
        else:
            curves.append(
                (_build_normal_score_curve if ranks else _build_standardizing_curve)(
                    column, levels, frequencies
                )
            )
    return curves or [Curve(0, origin, origin)]


def get_training_range(knots: Sequence[float], values: Sequence[float]) -> tuple[float, float]:
    """Return the minimum and maximum of the column from which a numeric feature curve was built."""
    is_standardizing = len(knots) == 2 and values[1] - values[0] > EXTRAPOLATION_WIDTHS
    width = (knots[-1] - knots[0]) / (1 + 2 * EXTRAPOLATION_WIDTHS)
    padding = (EXTRAPOLATION_WIDTHS - 1e-9) * width if is_standardizing else 0.0  # rounds outward
    return knots[0] + padding, knots[-1] - padding


def _build_standardizing_curve(column: int, levels: Floats, frequencies: Floats) -> Curve:
    mean, width = frequencies @ levels, levels[-1] - levels[0]
    deviation = width * max(np.sqrt(frequencies @ ((levels - mean) / width) ** 2), 1e-6)
    knots = np.array([levels[0] - EXTRAPOLATION_WIDTHS * width, levels[-1] + EXTRAPOLATION_WIDTHS * width])
    return Curve(column, knots, (knots - mean) / deviation)


def _build_normal_score_curve(column: int, levels: Floats, frequencies: Floats) -> Curve:
    scores = ndtri(np.clip(np.cumsum(frequencies) - frequencies / 2, 1e-9, 1 - 1e-9))
    knot_indices = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], RANK_KNOTS)))
    return Curve(column, levels[knot_indices], scores[knot_indices] - frequencies @ scores)
