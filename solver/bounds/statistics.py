"""The statistics of a history from which the statistical bound's margin follows.

docs/certificates.md defines each of them, and the verifier recomputes them. For exact values, heights are
divided by the typical height of the points far from the best.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.bounds.region import Region
from kernelsos.solver.bounds.samples import Noise, Samples
from kernelsos.solver.kernels import compute_squared_distances
from kernelsos.solver.surrogates.global_gp import WarpedFit, fit_heights

FIT_STEPS, START_COUNT = 6, 10  # Newton steps of the fit, and local searches of its envelope
SIGMAS, NOISY_SIGMAS = 4.0, 3.0  # the envelope is μ − sigmas·σ
PATH_FRACTIONS = (0.25, 0.5, 0.75)  # where a segment between two points is tested for a ridge
MAX_STATISTIC = 1e3


@dataclass(frozen=True)
class Statistics:
    values: dict[str, float]
    unit: float  # of the heights among `values`, in units of `Samples.y`
    model_fields: dict[str, Any]  # the Gaussian process and its probe, as the certificate holds them


def measure_distances(a: Floats, b: Floats) -> Floats:
    """Return pairwise distances over √d, rounded so that ties on a grid stay ties in the verifier."""
    distances: Floats = np.sqrt(compute_squared_distances(a, b) / a.shape[1])
    return distances.round(9)


def compute_typical_height(samples: Samples, rows: Ints) -> float:
    """Return the median height of the half of `rows` that is furthest from the best sample."""
    distances, heights = (
        measure_distances(samples.u[[samples.lowest]], samples.u[rows])[0],
        abs(samples.y[rows]),
    )
    return float(np.median(heights[distances >= np.median(distances)]) or heights.max())


def compute_statistics(samples: Samples, rows: Ints) -> Statistics:
    """Describe exact values. `rows` are well-separated samples, from the lowest up."""
    u, y, d, n = samples.u[rows], samples.y[rows], samples.space.dim, len(rows)
    fit, typical, best = (
        fit_heights(u, y, FIT_STEPS),
        compute_typical_height(samples, rows),
        samples.u[samples.lowest],
    )
    probe, lowest = _minimize_envelope(samples, fit, SIGMAS, best)
    heights: Floats = (abs(y) / typical).clip(max=MAX_STATISTIC)
    order, unit = abs(y).argsort(kind="stable"), (fit.knee or 1) / typical
    errors: Floats = abs(fit.model.compute_loo_errors()[0]) * unit
    best_heights: Floats = np.sort(samples.y[samples.feasible]) / typical
    cluster_sizes = np.bincount(measure_distances(samples.u, u).argmin(axis=1), minlength=n)
    ridges, warped_heights = _measure_ridges(fit) * unit, abs(fit.heights) * unit
    values = {
        "dimension": d,
        "separated_count": n / d,
        "depth": max(-lowest, 0) * unit,
        "near_error": errors[order[: d + 1]].mean(),
        "median_error": np.median(errors),
        "max_error": errors.max(),
        "relative_error": np.mean(errors / (errors + warped_heights + 1e-3)),
        "near_height": best_heights[: d + 2][-1],
        "max_ridge": ridges.max(),
        "relative_ridge": np.mean(ridges / (ridges + warped_heights[1:] + 1e-3)),
        "other_minima": (cluster_sizes - 1) @ (heights / (heights + 0.003)) / d,
        "quadratic_error": _compute_quadratic_error(u - best, heights),
    }
    clipped = {name: float(np.clip(value, 0, MAX_STATISTIC)) for name, value in values.items()}
    return Statistics(clipped, typical, _list_model_fields(rows, fit, probe))


def compute_noisy_statistics(samples: Samples, rows: Ints, noise: Noise) -> Statistics:
    """Describe noisy values by a process of cluster means, whose noise falls with the cluster's size."""
    clusters = measure_distances(samples.u, samples.u[rows]).argmin(axis=1)
    sizes, level = np.bincount(clusters), noise.value / samples.scale - samples.best / samples.scale
    u: Floats = np.transpose([np.bincount(clusters, column) / sizes for column in samples.u.T])
    y: Floats = np.bincount(clusters, samples.y - level) / sizes
    fit = fit_heights(u, y, FIT_STEPS, 1 / sizes)
    probe, lowest = _minimize_envelope(samples, fit, NOISY_SIGMAS, samples.u[noise.row])
    unit, std = fit.knee or 1, noise.std / samples.scale
    errors: Floats = unit * abs(fit.model.compute_loo_errors()[0])
    depth = max(-lowest, 0) * unit
    values = {
        "depth": depth,
        "squared_depth": depth**2 / (depth + compute_typical_height(samples, rows)),
        "excess_error": max(float((errors - NOISY_SIGMAS * std / np.sqrt(sizes)).max()), 0),
        "half_width": noise.half_width / samples.scale,
    }
    return Statistics(values, 1.0, _list_model_fields(rows, fit, probe))


def _minimize_envelope(
    samples: Samples, fit: WarpedFit, sigmas: float, start: Floats
) -> tuple[Floats, float]:
    rng = np.random.default_rng(0)
    points, values = Region(samples).minimize_envelope(fit.model, sigmas, start, rng, START_COUNT)
    return points[0], float(values[0])


def _list_model_fields(rows: Ints, fit: WarpedFit, probe: Floats) -> dict[str, Any]:
    return {
        "rows": rows.tolist(),
        "knee": fit.knee,
        "kernel": fit.model.kernel.to_dict(),
        "nugget": fit.model.nugget,
        "probe": probe.tolist(),
    }


def _measure_ridges(fit: WarpedFit) -> Floats:
    """For each point but the first, return the least rise of the mean towards 3 nearest lower points."""
    u, n = fit.model.u, len(fit.heights)
    neighbors = np.where(np.tri(n, k=-1), measure_distances(u, u), np.inf).argsort(axis=1, kind="stable")[
        :, :3
    ]
    neighbors = np.where(neighbors < np.arange(n)[:, None], neighbors, 0)
    fractions: Floats = np.reshape(PATH_FRACTIONS, (-1, 1, 1, 1))
    offsets: Floats = u[neighbors] - u[:, None]
    paths: Floats = u[:, None] + fractions * offsets
    means = fit.model.predict(paths.reshape(-1, u.shape[1]))[0].reshape(paths.shape[:3])
    rises: Floats = means.max(axis=0).min(axis=1) - fit.heights
    return rises[1:].clip(min=0)


def _compute_quadratic_error(offsets: Floats, heights: Floats) -> float:
    """Return the least median leave-one-out error of a quadratic fit to a power of the `heights`."""
    n, d = offsets.shape
    i, j = np.triu_indices(d) if (d + 1) * (d + 2) / 2 <= 0.8 * n else np.diag_indices(d)
    basis: Floats = np.column_stack([np.ones(n), offsets, offsets[:, i] * offsets[:, j]])
    left, singular_values, _ = np.linalg.svd(basis, full_matrices=False)
    hat: Floats = (left * (singular_values**2 / (singular_values**2 + 1e-8))) @ left.T
    remainders: Floats = 1 + 1e-6 - hat.diagonal()
    return min(float(np.median(abs(heights**p - hat @ heights**p) / remainders)) / p for p in (0.5, 1, 2))
