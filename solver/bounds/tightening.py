"""Proposal of the point whose evaluation would tighten the bound most."""

from dataclasses import replace

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.bounds.cells.covering import propose_covering_point
from kernelsos.solver.bounds.cells.proof import select_rules
from kernelsos.solver.bounds.cells.tree import ScaledBox
from kernelsos.solver.bounds.proven import find_proof_obstacle, has_shape_assumption
from kernelsos.solver.bounds.region import Region
from kernelsos.solver.bounds.samples import Samples
from kernelsos.solver.kernels import compute_squared_distances
from kernelsos.solver.problem import History, Problem
from kernelsos.solver.surrogates.global_gp import condition_global_gp, fit_heights
from kernelsos.solver.thinning import MIN_SEPARATION, thin_points

MAX_MODELED_POINTS = 150
ENVELOPE_SIGMAS = (5.5, 30, 375)  # tried until μ − sigmas·σ is negative at an unsampled point


def propose_tightening_point(problem: Problem, history: History, rng: np.random.Generator) -> Floats:
    """Return a point of the unit cube. The values of `history` must be in minimization form."""
    space = problem.space
    samples = Samples.from_history(space, history)
    if not (space.dim and samples.feasible.any()):
        return rng.random(space.dim)
    provable = has_shape_assumption(problem) and not find_proof_obstacle(problem, bool(problem.noisy))
    point = _propose_for_cells(problem, samples, rng) if provable else None
    return _propose_for_envelope(samples, rng) if point is None else point


def _propose_for_cells(problem: Problem, samples: Samples, rng: np.random.Generator) -> Floats | None:
    box, rules = ScaledBox.from_space(problem.space), list(select_rules(samples, problem.assume)[0].values())
    if not rules:
        return None
    t, y, pending = rules[0].t, rules[0].y, box.to_unit(samples.pending)
    # Impute the worst value at failed points, and an inverse-distance mean at pending ones.
    t, y = np.concatenate([t, box.to_unit(samples.failed)]), np.append(y, [y.max()] * len(samples.failed))
    weights = (compute_squared_distances(pending, t) + 1e-12) ** -2
    t, y = np.concatenate([t, pending]), np.append(y, weights @ y / weights.sum(axis=1))
    conditioned = [replace(rule, t=t, y=y) for rule in rules]
    point = propose_covering_point(box, conditioned, (problem.tolerance or 0) / samples.scale, rng)
    return None if point is None else np.asarray(problem.space.to_unit(box.from_unit(point[None]))[0])


def _propose_for_envelope(samples: Samples, rng: np.random.Generator) -> Floats:
    space = samples.space
    if np.ptp(samples.y) == 0:
        return rng.random(space.dim)
    spacing = MIN_SEPARATION * space.dim**0.5
    rows = thin_points(samples.u, samples.y, spacing, MAX_MODELED_POINTS)
    u, region = samples.u[rows], Region(samples)
    fit, pending = (
        fit_heights(u, samples.y[rows], steps=3),
        space.to_unit(samples.pending[-MAX_MODELED_POINTS:]),
    )
    # Impute the posterior mean at pending points.
    values = np.append(fit.heights, fit.model.predict(pending)[0])
    conditioned = condition_global_gp(
        fit.model.kernel, fit.model.nugget, np.concatenate([u, pending]), values
    )
    known = np.concatenate([u, space.to_unit(samples.failed), pending])
    for sigmas in ENVELOPE_SIGMAS:
        # The model cannot learn from a point that thinning would drop.
        lowest, envelope = region.minimize_envelope(conditioned, sigmas, u[0], rng, 10)
        useful = (compute_squared_distances(lowest, known).min(axis=1) > spacing**2) & (envelope < 0)
        if useful.any():
            return np.asarray(lowest[useful][0])
    return np.asarray(space.project_unit(rng.random((1, space.dim)))[0])
