"""A pull worker that logs its assigned points and acknowledged results. It starts in a few milliseconds.

Arguments: its log, a file that lists the jobs, seconds for each evaluation, and the replicas' URLs.
"""

import json
import random
import sys
import time
import urllib.request
from http.client import HTTPException
from pathlib import Path
from typing import Any

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def simulate_value(x: dict[str, float]) -> float:
    """Return a value whose last digits differ from run to run, so an overwritten result is detectable."""
    return (1 + sum((value - 0.3) ** 2 for value in x.values())) * (1 + 1e-12 * random.random())


def retry_request(
    urls: list[str], path: str, body: Any = None, headers: dict[str, str] | None = None
) -> tuple[float, Any]:
    """Retry until a replica responds. Return that attempt's start time, and its JSON or None for a 409."""
    data = None if body is None else json.dumps(body).encode()
    while True:
        start, url = time.monotonic(), random.choice(urls) + path
        try:
            request = urllib.request.Request(
                url, data, {"Content-Type": "application/json", **(headers or {})}
            )
            with OPENER.open(request, timeout=120) as response:
                return start, json.load(response)
        except (OSError, HTTPException) as error:
            if (status := getattr(error, "code", 503)) == 409:
                return start, None
            if status != 503:
                raise
            time.sleep(0.2)


def main(log: str, job_list: str, seconds: str, *urls: str) -> None:
    def log_event(*event: object) -> None:
        with Path(log).open("a") as file:
            file.write(json.dumps(event) + "\n")

    finished_jobs: set[str] = set()
    while True:
        time.sleep(0.1)
        for job in set(Path(job_list).read_text().split()) - finished_jobs:
            start, batch = retry_request([*urls], f"/v1/jobs/{job}/ask", {"lease_seconds": 3})
            finished_jobs |= {job} if batch["done"] else set()
            for point in batch["items"]:
                log_event("asked", point["id"], start)
                time.sleep(float(seconds))
                result = {"value": simulate_value(point["x"])}
                if retry_request([*urls], f"/v1/jobs/{job}/evaluations/{point['id']}", result)[1]:
                    log_event("acknowledged", point["id"], time.monotonic(), result["value"])


if __name__ == "__main__":
    main(*sys.argv[1:])
