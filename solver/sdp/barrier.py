"""A dual barrier method with low-rank correctors.

It follows the central path, on which X = τS meets the primal constraints. With S = BᵀB, a step y of β turns Z
into I + G in the local scale, where G = B·Diag(y)·Bᵀ. A primal point τ·BᵀPB is central for στ if
P(I + G) = σI, that is

    P = σI − G − N,    N = (P − I)G.

Newton's method drops N, and so gains a factor of 2 a step. Primal-dual methods keep it and gain 5, but pay
for several products of n × n matrices. G has only a few large eigenvalues, though, about twice the rank of X.
So N is kept on their subspace alone, at O(n²k) beside the 4n³/3 operations of a Newton step. The
same subspace gives the step's length and, at the end, a thin factor of X.

Such long steps can stall at the boundary. The method then recenters by plain Newton steps, and continues with
shorter ones.

    n  points                 y  (n,) a step of β        d  (n,) the diagonal of S
    k  subspace dimension     U  (n, k) with UᵀZU = I    H  (n, n) S∘S, the barrier's Hessian

The constants are empirical.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from kernelsos.solver.arrays import Floats
from kernelsos.solver.sdp.gram import DenseGram, Slack
from kernelsos.solver.sdp.pair import (
    Pair,
    Program,
    create_pair,
    dot_rows,
    estimate_rounding_error,
    is_rounding_dominated,
    polish_factor,
)

MAX_ITERATIONS = 150
CORRECTOR_COUNT = 2
MIN_TAU_REDUCTION = 4  # the minimum factor by which τ should fall in three steps
FINAL_STEP_GAP = 15  # a gap, in tolerances, that one step can close


class NewtonSystem:
    """The Newton system at one iterate. For a weight τ its step is `centering` − `descent`/τ."""

    def __init__(self, slack: Slack, f: Floats) -> None:
        self.slack, self.d, self._solve = slack, slack.diagonal(), slack.factor_schur()
        solved = self._solve(np.array([np.ones(len(f)), self.d, f]).T).T
        total, *sums = solved.sum(axis=1).tolist()
        self._ones, self._total = solved[0], total
        self.c_slope, self.c_zero = sums[0] / total, sums[1] / total
        self.centering = solved[1] - self.c_slope * solved[0]
        self.descent = solved[2] - self.c_zero * solved[0]
        # The squared decrement is rank − 2·cross/τ + square/τ², and the gap is about λτ·rank.
        self.rank, self._cross = abs(float(self.centering.dot(self.d))), float(self.centering.dot(f))
        self._square = abs(float(self.descent.dot(f)))
        self.tau: float = self._square / max(self._cross, self._square**0.5)  # where it is most central

    def compute_decrement(self, tau: float) -> float:
        return float(abs(self.rank - 2 * self._cross / tau + self._square / tau**2) ** 0.5)

    def solve(self, right: Floats) -> tuple[Floats, float]:
        """Return y and κ with Hy = right − κ and Σy = 0."""
        shift = float(self._ones.dot(right)) / self._total
        return self._solve(right[:, None])[:, 0] - shift * self._ones, shift


@dataclass(frozen=True)
class Step:
    y: Floats
    subspace: Floats
    max_length: float  # the multiple of y that reaches the boundary, within the subspace
    primal: Floats  # τP on the subspace
    c: float


class StepController:
    """Chooses each step's τ, its centering parameter σ, and its fraction of the distance to the boundary."""

    def __init__(self) -> None:
        self.recent: list[float] = []  # the values of τ since the last stall
        self.recentering_tau: float | None = None  # set after a stall
        self.max_recentering_tau = np.inf  # decreases with each stall, to prevent cycling
        self.stall_count = 0
        self.took_final_step = False

    def choose_step(
        self, newton: NewtonSystem, relative_gap: float, is_subspace_complete: bool
    ) -> tuple[float, float, float]:
        """Return τ, σ and the step fraction.

        `relative_gap` is the gap over the tolerance. `is_subspace_complete` is whether the subspace spans all
        of G's dominant eigenvectors.
        """
        tau, decrement = newton.tau, newton.compute_decrement(newton.tau)
        near = max(1, 0.45 * newton.rank**0.5)
        if self.recentering_tau and newton.compute_decrement(self.recentering_tau) < near:
            self.recentering_tau, self.recent = None, []
        elif (
            not self.recentering_tau
            and decrement > near
            and len(self.recent) >= 3
            and tau > self.recent[-3] / MIN_TAU_REDUCTION
        ):
            self.recentering_tau = min(1.5 * tau, self.max_recentering_tau)
            self.max_recentering_tau, self.stall_count = self.recentering_tau / 2, self.stall_count + 1
        self.recent.append(tau)
        if self.recentering_tau:
            return self.recentering_tau, 1, 0.6
        if relative_gap < FINAL_STEP_GAP and not self.took_final_step:  # the last iterate need not be central
            self.took_final_step = True
            return tau, min(0.02 + 0.5 / relative_gap, 0.5), 0.97
        centrality_error = decrement / (newton.rank + 1e-9) ** 0.5 + self.stall_count / 4
        step_fraction = max(0.95 - 0.35 * centrality_error, 0.6) if is_subspace_complete else 0.75
        return tau, min(0.02 + 0.35 * centrality_error, 0.5), step_fraction


