"""Low-rank solvers for nonsmooth kernels, whose optimal X has rank one, or little more.

They optimize V itself, read α off the condition ZV = 0, and prove the result by one factorization of Z.
"""

from collections import deque
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from kernelsos.solver.arrays import Floats
from kernelsos.solver.sdp.gram import Slack
from kernelsos.solver.sdp.pair import Pair, Program, create_pair, dot_rows, normalize_rows

MIN_DEPTH = 1e-30
FACTOR_RANK = 4
LBFGS_MEMORY = 8
NEGATIVE_ALPHA_FRACTION = 0.4


def solve_rank_one(program: Program) -> Pair:
    """Return the best V of the form √(f − c), and the α with ZV = 0 and Σα = 1, which may be infeasible."""
    gram, f, lam = program.gram, program.f, program.lam

    def compute_multipliers(depth: float) -> Floats:
        root = np.sqrt(f + depth**2)
        return -lam * gram.solve(root[:, None])[:, 0] / root

    def compute_slope(depth: float) -> float:
        """Half the derivative of the primal objective in the depth √−c."""
        return float(depth * (compute_multipliers(depth).sum() - 1))

    depth, rise = MIN_DEPTH, compute_slope(MIN_DEPTH)
    if rise > 0:
        high = min(2 * rise, 1.0)
        while compute_slope(high) > 0:
            high *= 4
        depth = brentq(compute_slope, depth, high, xtol=MIN_DEPTH, rtol=1e-10, disp=False)
    alpha = compute_multipliers(depth)
    if rise <= 0:
        alpha[f == 0] = 0
    alpha[np.argmin(f)] += 1 - alpha.sum()
    return create_pair(program, -(depth**2), alpha, np.ones((len(f), 1)))


def certify_pair(program: Program, guess: Pair) -> Pair | None:
    """Raise every α_i using half of the tolerance. Return the pair if α is then feasible, else None."""
    f, tol = program.f, program.tol
    if not abs(guess.gap) < tol / 2:
        return None
    gap_sensitivities = np.maximum(
        f - (guess.alpha @ f - guess.gap), tol
    )  # what a unit of each α_i adds to the gap
    pair = create_pair(
        program, guess.c, guess.alpha + (tol / 2 - guess.gap) / (len(f) * gap_sensitivities), guess.factor
    )
    return (
        pair
        if pair.meets_tolerance(tol) and program.gram.factor_slack(pair.alpha / program.lam) is not None
        else None
    )


class _Iterate(NamedTuple):
    factor: Floats
    normals: Floats  # the direction in which each row may not move
    beta: Floats
    gradient: Floats  # ZV, half the objective's gradient
    objective: float


def solve_burer_monteiro(program: Program, start: Pair, steps: int) -> Pair | None:
    """L-BFGS on a V of a few columns, from the solution of rank one. None if that is far from optimal.

    The best point's row is free, and sets c. The others keep their lengths. The Hessian is about Z, so the
    preconditioner is S at the start's α, with its negative entries scaled down.
    """
    gram, f, lam = program.gram, program.f, program.lam
    slack = gram.factor_slack(np.maximum(start.alpha, NEGATIVE_ALPHA_FRACTION * start.alpha) / lam)
    if slack is None:
        return None
    best = int(np.argmin(f))

    def create_iterate(factor: Floats) -> _Iterate:
        heights = f + (factor[best] @ factor[best] + MIN_DEPTH**2)
        normals = normalize_rows(factor)
        factor = normals * np.sqrt(heights)[:, None]
        weights = gram.solve(factor)
        beta = -dot_rows(weights, factor) / heights
        beta[best] += 1 / lam - beta.sum()
        normals[best] = 0
        objective = float(heights[best] / lam + np.vdot(factor, weights))
        return _Iterate(factor, normals, beta, weights + beta[:, None] * factor, objective)

    noise = np.random.default_rng(0).standard_normal((len(f), FACTOR_RANK - 1))
    extra = np.linalg.qr(
        slack.multiply_inverse(np.maximum(-start.alpha, 0)[:, None] * slack.multiply_inverse(noise))
    )[0]
    current = create_iterate(start.factor * np.hstack([np.ones((len(f), 1)), 0.15 * len(f) ** 0.5 * extra]))
    memory: deque[tuple[Floats, Floats, float]] = deque(maxlen=LBFGS_MEMORY)
    for _ in range(steps):
        step = _compute_lbfgs_step(current, memory, slack)
        decrease = float(-np.vdot(step, current.gradient))
        if lam**2 * decrease * current.objective < (0.03 * program.tol) ** 2:  # about α's error, squared
            break
        for length in (1, 0.3, 0.1, 0.01):
            new = create_iterate(current.factor + length * step)
            if new.objective <= current.objective * (1 + 1e-10):
                break
        else:
            break
        change = new.gradient - current.gradient
        if (curvature := length * float(np.vdot(step, change))) > 0:
            memory.append((length * step, change, curvature))
        current = new
    return certify_pair(
        program,
        create_pair(
            program, -float(current.factor[best] @ current.factor[best]), current.beta, current.factor
        ),
    )


def _compute_lbfgs_step(
    current: _Iterate, memory: deque[tuple[Floats, Floats, float]], slack: Slack
) -> Floats:
    def project_tangent(move: Floats) -> Floats:
        return move - current.normals * dot_rows(current.normals, move)[:, None]

    step, shares = -current.gradient, []
    for move, change, curvature in reversed(memory):
        shares.append(np.vdot(move, step) / curvature)
        step -= shares[-1] * change
    step = slack.multiply_inverse(project_tangent(step))
    for move, change, curvature in memory:
        step += (shares.pop() - np.vdot(change, step) / curvature) * move
    return project_tangent(step)
