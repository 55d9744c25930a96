"""Named outputs and calibrations: storage, projection, changes, imports and size limits."""

import asyncio
import csv
import io
import json

import numpy as np
import pytest

from kernelsos.app.evaluators.objective import Objective
from kernelsos.app.evaluators.umbridge import parse_model_output
from kernelsos.app.jobs.domain.spec import NewJob
from kernelsos.app.jobs.persistence.creation import create_job
from kernelsos.app.jobs.runtime.history_cache import HistoryCache
from kernelsos.app.settings import Settings
from kernelsos.app.storage.database import open_database
from kernelsos.solver.problem import Output
from tests.jobs import UNIT_INTERVAL, Job, assert_error_response, assert_success

POWER = {"name": "power", "direction": "minimize"}
AMPLIFIER_OUTPUTS = [POWER, {"name": "gain", "min": 50}]
AMPLIFIER_RUNS = [
    {"x": {"x": x}, "outputs": {"power": x, "gain": 100 * x, "error": 7, "trace": [x, 2.5]}}
    for x in (0.2, 0.5, 0.8)
]
LINE_PARAMETERS = [{"name": "slope", "low": 0, "high": 4}, {"name": "offset", "low": -2, "high": 2}]


def compute_line(x, length):
    return (x["slope"] * np.linspace(0, 1, length) + x["offset"]).tolist()


def create_line_output(length):
    return {"name": "y", "measured": compute_line({"slope": 1.5, "offset": 0.25}, length), "std_error": 0.5}


def read_final_result(job):
    assert_success(job.post("cancel"))
    return job.read(wait=60)["result"]


def export_table(job):
    return job.api.get(f"{job.path}/evaluations.csv").text


def import_table(job, text):
    return job.api.post(f"{job.path}/evaluations.csv", files={"file": text})


def test_changed_outputs_reuse_every_run(api):
    job = Job(api, outputs=AMPLIFIER_OUTPUTS, evaluations=AMPLIFIER_RUNS)
    result = read_final_result(job)
    assert result["minimizer"]["outputs"] == AMPLIFIER_RUNS[1]["outputs"]
    assert result["active_constraints"] == ["gain"]
    assert [e["feasible"] for e in job.evaluations()] == [False, True, True]

    assert_success(job.change(outputs=[POWER, {"name": "gain", "min": 90}]))
    result = job.read(wait=60)["result"]
    assert result["minimizer"] is None and result["nearest_infeasible"]["violations"] == {"gain": 10}
    assert "gain by 10" in assert_success(api.get(f"{job.path}/summary"))["advice"]

    gain = [{"name": "gain", "direction": "maximize"}]
    for document in (
        assert_success(job.change(outputs=gain)),
        Job(api, outputs=gain, from_job=job.id).created,
    ):
        assert document["direction"] == "maximize" and document["result"]["maximizer"]["value"] == 80
        assert document["progress"]["cost"] == 0

    misspelled = [{"name": "gian", "direction": "maximize"}]
    assert "'gian' is missing" in assert_error_response(job.change(outputs=misspelled))["detail"]
    spec = {"parameters": UNIT_INTERVAL, "budget": 1, "outputs": misspelled, "from_job": job.id}
    assert "'gian' is missing" in assert_error_response(api.post("/v1/jobs", json=spec))["detail"]
    assert job.read()["progress"]["succeeded"] == 3


def test_a_run_counts_again_once_its_faulty_output_is_not_used(api):
    job = Job(api, outputs=AMPLIFIER_OUTPUTS, budget=1)
    point, outputs = job.ask_one(), {"power": 1, "gain": None}
    for _ in range(2):
        evaluation = assert_success(job.tell(point, outputs=outputs))
        assert evaluation["status"] == "failed" and "'gain'" in evaluation["error"]
    assert_error_response(job.tell(point, outputs={"power": 2}), 409)
    job.wait_for_end("failed")
    assert assert_success(job.change(outputs=[POWER, {"name": "gain", "min": 1}]))["status"] == "failed"
    assert_success(job.change(outputs=[POWER]))
    assert job.wait_for_end()["result"]["minimizer"]["outputs"] == outputs


