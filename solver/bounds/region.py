"""The part of the unit cube that a statistical bound covers, and minimization of an envelope over it."""

import numpy as np
from scipy.spatial import KDTree

from kernelsos.solver.arrays import Floats
from kernelsos.solver.bounds.samples import Samples
from kernelsos.solver.surrogates.global_gp import GlobalGP
from kernelsos.solver.thinning import select_separated

EXCLUSION_DISTANCE_RATIO = 0.5  # distance to a failed or infeasible sample, over that to a feasible one


class Region:
    def __init__(self, samples: Samples) -> None:
        self.space = space = samples.space
        violating = ~samples.feasible & ~samples.feasibility_unknown & space.contains(samples.x)
        rejected = np.concatenate([samples.x[violating], samples.failed])
        self.trees = (
            (KDTree(samples.u[samples.feasible]), KDTree(space.to_unit(rejected))) if len(rejected) else None
        )

    def compute_barrier(self, u: Floats) -> Floats:
        """Return infinity at each row of `u` near a failed or infeasible sample, and 0 elsewhere."""
        if self.trees is None:
            return np.zeros(len(u))
        inside, outside = (tree.query(u)[0] for tree in self.trees)
        barrier: Floats = np.where(outside < EXCLUSION_DISTANCE_RATIO * inside, np.inf, 0)
        return barrier

    def minimize_envelope(
        self, model: GlobalGP, sigmas: float, best: Floats, rng: np.random.Generator, start_count: int
    ) -> tuple[Floats, Floats]:
        """Return local minima of μ − sigmas·σ, lowest first, and their values, from `start_count` starts."""
        d, draws = self.space.dim, 20 * start_count
        near = best + rng.normal(size=(draws // 4, d)) * 10 ** rng.uniform(-2, -0.5, (draws // 4, 1))
        corners = rng.integers(0, 2, (min(draws // 2, 2 ** (d + 2)), d))
        u = self.space.project_unit(np.concatenate([near, corners, rng.uniform(-0.1, 1.1, (draws, d))]))
        mean, sd = model.predict(u)
        ranking = np.argsort(mean - sigmas * sd + self.compute_barrier(u), kind="stable")
        u = np.concatenate([best[None], u[select_separated(u, ranking, 0.07 * d**0.5, start_count)]])
        value, gradient = model.compute_lcb(u, sigmas)
        value += self.compute_barrier(u)
        metric = np.ones(d) if self.space.constraints else np.minimum(model.lengths, 1)
        step = np.full(len(u), 0.2)
        for _ in range(6 + start_count // 2):
            direction = np.where(
                ((u <= 0) & (gradient > 0)) | ((u >= 1) & (gradient < 0)), 0, -gradient * metric
            )
            trial = self.space.project_unit(
                u + metric * direction * (step / (np.linalg.norm(direction, axis=1) + 1e-300))[:, None]
            )
            trial_value, trial_gradient = model.compute_lcb(trial, sigmas)
            lower = trial_value + self.compute_barrier(trial) < value
            u[lower], value[lower], gradient[lower] = trial[lower], trial_value[lower], trial_gradient[lower]
            step *= np.where(lower, 1.4, 0.35)
        order = np.argsort(value, kind="stable")[: max(np.isfinite(value).sum(), 1)]
        return u[order], value[order]
