"""Exploration between local searches, and the choice of the next starting point.

As in multi-level single linkage (Rinnooy Kan and Timmer, 1987), a local search starts from a sample only if
no better point appears to share its basin. That is decided by distance, or by a hill-valley test (Ursem,
1999) on the global Gaussian process.
"""

from collections.abc import Sequence

import numpy as np

from kernelsos.solver.arrays import Bools, Floats
from kernelsos.solver.bounds.proven import has_shape_assumption
from kernelsos.solver.kernels import compute_squared_distances
from kernelsos.solver.problem import Problem
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.state import SearchState
from kernelsos.solver.surrogates.global_gp import fit_global_gp
from kernelsos.solver.thinning import MIN_SEPARATION, thin_points


def is_closing_gap(problem: Problem) -> bool:
    """Return whether every evaluation after a local search goes to tightening the bound."""
    return problem.tolerance is not None or has_shape_assumption(problem)


def is_tightening_round(dataset: SearchDataset, state: SearchState) -> bool:
    """Return whether the present round tightens the bound. Otherwise it is space-filling."""
    options = dataset.options.restarts
    if not (options.use_space_filling and options.use_tightening):
        return options.use_tightening
    if is_closing_gap(dataset.problem) or dataset.remaining_budget <= options.final_phase * dataset.dim:
        return True
    return (
        state.round_count % 2 == 1 and not state.has_slow_convergence
    )  # slow searches cover the box themselves


def propose_space_filling_point(dataset: SearchDataset, rng: np.random.Generator) -> Floats:
    """Return the one of a few random points that is furthest from all rows (Mitchell's best candidate)."""
    options = dataset.options.restarts
    samples = rng.uniform(
        options.boundary_margin, 1 - options.boundary_margin, (options.candidate_count, dataset.dim)
    )
    u = dataset.space.project_unit(samples)
    return np.asarray(u[compute_squared_distances(u, dataset.u).min(axis=1, initial=np.inf).argmax()])


def select_restart_point(
    dataset: SearchDataset, candidates: Sequence[int], minima: Sequence[int]
) -> int | None:
    """Return the best of the rows `candidates` that lies in none of the basins of `minima`, or None."""
    u, y, d, options = dataset.u, dataset.y, dataset.dim, dataset.options.restarts
    rows = dataset.usable_rows
    rows = rows[thin_points(u[rows], y[rows], MIN_SEPARATION * d**0.5, options.max_model_points)]
    points: Floats = u[rows]
    lowest = float(y[rows].min())
    heights: Floats = y[rows] - lowest
    ratios: Floats = heights / (float(np.median(heights)) + 1e-200)
    model = fit_global_gp(points, np.log1p(ratios.clip(max=1e30)), steps=options.model_iterations)
    fractions: Floats = np.linspace(0, 1, options.path_point_count)[:, None, None]

    def is_behind_ridge(row: int) -> bool:
        """Whether the model rises on the way from `row` to each of the d + 1 nearest better points."""
        is_better: Bools = heights < float(y[row]) - lowest
        offsets: Floats = points[is_better] - u[row]
        distances: Floats = np.linalg.norm(offsets, axis=1)
        paths: Floats = u[row] + fractions * offsets[distances.argsort()[: d + 1]]
        profiles = model.predict(paths.reshape(-1, d))[0].reshape(len(fractions), -1)
        return bool((profiles.max(axis=0) > profiles[0]).all())

    for row in sorted(candidates, key=lambda row: (y[row], row))[: options.max_tested_points]:
        distance = (compute_squared_distances(u[[row]], u[list(minima)]).min() / d) ** 0.5
        if distance > options.basin_distance or (distance > MIN_SEPARATION and is_behind_ridge(row)):
            return row
    return None