def test_a_calibration_with_long_vectors_runs_by_calls(api, endpoint):
    length = 70_000  # a reply is over 1 MiB
    simulation = endpoint(lambda x: {"outputs": {"y": compute_line(x, length)}})
    output = create_line_output(length)
    job = Job(api, simulation, parameters=LINE_PARAMETERS, outputs=[output], budget=7)
    document = job.wait_for_end()
    best = document["result"]["minimizer"]
    assert document["progress"]["succeeded"] == 7 and best["outputs"]["y"] == compute_line(best["x"], length)
    residuals = (np.array(best["outputs"]["y"]) - output["measured"]) / 0.5
    assert best["value"] == pytest.approx(residuals @ residuals)
    assert document["outputs"][0]["measured"]["length"] == length
    assert len(api.get(f"{job.path}/evaluations").content) < 10_000
    assert assert_success(api.get(f"{job.path}/evaluations/{best['id']}"))["outputs"] == best["outputs"]
    (curve,) = assert_success(api.get(f"{job.path}/fit"))["curves"]
    assert len(curve["indices"]) <= 2000 and curve["residuals"] == residuals[curve["indices"]].tolist()
    assert "sum of squares" in assert_success(api.get(f"{job.path}/summary"))["answer"]

    changed = assert_success(job.change(outputs=[document["outputs"][0] | {"std_error": 1}]))
    assert changed["result"]["minimizer"]["value"] == pytest.approx(best["value"] / 4)
    copy = Job(api, parameters=LINE_PARAMETERS, outputs=[output], from_job=job.id, paused=True)
    assert api.delete(job.path).status_code == 204
    assert copy.read()["result"]["minimizer"]["outputs"] == best["outputs"]


@pytest.mark.parametrize("database_kind", ["sqlite", "postgres"])
def test_the_solver_gets_residuals_with_their_inner_products(request, tmp_path, database_kind):
    curves = np.random.default_rng(0).normal(size=(4, 300))
    runs = [{"x": {"x": i / 4}, "outputs": {"y": curve.tolist()}} for i, curve in enumerate(curves)]
    runs[1]["outputs"]["y"][7] = None
    outputs = [{"name": "y", "measured": [1.0] * 300, "std_error": 2}]
    spec = NewJob(parameters=UNIT_INTERVAL, budget=1, outputs=outputs, evaluations=runs)
    url = request.getfixturevalue("postgres").create_database() if database_kind == "postgres" else None

    async def read_history(database):
        job = await create_job(database, spec, "ada", "", None, 1)
        await (cache := HistoryCache(database, job.id)).refresh()
        return (await cache.attach_residuals(cache.create_snapshot())).history

    with open_database(Settings(data_dir=tmp_path, database_url=url), exclusive=True) as database:
        database.migrate()
        history = asyncio.run(read_history(database))
    expected = (curves - 1) / 2 * [[1], [0], [1], [1]]
    assert history.residual_count == 300 and history.residuals.shape[1] <= 4
    np.testing.assert_allclose(history.residuals @ history.residuals.T, expected @ expected.T)


def test_only_a_valid_token_of_a_job_with_outputs_may_send_a_large_result(api):
    jobs = [Job(api, outputs=[{"name": "y", "measured": 0}]), Job(api)]
    tokens = [assert_success(job.post("credentials"))["worker_token"] for job in jobs]
    paths = [f"{job.path}/evaluations/{job.ask_one()['id']}" for job in jobs]
    body = json.dumps({"outputs": {"y": [1, 2]}}) + " " * 2**20
    for path, token, status in [
        (paths[0], tokens[1], 413),
        (paths[1], tokens[1], 413),
        (paths[0], tokens[0], 200),
    ]:
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        assert api.post(path, content=body, headers=headers).status_code == status
    evaluation = assert_success(jobs[0].tell(jobs[0].ask_one(), outputs={"y": [1, 2, 3]}))
    assert evaluation["error"] == "The output 'y' has 3 numbers, not 2."


