"""The schema of an endpoint: its URL, protocol and credentials."""

import base64
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Literal, Self

import httpx
from pydantic import AfterValidator, Field, JsonValue, StrictInt, model_validator

from kernelsos.app.evaluators.redaction import create_redactor
from kernelsos.app.schemas import FieldValueError, Name, Number, Schema, limit_length

RESERVED_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "accept-encoding", "upgrade")


def _validate_url(text: str) -> str:
    try:
        url = httpx.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 65536:
            return str(url)
    except httpx.InvalidURL, ValueError:
        pass
    raise ValueError("Give a URL such as http://127.0.0.1:9000/f")


def _validate_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]{1,200}", name, re.ASCII):
            raise ValueError("A header's name may hold only letters, digits and hyphens")
        if name.lower() in RESERVED_HEADERS:
            raise FieldValueError("The service sets this header itself. Remove it", name)
        if not re.fullmatch(r"[ -~]{0,16000}", value):
            raise FieldValueError("Give one line of ASCII text, of at most 16,000 characters", name)
    return {name: value.strip() for name, value in headers.items()}


def _validate_secret(secret: str) -> str:
    try:
        if len(base64.b64decode(secret.removeprefix("whsec_"), validate=True)) >= 16:
            return secret
    except ValueError:
        pass
    raise ValueError("Give whsec_ and then at least 16 random bytes in base64")


Url = Annotated[str, Field(max_length=8000), AfterValidator(_validate_url)]
Headers = Annotated[
    dict[str, str], Field(max_length=100), limit_length(100), AfterValidator(_validate_headers)
]
SigningSecret = Annotated[str, Field(max_length=200), AfterValidator(_validate_secret)]
Seconds = Annotated[Number, Field(gt=0, le=1e8)]
OutputIndex = Annotated[StrictInt, Field(ge=0, le=10**6)]


class Objective(Schema):
    """The endpoint that the service calls for each evaluation."""

    url: Url = Field(repr=False)
    protocol: Literal["json", "umbridge"] = "json"
    headers: Headers = Field(default={}, repr=False)
    """Sent with each call, and never shown again."""
    timeout: Seconds | None = None
    """Seconds to wait for a result, late ones included. By default there is no limit."""
    model: Name | None = None
    """UM-Bridge: the model's name."""
    config: dict[str, JsonValue] = Field(default={})
    """UM-Bridge: the model's own settings."""
    output: OutputIndex = 0
    """UM-Bridge: which number is the value, counting from 0 through all the output vectors."""
    constraint_outputs: list[OutputIndex] = Field(default=[], max_length=100)
    """UM-Bridge: which numbers must be at or below 0."""

    @model_validator(mode="after")
    def _validate_protocol_fields(self) -> Self:
        if self.protocol == "umbridge" and not self.model:
            raise FieldValueError('UM-Bridge needs the name of the model, which is often "forward"', "model")
        for name in ("model", "config", "output", "constraint_outputs"):
            if self.protocol == "json" and getattr(self, name):
                raise FieldValueError('This is for UM-Bridge. Set "protocol": "umbridge", or remove it', name)
        return self

    def redact_secrets(self, text: str) -> str:
        """Return `text` without the header values and URL credentials, which an error page may quote."""
        return _compile_redactor(self.url, tuple(self.headers.values()))(text)


@lru_cache(maxsize=64)
def _compile_redactor(url_text: str, header_values: tuple[str, ...]) -> Callable[[str], str]:
    url = httpx.URL(url_text)
    values = [*header_values, url.password or url.username, encode_basic_credentials(url)]
    values += [value for _, value in url.params.multi_items()]
    values += [pair.partition("=")[2] for pair in url.query.decode().split("&")]
    parts = [part for value in values for part in re.split(r"[ ;,=]", value)[1:]]  # such as after "Bearer"
    return create_redactor([*values, *parts])


def encode_basic_credentials(url: httpx.URL) -> str:
    return base64.b64encode(f"{url.username}:{url.password}".encode()).decode() if url.userinfo else ""


def redact_url(text: str) -> str:
    """Return the URL without its userinfo, query and fragment, which often hold secrets."""
    url = httpx.URL(text)
    return str(url.copy_with(userinfo=b"", query=None, fragment=None))
