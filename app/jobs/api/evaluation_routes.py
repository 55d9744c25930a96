"""Routes for a job's evaluations: ask and tell, late replies, imports and exports.

A route's `name`, by default that of its function, is its OpenAPI operation id and must not change.
"""

import asyncio
from datetime import datetime
from functools import partial
from typing import Annotated, Literal

from fastapi import Form, Query, Request, Response, UploadFile
from pydantic import Field

from kernelsos.app import web
from kernelsos.app.errors import UnauthorizedError
from kernelsos.app.jobs.api.dependencies import OwnedJob, Service, authorize_caller
from kernelsos.app.jobs.domain import assignments, results, table_export, table_import
from kernelsos.app.jobs.domain.documents import (
    Evaluation,
    EvaluationPage,
    EvaluationStatus,
    describe_evaluation,
)
from kernelsos.app.jobs.domain.imports import Imported, import_results
from kernelsos.app.jobs.domain.outcomes import Outcome
from kernelsos.app.jobs.domain.spec import Import
from kernelsos.app.jobs.runtime import worker_requests
from kernelsos.app.jobs.runtime.proposals import prefetch_proposal
from kernelsos.app.schemas import Schema, Text
from kernelsos.app.security.access import AnyCaller
from kernelsos.app.storage import throttle_transactions

router = web.create_router(prefix="/v1/jobs/{job_id}", tags=["evaluations"])


class Renewal(Schema):
    expires_at: datetime | None


class Retraction(Schema):
    reason: Annotated[Text, Field(max_length=2000)] | None = None


@router.post("/ask", name="ask")
async def ask_for_points(
    job_id: str,
    caller: AnyCaller,
    service: Service,
    request: Request,
    body: worker_requests.Ask | None = None,
) -> worker_requests.Batch:
    """Get points to evaluate."""
    authorize = partial(authorize_caller, caller)
    with throttle_transactions():
        return await worker_requests.ask_for_points(
            service, job_id, body or worker_requests.Ask(), authorize, request.is_disconnected
        )


@router.post("/evaluations/{evaluation_id}", name="tell")
async def tell_result(
    job_id: str, evaluation_id: str, body: Outcome, caller: AnyCaller, service: Service
) -> Evaluation:
    """Report an evaluation's result. A repeat has no effect, and a different result is a 409."""
    authorize, outcome = (
        partial(authorize_caller, caller, evaluation_id=evaluation_id),
        body.to_solver_outcome(),
    )
    prefetch_proposal(service, job_id, evaluation_id, outcome, authorize)
    with throttle_transactions():
        job, record = await service.run_transaction(
            job_id,
            lambda store, locked: results.record_result(store, authorize(locked), evaluation_id, outcome),
        )
    return describe_evaluation(job, record)


@router.post("/replies/{evaluation_id}", name="reply_late")
async def receive_late_reply(
    job_id: str, evaluation_id: str, body: Outcome, caller: AnyCaller, service: Service
) -> Evaluation:
    """The `tell_url` of a call. It requires the call's token, even if the service requires no key."""
    if caller.token is None:
        raise UnauthorizedError("Send the token of the call, in the header Authorization: Bearer TOKEN.")
    return await tell_result(job_id, evaluation_id, body, caller, service)


@router.post("/evaluations/{evaluation_id}/heartbeat", name="heartbeat")
async def renew_lease(job_id: str, evaluation_id: str, caller: AnyCaller, service: Service) -> Renewal:
    """Renew a point's lease. A 409 means that its result is no longer needed."""
    authorize = partial(authorize_caller, caller, evaluation_id=evaluation_id)
    _, expires_at = await service.run_transaction(
        job_id, lambda store, locked: assignments.renew_lease(store, authorize(locked), evaluation_id)
    )
    return Renewal.model_validate({"expires_at": expires_at})


