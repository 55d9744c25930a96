"""Making one trial call to an endpoint, and explaining its reply."""

import base64
import secrets
import time

import numpy as np
from pydantic import ConfigDict, Field, JsonValue

from kernelsos.app.evaluators.endpoint import Call, Endpoint
from kernelsos.app.evaluators.http_client import HttpClient, UnreachableError
from kernelsos.app.evaluators.objective import Objective, SigningSecret
from kernelsos.app.jobs.domain import result_documents
from kernelsos.app.jobs.domain.outputs import Outputs
from kernelsos.app.jobs.domain.parameters import Point
from kernelsos.app.jobs.domain.spec import Parameters, Spec
from kernelsos.app.jobs.domain.vectors import pack_vectors
from kernelsos.app.schemas import Schema, validate_schema
from kernelsos.app.storage import generate_id
from kernelsos.solver.outcome import create_failure
from kernelsos.solver.problem.outputs import project_outcome

DEFAULT_TIMEOUT_SECONDS = 60
EXAMPLE: JsonValue = {
    "objective": {"url": "http://127.0.0.1:9000/f"},
    "parameters": [{"name": "a", "low": 0, "high": 1}],
}


class EndpointCheck(Schema):
    model_config = ConfigDict(json_schema_extra={"examples": [EXAMPLE]})

    objective: Objective
    parameters: Parameters
    outputs: Outputs = Field(default=[])
    first_guess: Point | None = None
    """The point to send. By default, the center of the box."""
    signing_secret: SigningSecret | None = None


class Diagnosis(Schema):
    ok: bool
    explanation: str
    x: dict[str, bool | int | float | str]
    value: float | None
    outputs: result_documents.Outputs | None
    seconds: float


async def diagnose_endpoint(client: HttpClient, request: EndpointCheck, base_url: str) -> Diagnosis:
    spec = validate_schema(Spec, dict(request, budget=1))
    problem = spec.problem
    await client.validate_url(request.objective.url, "objective.url")
    center = problem.space.from_unit(np.full((1, problem.space.dim), 0.5))[0].tolist()
    x, evaluation_id = spec.decode_point(problem.first_guess or center), generate_id()
    call = Call("check", evaluation_id, x, f"{base_url}/v1/jobs/check/replies/{evaluation_id}", "kst_check")
    objective = request.objective.model_copy(
        update={"timeout": request.objective.timeout or DEFAULT_TIMEOUT_SECONDS}
    )
    secret = request.signing_secret or base64.b64encode(secrets.token_bytes(24)).decode()
    start = time.monotonic()
    try:
        outcome = await Endpoint(client, objective, secret).evaluate(call, spec.call_layout)
    except UnreachableError as error:
        outcome = create_failure(objective.redact_secrets(str(error)))
    observation = outcome and project_outcome(problem.outputs, outcome)
    if observation is None:
        explanation = "The endpoint answered 202. In a job, it must then POST its result to tell_url."
    else:
        error_text = observation.error and objective.redact_secrets(observation.error)
        explanation = error_text or f"The endpoint works. It gave the value {observation.value:.10g}."
    return Diagnosis(
        ok=observation is None or observation.error is None,
        explanation=explanation,
        x=x,
        value=observation.value if observation and not observation.error else None,
        outputs=pack_vectors(outcome.outputs)[0] if outcome and outcome.outputs else None,
        seconds=time.monotonic() - start,
    )