def follow_central_path(program: Program, beta: Floats) -> Pair | None:
    """Return a pair within the tolerance, starting at `beta`, or None if rounding errors prevent it."""
    gram, f, n = program.gram, program.f, len(program.f)
    slack, subspace, controller = gram.factor_slack(beta), np.empty((n, 0)), StepController()
    rng = np.random.default_rng(0)
    rounding_errors: list[float] = []
    for _ in range(MAX_ITERATIONS):
        if slack is None:
            return None
        newton = NewtonSystem(slack, f)
        rounding_errors.append(estimate_rounding_error(program, beta, newton.tau * newton.d))
        if is_rounding_dominated(program, rounding_errors):
            return None
        unit = program.lam * newton.tau / program.tol  # the gap for each dimension of X, in tolerances
        if 2 * n * unit < 1 and newton.compute_decrement(newton.tau) < 1:
            pair = _recover_full_factor(program, newton, beta)
            return pair if pair and pair.meets_tolerance(program.tol) else None
        relative_gap, required_size = unit * (newton.rank + 1), min(int(6 + 1.5 * newton.rank), n)
        size = (
            required_size if relative_gap < FINAL_STEP_GAP else min(required_size, max(32, min(n // 10, 100)))
        )
        tau, sigma, step_fraction = controller.choose_step(newton, relative_gap, size == required_size)
        step = _compute_step(
            newton,
            _resize_subspace(subspace, size, newton.d, rng),
            tau,
            sigma,
            0 if controller.recentering_tau else CORRECTOR_COUNT,
        )
        length, subspace = min(1, step_fraction * step.max_length), step.subspace
        while (slack := gram.factor_slack(beta + length * step.y)) is None:
            if (length := 0.7 * length) < 1e-3:
                return None
        beta = beta + length * step.y
        relative_gap *= 1 - length * (1 - sigma)
        if relative_gap < 1.25 and (pair := _recover_thin_factor(program, newton.slack, beta, step)):
            return pair
    return None


def _resize_subspace(subspace: Floats, size: int, d: Floats, rng: np.random.Generator) -> Floats:
    missing = size - subspace.shape[1]
    if missing <= 0:
        return subspace[:, :size]
    scales: Floats = np.sqrt(d / len(d))
    padding: Floats = (rng.random((len(d), missing)) - 0.5) * scales[:, None]
    return np.hstack([subspace, padding])


def _compute_step(newton: NewtonSystem, subspace: Floats, tau: float, sigma: float, correctors: int) -> Step:
    y = predictor = sigma * newton.centering - newton.descent / tau
    subspace = _find_dominant_subspace(newton.slack, subspace, y)
    identity = np.eye(subspace.shape[1])
    change, shift = (subspace.T * y).dot(subspace), 0.0  # G on the subspace
    target = initial_target = (sigma - 1) * identity  # (σ − 1)I − N
    for _ in range(correctors):
        product = (target - change).dot(change)
        share = _compute_max_step(change) if lapack.dpotrf(identity + change)[1] else 1
        second_order = (product + product.T) * (share / 2)
        correction, shift = newton.solve(dot_rows(subspace.dot(second_order), subspace))
        y, target = predictor - correction, initial_target - second_order
        change = (subspace.T * y).dot(subspace)
    c = newton.c_zero - tau * (sigma * newton.c_slope - shift)
    return Step(y, subspace, _compute_max_step(change), tau * (identity + target - change), min(c, 0.0))


def _find_dominant_subspace(slack: Slack, subspace: Floats, y: Floats) -> Floats:
    """Two rounds of subspace iteration with G. Pivoting drops the directions in which G is negligible."""
    images = slack.multiply_inverse(subspace * y[:, None]) * y[:, None]
    subspace = slack.multiply_inverse(images)
    products = images.T.dot(subspace)
    root, order, rank, _ = lapack.dpstrf(products, tol=1e-14 * products.diagonal().max())
    rank = max(rank, 1)
    return np.asarray(
        blas.dtrsm(1, root[:rank, :rank], subspace.T[order[:rank] - 1].T, side=1, overwrite_b=1)
    )


def _compute_max_step(change: Floats) -> float:
    least = lapack.dsyevr(change, compute_v=0, range="I", il=1, iu=1, abstol=1e-3)[0][0]
    return float(1 / max(-least, 1e-9))


def _recover_thin_factor(program: Program, slack: Slack, beta: Floats, step: Step) -> Pair | None:
    """Recover a low-rank factor from the step's subspace, and project it on to the constraints."""
    weights, axes = np.linalg.eigh(step.primal)
    kept = weights >= min(0, weights[-1])
    factor = step.subspace @ (axes[:, kept] * np.sqrt(np.abs(weights[kept])))[:, ::-1]
    return polish_factor(program, slack, beta, step.c, factor)


def _recover_full_factor(program: Program, newton: NewtonSystem, beta: Floats) -> Pair | None:
    """Recover X = τ·Bᵀ(I − G)B from a Newton step. Unlike a low-rank factor, it handles tied minima."""
    if not isinstance(program.gram, DenseGram):
        return None
    local, tau = program.gram.compute_inverse_root(beta), newton.tau
    change = (local * (newton.centering - newton.descent / tau)) @ local.T
    factor = local.T @ np.linalg.cholesky(np.eye(len(beta)) - change)
    return create_pair(program, min(newton.c_zero - tau * newton.c_slope, 0.0), beta, factor)
