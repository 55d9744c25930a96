"""Aliases and accessors for the generated types in `schemas`. At run time, documents are plain dicts."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict, cast

from kernelsos.app.client.schemas import (
    Best,
    Bound,
    Evaluation,
    JobDocument,
    Maximum,
    Minimum,
    Probabilities,
    Values,
)

Job = JobDocument
type Point = dict[str, Any]  # by parameter name: a float, an integer or one of the choices
type Result = Minimum | Maximum
type Prediction = Probabilities | Values

TERMINAL_STATUSES = ("succeeded", "failed", "cancelled")


class TableFormat(TypedDict, total=False):
    """How a table's file is read."""

    encoding: str | None  # of a text file; UTF-8 by default
    columns: Sequence[str] | None  # the column names of a file that has no header
    sheet: str | None  # of a workbook
    decimal: Literal[".", ","] | None  # inferred by default


def has_references(evaluation: Evaluation) -> bool:
    """Return whether a long list among the outputs is given only by its length and digest."""
    return any(isinstance(content, dict) for content in (evaluation["outputs"] or {}).values())


def has_fidelity(job: Job) -> bool:
    return any(parameter.get("costs") for parameter in job["parameters"])


def get_spent_budget(job: Job) -> float:
    """Return the number of finished evaluations or, with a fidelity, the cost of the assigned ones."""
    return job["progress"]["cost"] if has_fidelity(job) else job["progress"]["completed"]


def get_best_point(job: Job) -> Best | None:
    """Return the minimizer or the maximizer of `job`, or None if it has no feasible point."""
    result = job["result"]
    return cast(Best | None, result and (result.get("minimizer") or result.get("maximizer")))


def get_bound(job: Job) -> Bound | None:
    """Return the lower or the upper bound of `job`, or None if it has no bound."""
    result = job["result"]
    return cast(Bound | None, result and (result.get("lower_bound") or result.get("upper_bound")))
