"""The parser of evaluation results, shared by every interface. It needs only the standard library."""

import array
import difflib
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

FIELD_NAMES = ("value", "std_error", "constraints", "outputs", "error", "temporary")
MAX_ERROR_LENGTH = 4000
MIN_NAME_SIMILARITY = 0.8  # difflib's ratio, above which an unknown key counts as a misspelt field
ABBREVIATIONS = {"val": "value", "err": "error", "cons": "constraints", "std": "std_error"}

type OutputValue = float | list[float | None] | None  # None stands for NaN or infinity, which JSON lacks


class OutcomeError(ValueError):
    """A result is malformed. `field` is the key at fault."""

    def __init__(self, detail: str, field: str) -> None:
        super().__init__(detail, field)
        self.detail, self.field = detail, field

    def __str__(self) -> str:
        return f"{self.field}: {self.detail}"


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The result of one evaluation: finite numbers, or an `error`."""

    value: float | None = None
    std_error: float | None = None
    constraints: list[float] | None = None  # feasible at or below 0; never empty
    outputs: dict[str, OutputValue] | None = None  # by name; never empty; with them, `value` is optional
    error: str | None = None
    temporary: bool = False  # the error is independent of the point, which should be evaluated again

    def to_json(self) -> dict[str, Any]:
        """Return the fields that are set. `parse_outcome` maps them back to an equal outcome."""
        return {name: field for name, field in vars(self).items() if field is not None and field is not False}


def parse_outcome(result: object, *, allow_extra_keys: bool = True) -> Outcome:
    """Convert a number, None, or a mapping with the keys in `FIELD_NAMES` to an `Outcome`.

    None, NaN, infinity and a truthy `error` are failed evaluations. A falsy `error` is ignored.

    Args:
        result: Parsed JSON, or the return value of a Python function.
        allow_extra_keys: Ignore unknown keys, unless they resemble a field that is absent.

    Raises:
        OutcomeError: A field has the wrong type, is misspelt, or both `value` and `outputs` are absent.
    """
    fields: Mapping[Any, Any] = result if isinstance(result, Mapping) else {"value": result}
    extra_keys = [key for key in fields if key not in FIELD_NAMES]
    if extra_keys and not allow_extra_keys:
        raise OutcomeError(f"Unknown field. A result has {', '.join(FIELD_NAMES)}", f"{extra_keys[0]!s:.200}")
    temporary = fields.get("temporary") or False
    if temporary not in (True, False):
        raise OutcomeError(f"Expected true or false, not {temporary!r:.80}", "temporary")
    if (error := fields.get("error")) or (
        error == "" and fields.get("value") is None and not fields.get("outputs")
    ):
        return create_failure(error, temporary=bool(temporary))
    if temporary:
        raise OutcomeError('Only a result with an "error" can be temporary', "temporary")
    for key in extra_keys:
        if (name := _find_misspelt_field(str(key), fields[key])) and _is_unset(fields.get(name)):
            raise OutcomeError(f'Unknown field. Did you mean "{name}"?', f"{key!s:.200}")
    if "value" not in fields and not fields.get("outputs"):
        raise OutcomeError('Give a number as "value", an object as "outputs", or a text as "error"', "value")
    has_own_outputs = allow_extra_keys and fields.get("value") is not None
    parse_outputs = _select_numeric_outputs if has_own_outputs else _parse_outputs
    return _parse_numbers(fields, parse_outputs(fields.get("outputs")))


def create_failure(cause: object, *, temporary: bool = False) -> Outcome:
    """Return a failed outcome whose `error` is valid UTF-8 of at most `MAX_ERROR_LENGTH` characters."""
    text = "" if cause is True else str(cause)[:MAX_ERROR_LENGTH].encode(errors="replace").decode()
    return Outcome(error=text or "No cause was given.", temporary=temporary)


def _parse_numbers(fields: Mapping[Any, Any], outputs: dict[str, OutputValue] | None) -> Outcome:
    value = None if outputs and fields.get("value") is None else _parse_number(fields["value"], "value")
    std_error = None if fields.get("std_error") is None else _parse_number(fields["std_error"], "std_error")
    if std_error is not None and std_error < 0:
        raise OutcomeError(f"Expected a number of at least 0, not {std_error}", "std_error")
    constraints = [] if fields.get("constraints") is None else _list_elements(fields["constraints"])
    constraints = [_parse_number(constraint, "constraints") for constraint in constraints]
    numbers = [
        ("value", value or 0),
        ("standard error", std_error or 0),
        *(("constraint", c) for c in constraints),
    ]
    for role, number in numbers:
        if not math.isfinite(number):
            return create_failure(f"The {role} is {number}, not a finite number.")
    return Outcome(value=value, std_error=std_error, constraints=constraints or None, outputs=outputs)


def _parse_outputs(outputs: object) -> dict[str, OutputValue] | None:
    if outputs is None:
        return None
    if not isinstance(outputs, Mapping) or not all(isinstance(name, str) for name in outputs):
        raise OutcomeError(f"Expected an object of numbers or lists by name, not {outputs!r:.80}", "outputs")
    return {name: _parse_output(content, f"outputs.{name:.200}") for name, content in outputs.items()} or None


def _select_numeric_outputs(outputs: object) -> dict[str, OutputValue] | None:
    """Skip what is not numeric. Beside a `value`, `outputs` may hold a simulation's own log."""
    selected: dict[str, OutputValue] = {}
    for name, content in outputs.items() if isinstance(outputs, Mapping) else ():
        with suppress(OutcomeError):
            selected |= _parse_outputs({name: content}) or {}
    return selected or None


