"""Substitution of parameter values for the `{name}` placeholders in arguments and templates."""

import re
from collections.abc import Collection, Mapping, Sequence

from kernelsos.app.client import Point
from kernelsos.app.worker.errors import SetupError

# Up to two zeros of padding are dropped, to make room for ".0".
INTEGER_MANTISSA = re.compile(r"([-+]?)0{0,2}(\d+)([eE][-+]\d+)")


def format_value(value: object, format_spec: str = "") -> str:
    """Apply `format`, but write the float 1e-05 as 1.0e-05.

    Fortran's `Ew.d` assumes `d` decimal places in a mantissa that has no decimal point.
    """
    text = format(value, format_spec)
    if isinstance(value, float) and (match := INTEGER_MANTISSA.fullmatch(text.strip())):
        alignment = format_spec[0] if format_spec.startswith(("<", "^")) else ">"
        return format(match.expand(r"\1\2.0\3"), f"{alignment}{len(text)}")
    return text


def fill_placeholders(text: str, x: Point) -> str:
    def format_match(match: re.Match[str]) -> str:
        try:
            return format_value(x[match[1]], match[2] or "")
        except ValueError as error:
            raise SetupError(f"{match[0]} cannot format the value {x[match[1]]!r}: {error}") from None

    return _compile_placeholder_pattern(x).sub(format_match, text)


def has_placeholders(texts: Sequence[str], is_variable: Mapping[str, bool]) -> bool:
    """Return whether any of `texts` has a placeholder for a parameter in `is_variable`.

    Raises:
        SetupError: There are placeholders, but none for a parameter that takes several values.
    """
    pattern = _compile_placeholder_pattern(is_variable)
    used_names = {match[1] for text in texts for match in pattern.finditer(text)}
    missing = [f"{{{name}}}" for name, varies in is_variable.items() if varies and name not in used_names]
    resembles_placeholder = any(re.fullmatch(r"([-\w]+=)?\{\w+\}", text) for text in texts)
    if missing and (used_names or resembles_placeholder):
        raise SetupError(
            f"Neither the command nor a template has {', '.join(missing)}, "
            "so the program would never receive that parameter. Check the spelling."
        )
    return bool(used_names)


def _compile_placeholder_pattern(names: Collection[str]) -> re.Pattern[str]:
    """Match `{name}` and `{name:10.3e}` for each of `names`, and no other braces."""
    alternatives = "|".join(map(re.escape, names))
    return re.compile(rf"\{{({alternatives})(?::([<>^]?[+ ]?\d*(?:\.\d+)?[deEfgGs]?))?\}}")
