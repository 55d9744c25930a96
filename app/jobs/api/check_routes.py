"""Routes that check an endpoint or a certificate, and store nothing."""

import asyncio

from fastapi import Request

from kernelsos.app import web
from kernelsos.app.errors import UnavailableError
from kernelsos.app.jobs.api.dependencies import BaseUrl, Service
from kernelsos.app.jobs.runtime import tasks
from kernelsos.app.jobs.runtime.endpoint_check import Diagnosis, EndpointCheck, diagnose_endpoint
from kernelsos.app.schemas import Schema
from kernelsos.app.security.access import Owner

router = web.create_router(prefix="/v1", tags=["checks"])

VERIFY_TIMEOUT_SECONDS = 120
JSON_OBJECT_BODY = {
    "requestBody": {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}}
}


class Verdict(Schema):
    valid: bool
    lines: list[str]


@router.post("/endpoints/check")
async def check_endpoint(body: EndpointCheck, _: Owner, service: Service, base_url: BaseUrl) -> Diagnosis:
    """Make one call, and explain what was wrong with the reply. With no `timeout`, it waits a minute."""
    return await diagnose_endpoint(service.http_client, body, base_url)


@router.post("/certificates/verify", openapi_extra=JSON_OBJECT_BODY)
async def verify_certificate(_: Owner, service: Service, request: Request) -> Verdict:
    """Verify a certificate, as `kernelsos verify` does."""
    document, pool = await request.body(), service.services.pool
    try:
        async with asyncio.timeout(VERIFY_TIMEOUT_SECONDS):
            valid, lines = await pool.run(tasks.verify_certificate, document, queue="analysis", local=True)
    except TimeoutError:
        message = f"Verification took over {VERIFY_TIMEOUT_SECONDS} s. Run `kernelsos verify` instead."
        raise UnavailableError(message) from None
    return Verdict(valid=valid, lines=lines)
