"""A job's result as rows and tables for the terminal."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

from rich.text import Text

from kernelsos.app.cli.common import print_json, sanitize_text
from kernelsos.app.cli.terminal import create_console, format_cell, format_spent_budget, print_table
from kernelsos.app.client import Client, Job, Result
from kernelsos.app.client.documents import get_best_point, get_bound, has_fidelity
from kernelsos.app.client.schemas import OutputSpec

MAX_TABLE_ROWS = 20
type Section = tuple[str, list[str]]  # a label and its lines


def print_result(client: Client, job: Job, as_json: bool) -> None:
    if as_json:
        print_json(job)
        return
    summary, console = client.summary(job["id"]), create_console()
    console.print()
    console.print(sanitize_text(summary["answer"]), style="bold")
    if result := job["result"]:
        if result["pareto_front"]:
            _print_front(job, result)
        if sections := [section for section in _list_sections(job, result) if section[1]]:
            console.print()
            for label, lines in sections:
                for prefix, line in zip_longest([label], lines, fillvalue=""):
                    console.print(Text.assemble(f"  {prefix:13}", (sanitize_text(line), "cyan")))
        if result["choices"]:
            _print_choices(result)
        console.print()
    for line in filter(None, [summary["trust"], *summary["remarks"], summary["advice"]]):
        console.print(sanitize_text(line))


def _list_sections(job: Job, result: Result) -> Iterator[Section]:
    maximize = job["direction"] == "maximize"
    if result["pareto_front"] and (hypervolume := result["hypervolume"]):
        yield "Hypervolume", [format_cell(hypervolume["value"])]
        yield "Reference", _format_assignments(hypervolume["reference_point"], digits=6)
    elif best := get_best_point(job):
        yield "Maximizer" if maximize else "Minimizer", _format_assignments(best["x"], _list_errors(result))
        yield "Value", [format_cell(best["value"], 10)]
        if bound := get_bound(job):
            yield "Upper bound" if maximize else "Lower bound", [format_cell(bound["value"], 10)]
            yield "Gap", [format_cell(result["gap"], 2)]
        states = dict.fromkeys(result["active_constraints"], "active")
        yield "Outputs", _format_outputs(job, best.get("outputs"), states)
    elif nearest := result["nearest_infeasible"]:
        states = {name: f"missed by {format_cell(by, 3)}" for name, by in nearest["violations"].items()}
        yield "Nearest", _format_assignments(nearest["x"])
        yield "Value", [format_cell(nearest["value"], 10)]
        yield "Outputs", _format_outputs(job, nearest["outputs"], states)
    if has_fidelity(job):
        run_count = job["progress"]["completed"]
        yield "Cost", [f"{format_spent_budget(job)} runs at the target fidelity, in {run_count} runs"]


def _format_assignments(
    values: Mapping[str, Any], remarks: Mapping[str, str] = {}, digits: int = 10
) -> list[str]:
    """Return a line `name = value  remark` for each of `values`, in aligned columns."""
    cells = {name: format_cell(value, digits) for name, value in values.items()}
    name_width, cell_width = max(map(len, cells), default=0), max(map(len, cells.values()), default=0)
    return [
        f"{name:{name_width}} = {cell:{cell_width}}  {remarks.get(name, '')}".rstrip()
        for name, cell in cells.items()
    ]


def _list_errors(result: Result) -> dict[str, str]:
    """Return the standard error of each calibrated parameter, as text."""
    if not (calibration := result["calibration"]):
        return {}
    std_errors = {name: error for name, error in calibration["std_errors"].items() if error is not None}
    remarks = {name: f"± {error:.2g}" for name, error in std_errors.items()}
    for name in calibration["unidentifiable"]:
        remarks[name] = f"{remarks.get(name, '')} (unidentifiable)".strip()
    return remarks


def _format_outputs(job: Job, outputs: Mapping[str, Any] | None, states: Mapping[str, str]) -> list[str]:
    """Return a line for each of `outputs`, with its limits and its entry in `states`."""
    remarks = {}
    for output in job["outputs"]:
        if limits := _format_limits(output):
            remarks[output["name"]] = f"({', '.join(filter(None, [limits, states.get(output['name'])]))})"
    return _format_assignments(outputs or {}, remarks, digits=6)


def _format_limits(output: OutputSpec) -> str:
    low, high = output.get("min"), output.get("max")
    if low is not None and low == high:
        return f"{format_cell(low)} ± {format_cell(output.get('tolerance'))}"
    limits = (("min", low), ("max", high))
    return ", ".join(f"{word} {format_cell(limit)}" for word, limit in limits if limit is not None)


def _print_front(job: Job, result: Result) -> None:
    """Print the objectives, constraints and parameters of evenly spaced points, including both ends."""
    front = result["pareto_front"] or []
    row_count = min(len(front), MAX_TABLE_ROWS)
    points = [front[round(i * (len(front) - 1) / max(row_count - 1, 1))] for i in range(row_count)]
    outputs = [each["name"] for each in job["outputs"] if each.get("direction")]
    outputs += [each["name"] for each in job["outputs"] if _format_limits(each) and not each.get("direction")]
    parameters = [parameter["name"] for parameter in job["parameters"]]
    rows = ([*map(point["outputs"].get, outputs), *map(point["x"].get, parameters)] for point in points)
    create_console().print()
    print_table([*outputs, *parameters], rows, digits=4, indent=2)
    _print_omission(row_count, len(front))


def _print_choices(result: Result) -> None:
    choices = result["choices"]
    rows = [[each["parameter"], each["choice"], each["count"], each["best_value"]] for each in choices]
    create_console().print()
    print_table(["parameter", "choice", "runs", "best value"], rows[:MAX_TABLE_ROWS], indent=2)
    _print_omission(MAX_TABLE_ROWS, len(rows))


def _print_omission(shown_count: int, row_count: int) -> None:
    if shown_count < row_count:
        create_console().print(f"  These are {shown_count} of {row_count} rows. --json gives all of them.")
