"""FastAPI dependencies that identify the caller of a route."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from kernelsos.app.errors import UnauthorizedError

MISSING_KEY_MESSAGE = "Send a valid API key, in the header Authorization: Bearer KEY."


@dataclass(frozen=True, repr=False)
class Caller:
    """The owner of a valid key, or else the bearer of a token that the route has yet to check."""

    owner: str | None
    token: str | None


class _KeyOrToken(HTTPBearer):
    """Declares the scheme in the OpenAPI file. The guard has already looked the key up."""

    async def __call__(self, request: Request) -> Caller:  # type: ignore[override]
        caller = Caller(request.state.owner, request.state.token)
        if caller.owner is None and caller.token is None:
            raise UnauthorizedError(MISSING_KEY_MESSAGE)
        return caller


class _Key(HTTPBearer):
    async def __call__(self, request: Request) -> str:  # type: ignore[override]
        owner: str | None = request.state.owner
        if owner is None:
            raise UnauthorizedError(MISSING_KEY_MESSAGE)
        return owner


Owner = Annotated[str, Depends(_Key(scheme_name="bearer"))]
AnyCaller = Annotated[Caller, Depends(_KeyOrToken(scheme_name="bearer"))]
