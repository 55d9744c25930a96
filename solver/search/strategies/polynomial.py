"""For a declared polynomial: evaluate the nodes that determine it, and then its exact minimizers."""

import numpy as np

from kernelsos.solver.bounds.polynomial import propose_polynomial_points
from kernelsos.solver.bounds.samples import Samples
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.state import SearchState
from kernelsos.solver.search.strategies import Candidate, StopReason, trust_region


def propose_candidate(
    dataset: SearchDataset, state: SearchState, rng: np.random.Generator
) -> tuple[Candidate | StopReason, SearchState]:
    """Falls back to the trust-region strategy once the proof needs no point, or is out of reach."""
    samples = Samples.from_history(dataset.space, dataset.history)
    points = propose_polynomial_points(samples, dataset.problem.assume, rng, 1, dataset.remaining_budget)
    return (
        (Candidate(points[0]), state) if len(points) else trust_region.propose_candidate(dataset, state, rng)
    )
