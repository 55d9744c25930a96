"""Training with all defaults from an uploaded CSV of 20 columns: time and memory of the whole service."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import psutil

from benchmarks.cache import compute_cached
from benchmarks.learning.tables import SOURCE_HASH, make_synthetic_data
from benchmarks.report import print_table
from tests.servers import Server

ROWS = [1_000_000, 5_000_000]
WRITE_BATCH_ROWS = 250_000


def write_table(path, rows):
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, WRITE_BATCH_ROWS):
            x, y, _ = make_synthetic_data(WRITE_BATCH_ROWS, rng)
            pl.DataFrame(x).with_columns(label=y).write_csv(file, include_header=not start, float_precision=5)


def measure_usage(server):
    """Return the service's CPU seconds, and the sum of its processes' peak resident memory (Linux only)."""
    seconds = peak = 0
    for process in [root := psutil.Process(server.process.pid), *root.children(recursive=True)]:
        with suppress(psutil.Error, OSError, IndexError):
            seconds += sum(process.cpu_times()[:2])
            peak += 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    return seconds, peak


def measure_training(rows):
    with TemporaryDirectory() as directory:
        write_table(path := Path(directory) / "table.csv", rows)
        server = Server(Path(directory)).start()
        try:
            with path.open("rb") as file:
                response = server.client.post("/v1/models", files={"file": file}, data={"target": "label"})
            url, peak = response.headers["Location"], 0
            while (model := server.client.get(url).json())["ended_at"] is None:
                peak = max(peak, measure_usage(server)[1])
                time.sleep(1)
            assert model["status"] == "succeeded", model
            seconds, last_peak = measure_usage(server)
            x, y, probability = make_synthetic_data(20_000, np.random.default_rng(2))
            predicted = server.client.post(f"{url}/predict", json={"x": x.tolist()}).json()["probabilities"]
            loss = -np.log(np.array(predicted)[np.arange(len(y)), y]).mean()
            excess = loss + np.log(np.where(y, probability, 1 - probability)).mean()
            return path.stat().st_size, model["settings"]["centers"], seconds, max(peak, last_peak), excess
        finally:
            server.stop()


def format_result(rows):
    size, centers, seconds, peak, excess = compute_cached(
        f"learning/scale/{rows}-{SOURCE_HASH}", partial(measure_training, rows)
    )
    costs = f"{seconds:.0f}", f"{seconds / rows * 1e6:.0f}", f"{peak / 1e9:.2f} GB"
    return f"{rows:,}", f"{size / 1e6:.0f} MB", centers, *costs, f"{excess:.4f}"


def main(_):
    header = ["Rows", "File", "Centres", "Processor seconds", "Per million rows", "Memory", "Excess log loss"]
    print_table(header, map(format_result, ROWS))
