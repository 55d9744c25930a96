"""Time and memory of a calibration with long residual vectors, over HTTP.

python -m benchmarks.service.calibration [--evaluations 1000] [--imported 0] [--residuals 100000]

A point's time runs from the endpoint's reply to its next call, so it excludes the simulation. Memory is the
peak proportional set size of the service and its pool, sampled each second.
"""

import argparse
import time
from contextlib import suppress
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
from pydantic_core import to_json

from benchmarks.report import print_table
from benchmarks.service.rig import run_service
from kernelsos.solver.arrays import Floats
from tests.jobs import Job, assert_success
from tests.servers import Endpoint, Reply, Server

PEAK_COUNT = 10  # each has a height and a center
NAMES = [f"{kind}_{index}" for kind in ("height", "center") for index in range(PEAK_COUNT)]
NOISE = 0.01
IMPORT_BATCH_NUMBERS = 500_000


def simulate_spectrum(x: Floats, length: int) -> Floats:
    """Return a sum of overlapping Lorentzian peaks, for `x` in the unit cube."""
    centers = (np.arange(PEAK_COUNT) + x[PEAK_COUNT:]) / PEAK_COUNT
    distances = (np.linspace(0, 1, length)[:, None] - centers) / 0.03
    return 1 / (1 + distances**2) @ (0.5 + x[:PEAK_COUNT])


def measure_usage(server: Server) -> tuple[float, float]:
    """Return the CPU seconds and the megabytes of the service and its pool."""
    root, seconds, megabytes = psutil.Process(server.process.pid), 0.0, 0.0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:2])
            megabytes += process.memory_full_info().pss / 1e6
    return seconds, megabytes


def import_rows(job: Job, points: Floats, length: int) -> None:
    for batch in batched(points, max(IMPORT_BATCH_NUMBERS // length, 1), strict=False):
        evaluations = [
            {
                "x": dict(zip(NAMES, x.tolist(), strict=True)),
                "outputs": {"y": simulate_spectrum(x, length).tolist()},
            }
            for x in batch
        ]
        body, headers = to_json({"evaluations": evaluations}), {"Content-Type": "application/json"}
        assert_success(job.api.post(f"{job.path}/evaluations", content=body, headers=headers))


def measure_calibration(server: Server, budget: int, imported_count: int, length: int) -> dict[str, Any]:
    rng, call_times, reply_times, usages = np.random.default_rng(0), [], [], []
    measured = simulate_spectrum(rng.uniform(0.2, 0.8, len(NAMES)), length) + rng.normal(0, NOISE, length)

    def answer_call(x: dict[str, float]) -> Reply:
        call_times.append(time.monotonic())
        if len(call_times) in (1, budget):
            usages.append(measure_usage(server))
        spectrum = simulate_spectrum(np.array([x[name] for name in NAMES]), length)
        body = to_json({"outputs": {"y": spectrum.tolist()}})
        reply_times.append(time.monotonic())
        return Reply(200, body)

    endpoint, peak_megabytes = Endpoint(answer_call).start(), 0.0
    try:
        parameters = [{"name": name, "low": 0, "high": 1} for name in NAMES]
        outputs = [{"name": "y", "measured": measured.tolist(), "std_error": NOISE}]
        job = Job(server.client, endpoint, parameters=parameters, outputs=outputs, budget=budget, paused=True)
        import_rows(job, rng.random((imported_count, len(NAMES))), length)
        start = time.monotonic()
        assert_success(job.post("resume"))
        while not assert_success(job.api.get("/v1/jobs"))["items"][0]["ended_at"]:
            peak_megabytes = max(peak_megabytes, measure_usage(server)[1])
            time.sleep(1)
        document = job.wait_for_end()
    finally:
        endpoint.stop()
    seconds = np.array(call_times[1:]) - reply_times[:-1]
    return {
        "evaluations": budget,
        "imported": imported_count,
        "residuals": length,
        "first point, s": round(call_times[0] - start, 1),
        "median s a point": round(float(np.median(seconds)), 3),
        "mean of last tenth, s": round(float(seconds[-max(budget // 10, 1) :].mean()), 3),
        "CPU s a point": round((usages[-1][0] - usages[0][0]) / len(seconds), 3),
        "peak MB": round(peak_megabytes),
        "χ² / residuals": round(document["result"]["minimizer"]["value"] / length, 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluations", type=int, default=1000, help="at least 2")
    parser.add_argument("--imported", type=int, default=0, help="random points to import first")
    parser.add_argument("--residuals", type=int, default=100_000)
    options = parser.parse_args()
    with TemporaryDirectory() as directory, run_service(Path(directory), None) as server:
        row = measure_calibration(server, options.evaluations, options.imported, options.residuals)
    print_table(list(row), [list(row.values())])


if __name__ == "__main__":
    main()
