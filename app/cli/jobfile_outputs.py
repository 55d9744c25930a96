"""What a job file adds to the API's `outputs`: each output's source, and measurements in a table."""

from pathlib import Path
from typing import Any

from kernelsos.app.cli.table_columns import TABLE_KEYS, TableColumn
from kernelsos.app.worker import SetupError


def extract_sources(spec: dict[str, Any], has_command: bool) -> tuple[dict[str, str], dict[str, TableColumn]]:
    """Remove the sources from the `outputs` of `spec`, and return the patterns and the columns by name."""
    patterns, columns = {}, {}
    for path, output in _list_outputs(spec):
        if not (source := {key: output.pop(key) for key in ("pattern", *TABLE_KEYS) if key in output}):
            continue
        if not has_command:
            raise SetupError(
                f"{path}.{next(iter(source))} locates an output of a program, and [objective] has no command."
            )
        if not isinstance(name := output.get("name"), str):
            raise SetupError(f"{path}.name: give the output's name as a string.")
        if "pattern" not in source:
            columns[name] = TableColumn.from_fields({"column": name} | source, path)
        elif len(source) == 1 and isinstance(source["pattern"], str):
            patterns[name] = source["pattern"]
        else:
            raise SetupError(f"{path}: give either a pattern, as a string, or a file and a column.")
    return patterns, columns


def load_measurements(spec: dict[str, Any], base_directory: Path) -> None:
    """Replace each table column in a `measured` or `std_error` of `spec` with its numbers.

    Raises:
        SetupError: A table is unusable, or the lengths of `measured` and `std_error` differ.
    """
    for path, output in _list_outputs(spec):
        defaults, origins = {"column": output.get("name")}, {}
        for key in ("measured", "std_error"):
            if isinstance(fields := output.get(key), str):
                raise SetupError(f'{path}.{key}: name a table as {{ file = "data.csv", column = "NAME" }}.')
            if not isinstance(fields, dict):
                continue
            if key == "measured":
                fields = defaults | fields
            elif "file" not in fields:  # std_error is by default in the table of measured
                fields = {name: value for name, value in defaults.items() if name != "column"} | fields
            column, defaults = TableColumn.from_fields(fields, f"{path}.{key}"), fields
            try:
                output[key] = column.read_numbers(base_directory, positive=key == "std_error")
            except ValueError as error:
                raise SetupError(f"{path}.{key}: {error}") from None
            origins[key] = f" in column {column.column!r} of {column.file}"
        measured, std_error = output.get("measured"), output.get("std_error")
        if isinstance(measured, list) and isinstance(std_error, list) and len(measured) != len(std_error):
            raise SetupError(
                f"{path}: measured has {len(measured)} numbers{origins.get('measured', '')}, "
                f"but std_error has {len(std_error)}{origins.get('std_error', '')}."
            )


def _list_outputs(spec: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Return each output with its path. The service rejects entries of any other type."""
    outputs = spec["outputs"] if isinstance(spec.get("outputs"), list) else []
    return [(f"outputs[{index}]", each) for index, each in enumerate(outputs) if isinstance(each, dict)]
