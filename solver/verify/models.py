"""Floating-point verification of the two kernel models: the SDP, and the envelope of format 1."""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.spatial.distance import cdist, pdist

from kernelsos.solver.verify.schema import (
    MAX_KERNEL_POINTS,
    MAX_MATRIX_ENTRIES,
    MAX_PRODUCTS,
    TOO_LARGE_MESSAGE,
    Array,
    Certificate,
    Envelope,
    Kernel,
    require,
    to_matrix,
)

EPS = 1e-15


def list_widths(certificate: Certificate) -> list[int]:
    """Return each parameter's number of coordinates in the unit cube."""
    return [
        int(p.high) + 1 if p.categorical and p.high > 1 else int(p.levels > 1) for p in certificate.parameters
    ]


def map_to_unit_cube(certificate: Certificate, points: Array | None = None) -> Array:
    """Return the images of `points`, by default the listed ones."""
    points = certificate.x if points is None else points
    require(sum(list_widths(certificate)) * len(points) <= MAX_MATRIX_ENTRIES, TOO_LARGE_MESSAGE)
    columns = [np.empty((len(points), 0))]
    for p, x in zip(certificate.parameters, points.T, strict=True):
        if p.categorical and p.high > 1:
            columns.append(1.0 * (x[:, None] == np.arange(p.high + 1)))
        elif p.levels > 1:
            x, low, high = (np.log(v) / 2 if p.log else v / 2 for v in (x, p.low, p.high))
            columns.append(np.reshape((x - low) / (high - low or 1), (-1, 1)))
    return np.hstack(columns)


def compute_kernel_matrix(kernel: Kernel, a: Array, b: Array) -> Array:
    require(np.size(kernel.length) in (1, a.shape[1]), "A kernel needs one length, or one for each axis.")
    require(len(a) <= MAX_KERNEL_POINTS and len(a) * b.size <= MAX_PRODUCTS, TOO_LARGE_MESSAGE)
    r = cdist(a / kernel.length, b / kernel.length)
    if kernel.name == "gaussian" and kernel.smoothness is None:
        return np.asarray(np.exp(-(r**2) / 2))
    nu = kernel.smoothness or 0
    require(
        kernel.name == "sobolev" and nu in (0.5, 1.5, 2.5), "The kernel is not one that the format allows."
    )
    s = np.sqrt(2 * nu) * r
    return np.asarray((1 + (nu > 1) * s + (nu > 2) * s**2 / 3) * np.exp(-s))


def check_sdp(certificate: Certificate) -> str:
    """Check primal and dual feasibility, the gap, and the model at every point. K = FFᵀ + Diag(diagonal)."""
    sdp, lam, u = certificate.sdp, certificate.lam, map_to_unit_cube(certificate)
    rows, y = certificate.validate_rows(sdp.rows, "sdp.rows"), certificate.normalize_values(certificate.f)
    n, c = len(rows), certificate.normalize_values(certificate.sign * certificate.c)
    require(len(set(rows)) == n, "sdp.rows names a point twice.")
    require(y[rows].min() == 0, "The SDP leaves out the best point.")
    alpha = to_matrix([certificate.alpha], (1, n), "alpha")[0]
    factor = to_matrix(certificate.factor, (n, len(certificate.factor[0])), "factor") / np.sqrt(
        certificate.scale
    )
    heights, squares = y[rows] - c, np.square(factor).sum(axis=1)
    rounding = 8 * np.spacing(abs(certificate.c)) / certificate.scale + 1e-14 * heights.max()
    require(
        (np.abs(squares - heights) <= 1e-9 * heights + rounding).all(),
        "The values, less c, are not the squared rows of the factor.",
    )
    require(abs(alpha.sum() - 1) <= 1e-10 * np.abs(alpha).sum(), "The weights alpha do not sum to 1.")

    centres = u[certificate.validate_rows(sdp.centres or rows, "sdp.centres")]
    require(max(len(centres), factor.shape[1]) * len(u) <= MAX_MATRIX_ENTRIES, TOO_LARGE_MESSAGE)
    root = np.linalg.cholesky(
        compute_kernel_matrix(sdp.kernel, centres, centres)
        + (0 if sdp.centres else sdp.nugget) * np.eye(len(centres))
    )
    features = solve_triangular(root, compute_kernel_matrix(sdp.kernel, centres, u), lower=True).T
    if sdp.centres:
        basis, diagonal = features[rows], to_matrix([sdp.diagonal or []], (1, n), "sdp.diagonal")[0]
        weighted = basis.T / diagonal
        weights = np.linalg.solve(np.eye(len(root)) + weighted @ basis, weighted @ factor)
        trace = np.square(weights).sum() + np.square(factor - basis @ weights).sum(axis=1) @ (1 / diagonal)
    else:
        basis, diagonal, weights = root, np.zeros(n), solve_triangular(root, factor, lower=True)
        trace = np.square(weights).sum()
    pivots = lam + diagonal * alpha
    require(
        pivots.min() > 0 and np.linalg.eigvalsh((basis.T * (alpha / pivots)) @ basis).min() >= -1 - 1e-5,
        "The weights alpha are not feasible for the SDP's dual.",
    )
    # To first order, rounding each entry of K moves aᵀKb by at most EPS·‖a‖₁‖b‖₁.
    sizes, size = (np.abs(solve_triangular(root.T, m)).sum(axis=0) for m in (features.T, weights))
    gap, spread, drift = alpha @ squares + lam * trace, heights.max(), EPS * sizes * np.linalg.norm(size)
    require(
        abs(gap - sdp.gap) <= lam * (1e-5 * trace + EPS * size @ size) + 1e-13 * spread,
        "The SDP's duality gap is not the one stated.",
    )
    require(abs(gap) <= 1e-4 * spread, "The SDP is not solved: its duality gap is too wide.")
    model = np.square(features @ weights).sum(axis=1)
    deviations = np.abs(y - c - model - to_matrix([sdp.misfit], (1, len(y)), "sdp.misfit")[0])
    require(
        (deviations <= drift * (2 * np.sqrt(model) + drift) + 1e-12 * (model + np.abs(y)) + rounding).all(),
        "The sum-of-squares model does not give the stated misfit at every point.",
    )
    return (
        f"Checked: on {n} of the {len(y)} points, the best among them, c = {certificate.c:.10g} solves the "
        "sum-of-squares SDP. That makes c an estimate of the optimum, not a bound."
    )


