"""Reading earlier results from a table. This runs in the pool, which alone imports polars."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ValidationError
from pydantic_core import from_json

from kernelsos.app.errors import InvalidRequestError
from kernelsos.app.jobs.domain.outcomes import EarlierResult
from kernelsos.app.jobs.domain.parameters import ParameterSpec
from kernelsos.app.jobs.domain.spec import MAX_IMPORTED, Spec
from kernelsos.app.jobs.domain.table_export import FIELD_COLUMNS, OUTPUT_PREFIX, format_cell, get_column_name
from kernelsos.app.schemas import FieldValueError, format_field_errors, to_field_errors
from kernelsos.app.tables.formulas import unescape_formula
from kernelsos.app.tables.limits import Limits

if TYPE_CHECKING:
    from kernelsos.app.tables.categories import CategoryIndex
    from kernelsos.app.tables.cells import Kind
    from kernelsos.app.tables.table import Table

STATUS_COLUMNS = ("status", "state", "trial_status")
INDEX_COLUMN = re.compile(
    r"(?i)((run|trial|case|eval|iter|iteration|row)[ _]?)?(id|no\.?|nr\.?|number|index|#)?"
)
SUCCESS_STATUS = re.compile(
    r"succeeded|success(ful)?|completed?|ok|done|finished|converged|pass(ed)?|valid|good|true|yes"
)
FAILURE_STATUS = re.compile(
    r"(fail(ed|ure)?|error(ed)?|crash(ed)?|diverged|(not |un)converged|time(d )?out|invalid|bad|false|no)\b.*"
)
UNFINISHED_STATUS = re.compile(
    r"pending|running|waiting|queued|planned|submitted|in progress|incomplete|unfinished|pruned|retracted"
    r"|cancell?ed|abandoned|aborted|killed|interrupted|skipped|(early )?stopped|candidate|staged"
)
NO_ERROR = re.compile(r"(?i)0+([.,]0*)?|false|no|none|null|nan|n/?a|ok|-+")


@dataclass(frozen=True)
class TableFormat:
    """The options of `Table` that say how a file is read."""

    encoding: str | None
    columns: Sequence[str] | None
    sheet: str | None
    decimal: Literal[".", ","] | None


@dataclass(frozen=True)
class _Layout:
    """The role of each column that is read."""

    parameters: dict[str, str]  # by parameter name
    value: str | None  # None if the outputs determine it
    outputs: dict[str, str]  # by output name
    list_columns: list[str]  # those of `outputs` whose cells are JSON
    is_export: bool
    std_error: str | None
    constraints: list[str]
    error: str | None
    statuses: list[str]


@contextmanager
def _allow_long_cells(max_length: int) -> Iterator[None]:
    """Raise the csv module's limit on a cell, which is global, for a list of numbers."""
    previous = csv.field_size_limit(max_length)
    try:
        yield
    finally:
        csv.field_size_limit(previous)


def read_results(
    content: bytes,
    spec: Spec,
    value_column: str | None,
    table_format: TableFormat,
    max_bytes: int,
    data_directory: Path,
) -> tuple[list[EarlierResult], int, list[str]]:
    """Return the results in the file `content`, the number of rows that have none, and the reader's notes."""
    from kernelsos.app.tables.categories import CategoryIndex
    from kernelsos.app.tables.delimited import MAX_LINE_LENGTH
    from kernelsos.app.tables.numbers import ValueRange
    from kernelsos.app.tables.table import Table

    results, row_count, parameters = [], 0, spec.parameters
    ranges = {
        spelling: ValueRange(p.axis.low, p.axis.high)
        for p in parameters
        if not p.choices
        for spelling in _list_spellings(p)
    }
    categories = {
        p.name: CategoryIndex([c if isinstance(c, str) else str(format_cell(c)) for c in p.choices])
        for p in parameters
        if p.choices
    }
    with (
        TemporaryDirectory(prefix="scratch-", dir=data_directory) as directory,
        _allow_long_cells(MAX_LINE_LENGTH),
    ):
        (path := Path(directory, "results")).write_bytes(content)
        expected = [format_cell(p.name) for p in parameters]
        table = Table(path, expected, Limits(MAX_IMPORTED, max_bytes), ranges=ranges, **vars(table_format))
        layout = _detect_layout(table, spec, value_column)
        for batch in table.batches(_get_column_kinds(layout, parameters)):
            for row in batch.iter_rows(named=True):
                row_count += 1
                try:
                    if fields := _parse_outcome(row, layout):
                        x = _parse_point(row, layout, spec, categories)
                        results.append(EarlierResult.model_validate({"x": x, **fields}))
                except ValidationError as error:
                    cause = format_field_errors(to_field_errors(error.errors()))
                    raise InvalidRequestError(f"Row {row_count} of the data: {cause}.", "file") from None
                except ValueError as error:
                    raise InvalidRequestError(f"Row {row_count} of the data: {error}.", "file") from None
    notes = [
        f"The table has no column {output.name!r}, so the feasibility of its rows is unknown."
        for output in spec.problem.outputs
        if output.limits and output.name not in layout.outputs
    ]
    return results, row_count - len(results), table.notes + notes


