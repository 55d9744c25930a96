"""Search strategies. Each module has a `propose_candidate` function that follows `SearchStrategy`."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.problem.views import View
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.state import SearchState

type StopReason = Literal["budget", "exhausted", "target", "waiting"]


@dataclass(frozen=True)
class Candidate:
    x: Floats  # in the user's units
    is_final: bool = False  # otherwise it is repaired until it is feasible and new


class SearchStrategy(Protocol):
    def __call__(
        self, dataset: SearchDataset, state: SearchState, rng: np.random.Generator
    ) -> tuple[Candidate | StopReason, SearchState]:
        """Propose the history's next row, and return the state that follows from it."""


class ViewStrategy(Protocol):
    def __call__(
        self, view: View, state: SearchState | None, parent: SearchDataset
    ) -> tuple[Candidate | StopReason, SearchState]:
        """Run the whole loop for one point of `view`, with the options and the lower fidelity of `parent`."""
