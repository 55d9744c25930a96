"""The request schemas of a job, and their conversion to the solver's `Problem`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, AwareDatetime, ConfigDict, Field, StrictBool, StrictInt, model_validator

from kernelsos.app.evaluators.endpoint import CallLayout
from kernelsos.app.evaluators.objective import Headers, Objective, Seconds, SigningSecret, Url
from kernelsos.app.jobs.domain.outcomes import EarlierResult
from kernelsos.app.jobs.domain.outputs import OutputList, Outputs
from kernelsos.app.jobs.domain.parameters import (
    MAX_PARAMETERS,
    ConstraintSpec,
    ParameterSpec,
    Point,
    create_space,
    decode_point,
    encode_point,
)
from kernelsos.app.schemas import FieldValueError, Name, Number, Schema, limit_length
from kernelsos.solver.problem import Assumptions, KsosSettings, Problem, Space
from kernelsos.solver.problem.definition import SettingError

MAX_DIMENSION = 1000  # each category of a choice counts as one
MAX_BUDGET = 1_000_000
MAX_IMPORTED = 200_000
MAX_CONCURRENCY = 10_000
STOP_SETTINGS = {
    "tolerance": "tolerance",
    "converged": "local_tolerance",
    "target": "target_value",
}  # by reason


def _validate_parameters(parameters: list[ParameterSpec]) -> list[ParameterSpec]:
    names = [parameter.name for parameter in parameters]
    for index, name in enumerate(names):
        if names.index(name) < index:
            raise FieldValueError(f"Duplicate name {name!r}. Give each parameter its own", index, "name")
    if sum(parameter.axis.width for parameter in parameters) > MAX_DIMENSION:
        raise ValueError(f"Numbers and choices together are over the limit of {MAX_DIMENSION:,}")
    return parameters


Parameters = Annotated[
    list[ParameterSpec], Field(min_length=1, max_length=MAX_PARAMETERS), AfterValidator(_validate_parameters)
]
Budget = Annotated[StrictInt, Field(ge=1, le=MAX_BUDGET)]
Concurrency = Annotated[StrictInt, Field(ge=1, le=MAX_CONCURRENCY)]
NonNegative = Annotated[Number, Field(ge=0)]


class Assume(Schema):
    """What is known of the objective, in the user's units. It turns the bound into a proof."""

    lipschitz: NonNegative | None = None
    curvature: NonNegative | None = None
    polynomial_degree: Annotated[StrictInt, Field(ge=0, le=100)] | None = None
    value_error: NonNegative | None = None
    """The maximum rounding error of a value. By default, 1e-12 of the largest."""
    min_value: Number | None = None
    """The objective cannot be lower, so no lower bound is. Alone, it gives no proof."""
    max_value: Number | None = None
    """The objective cannot be higher, so no upper bound is. Alone, it gives no proof."""

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.min_value is not None and self.max_value is not None and self.min_value > self.max_value:
            message = f"min_value ({self.min_value:g}) is above max_value ({self.max_value:g})"
            raise FieldValueError(message, "min_value")
        return self


class Ksos(Schema):
    """Settings of the published algorithm. Those left out are chosen from the problem."""

    kernel: Literal["sobolev", "laplace", "gaussian", "polynomial"] = "sobolev"
    smoothness: Annotated[Number, Field(ge=0.1, le=50)] | None = None
    degree: Annotated[StrictInt, Field(ge=1, le=20)] | None = None
    length: Annotated[Number, Field(ge=1e-6, le=1e6)] | None = None
    lam: Annotated[Number, Field(gt=0, le=1e6)] | None = None
    restarts: Annotated[StrictInt, Field(ge=0, le=10_000)] | None = None
    shrink: Annotated[Number, Field(gt=0, le=1)] | None = None


class Definition(Schema):
    """The fields of a job that hold no secret."""

    name: Name | None = None
    parameters: Parameters
    budget: Budget
    """The maximum number of evaluations, counted at the target fidelity if there is one."""
    outputs: Outputs = Field(default=[])
    """What the simulation's named outputs are for."""
    direction: Literal["minimize", "maximize"] = "minimize"
    """Where outputs have a direction, it is that of the first."""
    method: Literal["auto", "ksos"] = "auto"
    ksos: Ksos | None = None
    backend: Literal["native", "scs"] = "native"
    """Which solver takes the SDPs."""
    seed: Annotated[StrictInt, Field(ge=-(2**63), lt=2**64)] | None = None
    concurrency: Concurrency | None = None
    """Evaluations in flight at once. By default 1 with an objective, and no cap without."""
    tolerance: NonNegative | None = None
    """Stop once the gap is at most this."""
    local_tolerance: NonNegative | None = None
    """Stop once the search has converged, and `estimate` is within this of the best value."""
    target_value: Number | None = None
    """Stop at a feasible value this good."""
    deadline: AwareDatetime | None = None
    """Stop at this time."""
    assume: Assume | None = None
    constraints: list[ConstraintSpec] = Field(default=[], max_length=500)
    noisy: StrictBool | None = None
    """By default, noise is detected from the values."""
    first_guess: Point | None = None