def _parse_output(content: Any, field: str) -> OutputValue:
    is_list = isinstance(content, list | tuple) or getattr(content, "ndim", 0) > 0
    elements = _list_elements(content) if is_list else [_parse_number(content, field)]
    try:
        numbers = array.array("d", elements).tolist()  # a long list of numbers is converted in C
    except TypeError, OverflowError:
        numbers = [_parse_number(element, field) for element in elements]
    finite: list[Any] = numbers
    if not math.isfinite(sum(numbers)):
        finite = [number if math.isfinite(number) else None for number in numbers]
    return finite if is_list else finite[0]


def _parse_number(number: Any, field: str) -> float:
    """Convert a scalar or a one-element array. None is NaN, for which JSON writers emit null."""
    if hasattr(number, "tolist") or isinstance(number, list | tuple):
        if len(elements := _list_elements(number)) != 1:
            raise OutcomeError(f"Expected one number, not an array of {len(elements)}", field)
        number = elements[0]
    if number is None:
        return math.nan
    if isinstance(number, bool) or not hasattr(number, "__float__"):
        raise OutcomeError(f"Expected a number, not {number!r:.80}", field)
    try:
        return float(number)
    except OverflowError:
        return math.inf


def _list_elements(numbers: Any) -> list[Any]:
    """Return the elements of an array of any shape, of an iterable, or of a scalar."""
    if hasattr(numbers, "reshape"):
        return list(numbers.reshape(-1).tolist())
    is_sequence = isinstance(numbers, Iterable) and not isinstance(numbers, str | bytes | Mapping)
    return list(numbers) if is_sequence else [numbers]


def _is_unset(content: object) -> bool:
    return content is None or content is False or (isinstance(content, str | list) and not content)


def _find_misspelt_field(key: str, content: object) -> str | None:
    """Return the field whose name resembles `key` and whose type fits `content`, if there is one.

    The type keeps a simulation's own keys usable: `"stderr": "text"` and `"l2_error": 0.1` match nothing.
    """
    if _is_unset(content):
        return None
    if content is True:
        candidates = ["error", "temporary"]
    elif isinstance(content, Mapping):
        candidates = ["outputs", "error", "constraints"]
    elif isinstance(content, str):
        candidates = ["error", "constraints"]
    elif isinstance(content, list | tuple):
        candidates = ["constraints", "error"]
    else:
        candidates = ["value", "std_error", "constraints"]
    letters = re.sub("[^a-z]", "", key[:100].lower())
    spellings = {name.replace("_", ""): name for name in candidates}
    matches = difflib.get_close_matches(letters, spellings, 1, MIN_NAME_SIMILARITY)
    name = spellings[matches[0]] if matches else ABBREVIATIONS.get(letters)
    return name if name in candidates else None
