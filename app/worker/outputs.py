"""Extraction of a result's fields from a program's output. Ambiguous output is a failure."""

import json
import logging
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernelsos.app.worker.errors import SetupError
from kernelsos.solver.outcome import Outcome, create_failure, parse_outcome

log = logging.getLogger("kernelsos.worker")

# Fortran writes 1.5D+02, and omits the letter before a three-digit exponent: 1.5-102.
NUMBER = re.compile(r"([-+]?(?:\d+(?:\.\d*)?|\.\d+))(?:[eEdD]([-+]?\d+)|([-+]\d{3}))?")
MAX_OUTPUT_BYTES = 16 * 2**20  # read from the end of the file
HINT = "Print the value alone on the last line, or give a pattern that matches it."


@dataclass(frozen=True, kw_only=True)
class OutputFile(ABC):
    """A file in which the program writes an output that is a list."""

    file: str  # relative to the run directory

    @abstractmethod
    def read_numbers(self, directory: Path) -> list[float]:
        """Return the output from `file` in `directory`. Raise ValueError if it is missing or malformed."""


@dataclass(frozen=True)
class OutputReader:
    """Locates the fields of a result in a run directory. `parse_outcome` alone interprets them."""

    path: Path  # relative to the run directory
    pattern: str | None = None
    constraint_patterns: Sequence[str] = ()
    output_patterns: Mapping[str, str] = field(default_factory=dict)
    output_files: Mapping[str, OutputFile] = field(default_factory=dict)
    needs_value: bool = True  # false if the job derives the value from the outputs
    _warned_names: set[str] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        for pattern in (self.pattern or "", *self.constraint_patterns, *self.output_patterns.values()):
            try:
                re.compile(pattern)
            except re.PatternError as error:
                raise SetupError(f"The pattern '{pattern}' is not a regular expression: {error}.") from None

    def read_outcome(self, run_directory: Path) -> Outcome:
        """Return the run's outcome. Missing or malformed output is a failure that names the cause.

        An unreadable named output is only omitted, as the job may not need it, now or after a change.
        """
        if not (run_directory / self.path).is_file():
            return create_failure(f"The program ended without writing {self.path.name}.")
        text = read_tail(run_directory / self.path, MAX_OUTPUT_BYTES)
        try:
            fields = self._extract_fields(text)
            if not fields.get("error") and isinstance(printed := fields.get("outputs") or {}, dict):
                outputs, errors = self._extract_outputs(text, run_directory)
                if errors and not (outputs or printed or "value" in fields):
                    return create_failure("\n".join(errors.values()))
                self._warn_once(errors, run_directory)
                fields = fields | {"outputs": printed | outputs} if outputs else fields
            return parse_outcome(fields)
        except ValueError as error:
            return create_failure(f"In {self.path.name}, {error}")

    def _extract_fields(self, text: str) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if self.pattern:
            fields = {"value": _find_number(self.pattern, text)}
        elif self.needs_value or not (self.output_patterns or self.output_files):
            fields = _parse_last_line(text)
        else:
            with suppress(ValueError):  # the last line is optional, and may add outputs or an error
                fields = {key: content for key, content in _parse_last_line(text).items() if key != "value"}
        if self.constraint_patterns and not fields.get("error"):
            fields["constraints"] = [_find_number(pattern, text) for pattern in self.constraint_patterns]
        return fields

    def _extract_outputs(self, text: str, run_directory: Path) -> tuple[dict[str, object], dict[str, str]]:
        """Return the outputs that have a source, and a message for each unreadable one, both by name."""
        outputs, errors = dict[str, object](), dict[str, str]()
        for name in (*self.output_patterns, *self.output_files):
            try:
                if name in self.output_patterns:
                    outputs[name] = _find_number(self.output_patterns[name], text)
                else:
                    outputs[name] = self.output_files[name].read_numbers(run_directory)
            except ValueError as error:
                errors[name] = f"Cannot read the output {name!r}: {error}"
        return outputs, errors

    def _warn_once(self, errors: Mapping[str, str], run_directory: Path) -> None:
        for name in sorted(errors.keys() - self._warned_names):
            self._warned_names.add(name)
            printable = "".join(each if each.isprintable() else " " for each in errors[name])
            log.warning("%s (in %s; shown once)", printable, run_directory)


def read_tail(path: Path, byte_count: int) -> str:
    """Return the last `byte_count` bytes of `path` as stripped text, with normalized line endings."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - byte_count))
        return "\n".join(file.read().decode("utf-8-sig", errors="replace").splitlines()).strip()


def _parse_last_line(text: str) -> dict[str, object]:
    """Parse the last line as a number or a JSON object, or else all of `text` as a JSON object."""
    if not text:
        raise ValueError(f"there is nothing. {HINT}")
    last_line = text.rpartition("\n")[2].strip()
    with suppress(ValueError):
        return {"value": _parse_number(last_line)}
    for candidate in (last_line, text):
        with suppress(ValueError, RecursionError):
            if isinstance(document := json.loads(candidate), dict):
                return document
    raise ValueError(f"the last line is {last_line[:200]!r}: not a number, nor a JSON result. {HINT}")


def _find_number(pattern: str, text: str) -> float:
    """Parse the last match of `pattern`, or that match's first group."""
    matches = re.findall(pattern, text, re.MULTILINE)
    if not matches:
        raise ValueError(f"nothing matches the pattern '{pattern}'. The output ends with: {text[-300:]}")
    return _parse_number((matches[-1] if isinstance(matches[-1], str) else matches[-1][0]).strip())


def _parse_number(text: str) -> float:
    if (match := NUMBER.fullmatch(text)) and (not match[3] or "." in text):
        return float(f"{match[1]}e{match[2] or match[3] or 0}")
    if text.lower().lstrip("+-") in ("nan", "inf", "infinity"):
        return float(text)
    raise ValueError(f"{text[:200]!r} is not a number.")
