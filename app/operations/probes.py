"""Routes for load balancers and monitors."""

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from sqlalchemy import select

from kernelsos.app import web
from kernelsos.app.errors import UnavailableError
from kernelsos.app.schemas import Schema
from kernelsos.app.security.access import Owner
from kernelsos.app.services import Services, ServicesDependency
from kernelsos.app.storage import NOW

router = web.create_router(tags=["operation"])


class Health(Schema):
    status: str = "ok"


@router.get("/healthz", name="liveness")
async def check_liveness() -> Health:
    """The process is alive. No key is needed."""
    return Health()


@router.get("/readyz", name="readiness")
async def check_readiness(services: ServicesDependency) -> Health:
    """This replica reaches its database, and is not shutting down. No key is needed."""
    if services.supervisor.draining:
        raise UnavailableError("This replica is shutting down.")
    try:
        await services.database.read(lambda connection: connection.scalar(select(NOW)))
    except UnavailableError:  # its message names the database's host, and this route is unauthenticated
        raise UnavailableError("The database is not available.") from None
    return Health()


@router.get("/metrics", response_class=PlainTextResponse)
async def read_metrics(_: Owner) -> PlainTextResponse:
    """This replica's metrics, for Prometheus."""
    return PlainTextResponse(generate_latest(), media_type=CONTENT_TYPE_LATEST)


def install_routes(app: FastAPI, services: Services) -> None:
    app.include_router(router)
