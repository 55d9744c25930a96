"""Floating-point verification of the bound on a sum of squares. docs/residual-bound.md specifies it."""

import numpy as np
from pydantic import PositiveFloat
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from kernelsos.solver.verify.models import map_to_unit_cube
from kernelsos.solver.verify.schema import (
    MAX_KERNEL_POINTS,
    MAX_PRODUCTS,
    TOO_LARGE_MESSAGE,
    Array,
    Certificate,
    FailFastList,
    Rows,
    StrictModel,
    require,
    to_matrix,
)

SIGMAS, MAX_LEVERAGE = 8, 0.65


class Process(StrictModel):
    lengths: FailFastList[PositiveFloat]
    nugget: PositiveFloat
    ridge: PositiveFloat
    probes: FailFastList[FailFastList[float]]


class ResidualEvidence(StrictModel):
    rows: Rows
    vectors: FailFastList[FailFastList[float]]
    process: Process | None = None  # None if the bound is 0


def check_residuals(certificate: Certificate, bound: float) -> list[str]:
    """Recompute the bound from the residual vectors, and require `bound` to match it."""
    evidence = ResidualEvidence.model_validate(certificate.residuals)
    rows = certificate.validate_rows(evidence.rows, "residuals.rows")
    require(certificate.sign > 0 and evidence.vectors, "A sum of squares is minimized, and needs residuals.")
    vectors = to_matrix(evidence.vectors, (len(rows), len(evidence.vectors[0])), "residuals.vectors")
    values = certificate.f[rows]
    require(
        (np.abs(np.square(vectors).sum(axis=1) - values) <= 1e-9 * values + 1e-300).all(),
        "The values are not the squared norms of residuals.vectors.",
    )
    require(values[0] == certificate.best, "residuals.rows must start with the best point.")
    if evidence.process is None:
        require(bound == 0, "Without residuals.process, the bound is 0.")
        return ["Checked: the best value is a sum of squares. No sum of squares is below 0."]
    u, scaled = map_to_unit_cube(certificate)[rows], vectors / np.sqrt(certificate.scale)
    envelope = compute_envelope(evidence.process, u, scaled) * certificate.scale
    expected = min(float(envelope.min()), certificate.best)
    tolerance = 1e-3 * certificate.best + 0.02 * (certificate.best - bound)
    require(bound > 0 and abs(bound - expected) <= tolerance, f"The evidence gives a bound of {expected!r}.")
    return [
        f"Checked: at the listed probes, the envelope of the residuals gives the bound {bound:.10g}.",
        "Not proven: that no value lies below it. The bound is statistical, and its coverage of 95% is "
        "empirical, as measured on test problems.",
    ]


def compute_envelope(process: Process, u: Array, vectors: Array) -> Array:
    """Return the least squared norm on the process's ellipsoid at each probe."""
    (n, d), probe_count = u.shape, len(process.probes)
    require(max(n, probe_count, vectors.shape[1]) <= MAX_KERNEL_POINTS, TOO_LARGE_MESSAGE)
    require((n + probe_count) ** 2 * d <= MAX_PRODUCTS, TOO_LARGE_MESSAGE)
    require(len(np.unique(u, axis=0)) == n >= 3 * d + 3, "residuals.rows needs 3d + 3 distinct points.")
    points = np.vstack([u, to_matrix(process.probes, (probe_count, d), "residuals.process.probes")])
    points /= to_matrix([process.lengths], (1, d), "residuals.process.lengths")
    s = np.sqrt(7) * cdist(points, points)
    gram = (1 + s + 2 * s**2 / 5 + s**3 / 15) * np.exp(-s) + process.nugget * np.eye(len(s))
    covariance = gram[1:, 1:] - gram[1:, :1] - gram[:1, 1:] + gram[0, 0]
    cholesky = np.linalg.cholesky(covariance[: n - 1, : n - 1] * (1 + 1e-13 * np.eye(n - 1)))
    whitened = solve_triangular(cholesky, vectors[1:] - vectors[0], lower=True)
    features = solve_triangular(cholesky, covariance[: n - 1, n - 1 :], lower=True).T
    variances = np.maximum(covariance.diagonal()[n - 1 :] - np.square(features).sum(axis=1), process.nugget)

    scatter, basis = np.linalg.eigh(whitened.T @ whitened)
    scatter = np.maximum(scatter, 0) + process.ridge * scatter[-1]
    contrasts = solve_triangular(cholesky, np.column_stack([-np.ones(n - 1), np.eye(n - 1)]), lower=True)
    errors = (contrasts / np.linalg.norm(contrasts, axis=0)).T @ whitened @ basis
    require((errors**2 @ (1 / scatter)).max() <= MAX_LEVERAGE + 0.01, "residuals.process.ridge is too small.")

    eigenvalues, means = scatter / (n - 1), (vectors[0] + features @ whitened) @ basis
    multipliers = eigenvalues[-1] * np.logspace(-14, 4, 73)
    duals = means**2 @ (multipliers / (multipliers + eigenvalues[:, None]))
    return np.asarray((duals - SIGMAS**2 * np.outer(variances, multipliers)).max(axis=1))
