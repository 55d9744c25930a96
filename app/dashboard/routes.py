"""Routes that explain a job: in words, as data to plot, and as a report."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated

import numpy as np
from fastapi import FastAPI, Query
from fastapi.responses import HTMLResponse
from pydantic_core import to_json

from kernelsos.app import web
from kernelsos.app.dashboard import assets
from kernelsos.app.dashboard.fit import Fit, compute_fit
from kernelsos.app.dashboard.landscape import Landscape, compute_landscape
from kernelsos.app.dashboard.report import render_report
from kernelsos.app.dashboard.summary import Summary, summarize_job
from kernelsos.app.dashboard.trace import Trace, compute_trace
from kernelsos.app.errors import InvalidRequestError
from kernelsos.app.jobs.api.dependencies import BaseUrl, OwnedJob, Service
from kernelsos.app.jobs.domain.documents import describe_job
from kernelsos.app.jobs.domain.result_documents import get_best_point
from kernelsos.app.jobs.domain.vectors import unpack_vectors
from kernelsos.app.services import Services
from kernelsos.solver.problem.views import select_fidelity

router = web.create_router(prefix="/v1/jobs/{job_id}", tags=["reports"])

Axis = Annotated[str | None, Query(description="With the other axis, selects a single surface.")]


@router.get("/summary")
async def read_summary(job: OwnedJob, service: Service, base_url: BaseUrl) -> Summary:
    """Get the result in plain words, and whether more evaluations are likely to help."""
    snapshot = await service.read_snapshot(job.id)
    return summarize_job(describe_job(job, base_url), snapshot.problem, snapshot.history)


@router.get("/trace", name="read_progress")
async def read_trace(job: OwnedJob, service: Service) -> Trace:
    """Get the best value and the bound, against the number of finished evaluations."""
    snapshot = await service.read_snapshot(job.id)
    return compute_trace(snapshot.problem, snapshot.history, await service.list_bounds(job.id))


@router.get("/landscape")
async def read_landscape(job: OwnedJob, service: Service, x: Axis = None, y: Axis = None) -> Landscape:
    """Get a model of the objective through the best point: slices, surfaces and parameter importances."""
    snapshot, pair, best_row = await service.read_snapshot(job.id), None, None
    view = select_fidelity(snapshot.problem, snapshot.history)
    if x is not None or y is not None:
        free_indices = {p.name: i for i, p in enumerate(view.problem.space.parameters) if p.width}
        if x == y or x not in free_indices or y not in free_indices:
            raise InvalidRequestError("Name two different parameters that are not fixed, as x and y.", "x")
        pair = free_indices[x], free_indices[y]
    if best := get_best_point(job):
        number = (await service.read_evaluation(job.id, best["id"])).number
        best_row = next(iter(np.flatnonzero(snapshot.numbers[view.rows] == number).tolist()), None)
    arguments = view.problem, view.history, best_row, pair
    return await service.services.pool.run(compute_landscape, *arguments, queue="analysis")


@router.get("/fit")
async def read_fit(job: OwnedJob, service: Service) -> Fit:
    """Get a calibration's measured curves, the best point's outputs and their residuals."""
    if (best := get_best_point(job)) and best.get("outputs"):
        load_vector = await service.load_vectors(job.id, [best["outputs"]])
        best = {**best, "outputs": unpack_vectors(best["outputs"], load_vector)}
    return await asyncio.to_thread(compute_fit, job.spec.problem.outputs, best)


@router.get("/report", response_class=HTMLResponse)
async def read_report(job: OwnedJob, service: Service, base_url: BaseUrl) -> HTMLResponse:
    """Get the job's page as one HTML file, which needs neither the service nor a network."""
    data = {
        "now": datetime.now(UTC),
        "job": describe_job(job, base_url),
        "summary": await read_summary(job, service, base_url),
        "trace": await read_trace(job, service),
        "evaluations": (await service.list_evaluations(job)).items,
        "fit": await read_fit(job, service),
        "landscape": await read_landscape(job, service),
    }
    page = await asyncio.to_thread(lambda: render_report(to_json(data).decode()))
    return HTMLResponse(page, headers={"Content-Disposition": f'attachment; filename="{job.id}.html"'})


def install_routes(app: FastAPI, services: Services) -> None:
    app.include_router(router)
    assets.install_routes(app)