def compute_envelope_bound(certificate: Certificate, envelope: Envelope) -> float:
    """Recompute each input of the margin, and return the statistical bound that they give."""
    rows, unit = certificate.validate_rows(envelope.rows, "envelope.rows"), envelope.knee or 1
    points = map_to_unit_cube(certificate)
    n, d = len(rows), points.shape[1]
    require(n <= MAX_KERNEL_POINTS and n * n * d <= MAX_PRODUCTS, TOO_LARGE_MESSAGE)
    u, y = points[rows], certificate.normalize_values(certificate.f[rows])
    require(
        n >= 3 * d + 3 and pdist(u).min() >= 0.0199 * np.sqrt(d) and y[0] <= 0 <= np.diff(y).min(),
        "The envelope's points must be numerous enough, well apart, and listed from the best up.",
    )
    require(not envelope.knee or abs(unit - np.median(y)) <= 1e-9 * unit, "envelope.knee is wrong.")
    widening, distances = max(1, 16 * d / n), np.linalg.norm(u[1:] - u[0], axis=1).round(9)
    trend = np.corrcoef(distances.argsort(kind="stable"), np.arange(n - 1))[0, 1]
    require(abs(trend - envelope.trend) <= 1e-3, "envelope.trend is wrong.")
    _check_gaussian_process(envelope, u, y, envelope.sigmas * widening)

    margin = unit * max(envelope.depth, 12 * widening * envelope.error, 20 * envelope.detail)
    if envelope.trend < 0.35 and unit * envelope.misfit > 0.1 * np.median(y):
        margin = max(margin, 1.2 * y.max())
    bound = (certificate.best / certificate.scale - margin) * certificate.scale
    return float(min(bound, certificate.sign * certificate.c))


def _check_gaussian_process(envelope: Envelope, u: Array, y: Array, sigmas: float) -> None:
    process = Process(envelope.kernel, np.full(len(u), envelope.nugget), u, warp_heights(y, envelope.knee))
    mean, variance = process.predict(
        to_matrix(envelope.probes, (len(envelope.probes), u.shape[1]), "envelope.probes")
    )
    recomputed = {
        "depth": (sigmas * process.amplitude * np.sqrt(variance + envelope.nugget) - mean).max(),
        "error": process.errors[np.argsort(np.abs(y), kind="stable")[: u.shape[1] + 1]].mean(),
        "detail": process.amplitude * np.sqrt(max(envelope.nugget - 1e-9, 0)),
        "misfit": np.median(process.errors),
    }
    for name, value in recomputed.items():
        tolerance = 1e-3 * abs(value) + 1e-7 * process.amplitude
        require(abs(value - getattr(envelope, name)) <= tolerance < np.inf, f"envelope.{name} is wrong.")


def warp_heights(y: Array, knee: float | None) -> Array:
    return np.log1p(np.maximum(y, 0) / knee) + np.minimum(y, 0) / knee if knee else y


class Process:
    """A Gaussian process of unknown constant mean and amplitude, conditioned on `z` at the rows of `u`."""

    def __init__(self, kernel: Kernel, nuggets: Array, u: Array, z: Array) -> None:
        self.kernel, self.u = kernel, u
        self.root = np.linalg.cholesky(compute_kernel_matrix(kernel, u, u) + np.diag(nuggets))
        inverse = cho_solve((self.root, True), np.eye(len(u)))
        total = inverse.sum(axis=1)
        self.mean = float(total @ z / total.sum())
        self.weights: Array = cho_solve((self.root, True), z - self.mean)
        self.amplitude = float(np.sqrt((z - self.mean) @ self.weights / (len(u) - 1)))
        precisions: Array = inverse.diagonal() - total**2 / total.sum()
        self.errors: Array = np.abs(self.weights / precisions)  # leave-one-out

    def predict_mean(self, points: Array) -> Array:
        return np.asarray(self.mean + self.weights @ compute_kernel_matrix(self.kernel, self.u, points))

    def predict(self, points: Array) -> tuple[Array, Array]:
        """Return the mean, and the variance without the nugget over the squared amplitude."""
        k = compute_kernel_matrix(self.kernel, self.u, points)
        explained: Array = np.square(solve_triangular(self.root, k, lower=True)).sum(axis=0)
        return self.mean + self.weights @ k, np.maximum(1 - explained, 0)
