"""Surfaces, slices and parameter importances of a surrogate of the objective.

These are for plots only. The search and the bound never read them. They are computed in the pool.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from kernelsos.solver.arrays import Bools, Floats
from kernelsos.solver.problem import History, Parameter, Problem, Space

SLICE_POINTS, SURFACE_POINTS = 81, 45
MAX_SLICES = 24
MAX_PAIRED_PARAMETERS = 4  # unless a pair is named, every pair of this many leading parameters gets a surface


@dataclass(frozen=True)
class Slice:
    parameter: str
    importance: float
    at: list[float]  # a category is its index
    mean: list[float]
    low: list[float]
    high: list[float]
    near_failure: list[bool]  # whether the nearest finished evaluation failed


@dataclass(frozen=True)
class Surface:
    x: str
    y: str
    xs: list[float]
    ys: list[float]
    z: list[list[float]]  # a row for each of ys


@dataclass(frozen=True)
class Landscape:
    """The model through the best point. Slices come most important first."""

    slices: list[Slice]
    surfaces: list[Surface]
    explained: float | None  # the leave-one-out R²
    importance_reliable: bool  # whether the evaluations determine the importances


def _create_grid(parameter: Parameter, count: int) -> Floats:
    if parameter.categorical or parameter.levels <= count:
        return parameter.get_level_values(np.arange(parameter.levels, dtype=float))
    return np.unique(Space((replace(parameter, active_if=()),)).from_unit(np.linspace(0, 1, count)[:, None]))


def _find_points_near_failures(space: Space, history: History, x: Floats) -> Bools:
    """Return the mask of the rows of `x` whose nearest finished evaluation in the unit cube has failed."""
    from scipy.spatial.distance import cdist  # only the pool loads SciPy

    is_finished = ~history.pending
    is_failed: Bools = ~history.succeeded[is_finished]
    if not is_failed.any():
        return np.zeros(len(x), dtype=bool)
    distances: Floats = cdist(space.to_unit(space.fill_inactive(x)), space.to_unit(history.x[is_finished]))
    return np.asarray(is_failed[distances.argmin(axis=1)])


def compute_landscape(
    problem: Problem, history: History, best: int | None, pair: tuple[int, int] | None
) -> Landscape:
    """Return slices and surfaces through row `best`. `pair` selects the parameters of one surface."""
    parameters = problem.space.parameters
    free_indices = [i for i, parameter in enumerate(parameters) if parameter.width]
    if best is None or not free_indices or np.count_nonzero(history.succeeded) < 4:
        return Landscape([], [], None, False)
    is_active = problem.space.get_active_mask(history.x[[best]])[0]
    free_indices = [i for i in free_indices if is_active[i]]
    from kernelsos.app.dashboard.surrogates import ObjectiveModel  # only the pool loads SciPy

    model, center = ObjectiveModel(problem, history.select_rows(history.succeeded)), history.x[best]
    importances = model.compute_importances(free_indices)
    ranked = sorted(zip(importances.shares.tolist(), free_indices, strict=True), key=lambda entry: -entry[0])

    def compute_slice(importance: float, i: int) -> Slice:
        at = np.union1d(_create_grid(parameters[i], SLICE_POINTS), center[i])
        x = np.tile(center, (len(at), 1))
        x[:, i] = at
        mean, low, high = (model.predict(x, sigmas).tolist() for sigmas in (0, -2, 2))
        near_failure = _find_points_near_failures(problem.space, history, x).tolist()
        return Slice(parameters[i].name, importance, at.tolist(), mean, low, high, near_failure)

    def compute_surface(i: int, j: int) -> Surface:
        xs, ys = _create_grid(parameters[i], SURFACE_POINTS), _create_grid(parameters[j], SURFACE_POINTS)
        xs, ys = xs[:SURFACE_POINTS], ys[:SURFACE_POINTS]
        x = np.tile(center, (len(xs) * len(ys), 1))
        x[:, i], x[:, j] = np.tile(xs, len(ys)), np.repeat(ys, len(xs))
        z = model.predict(x).reshape(len(ys), len(xs))
        return Surface(parameters[i].name, parameters[j].name, xs.tolist(), ys.tolist(), z.tolist())

    pairs = [pair] if pair else list(combinations([i for _, i in ranked[:MAX_PAIRED_PARAMETERS]], 2))
    slices = [compute_slice(*entry) for entry in ranked[:MAX_SLICES]]
    surfaces = [compute_surface(*sorted(each)) for each in pairs]
    return Landscape(slices, surfaces, importances.explained, importances.is_reliable)
