"""HTTP requests to the service, their errors as exceptions, and retries."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from json import JSONDecodeError
from typing import Any, Self

import httpx
import tenacity

log = logging.getLogger("kernelsos.client")
DEFAULT_URL = "http://127.0.0.1:8000"
MIN_RETRY_DELAY, MAX_RETRY_DELAY = 0.1, 15.0  # seconds
RETRYABLE_STATUSES = (408, 429, 502, 503, 504)


class ServiceError(Exception):
    """A request was rejected. The message names the cause."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Unavailable(ServiceError):
    """The service is unreachable or temporarily unavailable. The same request may succeed later."""


class Transport:
    def __init__(self, url: str | None = None, api_key: str | None = None) -> None:
        """`url` and `api_key` default to the variables KERNELSOS_URL and KERNELSOS_API_KEY."""
        self.url = (url or os.environ.get("KERNELSOS_URL") or DEFAULT_URL).rstrip("/")
        self.api_key = key = (api_key or os.environ.get("KERNELSOS_API_KEY", "")).strip()
        if not (key.isascii() and key.isprintable()):
            raise ServiceError("The API key must consist of printable ASCII characters.")
        try:
            address = httpx.URL(self.url)
        except httpx.InvalidURL as error:
            raise ServiceError(f"{self.url!r} is not a URL: {error}") from None
        if address.scheme not in ("http", "https") or not address.host:
            raise ServiceError(f"The service's URL must look like {DEFAULT_URL}, not {self.url!r}.")
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(300, connect=10),
            limits=httpx.Limits(max_connections=None, keepalive_expiry=2),
            trust_env=address.host not in ("127.0.0.1", "localhost", "::1"),  # no proxy can reach loopback
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Send a request with httpx's `options`, omitting query parameters that are None."""
        query = {name: value for name, value in options.pop("params", {}).items() if value is not None}
        try:
            response = self._http.request(method, path, params=query, **options)
        except httpx.TransportError as error:
            raise Unavailable(f"Cannot reach the service at {self.url}: {error}.") from None
        if response.is_success:
            return response
        message = f"{self.url} answered {response.status_code} {response.reason_phrase}."
        with suppress(ValueError, KeyError, TypeError):
            message = response.json()["detail"]
        error_type = Unavailable if response.status_code in RETRYABLE_STATUSES else ServiceError
        raise error_type(message, response.status_code)

    def call(self, method: str, path: str, **options: Any) -> Any:
        """Send a request, and return the JSON of its response."""
        try:
            return self.request(method, path, **options).json()
        except UnicodeDecodeError, JSONDecodeError:
            raise ServiceError(f"{self.url} did not answer with JSON. Is that a kernelsos service?") from None


def retry_request[T](send_request: Callable[[], T]) -> T:
    """Call the idempotent `send_request` until it stops raising `Unavailable`, with jittered backoff."""
    is_outage = False

    def log_outage(state: tenacity.RetryCallState) -> None:
        nonlocal is_outage
        if not is_outage and state.outcome:
            log.warning("%s Retrying until the service is available.", state.outcome.exception())
        is_outage = True

    response = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Unavailable),
        wait=tenacity.wait_random_exponential(2 * MIN_RETRY_DELAY, min=MIN_RETRY_DELAY, max=MAX_RETRY_DELAY),
        before_sleep=log_outage,
    )(send_request)
    if is_outage:
        log.warning("The service is available again.")
    return response