class Spec(Definition):
    """A job as it is stored."""

    objective: Objective | None = None
    """Without it, drive the job by ask and tell."""
    notify_url: Url | None = Field(default=None, repr=False)
    """Receives a webhook with the job when it ends."""
    signing_secret: SigningSecret | None = Field(default=None, repr=False)
    """Signs the calls, by Standard Webhooks. By default the job has one of its own."""

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        numeric = {parameter.name for parameter in self.parameters if not parameter.choices}
        for index, constraint in enumerate(self.constraints):
            if unknown := constraint.coefficients.keys() - numeric:
                path = "constraints", index, "coefficients", min(unknown)
                raise FieldValueError("The job has no numeric parameter of this name", *path)
        if self.ksos and self.method != "ksos":
            raise FieldValueError('These settings need "method": "ksos"', "ksos")
        if self.direction == "maximize" and (self.problem.is_calibration or not self.problem.maximize):
            raise FieldValueError("The job's outputs are minimized. Remove it", "direction")
        self.direction = "maximize" if self.problem.maximize else "minimize"
        guess = self.problem.first_guess
        if guess and not self.problem.space.contains(np.array([guess]))[0]:
            raise FieldValueError(
                "It must be within the bounds, on the steps and meet the constraints", "first_guess"
            )
        if self.objective and self.objective.protocol == "umbridge":
            for index, parameter in enumerate(self.parameters):
                if any(isinstance(choice, str) for choice in parameter.choices or ()):
                    raise FieldValueError(
                        "A UM-Bridge model takes only numbers", "parameters", index, "choices"
                    )
        return self

    @property
    def declared_constraint_count(self) -> int:
        """The number of output constraints that is known before any result."""
        return len(self.objective.constraint_outputs) if self.objective else 0

    @property
    def has_output_objective(self) -> bool:
        """Whether the value is derived from the outputs, so that a result's own `value` is not used."""
        return bool(self.problem.objectives) or self.problem.is_calibration

    def get_vectors(self) -> dict[str, bytes]:
        """Return the long lists of `outputs` by digest."""
        return {digest: content for output in self.outputs for digest, content in output.packed[1].items()}

    def encode_point(self, x: Mapping[str, Any], *path: str | int) -> list[float]:
        return encode_point(self.parameters, self.space, x, *path)

    def decode_point(self, row: Sequence[float]) -> dict[str, Any]:
        return decode_point(self.parameters, self.space, row)

    @cached_property
    def call_layout(self) -> CallLayout:
        pairs = zip(self.parameters, self.space.inactive_values.tolist(), strict=True)
        return CallLayout({p.name: p.decode_value(number) for p, number in pairs}, self.problem.outputs)

    @cached_property
    def space(self) -> Space:
        return create_space(self.parameters, self.constraints)

    @cached_property
    def problem(self) -> Problem:
        first_guess = None
        if self.first_guess is not None:
            row = np.array([self.encode_point(self.first_guess, "first_guess")], dtype=float)
            first_guess = tuple(self.space.remove_rounding_errors(row)[0].tolist())
        try:
            return Problem(
                space=self.space,
                budget=self.budget,
                seed=self.seed or 0,
                maximize=self.direction == "maximize",
                outputs=tuple(output.definition for output in self.outputs),
                method=self.method,
                ksos=KsosSettings(**dict(self.ksos or {})),
                backend=self.backend,
                assume=Assumptions(**dict(self.assume or {})),
                tolerance=self.tolerance,
                local_tolerance=self.local_tolerance,
                target_value=self.target_value,
                noisy=self.noisy,
                first_guess=first_guess,
            )
        except SettingError as error:
            raise FieldValueError(error.detail, *error.field.split(".")) from None


class Import(Schema):
    """Earlier results. They guide the search, and cost no budget."""

    evaluations: Annotated[
        list[EarlierResult], Field(max_length=MAX_IMPORTED, fail_fast=True), limit_length(MAX_IMPORTED)
    ] = Field(default=[])
    from_job: Name | None = None
    """The id of a job with the same parameter names, whose results to take. Its box may differ."""


_BOX = [{"name": "a", "low": -5, "high": 10}, {"name": "b", "low": 0, "high": 15}]
_EXAMPLES: list[Any] = [
    {"parameters": _BOX, "objective": {"url": "http://127.0.0.1:9000/f"}, "budget": 100},
    {"parameters": _BOX, "budget": 300, "assume": {"curvature": 35}, "tolerance": 0.3},
]


class NewJob(Import, Spec):
    model_config = ConfigDict(json_schema_extra={"examples": _EXAMPLES})

    paused: StrictBool = False
    """Start paused, for example to import a file first."""


class ObjectiveChanges(Schema):
    url: Url | None = None
    headers: Headers | None = None
    """These replace all the earlier ones."""
    timeout: Seconds | None = None


class Changes(Schema):
    """Omitted fields are unchanged, and null removes one."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"budget": 200, "concurrency": 4}]})

    name: Name | None = None
    budget: Budget | None = None
    """A larger one reopens a job that has ended."""
    concurrency: Concurrency | None = None
    outputs: OutputList | None = None
    """These replace all the earlier ones, and are applied to every stored result."""
    tolerance: NonNegative | None = None
    local_tolerance: NonNegative | None = None
    target_value: Number | None = None
    deadline: AwareDatetime | None = None
    assume: Assume | None = None
    objective: ObjectiveChanges | None = None
    notify_url: Url | None = None
