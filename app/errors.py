"""Errors that a user can act on. Each becomes an RFC 9457 problem document."""

from typing import ClassVar


class StartupError(Exception):
    """The service, or an operator's command, cannot run with the current configuration."""


class ServiceError(Exception):
    """`detail` states the cause and the fix. `field` names the invalid part of the request."""

    status: ClassVar[int] = 500
    headers: ClassVar[dict[str, str]] = {}

    def __init__(self, detail: str, field: str | None = None) -> None:
        super().__init__(detail, field)
        self.detail, self.field = detail, field

    def __str__(self) -> str:
        return f"{self.field}: {self.detail}" if self.field else self.detail


class UnauthorizedError(ServiceError):
    status = 401
    headers: ClassVar = {"WWW-Authenticate": "Bearer"}


class ForbiddenError(ServiceError):
    status = 403


class NotFoundError(ServiceError):
    status = 404


class ConflictError(ServiceError):
    status = 409


class TooLargeError(ServiceError):
    status = 413


class UnsupportedMediaTypeError(ServiceError):
    status = 415


class InvalidRequestError(ServiceError):
    status = 422


class TooManyRequestsError(ServiceError):
    status = 429


class UnavailableError(ServiceError):
    status = 503
    headers: ClassVar = {"Retry-After": "1"}
