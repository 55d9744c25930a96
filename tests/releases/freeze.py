"""Create the fixtures of a release, using only its command line and HTTP API.

Usage: python -m tests.releases.freeze PYTHON OUTPUT_DIRECTORY
PYTHON is the interpreter of an environment in which that release is installed.
"""

import gzip
import json
import signal
import sqlite3
import sys
import tarfile
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.jobs import UNIT_INTERVAL, Job, assert_success, evaluate_quadratic
from tests.programs import read_lines, start_command
from tests.releases import (
    SECRET_HEADERS,
    evaluate_basins,
    evaluate_constrained,
    evaluate_mixed,
    fetch_responses,
    list_openapi_names,
)
from tests.servers import Endpoint, Server, wait_until

JOB_FILE = """budget = 6
seed = 0
parameters = [{ name = "x", low = 0, high = 1 }]

[objective]
command = "sh simulate.sh {x}"
copies = ["mesh.txt"]
"""
SIMULATION = """echo "$1" >> "$START_LOG"
if [ "$(wc -l < "$START_LOG")" -eq "$BLOCKING_RUN" ]; then sleep 600; fi
echo "$1"
"""
PREDICTION_ROWS = [
    {"load": 0.1, "solver": "cg"},
    {"load": 0.5, "solver": "gmres"},
    {"load": 0.9, "solver": "cg"},
]


def create_square(high, **options):
    return [{"name": name, "low": 0, "high": high, **options} for name in "ab"]


def run_evaluations(job, function, count):
    for _ in range(count):
        point = job.ask_one()
        result = function(point["x"])
        assert_success(job.tell(point, **(result if isinstance(result, dict) else {"value": result})))


def create_finished_jobs(api):
    """Create a job for each kind of certificate."""
    for name, spec in {
        "no bound": {"budget": 3},
        "envelope with tolerance": {"budget": 40, "tolerance": 0.05},
        "cells with lipschitz": {"budget": 8, "assume": {"lipschitz": 2}},
        "cells with curvature": {"budget": 8, "assume": {"curvature": 2.5}},
        "polynomial": {"budget": 8, "assume": {"polynomial_degree": 2}},
    }.items():
        Job(api, name=name, **spec).run_to_completion(evaluate_quadratic)
    maximization = Job(api, name="maximization", budget=8, direction="maximize", assume={"lipschitz": 2})
    maximization.run_to_completion(lambda x: -evaluate_quadratic(x))
    grid = create_square(2, type="integer")
    Job(api, name="enumeration", parameters=grid, budget=20).run_to_completion(evaluate_constrained)


def read_search_state(server, job):
    with closing(sqlite3.connect(server.data_dir / "kernelsos.db")) as connection:
        (state,) = connection.execute("SELECT search_state FROM jobs WHERE id = ?", [job.id]).fetchone()
    return json.loads(state)


def create_running_jobs(server):
    """Create the running jobs, and return the local minima that the job "basins" has found."""
    api = server.client
    constrained = Job(api, name="constrained", parameters=create_square(2), budget=34)
    run_evaluations(constrained, evaluate_constrained, 30)
    run_evaluations(Job(api, name="ksos", method="ksos", budget=12), evaluate_quadratic, 9)

    basins = Job(api, name="basins", parameters=create_square(1), budget=300)
    run_evaluations(basins, evaluate_basins, 20)
    while len(minima := read_search_state(server, basins)["minima"]) < 2:
        run_evaluations(basins, evaluate_basins, 1)
    evaluations = basins.evaluations()
    return [{"row": row, "x": evaluations[row]["x"], "value": evaluations[row]["value"]} for row in minima]


