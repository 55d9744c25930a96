"""Middleware that checks the Host, Origin, API key and size of a request before its body is read."""

import re
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kernelsos.app.errors import ForbiddenError, NotFoundError, ServiceError, TooLargeError, UnauthorizedError
from kernelsos.app.security.access import MISSING_KEY_MESSAGE
from kernelsos.app.security.keys import TOKEN_PREFIX, Keyring
from kernelsos.app.security.targets import is_exposed, is_loopback, matches_name, parse_ip_address
from kernelsos.app.settings import MIB, Settings
from kernelsos.app.web import create_error_response

MAX_TOKEN_BODY_BYTES = MIB
UPLOAD_PATHS = re.compile(r"/v1/models(/import|/[^/]+/predict)?$")  # these routes stream a file to disk
SECURITY_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"x-frame-options", b"DENY")]


def _parse_hostname(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        settings: Settings,
        keyring: Keyring,
        find_token_limit: Callable[[str, str], Awaitable[int | None]],
    ) -> None:
        """`find_token_limit(path, token)` returns the body limit of a valid token, or None."""
        self._find_token_limit = find_token_limit
        self._app, self._settings, self._keyring = app, settings, keyring
        self._exposed = is_exposed(settings)
        public = urlsplit(str(settings.public_url or ""))
        self._public_origin = f"{public.scheme}://{public.netloc}"
        self._prefix = public.path.rstrip("/")  # a reverse proxy may have stripped it
        hosts = (*settings.allowed_hosts, settings.host, public.netloc)
        self._hosts = [_parse_hostname(host) or host for host in hosts if host]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers, scope["root_path"] = Headers(scope=scope), self._prefix
        try:
            self._check_host_and_origin(headers)
            if "\0" in scope["path"]:
                raise NotFoundError("The path contains a NUL character.")
            scheme, _, credential = headers.get("authorization", "").partition(" ")
            bearer = credential.strip() if scheme.lower() == "bearer" else ""
            token = bearer if bearer.startswith(TOKEN_PREFIX) else None
            owner = None if token else await self._keyring.find_owner(bearer)
            scope.setdefault("state", {}).update(owner=owner, token=token)
            limit, limit_error = await self._get_body_limit(scope["path"], headers, owner, token)
            if int(headers.get("content-length", 0)) > limit:
                raise limit_error
        except ServiceError as error:
            await create_error_response(error)(scope, receive, send)
            return

        async def receive_within_limit() -> Message:
            nonlocal limit
            message = await receive()
            limit -= len(message.get("body", b""))
            if limit < 0:
                raise limit_error
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *SECURITY_HEADERS]
            await send(message)

        await self._app(scope, receive_within_limit, send_with_headers)

    def _check_host_and_origin(self, headers: Headers) -> None:
        """Reject DNS rebinding and cross-site requests, by the Host and Origin headers."""
        authority = headers.get("host", "").lower()
        host = _parse_hostname(authority)
        is_ip_address = self._exposed and parse_ip_address(host) is not None  # only a name can be rebound
        if not (is_loopback(host) or is_ip_address or any(matches_name(host, name) for name in self._hosts)):
            raise ForbiddenError(
                f"The service does not accept the host {host!r}. Add it to KERNELSOS_ALLOWED_HOSTS.", "Host"
            )
        allowed_origins = (None, f"http://{authority}", f"https://{authority}", self._public_origin)
        if (origin := headers.get("origin")) not in allowed_origins:
            raise ForbiddenError(f"Cross-origin requests from {origin!r:.200} are not allowed.", "Origin")

    async def _get_body_limit(
        self, path: str, headers: Headers, owner: str | None, token: str | None
    ) -> tuple[int, ServiceError]:
        """Return the maximum body size in bytes, and the error to raise if it is exceeded."""
        if owner is None and token is None:
            return 0, UnauthorizedError(MISSING_KEY_MESSAGE)
        if owner is None:
            max_bytes = MAX_TOKEN_BODY_BYTES
            if token and (
                "transfer-encoding" in headers or int(headers.get("content-length", 0)) > max_bytes
            ):
                max_bytes = await self._find_token_limit(path, token) or max_bytes
            return max_bytes, TooLargeError(f"A result is limited to {max_bytes:,} bytes.", "body")
        is_upload = headers.get("content-type", "").lower().startswith("multipart/form-data")
        name = "max_upload_bytes" if is_upload and UPLOAD_PATHS.search(path) else "max_body_bytes"
        limit: int = getattr(self._settings, name)
        return limit, TooLargeError(
            f"The request body exceeds the limit of {limit:,} bytes (KERNELSOS_{name.upper()}).", "body"
        )
