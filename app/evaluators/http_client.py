"""One POST to a user's URL, within the target policy.

Each call opens its own connection. A simulation outlasts any keep-alive, and httpx's pool scans all its
connections for each request.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
from pydantic_core import to_json
from standardwebhooks import Webhook

from kernelsos.app.errors import InvalidRequestError, StartupError
from kernelsos.app.evaluators.objective import encode_basic_credentials, redact_url
from kernelsos.app.security.targets import Resolver, Rule, TargetPolicy, TargetRefusedError, parse_ip_address
from kernelsos.app.settings import MIB, Settings

CONNECT_TIMEOUT_SECONDS = 10
RESOLVE_TIMEOUT_SECONDS = 5
MAX_REPLY_BYTES = MIB
MAX_OUTPUTS_REPLY_BYTES = 32 * MIB  # for a job that declares outputs
MAX_RETRY_AFTER_SECONDS = 3600
RETRYABLE_STATUSES = (429, 502, 503, 504)
KEEP_ALIVE_OPTIONS = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
] + [  # detects a dead peer within three minutes
    (socket.IPPROTO_TCP, getattr(socket, name), value)
    for name, value in (("TCP_KEEPIDLE", 60), ("TCP_KEEPINTVL", 20), ("TCP_KEEPCNT", 6))
    if hasattr(socket, name)
]


class UnreachableError(Exception):
    """The call gave no result. It may be retried under the same id."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class CallRejectedError(UnreachableError):
    """The endpoint dropped the call or answered 502, 503 or 504. The point may be the cause."""


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes  # max_bytes + 1 bytes long if it was truncated
    max_bytes: int = MAX_REPLY_BYTES


async def resolve_host(host: str) -> list[str]:
    async with asyncio.timeout(RESOLVE_TIMEOUT_SECONDS):
        try:
            address_infos = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except UnicodeError as error:
            raise OSError(str(error)) from None
    return [str(address[0]) for *_, address in address_infos]


def create_signature_headers(secret: str, message_id: str, body: bytes) -> dict[str, str]:
    """Return the signature headers of Standard Webhooks."""
    now = datetime.now(UTC)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(message_id, now, body.decode()),
    }


def parse_retry_after(header: str) -> float:
    """Return the delay in a Retry-After header, which is a number of seconds or a date."""
    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(header).timestamp() - datetime.now(UTC).timestamp()
        except ValueError, OverflowError:
            return 0
    return min(seconds, MAX_RETRY_AFTER_SECONDS) if seconds > 0 else 0


