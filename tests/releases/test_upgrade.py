"""Data of every released version opens unchanged, and its jobs continue, on SQLite and PostgreSQL."""

import csv
import io
import json
import math
import tarfile
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import pytest

from kernelsos.solver.verify import verify
from tests.jobs import Job, assert_error_response, assert_success, evaluate_quadratic
from tests.programs import KERNELSOS, read_lines, run_command
from tests.releases import (
    RELEASES,
    SECRET_HEADERS,
    evaluate_basins,
    evaluate_constrained,
    evaluate_mixed,
    extract_database,
    fetch_responses,
    list_differences,
    list_openapi_names,
    read_fixture,
    read_json_fixture,
)
from tests.servers import Server


@dataclass
class UpgradedService:
    release: Path
    api: httpx.Client
    initial_responses: dict  # fetched before any test changes a job

    def get_job(self, name):
        return Job.from_id(self.api, self.initial_responses["jobs"][name]["id"])


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def upgraded(request, release, tmp_path_factory):
    """Start a service on the release's database. `move` keeps the revision, so PostgreSQL is migrated too."""
    directory = tmp_path_factory.mktemp("upgraded")
    settings = {"data_dir": extract_database(release, directory / "data"), "workers": 1}
    if request.param == "postgres":
        settings["database_url"] = request.getfixturevalue("postgres").create_database()
    server = Server(directory, **settings)
    if request.param == "postgres":
        assert server.run_command("move").returncode == 0
    server.start()
    try:
        yield UpgradedService(release, server.client, fetch_responses(server.client))
    finally:
        server.stop()
    assert "Traceback" not in server.log.read_text()


def assert_model_predicts(api, model_id, stored):
    actual = assert_success(api.post(f"/v1/models/{model_id}/predict", json=stored["request"]))
    key = "probabilities" if "labels" in stored["response"] else "values"
    np.testing.assert_allclose(actual[key], stored["response"][key], rtol=1e-5)
    assert actual.get("labels") == stored["response"].get("labels")


def test_jobs_and_models_are_unchanged(upgraded):
    expected = read_json_fixture(upgraded.release, "responses")
    assert list_differences(upgraded.initial_responses, expected) == []


def test_idempotent_retry_returns_the_same_job(upgraded):
    for name, request in read_json_fixture(upgraded.release, "idempotent-requests").items():
        assert assert_success(upgraded.api.post("/v1/jobs", **request))["id"] == upgraded.get_job(name).id
        request["json"]["budget"] += 1
        assert_error_response(upgraded.api.post("/v1/jobs", **request), 409)


def test_paused_job_continues_with_its_pending_point(upgraded):
    job = upgraded.get_job("mixed")
    assert_success(job.post("resume"))
    (point,) = job.evaluations(status="pending")
    assert_success(job.tell(point, value=evaluate_mixed(point["x"])))
    assert job.run_to_completion(evaluate_mixed)["result"]["minimizer"]["value"] >= 0  # -100 was retracted
    job.verify()


def test_paused_job_calls_its_endpoint_with_the_stored_headers(upgraded, endpoint):
    job, simulation = upgraded.get_job("endpoint"), endpoint(evaluate_quadratic)
    assert_success(job.change(objective={"url": simulation.url}))
    assert_success(job.post("resume"))
    assert job.wait_for_end()["result"]["lower_bound"]["kind"] == "proven"
    assert [call.headers["x-api-key"] for call in simulation.calls] == [SECRET_HEADERS["X-Api-Key"]] * 4


@pytest.mark.parametrize(
    ("name", "function", "minimum"),
    [("constrained", evaluate_constrained, math.sqrt(2)), ("ksos", evaluate_quadratic, 0)],
)
def test_running_job_finishes(upgraded, name, function, minimum):
    job = upgraded.get_job(name)
    finished = job.run_to_completion(function)
    assert finished["progress"]["succeeded"] == finished["budget"]
    assert finished["result"]["minimizer"]["value"] == pytest.approx(minimum, abs=0.01)
    job.verify()


def test_running_job_keeps_its_known_minima(upgraded):
    """Without its stored state, the search would restart a local search at the best known minimum."""
    job, minima = upgraded.get_job("basins"), read_json_fixture(upgraded.release, "known-minima")
    for _ in range(6):
        x = (point := job.ask_one())["x"]
        assert min(math.dist(x.values(), minimum["x"].values()) for minimum in minima) > 0.05
        assert_success(job.tell(point, value=evaluate_basins(x)))


def test_finished_job_can_be_extended(upgraded):
    job = upgraded.get_job("cells with curvature")
    assert_success(job.change(budget=9))
    assert job.run_to_completion(evaluate_quadratic)["progress"]["succeeded"] == 9
    job.verify()


def test_stored_models_and_model_files_predict_the_same(upgraded):
    for name, stored in read_json_fixture(upgraded.release, "models").items():
        assert_model_predicts(upgraded.api, upgraded.initial_responses["models"][name]["id"], stored)
        imported = assert_success(upgraded.api.post("/v1/models/import", files={"file": stored["file"]}))
        assert_model_predicts(upgraded.api, imported["id"], stored)


def test_openapi_operation_ids_and_schema_names_are_kept(upgraded):
    expected = read_json_fixture(upgraded.release, "openapi-names")
    actual = list_openapi_names(assert_success(upgraded.api.get("/openapi.json")))
    assert list_differences(actual["operations"], expected["operations"]) == []
    assert expected["schemas"].keys() - actual["schemas"].keys() == set()
    for name, properties in expected["schemas"].items():
        assert set(properties.split()) <= set(actual["schemas"][name].split()), name


def test_certificates_of_every_kind_are_valid(release):
    jobs = read_json_fixture(release, "responses")["jobs"]
    certificates = {name: job["certificate"] for name, job in jobs.items() if "certificate" in job}
    assert {"envelope", "cells", "polynomial", "enumeration"} <= set().union(*certificates.values())
    for name, certificate in certificates.items():
        verification = verify(certificate)
        assert verification.valid, (name, verification.lines)


def test_interrupted_run_is_resumed(release, tmp_path):
    with tarfile.open(fileobj=io.BytesIO(read_fixture(release, "run.tar"))) as archive:
        archive.extractall(tmp_path)
    log = tmp_path / "starts.log"
    process = run_command(
        [*KERNELSOS, "run", "job.toml", "--json"], cwd=tmp_path, START_LOG=str(log), BLOCKING_RUN="0"
    )
    assert json.loads(process.stdout)["status"] == "succeeded"
    assert not (tmp_path / "job-results/2").exists()
    started = [float(line) for line in read_lines(log)]
    assert len(started) == 7 and started[3] in started[4:]  # only the interrupted point ran again
    rows = csv.DictReader((tmp_path / "job-results/1/evaluations.csv").read_text("utf-8-sig").splitlines())
    assert sorted(float(row["value"]) for row in rows) == sorted(set(started))
