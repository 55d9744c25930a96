"""A job file: the API's job in TOML or JSON, which may also name a command and tables."""

import json
import re
import shlex
import tomllib
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

from kernelsos.app.cli.jobfile_outputs import extract_sources, load_measurements
from kernelsos.app.cli.table_columns import FORMAT_KEYS, TableColumn
from kernelsos.app.cli.validation import validate_dataclass
from kernelsos.app.client import Client, Job, ServiceError
from kernelsos.app.client.schemas import Imported
from kernelsos.app.worker import Program, SetupError

DERIVED_FIELDS = ("base_directory", "output_patterns", "output_files")  # of `Program`
COMMAND_KEYS = [field.name for field in fields(Program) if field.name not in DERIVED_FIELDS]
IMPORT_KEYS = ("value_column", *FORMAT_KEYS)
SHELL_OPERATORS = {"|", "<", ">", ">>", "&&", "||", ";", "2>&1"}


@dataclass(frozen=True)
class JobFile:
    spec: dict[str, Any]  # the request body, which the service validates
    program: Program | None
    command_table: dict[str, Any]  # the [objective] of `program` as written, with `command` as a list
    table_path: Path | None  # earlier results
    table_options: dict[str, Any]  # the arguments with which `table_path` is imported
    output_columns: dict[str, TableColumn]  # `program.output_files`, by output name

    @classmethod
    def read(cls, path: Path) -> Self:
        spec = _parse_file(path)
        base_directory, program, command_table, table_path = path.absolute().parent, None, {}, None
        if isinstance(spec.get("objective"), dict) and "command" in spec["objective"]:
            command_table = spec.pop("objective")
            if isinstance(command_table["command"], str):
                command_table["command"] = _split_command(command_table["command"])
            program = _create_program(command_table, base_directory)
        patterns, columns = extract_sources(spec, program is not None)
        if program:
            program = replace(program, output_patterns=patterns, output_files=columns)
        load_measurements(spec, base_directory)
        table_options: dict[str, Any] = {}
        if isinstance(spec.get("evaluations"), str | dict):
            table_path, table_options = _locate_table(spec.pop("evaluations"), base_directory)
        return cls({"name": path.stem} | spec, program, command_table, table_path, table_options, columns)

    def submit(self, client: Client) -> Job:
        """Create the job, and import its table before any point is proposed. An error leaves no job."""
        if self.table_path is None:
            return client.submit(self.spec)
        job = client.submit(self.spec | {"paused": True})
        try:
            self.import_table(client, job["id"])
        except ServiceError:
            client.delete(job["id"])
            raise
        return client.job(job["id"]) if self.spec.get("paused") else client.resume(job["id"])

    def import_table(self, client: Client, job_id: str) -> Imported:
        assert self.table_path
        try:
            return client.import_results(job_id, self.table_path, **self.table_options)
        except ServiceError as error:
            raise ServiceError(f"{self.table_path.name}: {error}", error.status) from None


def _parse_file(path: Path) -> Any:
    text = ""
    try:
        text = path.read_text(encoding="utf-8-sig")
        document = json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
        return json.loads(json.dumps(document, default=lambda date: date.isoformat(), allow_nan=False))
    except UnicodeDecodeError:
        raise SetupError(f"Cannot read {path}: it is not UTF-8. Save it with that encoding.") from None
    except (ValueError, RecursionError) as error:
        match, lines = re.search(r"line (\d+),? column", str(error)), text.split("\n")
        quoted_line = f"\n  {lines[int(match[1]) - 1]!r:.200}" if match else ""
        raise SetupError(f"Cannot read {path}: {error}{quoted_line}") from None


def _create_program(command_table: dict[str, Any], base_directory: Path) -> Program:
    if unknown_keys := [key for key in command_table if key not in COMMAND_KEYS]:
        raise SetupError(
            f"objective.{unknown_keys[0]} is invalid with a command. Valid keys: {', '.join(COMMAND_KEYS)}. "
            "The job's own fields, such as budget, go above [objective]."
        )
    return validate_dataclass(Program, command_table | {"base_directory": base_directory}, "objective")


def _locate_table(entry: str | dict[str, Any], base_directory: Path) -> tuple[Path, dict[str, Any]]:
    """Return the path and the import options of `evaluations`, a file name or an inline table."""
    options = {"file": entry} if isinstance(entry, str) else dict(entry)
    if not isinstance(name := options.pop("file", None), str) or options.keys() - set(IMPORT_KEYS):
        raise SetupError(f"evaluations: give a file, and optionally {', '.join(IMPORT_KEYS)}.")
    if not (path := base_directory / name).is_file():
        raise SetupError(f"evaluations: there is no file {path}.")
    return path, options


def _split_command(command: str) -> list[str]:
    try:
        arguments = shlex.split(command)
    except ValueError as error:
        raise SetupError(f"objective.command: {error}.") from None
    if operators := SHELL_OPERATORS.intersection(arguments):
        raise SetupError(
            f"objective.command has {operators.pop()}, but runs with no shell. Put it in a script."
        )
    return arguments
