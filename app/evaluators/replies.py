"""Converting an endpoint's HTTP reply to an `Outcome`."""

import re
from collections.abc import Callable
from typing import Any

import httpx
from pydantic_core import from_json

from kernelsos.app.evaluators.http_client import MAX_REPLY_BYTES, Reply
from kernelsos.solver.outcome import Outcome, OutcomeError, create_failure, parse_outcome

EXPECTED_FORMAT = 'Answer {"value": 3.2}, or {"error": "the cause"}'

type Redactor = Callable[[str], str]  # applied before any truncation, which could split a secret


def create_timeout_failure(timeout: float) -> Outcome:
    return Outcome(error=f"The call timed out: no result came within the timeout of {timeout:g} s.")


def quote_body(body: bytes, redact: Redactor) -> str:
    return " ".join(redact(body[: 2 * MAX_REPLY_BYTES].decode(errors="replace")).split()) or "(nothing)"


def parse_lenient_json(body: bytes) -> Any:
    """Parse JSON, accepting nan and inf as Python and C print them. Return None if `body` is not JSON."""

    def respell_constant(match: re.Match[bytes]) -> bytes:
        return match[1] + (b"NaN" if match[3].lower() == b"nan" else match[2] + b"Infinity")

    body = body.removeprefix(b"\xef\xbb\xbf")
    try:
        return from_json(body)
    except ValueError:
        try:
            return from_json(re.sub(rb"(?i)(^|[\[:, ])(-?)(nan|inf)\b", respell_constant, body))
        except ValueError:
            return None


def parse_http_error(reply: Reply, redact: Redactor) -> Outcome | None:
    """Return the failure that the status or size of `reply` implies, or None if its body is to be parsed."""
    if len(reply.body) > reply.max_bytes:
        return Outcome(error=f"The reply is over the limit of {reply.max_bytes:,} bytes.")
    if 200 <= reply.status < 300:
        return None
    status = f"{reply.status} {httpx.codes.get_reason_phrase(reply.status)}".strip()
    if 300 <= reply.status < 400:
        return Outcome(
            error=f"The endpoint answered {status}. Redirects are not followed: give the final URL."
        )
    document = parse_lenient_json(reply.body)
    temporary = isinstance(document, dict) and document.get("temporary") is True
    return create_failure(
        f"The endpoint answered {status}: {quote_body(reply.body, redact)}", temporary=temporary
    )


def parse_json_reply(body: bytes, redact: Redactor = str) -> Outcome:
    """Parse the body of a 2xx reply. The endpoint's own keys are ignored, unless they look misspelt."""
    document = parse_lenient_json(body)
    if document is None or isinstance(document, str):
        problem = "is not a number or a JSON object"
    else:
        try:
            return parse_outcome(_redact_strings(document, redact))
        except OutcomeError as error:
            has_no_value = error.field == "value" and isinstance(document, dict) and "value" not in document
            problem = 'has no "value"' if has_no_value else f"is wrong at {redact(str(error))}"
    return create_failure(f"The reply {problem}. {EXPECTED_FORMAT}. It was: {quote_body(body, redact)}")


def _redact_strings(document: Any, redact: Redactor) -> Any:
    if isinstance(document, dict):
        return {key: _redact_strings(value, redact) for key, value in document.items()}
    if isinstance(document, list):
        return [value if type(value) is float else _redact_strings(value, redact) for value in document]
    return redact(document) if isinstance(document, str) else document