@pytest.mark.parametrize("length", [3, 20_000])
def test_outputs_round_trip_through_a_table(api, length):
    curve = np.linspace(0, 1, length).tolist()
    runs = [run | {"outputs": run["outputs"] | {"x": 1.5, "curve": curve}} for run in AMPLIFIER_RUNS]
    source = Job(api, outputs=AMPLIFIER_OUTPUTS, evaluations=runs, paused=True)
    text, target = export_table(source), Job(api, outputs=AMPLIFIER_OUTPUTS, paused=True)
    assert next(csv.reader(io.StringIO(text)))[-6:] == [
        "power",
        "gain",
        "outputs.error",
        "trace",
        "outputs.x",
        "curve",
    ]
    assert assert_success(import_table(source, text)) == {"imported": 0, "skipped": 3}
    assert assert_success(import_table(target, text)) == {"imported": 3, "skipped": 0}
    assert [e["outputs"] for e in target.evaluations()] == [e["outputs"] for e in source.evaluations()]


def test_a_table_names_what_it_lacks_and_reads_percentages_by_range(api):
    job = Job(api, parameters=[{"name": "x", "low": 0, "high": 100}], outputs=AMPLIFIER_OUTPUTS, paused=True)
    assert "'power'" in assert_error_response(import_table(job, "x,gain\n1,2\n"))["detail"]
    assert "'gain'" in assert_success(import_table(job, "x,power\n50%,2\n"))["notes"][0]
    assert [(e["x"], e["feasible"]) for e in job.evaluations()] == [({"x": 50}, None)]


def test_the_endpoint_check_applies_the_outputs(api, endpoint):
    objective = {"url": endpoint(lambda x: {"outputs": {"power": 2}}).url}
    body = {"objective": objective, "parameters": UNIT_INTERVAL}
    assert assert_success(api.post("/v1/endpoints/check", json=body | {"outputs": [POWER]}))["value"] == 2
    diagnosis = assert_success(api.post("/v1/endpoints/check", json=body | {"outputs": AMPLIFIER_OUTPUTS}))
    assert not diagnosis["ok"] and "'gain' is missing" in diagnosis["explanation"]


@pytest.mark.parametrize(
    ("vectors", "expected"), [([[1], [2, 3]], {"a": 1, "b": [2, 3]}), ([[1, 2]], {"a": 1, "b": 2})]
)
def test_umbridge_vectors_map_to_outputs_in_order(vectors, expected):
    objective = Objective(url="http://model.test", protocol="umbridge", model="forward")
    outputs = [Output("a", "minimize"), Output("b")]
    assert (
        parse_model_output(json.dumps({"output": vectors}).encode(), objective, outputs).outputs == expected
    )


def test_several_objectives_give_a_front_and_a_certificate_each(api):
    runs = [{"x": {"x": x}, "outputs": {"power": (x - 0.25) ** 2, "gain": x}} for x in np.arange(9) / 8]
    job = Job(api, outputs=[POWER, {"name": "gain", "direction": "maximize"}], evaluations=runs, budget=1)
    document = job.run_to_completion(lambda x: {"outputs": {"power": 9, "gain": -9}})
    result = document["result"]
    assert [point["outputs"] for point in result["pareto_front"]] == [run["outputs"] for run in runs[2:]]
    assert result["hypervolume"]["value"] > 0 and list(result["hypervolume"]["reference_point"]) == [
        "power",
        "gain",
    ]
    assert [objective["best"]["value"] for objective in result["objectives"]] == [0, 1]
    certificates = [assert_success(api.get(each["certificate_url"])) for each in result["objectives"]]
    assert certificates[0] == job.certificate() != certificates[1]
    assert assert_success(api.post("/v1/certificates/verify", json=certificates[1]))["valid"]
    assert "has 7 points" in assert_success(api.get(f"{job.path}/summary"))["answer"]
