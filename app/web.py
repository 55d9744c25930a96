"""Shared by all routes: strict JSON parsing, and RFC 9457 error responses."""

import errno
from collections.abc import Callable, Coroutine, Mapping, Sequence
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from kernelsos.app.errors import ServiceError, TooLargeError, UnavailableError, UnsupportedMediaTypeError
from kernelsos.app.schemas import (
    MAX_WAIT,
    FieldError,
    Schema,
    format_field_errors,
    parse_json,
    to_field_errors,
)

PROBLEM_MEDIA_TYPE = "application/problem+json"
MAX_CONTAINERS, MAX_VALUES = 1_000_000, 4_000_000  # about 200 and 100 bytes each when parsed

Wait = Annotated[float, Query(ge=0, le=MAX_WAIT, description="Seconds to wait for it to end.")]


class ProblemDocument(Schema):
    """An error, in the form of RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[FieldError]


def create_problem_response(
    status: int, detail: str, errors: Sequence[FieldError] = (), headers: Mapping[str, str] | None = None
) -> Response:
    document = ProblemDocument(
        title=HTTPStatus(status).phrase, status=status, detail=detail, errors=list(errors)
    )
    return Response(document.model_dump_json(), status, headers, PROBLEM_MEDIA_TYPE)


def create_error_response(error: Exception) -> Response:
    """Convert any exception into a response with a problem document."""
    if isinstance(error, HTTPException) and isinstance(error.__cause__, ServiceError | OSError):
        error = error.__cause__  # FastAPI wraps whatever is raised while it reads a body
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        error = UnavailableError("The service's disk is full. Nothing was stored; try again later.")
    if isinstance(error, ServiceError):
        errors = [FieldError(field=error.field, message=error.detail)] if error.field else []
        return create_problem_response(error.status, str(error), errors, error.headers)
    if isinstance(error, RequestValidationError):
        errors = to_field_errors(error.errors(), prefix_length=1)
        return create_problem_response(422, format_field_errors(errors), errors)
    if isinstance(error, HTTPException):
        return create_problem_response(error.status_code, str(error.detail), headers=error.headers)
    return create_problem_response(500, "Internal error. The service's log has the details.")


def install_error_handlers(app: FastAPI) -> None:
    async def handle_error(request: Request, error: Exception) -> Response:
        return create_error_response(error)

    for error_type in (ServiceError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(error_type, handle_error)


def is_json(content_type: str) -> bool:
    return content_type.partition(";")[0].strip().lower().endswith(("/json", "+json"))


class _LimitedJsonRequest(Request):
    async def json(self) -> Any:
        """Count containers and values before parsing, since a parsed body can take 30 times its size."""
        body = await self.body()
        if body.count(b"{") + body.count(b"[") > MAX_CONTAINERS or body.count(b",") > MAX_VALUES:
            limits = f"{MAX_CONTAINERS:,} objects and lists, and {MAX_VALUES:,} values"
            raise TooLargeError(f"The request body exceeds the limit of {limits}.", "body")
        return parse_json(body)


class _JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            try:
                return await handler(_LimitedJsonRequest(request.scope, request.receive))
            except RequestValidationError as error:
                if isinstance(error.body, bytes):
                    raise UnsupportedMediaTypeError(
                        "Send JSON, with the header Content-Type: application/json."
                    ) from None
                raise

        return handle_request


def create_router(**options: Any) -> APIRouter:
    errors = {"content": {PROBLEM_MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDocument"}}}}
    responses: dict[int | str, dict[str, Any]] = {
        "4XX": {"description": "The request was refused.", **errors},
        "503": {"description": "Nothing was stored. Try again.", **errors},
    }
    return APIRouter(
        route_class=_JsonRoute,
        responses=responses,
        generate_unique_id_function=lambda route: route.name,
        **options,
    )
