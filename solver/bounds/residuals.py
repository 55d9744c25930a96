"""The statistical bound on a sum of squares, from its residuals. docs/residual-bound.md specifies it.

It is the least value over the box of a Gaussian process's envelope: at each point, the least ‖r‖² on an
ellipsoid around the predicted residuals. The constants are empirical, and part of the certificate's format.
"""

import numpy as np

from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.bounds.region import Region
from kernelsos.solver.bounds.samples import BoundResult, Samples
from kernelsos.solver.kernels import compute_squared_distances
from kernelsos.solver.surrogates.global_residual_gp import GlobalResidualGP, fit_hyperparameters
from kernelsos.solver.thinning import MIN_SEPARATION, select_separated

SIGMAS = 8.0
MAX_ROWS = 200
MIN_SPACING = 1e-3  # times √d, between the rows
CORE_RADIUS = 0.1  # times √d: within it, that density is constant
FIT_ITERATIONS = 25
START_COUNT, DESCENT_ITERATIONS = 30, 20
PROBE_COUNT = 10


def select_model_rows(
    u: Floats, values: Floats, best: int, max_count: int, spacing: float = MIN_SPACING
) -> Ints:
    """Return up to `max_count` rows of `u` that are `spacing`·√d apart: `best`, then by ascending value.

    If there are more, a farthest-point traversal selects them, at a density that falls with the distance from
    `best`.
    """
    d, ranks = u.shape[1], np.where(np.arange(len(u)) == best, -np.inf, values)
    rows = select_separated(u, ranks.argsort(kind="stable"), spacing * d**0.5, max_count + 1)
    if len(rows) <= max_count:
        return rows
    distances = compute_squared_distances(u[[best]], u)[0]
    weights, selected = 1 / (distances + d * CORE_RADIUS**2), [best]
    while len(selected) < max_count and distances.max() > d * spacing**2:
        selected.append(int((weights * distances * (distances > d * spacing**2)).argmax()))
        distances = np.minimum(distances, compute_squared_distances(u[selected[-1:]], u)[0])
    return np.array(selected)[ranks[selected].argsort(kind="stable")]


def compute_residual_bound(samples: Samples, residuals: Floats) -> BoundResult:
    """Return the bound, given the residual vector of each sample. It is 0 while the samples are too few."""
    d = samples.space.dim
    rows = select_model_rows(samples.u, samples.y, samples.lowest, max(MAX_ROWS, 6 * d))
    u, vectors = samples.u[rows], residuals[rows]
    separated = select_separated(u, np.arange(len(u)), MIN_SEPARATION * d**0.5, 3 * d + 3)
    if len(separated) == 3 * d + 3 and np.ptp(vectors, axis=0).any():
        scaled: Floats = vectors / np.sqrt(samples.scale)
        model = GlobalResidualGP(u, scaled, fit_hyperparameters(u, scaled, None, FIT_ITERATIONS))
        level, rng = samples.best / samples.scale, np.random.default_rng(0)
        probes, envelope = minimize_envelope(
            model, Region(samples), level, START_COUNT, DESCENT_ITERATIONS, rng
        )
        if envelope[0] > 0:
            process = {
                "lengths": model.lengths.tolist(),
                "nugget": model.nugget,
                "ridge": model.ridge,
                "probes": probes[:PROBE_COUNT].tolist(),
            }
            evidence = {"rows": rows.tolist(), "vectors": vectors.tolist(), "process": process}
            return BoundResult(min(float(envelope[0]) * samples.scale, samples.best), "residuals", evidence)
    return BoundResult(0.0, "residuals", {"rows": rows[:1].tolist(), "vectors": vectors[:1].tolist()})


def minimize_envelope(
    model: GlobalResidualGP,
    region: Region,
    level: float,
    start_count: int,
    iteration_count: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Return local minima of the envelope, lowest first, and its values there.

    Levenberg–Marquardt steps start from the random points that are likeliest to be below `level`.
    """
    space, (n, d), count = region.space, model.u.shape, 10 * start_count
    bases: Floats = model.u[(n * rng.random(count) ** 3).astype(np.intp)]
    near: Floats = bases + rng.normal(size=(count, d)) * 10 ** rng.uniform(-2, -0.3, (count, 1))
    u = space.project_unit(np.vstack([near, rng.uniform(-0.25, 1.25, (count, d))]))
    order = np.argsort(model.compute_scores(u, level) + region.compute_barrier(u), kind="stable")
    u = np.vstack([model.u[0], u[select_separated(u, order, 0.05 * d**0.5, start_count)]])
    values, gradients, hessians = model.compute_envelope(u, SIGMAS)
    values += region.compute_barrier(u)
    radii = np.full(len(u), 0.3)
    for _ in range(iteration_count):
        is_free = ~(((u <= 0) & (gradients > 0)) | ((u >= 1) & (gradients < 0)) | space.categorical)
        eigenvalues, vectors = np.linalg.eigh(hessians * is_free[:, None] * is_free[:, :, None])
        slopes: Floats = np.vecmat(gradients * is_free, vectors)
        # Each eigenvector has its own damping, which limits the step along it to the radius.
        lengths: Floats = slopes / (eigenvalues.clip(min=0) + abs(slopes) / radii[:, None] + 1e-300)
        trials = space.project_unit(u - np.matvec(vectors, lengths))
        new_values, new_gradients, new_hessians = model.compute_envelope(trials, SIGMAS)
        is_lower = new_values + region.compute_barrier(trials) < values
        u[is_lower], values[is_lower] = trials[is_lower], new_values[is_lower]
        gradients[is_lower], hessians[is_lower] = new_gradients[is_lower], new_hessians[is_lower]
        radii *= np.where(is_lower, 1.4, 0.3)
    order = np.argsort(values, kind="stable")[: max(np.isfinite(values).sum(), 1)]
    return u[order], values[order]
