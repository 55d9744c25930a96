"""Points that raise the coverage to what a statistical bound needs, by a greedy set cover."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelsos.solver.arrays import Bools, Floats, Ints
from kernelsos.solver.bounds.coverage import (
    BALL_COUNT,
    MAX_EMPTY_BALLS,
    MIN_COVERAGE,
    REFERENCE_COUNT,
    Reference,
    get_reference,
)
from kernelsos.solver.bounds.proven import find_proof_obstacle, has_shape_assumption
from kernelsos.solver.bounds.statistical import get_min_point_count
from kernelsos.solver.problem import Problem
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.state import SearchState
from kernelsos.solver.thinning import MIN_SEPARATION, select_separated

REGION_SIZE = round((1 - MIN_COVERAGE) * REFERENCE_COUNT)  # in reference points: no such region may be empty


@dataclass(frozen=True)
class CoverageDeficit:
    """What the points `u`, pending and failed ones included, lack for a statistical bound."""

    reference: Reference
    u: Floats
    missing_separated_count: int

    @cached_property
    def ball_limits(self) -> Floats:
        return self.reference.sorted_distances[:, REGION_SIZE - 1]

    @cached_property
    def empty_balls(self) -> Bools:
        return self.reference.compute_nearest_distances(self.u) > self.ball_limits

    @cached_property
    def empty_slabs(self) -> list[tuple[int, int, int]]:
        """The axis, start and stop of each empty slab of at least `REGION_SIZE`."""
        slabs: list[tuple[int, int, int]] = []
        for axis in range(self.u.shape[1]):
            starts, stops = self.reference.list_empty_slabs(axis, self.u)
            is_large = stops - starts >= REGION_SIZE
            ends = np.column_stack([starts, stops])[is_large].tolist()
            slabs += [(axis, start, stop) for start, stop in ends]
        return slabs

    @cached_property
    def missing_choices(self) -> Ints:
        return self.reference.count_missing_choices(self.u)

    def estimate_point_count(self, hit_rate: float) -> int:
        """Estimate the points that remove the deficit, if each hits `hit_rate` of the empty balls."""
        excess = max(self.empty_balls.sum() / MAX_EMPTY_BALLS, 1)
        by_axis = np.zeros(self.u.shape[1], np.intp)
        for axis, start, stop in self.empty_slabs:
            by_axis[axis] += (stop - start) // REGION_SIZE
        indices = np.array([index for index, *_ in self.reference.choices], np.intp)
        return max(
            math.ceil(math.log(excess) / -math.log1p(-hit_rate)),
            int(by_axis.max()),
            int(np.bincount(indices, self.missing_choices).max(initial=0)),
            self.missing_separated_count,
        )

    def score_candidates(self, candidates: Floats) -> Floats:
        """Return how much of the deficit each row of `candidates` removes, roughly in points."""
        scores: Floats = 1.0 * self.reference.match_choices(candidates)[self.missing_choices > 0].sum(axis=0)
        is_hit = self.reference.compute_distances(candidates) <= self.ball_limits[:, None]
        scores += is_hit[self.empty_balls].sum(axis=0) / ((1 - MIN_COVERAGE) * BALL_COUNT)
        axis_count = len({axis for axis, *_ in self.empty_slabs})
        for axis, start, stop in self.empty_slabs:
            below, not_above = self.reference.locate_values(axis, candidates[:, axis])
            remaining: Ints = (below - start) // REGION_SIZE + (stop - not_above) // REGION_SIZE
            is_inside: Bools = (not_above > start) & (below < stop)
            scores += is_inside * ((stop - start) // REGION_SIZE - remaining + 0.1) / axis_count
        return scores


def find_coverage_deficit(dataset: SearchDataset) -> CoverageDeficit:
    d, required = dataset.dim, get_min_point_count(dataset.dim)
    is_inside: Bools = ((dataset.u >= 0) & (dataset.u <= 1)).all(axis=1)
    rows = np.append(dataset.sorted_rows, np.flatnonzero(dataset.pending))
    separated = select_separated(dataset.u, rows[is_inside[rows]], MIN_SEPARATION * d**0.5, required)
    missing = int(min(required, dataset.space.size)) - len(separated)
    return CoverageDeficit(get_reference(dataset.space), dataset.u[is_inside], max(missing, 0))


def count_coverage_points(dataset: SearchDataset, state: SearchState) -> int:
    """Estimate the points that a statistical bound still needs. Returns 0 if they should not be spent."""
    options, remaining = dataset.options.restarts, dataset.remaining_budget
    # A proof needs no coverage. Only the last evaluations go to it, in case the assumptions prove false.
    is_deferred = _is_provable(dataset.problem)
    is_early = is_deferred and remaining > options.max_coverage_points + 3 * dataset.dim
    if not options.use_coverage or is_early or dataset.in_feasibility_phase:
        return 0
    deficit = find_coverage_deficit(dataset)
    count = deficit.estimate_point_count(options.coverage_hit_rate)
    if is_deferred:
        return count if count <= remaining <= count + options.coverage_slack else 0
    # The limit ends the attempt where repair moves every proposed point out of the empty regions.
    max_count = options.max_coverage_points + 3 * (len(deficit.reference.choices) + dataset.dim)
    return count if count <= remaining and len(state.exploration_rows) < max_count else 0


def _is_provable(problem: Problem) -> bool:
    return has_shape_assumption(problem) and not find_proof_obstacle(problem, bool(problem.noisy))


def is_coverage_due(dataset: SearchDataset, state: SearchState) -> bool:
    """Return whether to interrupt the local search, so that the job ends with a bound.

    That happens just before the final phase, and only if the local search loses little by it.
    """
    options, problem = dataset.options.restarts, dataset.problem
    spare_budget = dataset.remaining_budget - options.final_phase * dataset.dim
    is_early = spare_budget > options.max_coverage_points + 3 * dataset.dim
    if state.local_search is None or is_early or _is_provable(problem):
        return False
    heights: Floats = np.sort(dataset.merit[dataset.eligible]) - dataset.merit[dataset.best_row]
    first_heights: Floats = (
        dataset.y[dataset.usable_rows[: 4 * dataset.dim]] - dataset.merit[dataset.best_row]
    )
    is_precise = len(heights) > 1 and 0 < heights[1] < options.coverage_precision * np.median(first_heights)
    # In an ill-conditioned valley, values agree long before the points do.
    is_precise &= np.ptp(dataset.u[dataset.merit.argsort()[:2]], axis=0).max() < options.coverage_distance
    is_cheap = is_precise or state.noisy or problem.tolerance is not None
    fraction = options.max_coverage_fractions[bool(is_cheap)]
    min_count, max_count = max(spare_budget, 1), fraction * problem.budget
    return min_count <= max_count and min_count <= count_coverage_points(dataset, state) <= max_count


def propose_coverage_point(dataset: SearchDataset, rng: np.random.Generator) -> Floats:
    """Return the best of some reference points, and of copies whose coordinates split the empty slabs."""
    deficit, space = find_coverage_deficit(dataset), dataset.space
    reference, count = deficit.reference, dataset.options.restarts.coverage_candidate_count
    candidates: Floats = reference.points[rng.integers(REFERENCE_COUNT, size=count)]
    split_values: dict[int, list[float]] = {}
    for axis, start, stop in deficit.empty_slabs:
        part_count = (stop - start) // REGION_SIZE + 1
        indices = start - 1 + np.arange(1, part_count) * (stop - start + 1) // part_count
        split_values.setdefault(axis, []).extend(reference.sorted_columns[axis, indices].tolist())
    for axis, values in split_values.items():
        if not space.categorical[axis]:
            candidates[count // 4 :, axis] = rng.choice(values, count - count // 4)
    candidates = space.project_unit(candidates)
    return np.asarray(candidates[deficit.score_candidates(candidates).argmax()])