def create_paused_jobs(api):
    """Create the paused jobs, and return the request that was sent with an Idempotency-Key."""
    parameters = [
        {"name": "rate", "low": 1e-4, "high": 1, "scale": "log"},
        {"name": "cells", "type": "integer", "low": 1, "high": 9},
        {"name": "gap", "low": 0, "high": 1, "step": 0.25},
        {"name": "solver", "type": "categorical", "choices": ["cg", "gmres", "lu"]},
        {"name": "g", "value": 9.81},
    ]
    x = {"rate": 0.5, "cells": 2, "gap": 0.25, "solver": "lu", "g": 9.81}
    body = {
        "name": "mixed",
        "parameters": parameters,
        "budget": 9,
        "constraints": [{"coefficients": {"cells": 1, "gap": 1}, "max": 8}],
        "evaluations": [{"x": x, "value": evaluate_mixed(x)}],
        "seed": 0,
    }
    mixed_request = {"headers": {"Idempotency-Key": "mixed-1"}, "json": body}
    mixed = Job.from_id(api, assert_success(api.post("/v1/jobs", **mixed_request))["id"])
    run_evaluations(mixed, evaluate_mixed, 4)
    assert_success(mixed.tell(mixed.ask_one(), error="The solver diverged."))
    assert_success(mixed.tell(point := mixed.ask_one(), value=-100))
    assert_success(mixed.post(f"evaluations/{point['id']}/retract", reason="Wrong unit."))
    mixed.ask_one()
    assert_success(mixed.post("pause"))

    endpoint = Endpoint(evaluate_quadratic).start()
    body = {
        "name": "endpoint",
        "parameters": UNIT_INTERVAL,
        "budget": 4,
        "objective": {"url": endpoint.url, "headers": SECRET_HEADERS, "timeout": 60},
        "assume": {"lipschitz": 2},
        "method": "ksos",
        "ksos": {"kernel": "laplace"},
        "paused": True,
    }
    endpoint_request = {"headers": {"Idempotency-Key": "endpoint-1"}, "json": body}
    assert_success(api.post("/v1/jobs", **endpoint_request))
    endpoint.stop()
    return {"mixed": mixed_request, "endpoint": endpoint_request}


def train_model(api, name, targets):
    """Return the model's file, and its response to a prediction request."""
    rows = [{"load": index / 40, "solver": ("cg", "gmres")[index % 2]} for index in range(40)]
    model = assert_success(api.post("/v1/models", json={"name": name, "x": rows, "y": targets, "seed": 0}))
    path = f"/v1/models/{model['id']}"
    assert assert_success(api.get(path, params={"wait": 120}))["status"] == "succeeded"
    request = {"x": PREDICTION_ROWS}
    response = assert_success(api.post(f"{path}/predict", json=request))
    return {"file": api.get(f"{path}/file").text, "request": request, "response": response}


def freeze_service(python, directory):
    """Return the contents of the service's fixtures, by file name."""
    server = Server(directory, python=python).start()
    try:
        api = server.client
        known_minima, requests = create_running_jobs(server), create_paused_jobs(api)
        create_finished_jobs(api)
        models = {
            "classifier": train_model(api, "classifier", ["converged"] * 24 + ["diverged"] * 16),
            "regression": train_model(api, "regression", [(index / 40) ** 2 for index in range(40)]),
        }
        documents = {
            "responses.json": fetch_responses(api),
            "models.json": models,
            "idempotent-requests.json": requests,
            "known-minima.json": known_minima,
            "openapi-names.json": list_openapi_names(assert_success(api.get("/openapi.json"))),
        }
    finally:
        server.stop()
    assert not (server.data_dir / "kernelsos.db-wal").exists()
    files = {name: json.dumps(document).encode() for name, document in documents.items()}
    return files | {"kernelsos.db": (server.data_dir / "kernelsos.db").read_bytes()}


def freeze_run(python, directory):
    """Interrupt `kernelsos run` during its fourth evaluation, and return its directory as a tar archive."""
    (project := directory / "run").mkdir()
    for name, content in {"job.toml": JOB_FILE, "simulate.sh": SIMULATION, "mesh.txt": "coarse\n"}.items():
        (project / name).write_text(content)
    log, command = project / "starts.log", [python, "-m", "kernelsos.app", "run", "job.toml"]
    with start_command(command, cwd=project, START_LOG=str(log), BLOCKING_RUN="4") as process:
        wait_until(lambda: len(read_lines(log)) == 4)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    with tarfile.open(archive_path := directory / "run.tar", "w") as archive:
        archive.add(project, ".")
    return archive_path.read_bytes()


if __name__ == "__main__":
    python, output_directory = sys.argv[1], Path(sys.argv[2])
    with TemporaryDirectory() as directory:
        files = freeze_service(python, Path(directory)) | {"run.tar": freeze_run(python, Path(directory))}
    output_directory.mkdir()
    for name, content in files.items():
        (output_directory / f"{name}.gz").write_bytes(gzip.compress(content))
