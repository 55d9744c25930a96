"""A job's result as the API returns it. Class names are OpenAPI schema names."""

from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import urlencode

from kernelsos.app.jobs.domain.incumbent import violates_bound
from kernelsos.app.jobs.domain.job import Job, StopReason
from kernelsos.app.jobs.domain.vectors import VectorLoader, VectorReference, unpack_vectors
from kernelsos.app.schemas import Schema
from kernelsos.solver.problem.incumbent import clip_estimate, compute_gap

Point = dict[str, bool | int | float | str]
Outputs = dict[str, float | list[float | None] | VectorReference | None]


class Asked(Schema):
    id: str
    x: Point
    """Without the inactive parameters."""


class Evaluated(Asked):
    value: float


class Best(Evaluated):
    """A feasible point that was really evaluated. Under noise, `value` is the model's mean."""

    observed: float | None = None
    interval: list[float] | None = None
    outputs: Outputs | None = None


class FrontPoint(Asked):
    outputs: Outputs


class InfeasiblePoint(Evaluated):
    outputs: Outputs | None
    violations: dict[str, float | None]
    """By how much each violated constraint is exceeded, in its output's units."""


class Hypervolume(Schema):
    """The volume between the Pareto front and `reference_point`, in the objectives' units."""

    value: float | None
    reference_point: dict[str, float | None]


class Calibration(Schema):
    """The linearized uncertainty of the fitted parameters, by name. Null is undetermined."""

    std_errors: dict[str, float | None]
    correlations: dict[str, dict[str, float | None]]
    unidentifiable: list[str]


class ChoiceResult(Schema):
    """The finished evaluations in which `parameter` is active and equals `choice`."""

    parameter: str
    choice: bool | int | float | str
    count: int
    best_value: float | None


class Bound(Schema):
    value: float
    kind: Literal["statistical", "proven"]
    confidence: float
    assumption: str


class ObjectiveResult(Schema):
    """One of several objectives alone. `bound` is a lower bound, or an upper one if it is maximized."""

    name: str
    best: Best
    bound: Bound | None
    gap: float | None
    no_bound_reason: str | None
    certificate_url: str


class _Result(Schema):
    estimate: float | None
    """The SDP's c, clipped to lie between the bound and the best value."""
    gap: float | None
    no_bound_reason: str | None
    stop_reason: StopReason | None
    certificate_url: str | None
    alternatives: list[Evaluated]
    """Distinct near-optimal points, best first."""
    on_bounds: list[str]
    """The parameters of the best point that are at an end of their range."""
    contradictions: list[Evaluated]
    """Evaluations that contradict an assumption."""
    notes: list[str]
    coverage: float | None
    """Each unsampled region fills up to about 1 − this of the box."""
    converged: bool
    """The best point's basin has been searched to its bottom. It claims nothing about other basins."""
    active_constraints: list[str]
    nearest_infeasible: InfeasiblePoint | None
    """Given only if no point is feasible."""
    calibration: Calibration | None
    choices: list[ChoiceResult]
    pareto_front: list[FrontPoint] | None
    """With several objectives: the feasible, non-dominated points, best first in the first objective."""
    hypervolume: Hypervolume | None
    objectives: list[ObjectiveResult]
    """With several objectives: each alone. The other fields are about the first."""


class Minimum(_Result):
    minimizer: Best | None
    lower_bound: Bound | None


class Maximum(_Result):
    maximizer: Best | None
    upper_bound: Bound | None


def get_best_point(job: Job) -> Mapping[str, Any] | None:
    """Return the best point of the latest analysis or, without noise, a better one reported since."""
    analyzed: Mapping[str, Any] | None = (job.conclusion or {}).get("best")
    return job.best if job.is_analysis_stale and not (analyzed and "observed" in analyzed) else analyzed


def _create_document[S: Schema](schema: type[S], fields: Mapping[str, Any]) -> S:
    return schema.model_validate({name: fields[name] for name in fields.keys() & schema.model_fields.keys()})


def _describe_front(job: Job, front: Mapping[str, Any] | None, certificate_url: str) -> dict[str, Any]:
    if front is None:
        has_several = len(job.spec.problem.objectives) > 1
        return {"pareto_front": [] if has_several else None, "hypervolume": None, "objectives": []}
    objectives = [
        each
        | {
            "best": _create_document(Best, each["best"]),
            "certificate_url": f"{certificate_url}?{urlencode({'objective': each['name']})}",
        }
        for each in front["objectives"]
    ]
    return {
        "pareto_front": [_create_document(FrontPoint, point) for point in front["rows"]],
        "hypervolume": Hypervolume(value=front["hypervolume"], reference_point=front["reference_point"]),
        "objectives": [_create_document(ObjectiveResult, each) for each in objectives],
    }


def describe_result(job: Job, base_url: str, load_vector: VectorLoader | None) -> Minimum | Maximum:
    """Return the latest analysis, updated with any better point that has been reported since."""
    analysis, maximize, best = job.conclusion or {}, job.spec.problem.maximize, get_best_point(job)
    bound, reason = analysis.get("bound"), analysis.get("no_bound_reason")
    if (best or {}).get("id") != (analysis.get("best") or {}).get("id"):
        analysis = analysis | {
            "on_bounds": [],
            "alternatives": [],
            "active_constraints": [],
            "converged": False,
        }
    if not job.conclusion or (job.is_analysis_stale and best and violates_bound(job, best["value"])):
        bound, reason = None, "The bound is being computed."
    estimate = gap = None
    if best:
        estimate = best["value"] if analysis.get("estimate") is None else analysis["estimate"]
        estimate = clip_estimate(estimate, best["value"], bound["value"] if bound else None, maximize)
        gap = compute_gap(best["value"], bound["value"], maximize) if bound else None
    certificate_url = f"{base_url}/v1/jobs/{job.id}/certificate"
    nearest, calibration = analysis.get("nearest_infeasible"), analysis.get("calibration")
    fields: dict[str, Any] = {
        "estimate": estimate,
        "gap": gap,
        "no_bound_reason": None if bound else reason,
        "stop_reason": job.stop if job.ended else None,
        "certificate_url": certificate_url if best else None,
        "alternatives": [_create_document(Evaluated, point) for point in analysis.get("alternatives", [])],
        "contradictions": [
            _create_document(Evaluated, point) for point in analysis.get("contradictions", [])
        ],
        "on_bounds": analysis.get("on_bounds", []),
        "notes": analysis.get("notes", []),
        "coverage": analysis.get("coverage"),
        "converged": analysis.get("converged", False),
        "active_constraints": analysis.get("active_constraints", []),
        "nearest_infeasible": _create_document(InfeasiblePoint, nearest) if nearest and not best else None,
        "calibration": calibration and _create_document(Calibration, calibration),
        "choices": [_create_document(ChoiceResult, each) for each in analysis.get("choices", [])],
        **_describe_front(job, analysis.get("pareto_front"), certificate_url),
    }
    if best and best.get("outputs") and load_vector:
        best = {**best, "outputs": unpack_vectors(best["outputs"], load_vector)}
    best_document = _create_document(Best, best) if best else None
    if maximize:
        return Maximum(maximizer=best_document, upper_bound=bound, **fields)
    return Minimum(minimizer=best_document, lower_bound=bound, **fields)
