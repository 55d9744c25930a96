"""python -m benchmarks.service [PART ...] [--database sqlite|postgres]"""

import argparse
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.cache import compute_cached, hash_sources
from benchmarks.report import print_table
from benchmarks.service.crashes import run_crash_test
from benchmarks.service.fuzzing import fuzz
from benchmarks.service.load import measure_load, run_soak_test
from benchmarks.service.overhead import measure_overhead
from benchmarks.service.rig import run_service
from tests.servers import Postgres

type Rows = list[dict[str, Any]]


def measure_crashes(directory: Path, postgres: Postgres | None) -> Rows:
    size = {"jobs": 50, "kills": 200} if postgres else {"jobs": 12, "kills": 40}
    return [size | vars(run_crash_test(directory, postgres, budget=12, seed=0, **size))]


def run_generated_requests(directory: Path, postgres: Postgres | None) -> Rows:
    from benchmarks.service.requests import send_generated_requests

    with run_service(directory, postgres) as server:
        statuses, faults = send_generated_requests(server, examples=60)
    return [{"requests": statuses.total(), "statuses": dict(sorted(statuses.items())), "faults": faults}]


PARTS = {
    "overhead": measure_overhead,
    "load": measure_load,
    "soak": run_soak_test,
    "requests": run_generated_requests,
    "fuzz": fuzz,
    "crashes": measure_crashes,
}


def run_part(part: str, database: str) -> Rows:
    with ExitStack() as stack:
        postgres = Postgres().start() if database == "postgres" else None
        if postgres:
            stack.callback(postgres.remove)
        return PARTS[part](Path(stack.enter_context(TemporaryDirectory())), postgres)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="sqlite")
    options = parser.parse_args()
    for part in options.parts:
        key = f"service/{hash_sources('app', 'benchmarks/service')}/{part}-{options.database}"
        rows = compute_cached(key, partial(run_part, part, options.database))
        print(f"\n{part}, on {options.database}\n")
        print_table(list(rows[0]), [list(row.values()) for row in rows])


if __name__ == "__main__":
    main()
