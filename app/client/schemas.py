"""Generated from openapi.json by `python openapi/generate_client_types.py`. Do not edit."""

from typing import Any, Literal, NotRequired, TypedDict


class Imported(TypedDict):
    imported: int
    skipped: int
    notes: NotRequired[list[str]]


class Outcome(TypedDict):
    value: NotRequired[float | None]
    std_error: NotRequired[float | None]
    outputs: NotRequired[dict[str, float | list[float | None] | None] | None]
    error: NotRequired[str | None]
    temporary: NotRequired[bool]
    constraints: NotRequired[list[float] | None]


class Probabilities(TypedDict):
    classes: list[bool | int | float | str]
    probabilities: list[list[float] | None]
    labels: list[bool | int | float | str | None]
    notes: list[str]


class Summary(TypedDict):
    answer: str
    advice: str
    trust: str
    remarks: list[str]


class Values(TypedDict):
    values: list[float | None]
    notes: list[str]


class Asked(TypedDict):
    id: str
    x: dict[str, bool | int | float | str]


class Assume(TypedDict):
    lipschitz: NotRequired[float | None]
    curvature: NotRequired[float | None]
    polynomial_degree: NotRequired[int | None]
    value_error: NotRequired[float | None]
    min_value: NotRequired[float | None]
    max_value: NotRequired[float | None]


class Chosen(TypedDict):
    kernel: Literal["gaussian", "laplace", "polynomial"]
    sigma: float
    lam: float
    centers: int


class Column(TypedDict):
    name: str
    kind: Literal["number", "date", "text", "unused"]


class ConstraintSpec(TypedDict):
    coefficients: dict[str, float]
    min: NotRequired[float | None]
    max: NotRequired[float | None]


class Curve(TypedDict):
    name: str
    length: int
    indices: list[int]
    measured: list[float]
    std_error: list[float]
    fitted: list[float]
    residuals: list[float]
    sum_of_squares: float


class Ksos(TypedDict):
    kernel: NotRequired[Literal["sobolev", "laplace", "gaussian", "polynomial"]]
    smoothness: NotRequired[float | None]
    degree: NotRequired[int | None]
    length: NotRequired[float | None]
    lam: NotRequired[float | None]
    restarts: NotRequired[int | None]
    shrink: NotRequired[float | None]


type Cost = float


class ParameterSpecOutput(TypedDict):
    name: str
    type: NotRequired[Literal["float", "integer", "categorical", "fidelity"]]
    low: NotRequired[float | None]
    high: NotRequired[float | None]
    scale: NotRequired[Literal["linear", "log"]]
    step: NotRequired[float | None]
    choices: NotRequired[list[Any] | None]
    value: NotRequired[Any]
    costs: NotRequired[list[Cost] | None]
    active_if: NotRequired[dict[str, list[Any]] | None]


class Progress(TypedDict):
    budget: int
    completed: int
    cost: float
    pending: int
    succeeded: int
    failed: int
    imported: int
    retracted: int


class ShownObjective(TypedDict):
    url: str
    protocol: Literal["json", "umbridge"]
    model: str | None
    timeout: float | None
    header_names: list[str]


class TrainingProgress(TypedDict):
    stage: str
    share: float


class VectorReference(TypedDict):
    length: int
    digest: str


class Best(TypedDict):
    id: str
    x: dict[str, bool | int | float | str]
    value: float
    observed: NotRequired[float | None]
    interval: NotRequired[list[float] | None]
    outputs: NotRequired[dict[str, float | list[float | None] | VectorReference | None] | None]


class Bound(TypedDict):
    value: float
    kind: Literal["statistical", "proven"]
    confidence: float
    assumption: str


class Calibration(TypedDict):
    std_errors: dict[str, float | None]
    correlations: dict[str, dict[str, float | None]]
    unidentifiable: list[str]


class CalibrationBin(TypedDict):
    predicted: float
    observed: float
    rows: int


class ChoiceResult(TypedDict):
    parameter: str
    choice: bool | int | float | str
    count: int
    best_value: float | None


class Evaluated(TypedDict):
    id: str
    x: dict[str, bool | int | float | str]
    value: float


class FrontPoint(TypedDict):
    id: str
    x: dict[str, bool | int | float | str]
    outputs: dict[str, float | list[float | None] | VectorReference | None]


class Hypervolume(TypedDict):
    value: float | None
    reference_point: dict[str, float | None]


class InfeasiblePoint(TypedDict):
    id: str
    x: dict[str, bool | int | float | str]
    value: float
    outputs: dict[str, float | list[float | None] | VectorReference | None] | None
    violations: dict[str, float | None]


class ObjectiveResult(TypedDict):
    name: str
    best: Best
    bound: Bound | None
    gap: float | None
    no_bound_reason: str | None
    certificate_url: str


