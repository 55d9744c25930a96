"""How long a job of 5,000 evaluations takes to open in Chromium, beside optuna-dashboard on the same data."""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np
import optuna
import psutil
from optuna.storages.journal import JournalFileBackend, JournalStorage
from playwright.sync_api import Browser, sync_playwright

from benchmarks.report import print_table
from kernelsos.app.client import Client
from tests.servers import Server, find_free_port, wait_until

EVALUATION_COUNT, NAMES = 5000, "abcde"
PLOT_SELECTOR = ".js-plotly-plot .scatterlayer .trace"  # both draw with Plotly


def measure_load_times(browser: Browser, url: str, summary_selector: str, server_pid: int) -> list[float]:
    """Return the wall and CPU seconds of a cold load until the best value, then the first plot, is shown.

    The CPU time is that of the page's main thread and of its server, which a busy machine hardly changes.
    """
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.route(lambda address: not address.startswith("http://127.0.0.1"), lambda route: route.abort())
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def read_clocks() -> np.ndarray:
        metrics = {
            metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]
        }
        server_seconds = sum(psutil.Process(server_pid).cpu_times()[:2])
        return np.array([time.perf_counter(), metrics["TaskDuration"] + server_seconds])

    start, times = read_clocks(), []
    page.goto(url, wait_until="commit")
    for selector in (summary_selector, PLOT_SELECTOR):
        page.wait_for_selector(selector, timeout=300_000)
        times += (read_clocks() - start).tolist()
    page.close()
    return times


def start_optuna_dashboard(directory: Path, evaluations: list[dict], port: int) -> subprocess.Popen:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(storage=JournalStorage(JournalFileBackend(str(directory / "study.log"))))
    box = dict.fromkeys(NAMES, optuna.distributions.FloatDistribution(-2, 2))
    study.add_trials(
        optuna.create_trial(params=e["x"], distributions=box, value=e["value"]) for e in evaluations
    )
    script = "from optuna_dashboard._cli import main; main()"
    command = [sys.executable, "-c", script, str(directory / "study.log"), "--port", str(port), "--quiet"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


@click.command()
@click.option("--repeats", default=3)
def main(repeats: int) -> None:
    x = np.random.default_rng(0).uniform(-2, 2, (EVALUATION_COUNT, len(NAMES)))
    values = x**2 @ [5, 3, 1, 0.3, 0.1] + np.sin(3 * x[:, 0])
    evaluations = [
        {"x": dict(zip(NAMES, row, strict=True)), "value": value}
        for row, value in zip(x.tolist(), values.tolist(), strict=True)
    ]
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright, ExitStack() as stack:
        peer = start_optuna_dashboard(Path(directory), evaluations, port := find_free_port())
        stack.callback(peer.kill)
        stack.callback((server := Server(Path(directory)).start()).stop)
        client = stack.enter_context(Client(server.url))
        box = [{"name": name, "low": -2, "high": 2} for name in NAMES]
        job = client.submit({"parameters": box, "budget": 1, "evaluations": evaluations})
        client.cancel(job["id"])
        client.wait(job["id"])
        wait_until(lambda: subprocess.run(["curl", "-so", "/dev/null", f"127.0.0.1:{port}"]).returncode == 0)
        pages = {
            "kernelsos": (f"{server.url}/#/jobs/{job['id']}", ".answer", server.process.pid),
            "optuna-dashboard": (
                f"http://127.0.0.1:{port}/dashboard/studies/0",
                "text=Best Trial (number",
                peer.pid,
            ),
        }
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        runs = [
            {name: measure_load_times(browser, *page) for name, page in pages.items()} for _ in range(repeats)
        ]
    medians = {name: np.median([run[name] for run in runs], axis=0) for name in pages}
    rows = [(name, *(f"{seconds:.2f}" for seconds in times)) for name, times in medians.items()]
    print_table(["Page", "Best value shown, s", "CPU, s", "First plot drawn, s", "CPU, s"], rows)


if __name__ == "__main__":
    main()