class HttpClient:
    def __init__(self, settings: Settings, resolver: Resolver = resolve_host) -> None:
        self._policy, self._resolver = TargetPolicy.from_settings(settings), resolver
        self._no_proxy_rules = [Rule.parse(entry) for entry in settings.no_proxy]
        self._tls = httpx.create_ssl_context(trust_env=False)
        try:
            if settings.ca_file:
                self._tls.load_verify_locations(settings.ca_file)
        except ssl.SSLError:
            raise StartupError("KERNELSOS_CA_FILE must hold certificates in PEM form.") from None
        try:
            self._proxy = httpx.Proxy(settings.proxy.get_secret_value()) if settings.proxy else None
        except ValueError, httpx.InvalidURL:
            raise StartupError("KERNELSOS_PROXY must have the form http://host:port.") from None

    async def validate_url(self, url: str, field: str) -> None:
        """Raise `InvalidRequestError` for `field` if the policy refuses `url`. An unresolved host passes."""
        try:
            with suppress(OSError):
                await self._resolve_routes(httpx.URL(url))
        except TargetRefusedError as error:
            raise InvalidRequestError(str(error), field) from None

    async def post(
        self,
        url: httpx.URL | str,
        message: Any,
        *,
        headers: Mapping[str, str] = {},
        signature: tuple[str, str] | None = None,  # the secret, and the message's id
        on_sent: Callable[[], object] = lambda: None,
        max_reply_bytes: int = MAX_REPLY_BYTES,
    ) -> Reply:
        """POST `message` as JSON, following no redirect. Raise `UnreachableError` if it is to be retried."""

        is_sent = False

        async def trace_request(event: str, _: object) -> None:
            nonlocal is_sent
            if event == "http11.send_request_body.complete":
                is_sent = True
                on_sent()

        target, body = httpx.URL(url), to_json(message)
        request_headers = httpx.Headers({"Content-Type": "application/json", "User-Agent": "kernelsos"})
        request_headers.update(
            {"Authorization": f"Basic {encode_basic_credentials(target)}"} if target.userinfo else {}
        )
        request_headers.update(headers)
        request_headers.update({"Host": target.netloc.decode(), "Accept-Encoding": "identity"})
        request_headers.update(create_signature_headers(*signature, body) if signature else {})
        try:
            routes = await self._resolve_routes(target)
            extensions = {
                "timeout": {"connect": CONNECT_TIMEOUT_SECONDS / len(routes)},
                "sni_hostname": target.raw_host.decode(),
                "trace": trace_request,
            }
            *first_routes, last_route = [
                (
                    httpx.Request(
                        "POST", route_url, headers=request_headers, content=body, extensions=extensions
                    ),
                    proxy,
                )
                for route_url, proxy in routes
            ]
            for route in first_routes:
                with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                    return await self._send_request(*route, max_reply_bytes)
            return await self._send_request(*last_route, max_reply_bytes)
        except (httpx.TransportError, OSError, TargetRefusedError) as error:
            error_type = CallRejectedError if is_sent else UnreachableError
            raise error_type(f"The call to {redact_url(str(url))} failed: {_describe_error(error)}") from None

    async def _resolve_routes(self, url: httpx.URL) -> list[tuple[httpx.URL, httpx.Proxy | None]]:
        """Return `url` pinned to each permitted address, so that a second DNS lookup cannot change it."""
        host, port = url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80)
        bypasses_proxy = any(
            rule.matches_target(host, parse_ip_address(host), port) for rule in self._no_proxy_rules
        )
        proxy = None if bypasses_proxy else self._proxy
        try:
            addresses = await self._policy.resolve_addresses(host, port, self._resolver)
        except OSError:
            if proxy is None:
                raise
            if not (self._policy.allow_private or self._policy.is_allowlisted(host, None, port)):
                raise TargetRefusedError(
                    f"Only the proxy can look {host} up, so its address cannot be checked. "
                    f"To allow it, start the service with KERNELSOS_ALLOWED_TARGETS={host}"
                ) from None
        return [(url, proxy)] if proxy else [(url.copy_with(host=str(each)), None) for each in addresses]

    async def _send_request(self, request: httpx.Request, proxy: httpx.Proxy | None, max_bytes: int) -> Reply:
        async with httpx.AsyncHTTPTransport(
            self._tls, proxy=proxy, socket_options=KEEP_ALIVE_OPTIONS
        ) as transport:
            response = await transport.handle_async_request(request)
            if response.status_code in RETRYABLE_STATUSES:
                error_type = UnreachableError if response.status_code == 429 else CallRejectedError
                raise error_type(
                    f"The endpoint answered {response.status_code} {response.reason_phrase:.80}.",
                    parse_retry_after(response.headers.get("retry-after", "")),
                )
            body = bytearray()
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) > max_bytes:
                    break
            return Reply(response.status_code, bytes(body[: max_bytes + 1]), max_bytes)


def _describe_error(error: BaseException) -> str:
    """Return the innermost message of `error`, as the outer ones say only that all attempts failed."""
    message = "no answer in time" if isinstance(error, httpx.TimeoutException | TimeoutError) else ""
    inner: BaseException | None = error
    while inner is not None and not isinstance(inner, asyncio.CancelledError):
        message = "connection refused" if isinstance(inner, ConnectionRefusedError) else str(inner) or message
        inner = inner.__cause__ or inner.__context__
    return (message or "the connection was lost").rstrip(".") + "."
