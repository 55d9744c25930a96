"""Human-readable output of a job's progress, and of tables."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from threading import Event

from rich.console import Console
from rich.padding import Padding
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.table import Table
from rich.text import Text

from kernelsos.app.cli.common import sanitize_text
from kernelsos.app.client import Client, Job
from kernelsos.app.client.documents import TERMINAL_STATUSES, get_best_point, get_spent_budget

REFRESH_INTERVAL = 0.1  # seconds
MAX_LIST_LENGTH = 4  # a longer list is shown as its length


def format_cell(value: object, digits: int = 6) -> str:
    match value:
        case None:
            return "–"
        case float():
            return f"{value:.{digits}g}"
        case list() if len(value) <= MAX_LIST_LENGTH:
            return f"[{', '.join(format_cell(element, digits) for element in value)}]"
        case list():
            return f"[{len(value)} numbers]"
        case {"length": length}:  # a reference to a long list
            return f"[{length} numbers]"
    return sanitize_text(value)


def format_spent_budget(job: Job) -> str:
    return f"{round(get_spent_budget(job), 2):.10g}/{job['budget']}"


def create_console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    console.width = min(console.width, 110) if console.is_terminal else 1000
    return console


@contextmanager
def show_progress_bar(label: str) -> Iterator[Progress]:
    """Yield a progress bar with one task on stderr. It is disabled if stderr is not a terminal."""
    console = create_console(stderr=True)
    columns = (
        SpinnerColumn(finished_text=" "),
        TextColumn("{task.description}", markup=False),
        BarColumn(24),
        MofNCompleteColumn(),
        TextColumn("{task.fields[state]}", markup=False),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        bar.add_task(sanitize_text(label)[:30], total=None, state="")
        yield bar


def track_progress(client: Client, job_id: str, bar: Progress, stop_event: Event | None = None) -> None:
    """Update `bar` until the job ends or `stop_event` is set. If disabled, log each tenth of the budget."""
    logged_milestone = None
    for job in client.watch(job_id):
        if stop_event is not None and stop_event.is_set():
            return
        spent_budget, state = get_spent_budget(job), _format_state(job)
        bar.update(bar.task_ids[0], completed=spent_budget, total=job["budget"], state=state)
        milestone = 10 * spent_budget // job["budget"], job["status"] == "paused"
        if bar.disable and milestone != logged_milestone:
            logged_milestone = milestone
            bar.console.print(f"{format_spent_budget(job)} {state}")
        if job["status"] not in TERMINAL_STATUSES:
            time.sleep(REFRESH_INTERVAL)


def _format_state(job: Job) -> str:
    best, gap, failed = get_best_point(job), job["result"] and job["result"]["gap"], job["progress"]["failed"]
    parts = [f"best {format_cell(best and best['value'])}", f"gap {format_cell(gap, 2)}"]
    if job["result"] and (front := job["result"]["pareto_front"]) is not None:
        parts = [f"front {len(front)}"]
    if failed:
        parts.append(f"{failed} failed")
    if job["status"] == "paused":
        parts.append(f"paused: {sanitize_text(job['message'] or 'on request')}")
    return "  ".join(parts)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], digits: int = 6, indent: int = 0
) -> None:
    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(Text(sanitize_text(name)), no_wrap=index == 0, overflow="fold")
    for row in rows:
        table.add_row(*(Text(format_cell(cell, digits)) for cell in row))
    create_console().print(Padding(table, (0, 0, 0, indent), expand=False))