def _list_spellings(parameter: ParameterSpec) -> list[str]:
    return [parameter.name, format_cell(parameter.name), f"params_{parameter.name}"]


def _find_output_columns(spec: Spec, columns: list[str], value_column: str | None) -> dict[str, str]:
    """Return the columns of the declared outputs. `value_column` may name that of a single objective."""
    from kernelsos.app.tables.table import find_column

    required = [o.name for o in spec.outputs if o.direction or o.measured is not None]
    if value_column and len(required) > 1:
        raise InvalidRequestError(
            f"The value is derived from the columns {required!r:.500}. Remove it.", "value_column"
        )
    found = {}
    for name in (output.name for output in spec.outputs):
        spellings = [OUTPUT_PREFIX + name, name, format_cell(name)]
        spellings = [value_column] if value_column and name in required else spellings
        if column := next(filter(None, (find_column(each, columns) for each in spellings)), None):
            found[name] = column
        elif name in required:
            raise InvalidRequestError(f"It has no column {spellings[-1]!r}, only {columns!r:.500}.", "file")
    return found


def _has_lists(table: Table, column: str) -> bool:
    return bool(table.head(column, "text").str.contains(r"^[\[{]").any())


def _detect_layout(table: Table, spec: Spec, value_column: str | None) -> _Layout:
    from kernelsos.app.tables.table import find_column

    inputs = {}
    for parameter in spec.parameters:
        spellings = _list_spellings(parameter)
        if column := next(filter(None, (find_column(name, table.columns) for name in spellings)), None):
            inputs[parameter.name] = column
        elif parameter.axis.levels > 1 and not parameter.active_if:
            message = f"It has no column {parameter.name!r}, only {table.columns!r:.500}."
            raise InvalidRequestError(message, "file")
    remaining = [column for column in table.columns if column not in inputs.values()]
    outputs = _find_output_columns(spec, remaining, value_column)
    remaining = [column for column in remaining if column not in outputs.values()]

    def find_field(name: str) -> str | None:
        return find_column(get_column_name(name, spec), remaining)

    constraints = list(filter(None, takewhile(bool, (find_field(f"constraint_{i}") for i in count(1)))))
    statuses = list(filter(None, map(find_field, STATUS_COLUMNS)))
    std_error, error = find_field("std_error"), find_field("error")
    error_numbers = _parse_numeric_cells(table, error) if error else []
    value = find_column(value_column, remaining) if value_column else find_field("value")
    if spec.has_output_objective:
        value = None
    elif value is None:
        candidates = [column for column in remaining if column not in (std_error, *constraints, *statuses)]
        plausible = [c for c in candidates if not INDEX_COLUMN.fullmatch(c) and (c != error or error_numbers)]
        if value_column or len(plausible) != 1:
            message = f"Name the column that holds the values, one of {candidates!r:.500}."
            raise InvalidRequestError(message, "value_column")
        value = plausible[0]
    is_measurement = error == value or any(number % 1 for number in error_numbers)  # not codes or messages
    field_columns = list(map(find_field, FIELD_COLUMNS))
    if is_export := all(field_columns):  # its other columns are outputs that were only recorded
        for column in remaining:
            is_used = column in (*field_columns, *constraints, *statuses, value)
            if not is_used and (_has_lists(table, column) or _parse_numeric_cells(table, column)):
                outputs.setdefault(unescape_formula(column).removeprefix(OUTPUT_PREFIX), column)
    return _Layout(
        outputs=outputs,
        list_columns=[column for column in outputs.values() if _has_lists(table, column)],
        is_export=is_export,
        parameters=inputs,
        value=value,
        std_error=None if std_error == value else std_error,
        constraints=[column for column in constraints if column != value],
        error=None if is_measurement else error,
        statuses=[column for column in statuses if column != value],
    )


