"""Removing secrets from text that may quote them, verbatim or with JSON, URL or HTML escapes."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from html.entities import html5

REDACTED = "[hidden]"
MIN_SUBSTRING_LENGTH = 4  # a shorter secret matches only as a whole word, as it occurs in many others
WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-Fa-f]{2})|(?<=\\[a-z])|(?<=\\u[0-9A-Fa-f]{4}))"
SERVICE_SECRET = r"\b(?:kst|ksk|whsec)_[\w+/=-]+"

_ENTITY_NAMES: dict[str, list[str]] = {}
for _name, _character in html5.items():
    if _name.endswith(";"):
        _ENTITY_NAMES.setdefault(_character, []).append(_name)


def create_redactor(secrets: Iterable[str]) -> Callable[[str], str]:
    """Return a function that replaces `secrets`, and the service's own tokens and keys, with `REDACTED`."""
    patterns = [
        _create_secret_pattern(secret) for secret in sorted(set(secrets), key=len, reverse=True) if secret
    ]
    return partial(re.compile("|".join([re.escape(REDACTED), *patterns, SERVICE_SECRET])).sub, REDACTED)


def _create_secret_pattern(secret: str) -> str:
    escaped = "".join(_create_character_pattern(run[0]) for run in re.findall(r"(?s)\\+|.", secret))
    pattern = f"(?:{re.escape(secret)}|{escaped})"
    return pattern if len(secret) >= MIN_SUBSTRING_LENGTH else f"{WORD_START}{pattern}(?![A-Za-z0-9])"


def _create_character_pattern(character: str) -> str:
    """Return a pattern for `character`, escaped up to twice. A backslash matches a whole run."""
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    percent_encoded = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode())
    json_encoded = "".join(rf"\\{{0,3}}u{unit}" for unit in character.encode("utf-16-be").hex(" ", 2).split())
    entities = "|".join([f"#0*{code};", f"#x0*{code:x};", *_ENTITY_NAMES.get(character, ())])
    literal = r"[ +]" if character == " " else re.escape(character)
    spellings = (
        rf"(?i:{percent_encoded}|{json_encoded}|(?:&|\\u0026)(?:amp;)?(?:{entities}))|\\{{0,3}}{literal}"
    )
    return f"(?>{spellings}){{1,64}}+" if character == "\\" else f"(?:{spellings})"
