"""Diagnostics of a result: alternative minimizers, active bounds and notes."""

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.bounds.samples import Samples
from kernelsos.solver.kernels import compute_squared_distances
from kernelsos.solver.problem import History, Space
from kernelsos.solver.search import Incumbent
from kernelsos.solver.thinning import thin_points

NEAR_OPTIMAL_FRACTION = 0.01  # of the distance from the best value to the median
MIN_ALTERNATIVE_DISTANCE = 0.1  # times √d, in the unit cube
MAX_ALTERNATIVES = 12


def select_alternatives(samples: Samples, best: Incumbent, noisy_heights: Floats | None) -> list[int]:
    """Return the history rows of well-separated near-optimal points, starting with `best`.

    Under noise, `noisy_heights` replaces the observed values, so that a lucky value makes no alternative.
    """
    rows, u, y = samples.rows[samples.feasible], samples.u[samples.feasible], samples.y[samples.feasible]
    root_d = samples.space.dim**0.5
    # Samples cluster at low values, so take the median over those nearest to uniform random points.
    probes = np.random.default_rng(0).random((255, samples.space.dim))
    spread = np.median(y[compute_squared_distances(probes, u).argmin(axis=1)])
    limit: float = y[rows == best.row].max() + NEAR_OPTIMAL_FRACTION * spread
    if noisy_heights is not None and best.interval:
        y = noisy_heights[rows] / samples.scale
        limit = NEAR_OPTIMAL_FRACTION * spread + (best.interval[1] - best.value) / samples.scale
    close = (y <= limit) | (rows == best.row)
    ranks = np.where(rows == best.row, -np.inf, y)[close]
    return [
        int(row)
        for row in rows[close][
            thin_points(u[close], ranks, MIN_ALTERNATIVE_DISTANCE * root_d, MAX_ALTERNATIVES)
        ]
    ]


def list_active_bounds(space: Space, x: Floats) -> list[str]:
    """Return the names of the free numeric parameters that are at an end of their range at `x`."""
    at, ends = (
        space.to_unit(x[None])[0],
        space.to_unit(np.array([space.low, [p.round_values(np.array(p.high)) for p in space.parameters]])),
    )
    touching = np.flatnonzero(np.abs(ends - at).min(axis=0) <= 1e-9)
    indices, is_active = (
        [space.parameter_indices[axis] for axis in touching],
        space.get_active_mask(x[None])[0],
    )
    return [space.parameters[i].name for i in indices if is_active[i] and not space.parameters[i].categorical]


def list_notes(history: History, samples: Samples, best: Incumbent) -> list[str]:
    notes = []
    if len(samples.values) > 1 and samples.values.min() == samples.values.max():
        notes.append(f"The objective looks constant: all {len(samples.values)} values are {best.observed:g}.")
    if best.noisy:
        notes.append(
            f"The values are treated as noisy, with a standard deviation of about {best.noise:.2g}. "
            "The best point is chosen by a model, not by the luckiest value."
        )
    if failures := int(history.failed.sum()):
        notes.append(f"{failures} of {int((~history.pending).sum())} evaluations failed.")
    if outside := int(history.succeeded.sum()) - len(samples.rows):
        notes.append(f"Earlier results outside the box ({outside}) guide the search, but not the bound.")
    return notes
