"""The immutable state that the search carries between calls. Rows of the history stand for points."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from kernelsos.solver.arrays import Floats
from kernelsos.solver.surrogates.local_gp import Hyperparameters

STATE_VERSION = 5
OBJECTIVE = "objective"  # its key in `LocalSearchState.hyperparameters`


class PendingStep(NamedTuple):
    row: int
    log_radius_change: float  # applied when the result arrives


@dataclass(frozen=True, kw_only=True)
class LocalSearchState:
    """One trust-region search in one basin."""

    center_history: tuple[int, ...]  # the center after each step
    own_rows: tuple[int, ...]  # its steps, and the points that it started with
    context_rows: tuple[int, ...]  # well-separated earlier points
    radius: float  # in the objective's metric
    hyperparameters: dict[str, Hyperparameters] = field(default_factory=dict)  # objective and constraints
    pending_steps: tuple[PendingStep, ...] = ()
    step_count: int = 0
    relative_loo_error: float = 0.0  # of the last surrogate
    last_exploitation_row: int = -1
    fit_iteration_count: int = 1  # Newton iterations due at the next fit
    last_fit_index: int = 0  # into `center_history`

    @property
    def center(self) -> int:
        return self.center_history[-1]

    @property
    def stagnant_step_count(self) -> int:
        """The number of steps since the center last moved."""
        return len(self.center_history) - 1 - self.center_history.index(self.center)

    def get_hyperparameters(self, key: str, dim: int) -> Hyperparameters:
        return self.hyperparameters.get(key) or Hyperparameters(np.eye(dim))

    def get_metric(self, dim: int) -> Floats:
        return self.get_hyperparameters(OBJECTIVE, dim).metric


@dataclass(frozen=True, kw_only=True)
class LeastSquaresState:
    """What the least-squares strategy adds to `SearchState`."""

    design_step: float | None = None  # of the local search's design; None once its rows span every direction
    stencil_row: int | None = None  # the exact fit at which the Jacobian was last sampled
    is_refining: bool = False  # the local search resumes a minimum, to the fine tolerance
    coarse_row: int | None = None  # the best minimum, if it still needs that
    hyperparameters: tuple[float, ...] = ()  # of the global model


@dataclass(frozen=True, kw_only=True)
class SearchState:
    """The multistart search around the local ones."""

    version: int = STATE_VERSION
    history_length: int = 0
    initial_design_index: int = 0
    local_search: LocalSearchState | None = None
    suspended_search: LocalSearchState | None = None  # the best local search, if it converged too slowly
    has_slow_convergence: bool = False  # some local search did
    minima: tuple[int, ...] = ()  # where local searches ended
    exploration_rows: tuple[int, ...] = ()  # exploration points from which no local search has started
    round_count: int = 0  # of exploration
    round_start: int = 0  # the history's length when the present round began
    noise_probe_count: int = 0
    noisy: bool = False
    in_feasibility_phase: bool = False  # the constraint violation is minimized, as no point is feasible
    hyperparameters: dict[str, Hyperparameters] = field(default_factory=dict)  # outside a local search
    children: dict[str, SearchState] = field(default_factory=dict)  # of each branch or fidelity, by its name
    least_squares: LeastSquaresState | None = None


_ADAPTER = TypeAdapter(SearchState)

# The stored keys of version 4, in the order of the fields above.
_VERSION_4_KEYS = (
    "version seen opened descent paused creeping minima scouts rounds round_began twins noisy seeking"
)
_VERSION_4_LOCAL_KEYS = "trail own context radius shapes flights steps ruggedness last_greedy lessons taught"


def load_state(document: dict[str, Any] | None, history_length: int) -> SearchState | None:
    """Parse a stored state. Returns None if it is absent, of an unknown version, or ahead of the history."""
    if document and document.get("version") == 4:
        document = _migrate_version_4(document)
    if (
        not document
        or document.get("version") != STATE_VERSION
        or document["history_length"] > history_length
    ):
        return None
    return _ADAPTER.validate_python(document)


def dump_state(state: SearchState, history_length: int) -> dict[str, Any]:
    """Serialize to JSON types, as the state of a history of this length."""
    document: dict[str, Any] = _ADAPTER.dump_python(
        replace(state, history_length=history_length), mode="json"
    )
    return document


def _migrate_version_4(document: dict[str, Any]) -> dict[str, Any]:
    def rename_keys(stored: dict[str, Any], keys: str, state_class: type) -> dict[str, Any]:
        return dict(zip(state_class.__annotations__, map(stored.get, keys.split()), strict=False))

    migrated = rename_keys(document, _VERSION_4_KEYS, SearchState)
    migrated["version"] = STATE_VERSION
    for name in ("local_search", "suspended_search"):
        if migrated[name]:
            local = migrated[name] = rename_keys(migrated[name], _VERSION_4_LOCAL_KEYS, LocalSearchState)
            pairs = local["hyperparameters"].items()
            local["hyperparameters"] = {key: {"metric": m, "kernel": kernel} for key, (m, kernel) in pairs}
    return migrated
