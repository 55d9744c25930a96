"""`method="ksos"`: sample a region, solve the kernel sum-of-squares SDP, evaluate z, and shrink.

Source: Rudi, Marteau-Ferey and Bach, "Finding global minima via kernel approximations".

The budget is divided into equal rounds, each of which spends its last evaluation on z. The strategy is
stateless: the budget spent gives the round, and the rows before that round give its region.
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from kernelsos.solver.arrays import Bools, Floats
from kernelsos.solver.kernels import Gaussian, Kernel, Polynomial, Sobolev
from kernelsos.solver.problem import History, KsosSettings, Problem
from kernelsos.solver.problem.incumbent import find_best_row
from kernelsos.solver.sdp import ConvergenceError, fit_sos
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.options.strategies import KsosOptions
from kernelsos.solver.search.state import SearchState
from kernelsos.solver.search.strategies import Candidate, StopReason


@dataclass(frozen=True)
class Subcube:
    """A cube inside the unit cube. Its local coordinates run from 0 to 1."""

    low: Floats
    width: float

    def contains_points(self, u: Floats) -> Bools:
        return np.asarray((abs(self.to_local(u) - 0.5) <= 0.5 + 1e-6).all(axis=1))

    def to_local(self, u: Floats) -> Floats:
        return (u - self.low) / self.width

    def from_local(self, v: Floats) -> Floats:
        return self.low + self.width * v


def propose_candidate(
    dataset: SearchDataset, state: SearchState, rng: np.random.Generator
) -> tuple[Candidate | StopReason, SearchState]:
    """Waits while z, or the next region, depends on pending results."""
    problem, history, spent = dataset.problem, dataset.history, dataset.history.spent
    ends = compute_round_ends(problem, dataset.options.ksos)
    index = min(int(np.searchsorted(ends, spent, side="right")), len(ends) - 1)
    start, end = int(ends[index - 1]) if index else 0, int(ends[index])
    earlier = history.select_rows(slice(np.flatnonzero(~history.imported)[start] if start < spent else None))
    is_sampled = spent - start >= max(end - start - 1, 1)
    if earlier.pending.any() or (is_sampled and history.pending.any()):
        return "waiting", state
    region = _select_region(problem, earlier, index, dataset.options.ksos)
    if not is_sampled or (u := _compute_z(dataset, region)) is None:
        sobol = qmc.Sobol(dataset.dim, rng=np.random.default_rng([problem.seed % 2**64, index]))
        u = region.from_local(sobol.random_base2((spent - start).bit_length())[spent - start])
    return Candidate(problem.space.from_unit(u[None])[0]), state


def compute_round_ends(problem: Problem, options: KsosOptions) -> Floats:
    """Return the budget spent at the end of each round."""
    if problem.ksos.restarts is None:
        max_rounds = 1 + int(
            np.log(options.min_width) / np.log(min(_get_shrink_factor(problem, options), 0.999))
        )
        round_size = options.round_size[0] * problem.space.dim + options.round_size[1]
        round_count = min(problem.budget // round_size, max_rounds)
    else:
        round_count = min(problem.ksos.restarts + 1, problem.budget // 2)
    return np.rint(np.linspace(0, problem.budget, max(round_count, 1) + 1)[1:])


def _select_region(problem: Problem, earlier: History, round_index: int, options: KsosOptions) -> Subcube:
    """Center the round's region on the best earlier point, which is usually the last z."""
    if round_index == 0 or (row := find_best_row(problem.space, earlier)) is None:
        return Subcube(np.zeros(problem.space.dim), 1.0)
    width = max(_get_shrink_factor(problem, options) ** round_index, options.min_width)
    center = problem.space.to_unit(earlier.x[[row]])[0]
    return Subcube(np.clip(center - width / 2, 0, 1 - width), width)


def _compute_z(dataset: SearchDataset, region: Subcube) -> Floats | None:
    """Return z = Σ α_i x_i over the region's points. Failed and infeasible ones get the worst value."""
    problem, history, options = dataset.problem, dataset.history, dataset.options.ksos
    inside = region.contains_points(dataset.u)
    feasible, values = history.feasible[inside], history.values[inside]
    if feasible.sum() < 2:
        return None
    points, values = (
        region.to_local(dataset.u[inside]) - 0.5,
        np.where(feasible, values, values[feasible].max()),
    )
    kernel = _create_kernel(problem.ksos, dataset.dim, options)
    try:
        model = fit_sos(points, values, kernel, problem.ksos.lam or options.lam, backend=problem.backend)
    except ConvergenceError:
        return None
    return region.from_local(model.z + 0.5).clip(0, 1)  # some α_i are negative, so z may lie outside


def _get_shrink_factor(problem: Problem, options: KsosOptions) -> float:
    return problem.ksos.shrink or float(options.shrink ** (1 / np.sqrt(max(problem.space.dim, 1))))


def _create_kernel(settings: KsosSettings, dim: int, options: KsosOptions) -> Kernel:
    length = settings.length or options.length * float(np.sqrt(max(dim, 1)))
    if settings.kernel == "gaussian":
        return Gaussian(length=length)
    if settings.kernel == "polynomial":
        return Polynomial(length=length, degree=settings.degree or options.degree)
    smoothness = 0.5 if settings.kernel == "laplace" else settings.smoothness or options.smoothness
    return Sobolev(length=length, smoothness=smoothness)
