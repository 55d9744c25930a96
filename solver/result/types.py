"""The result of a search. Integers named `row` index the history."""

from dataclasses import dataclass, field
from typing import Any, Literal

from kernelsos.solver.search import Incumbent

type StopCriterion = Literal["tolerance", "converged", "target"]


@dataclass(frozen=True)
class Bound:
    """A lower bound on the minimum or, when maximizing, an upper bound on the maximum."""

    value: float
    kind: Literal["statistical", "proven"]
    confidence: float
    assumption: str


@dataclass(frozen=True)
class Calibration:
    """The linearized uncertainty of the fitted parameters, by name."""

    std_errors: dict[str, float | None]  # in the parameter's units; None where it is undetermined
    correlations: dict[str, dict[str, float | None]]
    unidentifiable: list[str]


@dataclass(frozen=True)
class InfeasiblePoint:
    row: int
    violations: dict[str, float]  # by constraint name, in the output's units


@dataclass(frozen=True)
class ObjectiveResult:
    """One of several objectives, optimized alone."""

    name: str
    row: int
    value: float
    bound: Bound | None
    gap: float | None
    no_bound_reason: str | None
    certificate: dict[str, Any] | None


@dataclass(frozen=True)
class ParetoFront:
    rows: list[int]  # from the best to the worst in the first objective
    hypervolume: float
    reference_point: dict[str, float]
    objectives: list[ObjectiveResult]


@dataclass(frozen=True)
class ChoiceResult:
    """The finished evaluations in which a parameter is active, and has one value."""

    parameter: str
    choice: float  # a category is its index
    count: int
    best_value: float | None


@dataclass(frozen=True)
class Result:
    """With several objectives, every field but `pareto_front` is about the first."""

    best: Incumbent | None  # None where no point is feasible
    estimate: float | None = None  # of the optimum, between the bound and the best value
    bound: Bound | None = None
    no_bound_reason: str | None = None
    gap: float | None = None
    coverage: float | None = None  # each unsampled region fills up to about 1 − this of the box
    converged: bool = False  # the best point's basin has been searched to its bottom
    stop_criterion: StopCriterion | None = None  # the one that is met, so that the search can stop
    alternatives: list[int] = field(default_factory=list)  # rows of distinct near-optimal points, best first
    on_bounds: list[str] = field(default_factory=list)
    active_constraints: list[str] = field(default_factory=list)
    nearest_infeasible: InfeasiblePoint | None = None  # only where no point is feasible
    calibration: Calibration | None = None
    pareto_front: ParetoFront | None = None
    choices: list[ChoiceResult] = field(default_factory=list)  # of categories, and of conditions' parents
    notes: list[str] = field(default_factory=list)
    contradictions: list[int] = field(default_factory=list)  # rows that contradict an assumption
    certificate: dict[str, Any] | None = None