class Batch(TypedDict):
    items: list[Asked]
    reason: (
        Literal["budget", "tolerance", "converged", "target", "exhausted", "deadline", "cancelled", "failed"]
        | Literal["paused", "concurrency", "waiting"]
        | None
    )
    done: bool


class Evaluation(TypedDict):
    id: str
    x: dict[str, bool | int | float | str]
    number: int
    status: Literal["pending", "succeeded", "failed", "retracted", "cancelled"]
    value: float | None
    std_error: float | None
    constraints: list[float | None] | None
    outputs: dict[str, float | list[float | None] | VectorReference | None] | None
    feasible: bool | None
    error: str | None
    imported: bool
    attempts: int
    created_at: str
    finished_at: str | None
    retracted_at: str | None
    retraction_reason: str | None


class Fit(TypedDict):
    evaluation_id: str | None
    curves: list[Curve]


class Maximum(TypedDict):
    estimate: float | None
    gap: float | None
    no_bound_reason: str | None
    stop_reason: (
        Literal["budget", "tolerance", "converged", "target", "exhausted", "deadline", "cancelled", "failed"]
        | None
    )
    certificate_url: str | None
    alternatives: list[Evaluated]
    on_bounds: list[str]
    contradictions: list[Evaluated]
    notes: list[str]
    coverage: float | None
    converged: bool
    active_constraints: list[str]
    nearest_infeasible: InfeasiblePoint | None
    calibration: Calibration | None
    choices: list[ChoiceResult]
    pareto_front: list[FrontPoint] | None
    hypervolume: Hypervolume | None
    objectives: list[ObjectiveResult]
    maximizer: Best | None
    upper_bound: Bound | None


class Minimum(TypedDict):
    estimate: float | None
    gap: float | None
    no_bound_reason: str | None
    stop_reason: (
        Literal["budget", "tolerance", "converged", "target", "exhausted", "deadline", "cancelled", "failed"]
        | None
    )
    certificate_url: str | None
    alternatives: list[Evaluated]
    on_bounds: list[str]
    contradictions: list[Evaluated]
    notes: list[str]
    coverage: float | None
    converged: bool
    active_constraints: list[str]
    nearest_infeasible: InfeasiblePoint | None
    calibration: Calibration | None
    choices: list[ChoiceResult]
    pareto_front: list[FrontPoint] | None
    hypervolume: Hypervolume | None
    objectives: list[ObjectiveResult]
    minimizer: Best | None
    lower_bound: Bound | None


class OutputSpec(TypedDict):
    name: str
    direction: NotRequired[Literal["minimize", "maximize"] | None]
    min: NotRequired[float | None]
    max: NotRequired[float | None]
    tolerance: NotRequired[float | None]
    measured: NotRequired[float | list[float] | VectorReference | None]
    std_error: NotRequired[float | list[float] | VectorReference | None]


class Report(TypedDict):
    converged: bool
    newton_steps: int
    newton_decrement: float
    effective_dimension: float
    held_out_rows: int
    held_out_loss: float | None
    held_out_error: float | None
    calibration: list[CalibrationBin] | None
    confusion: list[list[int]] | None


class JobDocument(TypedDict):
    id: str
    status: Literal["queued", "running", "paused", "succeeded", "failed", "cancelled"]
    message: str | None
    progress: Progress
    result: Minimum | Maximum | None
    name: NotRequired[str | None]
    parameters: list[ParameterSpecOutput]
    budget: int
    outputs: list[OutputSpec]
    direction: NotRequired[Literal["minimize", "maximize"]]
    method: NotRequired[Literal["auto", "ksos"]]
    ksos: NotRequired[Ksos | None]
    backend: NotRequired[Literal["native", "scs"]]
    seed: NotRequired[int | None]
    concurrency: NotRequired[int | None]
    tolerance: NotRequired[float | None]
    local_tolerance: NotRequired[float | None]
    target_value: NotRequired[float | None]
    deadline: NotRequired[str | None]
    assume: NotRequired[Assume | None]
    constraints: NotRequired[list[ConstraintSpec]]
    noisy: NotRequired[bool | None]
    first_guess: NotRequired[dict[str, Any] | None]
    inactive_values: dict[str, bool | int | float | str]
    objective: ShownObjective | None
    notify_url: str | None
    last_error: str | None
    created_at: str
    ended_at: str | None
    version: int


class Model(TypedDict):
    task: Literal["classification", "regression", "nonnegative"]
    target: str
    columns: list[Column]
    rows: NotRequired[int | None]
    classes: NotRequired[list[bool | int | float | str] | None]
    notes: NotRequired[list[str]]
    settings: NotRequired[Chosen | None]
    report: NotRequired[Report | None]
    id: str
    name: str | None
    status: Literal["queued", "running", "paused", "succeeded", "failed", "cancelled"]
    message: str | None
    progress: TrainingProgress | None
    created_at: str
    ended_at: str | None
