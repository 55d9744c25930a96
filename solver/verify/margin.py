"""Floating-point verification of a statistical bound's margin: its statistics, and the rule on them."""

import math

import numpy as np
from scipy.spatial.distance import cdist

from kernelsos.solver.verify.models import Process, map_to_unit_cube, warp_heights
from kernelsos.solver.verify.rule import load_rule
from kernelsos.solver.verify.schema import (
    MAX_PRODUCTS,
    TOO_LARGE_MESSAGE,
    Array,
    Certificate,
    Margin,
    Noise,
    require,
    to_matrix,
)

MAX_ROWS = 800
MAX_STATISTIC = 1e3
BLOCK_SIZE = 5000  # points in one distance matrix


def compute_margin_bound(certificate: Certificate, margin: Margin) -> tuple[float, float]:
    """Check the statistics. Return the best value and the bound that they give, as for a minimum."""
    rows, noise = certificate.validate_rows(margin.rows, "margin.rows"), certificate.noise
    u, y = map_to_unit_cube(certificate), certificate.normalize_values(certificate.f)
    n, d = len(rows), u.shape[1]
    require(n <= MAX_ROWS and n * (u.size + 10 * n * d) <= MAX_PRODUCTS, TOO_LARGE_MESSAGE)
    spacings = _measure_distances(u[rows], u[rows]) + np.eye(n)
    require(
        n >= 3 * d + 3 and spacings.min() >= 0.0199 and y[rows[0]] <= 0 <= np.diff(y[rows]).min(),
        "margin.rows must be numerous enough, well apart, and listed from the best up.",
    )
    center = u[np.where(certificate.feasible, certificate.f, np.inf).argmin()]
    distances, heights = _measure_distances(center[None], u[rows])[0], np.abs(y[rows])
    typical = float(np.median(heights[distances >= np.median(distances)]) or heights.max())
    blocks = np.array_split(u, 1 + len(u) // BLOCK_SIZE)
    clusters = np.concatenate([_measure_distances(block, u[rows]).argmin(axis=1) for block in blocks])
    if noise:
        unit, best = 1.0, certificate.sign * noise.value
        sizes, columns = 1.0 * np.bincount(clusters), [*u.T, y - certificate.normalize_values(best)]
        means: Array = np.transpose([np.bincount(clusters, column) / sizes for column in columns])
        recomputed, error = _compute_noisy_statistics(margin, noise, certificate.scale, sizes, means, typical)
    else:
        unit, best = typical, certificate.best
        recomputed, error = _compute_statistics(margin, u[rows], y[rows], center, typical)
        relative: Array = np.minimum(heights / typical, MAX_STATISTIC)
        recomputed["other_minima"] = (np.bincount(clusters) - 1) @ (relative / (relative + 0.003)) / d
        recomputed["near_height"] = np.sort(y[certificate.feasible])[: d + 2][-1] / typical
        recomputed = {name: min(value, MAX_STATISTIC) for name, value in recomputed.items()}
    require(
        set(margin.statistics) == set(recomputed), f"margin.statistics must hold {', '.join(recomputed)}."
    )
    for name, value in recomputed.items():
        tolerance = 1e-3 * value + error * (1000 if name.startswith("relative") else 1)
        require(
            abs(value - margin.statistics[name]) <= tolerance < np.inf, f"margin.statistics.{name} is wrong."
        )
    rule = load_rule()
    total = unit * _apply_rule(margin.statistics, bool(noise)) + rule.gain_weight * (
        margin.gain / certificate.scale
    )
    return best, (best / certificate.scale - total) * certificate.scale


def _apply_rule(statistics: dict[str, float], noisy: bool) -> float:
    rule = load_rule()
    if noisy:
        return sum(weight * statistics[name] for name, weight in rule.noisy_weights.items())
    total: float = sum(
        math.exp(term.intercept)
        * math.prod(
            (statistics[name] + rule.offsets[name]) ** power for name, power in term.exponents.items()
        )
        for term in rule.terms
    )
    cap = rule.cap_factor * (1 + statistics["max_error"] + statistics["depth"])
    return total * cap / (total + cap)


def _measure_distances(a: Array, b: Array) -> Array:
    return np.asarray(np.sqrt(cdist(a, b, "sqeuclidean") / a.shape[1]).round(9))


def _condition_process(margin: Margin, u: Array, y: Array, nuggets: Array) -> tuple[Process, Array]:
    """Return the process and the warped heights that it is conditioned on."""
    require(not margin.knee or abs(margin.knee - np.median(y)) <= 1e-6 * margin.knee, "margin.knee is wrong.")
    z = warp_heights(y, margin.knee)
    return Process(margin.kernel, nuggets, u, z), z


def _compute_depth(margin: Margin, process: Process, sigmas: float, nugget: float) -> float:
    mean, variance = process.predict(to_matrix([margin.probe], (1, process.u.shape[1]), "margin.probe"))
    return max(float(sigmas * process.amplitude * np.sqrt(variance[0] + nugget) - mean[0]), 0)


def _compute_statistics(
    margin: Margin, u: Array, y: Array, center: Array, typical: float
) -> tuple[dict[str, float], float]:
    """Return the statistics that depend on the separated points alone, and their rounding error."""
    (n, d), unit = u.shape, (margin.knee or 1) / typical
    process, z = _condition_process(margin, u, y, np.full(n, margin.nugget))
    errors, levels = unit * process.errors, unit * np.abs(z)
    ridges, distances, fractions = (
        np.zeros(n - 1),
        _measure_distances(u, u),
        np.reshape([0.25, 0.5, 0.75], (3, 1, 1)),
    )
    for i in range(1, n):
        steps: Array = u[distances[i, :i].argsort(kind="stable")[:3]] - u[i]
        means = process.predict_mean((u[i] + fractions * steps).reshape(-1, d)).reshape(3, -1)
        ridges[i - 1] = unit * max(means.max(axis=0).min() - z[i], 0)
    statistics = {
        "dimension": d,
        "separated_count": n / d,
        "depth": unit * _compute_depth(margin, process, 4, margin.nugget),
        "near_error": errors[np.abs(y).argsort(kind="stable")[: d + 1]].mean(),
        "median_error": np.median(errors),
        "max_error": errors.max(),
        "relative_error": np.mean(errors / (errors + levels + 1e-3)),
        "max_ridge": ridges.max(),
        "relative_ridge": np.mean(ridges / (ridges + levels[1:] + 1e-3)),
        "quadratic_error": _compute_quadratic_error(
            u - center, np.minimum(np.abs(y) / typical, MAX_STATISTIC)
        ),
    }
    return {name: float(value) for name, value in statistics.items()}, 1e-7 * (1 + unit * process.amplitude)


def _compute_quadratic_error(offsets: Array, heights: Array) -> float:
    n, d = offsets.shape
    is_full = (d + 1) * (d + 2) / 2 <= 0.8 * n
    products = [offsets[:, [i]] * offsets[:, i:] for i in range(d)] if is_full else [offsets**2]
    basis: Array = np.column_stack([np.ones(n), offsets, *products])
    q: Array = np.linalg.qr(np.vstack([basis, 1e-4 * np.eye(basis.shape[1])]))[0][:n]  # ridge regression
    remainders: Array = 1 + 1e-6 - np.square(q).sum(axis=1)
    residuals = {p: np.abs(heights**p - q @ (heights**p @ q)) for p in (0.5, 1, 2)}
    return min(float(np.median(each / remainders)) / p for p, each in residuals.items())


def _compute_noisy_statistics(
    margin: Margin, noise: Noise, scale: float, sizes: Array, means: Array, typical: float
) -> tuple[dict[str, float], float]:
    """Each row of `means` holds a cluster's mean point, and then its mean height above `noise.value`."""
    process, _ = _condition_process(margin, means[:, :-1], means[:, -1], margin.nugget / sizes)
    unit = margin.knee or 1
    depth = unit * _compute_depth(margin, process, 3, 1e-10)
    excess: Array = unit * process.errors - 3 * noise.std / scale / np.sqrt(sizes)
    statistics = {
        "depth": depth,
        "squared_depth": depth**2 / (depth + typical),
        "excess_error": max(float(excess.max()), 0),
        "half_width": noise.half_width / scale,
    }
    return statistics, 1e-7 * unit * process.amplitude