@router.post("/evaluations/{evaluation_id}/release", name="release")
async def release_point(job_id: str, evaluation_id: str, caller: AnyCaller, service: Service) -> Evaluation:
    """Give a point back unevaluated, for another worker to take. It does not count against the point."""
    authorize = partial(authorize_caller, caller, evaluation_id=evaluation_id)
    job, record = await service.run_transaction(
        job_id, lambda store, locked: assignments.release_evaluation(store, authorize(locked), evaluation_id)
    )
    return describe_evaluation(job, record)


@router.post("/evaluations/{evaluation_id}/retract", name="retract")
async def retract_result(
    job: OwnedJob, evaluation_id: str, service: Service, body: Retraction | None = None
) -> Evaluation:
    """Withdraw a wrong result, and recompute the job's. The correct one can then be reported."""
    operation = partial(
        results.retract_result, evaluation_id=evaluation_id, reason=body.reason if body else None
    )
    job, record = await service.run_transaction(job.id, operation)
    await service.wait_until(job, lambda current: current.refresh_at > 0 or not current.is_analysis_stale)
    return describe_evaluation(job, record)


@router.get("/evaluations")
async def list_evaluations(
    job: OwnedJob,
    service: Service,
    status: EvaluationStatus | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    cursor: Annotated[str, Query(pattern="^[0-9]{1,9}$")] = "0",
) -> EvaluationPage:
    """List a job's evaluations, in the order asked."""
    return await service.list_evaluations(job, int(cursor), limit, status)


@router.get("/evaluations/{evaluation_id}")
async def read_evaluation(job: OwnedJob, evaluation_id: str, service: Service) -> Evaluation:
    """Get one evaluation, with its long lists in full."""
    record = await service.read_evaluation(job.id, evaluation_id)
    return describe_evaluation(job, record, await service.load_vectors(job.id, [record.outputs]))


@router.post("/evaluations")
async def import_evaluations(job: OwnedJob, body: Import, service: Service) -> Imported:
    """Add earlier results, as a list or from another job. Repeating the request adds nothing."""
    _, counts = await service.run_transaction(job.id, partial(import_results, request=body))
    return counts


@router.post("/evaluations.csv")
async def import_table(
    job: OwnedJob,
    service: Service,
    file: UploadFile,
    value_column: Annotated[str | None, Form(description='By default "value", or the only one left.')] = None,
    encoding: Annotated[
        str | None, Form(max_length=64, description="Of a text file. By default UTF-8.")
    ] = None,
    columns: Annotated[list[str] | None, Form(description="The column names, if there is no header.")] = None,
    sheet: Annotated[str | None, Form(description="The name of a workbook's sheet.")] = None,
    decimal: Annotated[Literal[".", ","] | None, Form(description="By default it is inferred.")] = None,
) -> Imported:
    """Add earlier results from a table with a column for each parameter."""
    table_format = table_import.TableFormat(encoding, columns, sheet, decimal)
    settings = service.services.settings
    arguments = (
        await file.read(),
        job.spec,
        value_column,
        table_format,
        settings.max_body_bytes,
        settings.data_dir,
    )
    parsed, skipped_count, notes = await service.services.pool.run(
        table_import.read_results, *arguments, queue="tables"
    )
    counts = await import_evaluations(job, Import.model_construct(evaluations=parsed, from_job=None), service)
    return Imported(imported=counts.imported, skipped=counts.skipped + skipped_count, notes=notes)


@router.get("/evaluations.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
async def export_table(job: OwnedJob, service: Service) -> Response:
    """Export a job's evaluations as CSV, which can be imported again."""
    page = await service.list_evaluations(job)
    outputs = [evaluation.outputs for evaluation in page.items]
    load_vector = (
        await service.load_vectors(job.id, outputs) if table_export.can_export_vectors(outputs) else None
    )
    text = await asyncio.to_thread(table_export.write_results, job, page.items, load_vector)
    return Response(text, 200, {"Content-Disposition": f'attachment; filename="{job.id}.csv"'}, "text/csv")