def _parse_numeric_cells(table: Table, column: str) -> list[float]:
    """Return the numbers in the first batch of `column`, or an empty list if it holds any other text."""
    try:
        return table.head(column, "number").drop_nulls().to_list() if table.kind(column) == "number" else []
    except InvalidRequestError:
        return []


def _get_column_kinds(layout: _Layout, parameters: Sequence[ParameterSpec]) -> dict[str, Kind]:
    categorical = [layout.parameters.get(parameter.name) for parameter in parameters if parameter.choices]
    text_columns = [*categorical, layout.error, *layout.statuses, *layout.list_columns]
    columns = [
        *layout.parameters.values(),
        layout.value,
        *layout.outputs.values(),
        layout.std_error,
        *layout.constraints,
        *text_columns,
    ]
    return {column: "text" if column in text_columns else "number" for column in columns if column}


def _parse_outcome(row: Mapping[str, Any], layout: _Layout) -> dict[str, Any] | None:
    """Return the result's fields, or None if the run is unfinished or has no value, output or error."""
    error = row[layout.error] if layout.error else None
    error = None if error is None or NO_ERROR.fullmatch(error) else error
    for column in layout.statuses:
        status = (row[column] or "").casefold().removeprefix("trialstate.").replace("_", " ")
        if UNFINISHED_STATUS.fullmatch(status):
            return None
        if FAILURE_STATUS.fullmatch(status):
            error = error or f"Its {column} is {row[column]!r}."
        elif status and not error and not SUCCESS_STATUS.fullmatch(status):
            raise ValueError(
                f"{row[column]!r:.80} in column {column!r} is not a known status. "
                "Write succeeded, failed or pending, or rename the column"
            )
    value = row[layout.value] if layout.value else None
    cells = {name: row[column] for name, column in layout.outputs.items() if row[column] is not None}
    outputs = {
        name: _parse_list(name, cell) if isinstance(cell, str) else cell for name, cell in cells.items()
    }
    if layout.is_export and outputs and not layout.value:
        error = (
            None  # an exported failure with outputs was caused by the definitions, which are applied again
        )
    if value is None and not error and (layout.value or not outputs):
        return None
    std_error = row[layout.std_error] if layout.std_error else None
    constraints = [row[column] for column in layout.constraints]
    fields = {"value": value, "std_error": std_error, "constraints": constraints, "error": error}
    return fields | {"outputs": outputs}


def _parse_list(name: str, cell: str) -> Any:
    try:
        content = from_json(cell)
    except ValueError:
        raise ValueError(f"{name!r} must be a list such as [1.5, 2], not {cell!r:.80}") from None
    if isinstance(content, dict):
        raise ValueError(f"{name!r} was too long to export. Import that job with from_job")
    return content


def _parse_point(
    row: Mapping[str, Any], layout: _Layout, spec: Spec, categories: Mapping[str, CategoryIndex]
) -> dict[str, Any]:
    """Return the parameters in `row`. Only an inactive one may be empty."""
    x = {}
    for parameter in (each for each in spec.parameters if each.name in layout.parameters):
        cell = row[layout.parameters[parameter.name]]
        if cell is None and "" not in (parameter.choices or ()):
            if parameter.active_if:
                continue
            raise ValueError(f"{parameter.name!r} is empty")
        x[parameter.name] = cell
        if parameter.choices:
            spellings = (cell or "", (cell or "").replace(",", "."))
            indices = (categories[parameter.name].find_index(spelling) for spelling in spellings)
            x[parameter.name] = next((parameter.choices[i] for i in indices if i is not None), cell)
    try:
        spec.encode_point(x)
    except FieldValueError as error:
        raise ValueError(f"{error.path[0]}: {error}") from None
    return x
