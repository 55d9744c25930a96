"""Conditional parameters, fidelities, the target value, and released points."""

import csv
import io

import pytest

from tests.jobs import UNIT_INTERVAL, Job, assert_error_response, assert_success, evaluate_quadratic

MESH = {"name": "mesh", "type": "fidelity", "choices": ["coarse", "fine"], "costs": [1, 4]}
STRUCTURE = {"name": "structure", "choices": [1, 2]}
DEPTH = {"name": "depth", "low": 2, "high": 4, "active_if": {"structure": [2]}}
CONDITIONAL = [STRUCTURE, DEPTH, *UNIT_INTERVAL]
OBJECTIVES = [{"name": name, "direction": "minimize"} for name in "ab"]


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"parameters": [DEPTH]}, "parameters[0].active_if.structure"),
        ({"parameters": [STRUCTURE | {"choices": [1, 3]}, DEPTH]}, "parameters[1].active_if.structure"),
        ({"parameters": [STRUCTURE | {"active_if": {"structure": [1]}}]}, "parameters[0].active_if"),
        ({"parameters": [MESH | {"costs": [1]}]}, "parameters[0].costs"),
        ({"parameters": [MESH, MESH | {"name": "step"}]}, "parameters[1].type"),
        ({"parameters": CONDITIONAL, "assume": {"lipschitz": 1}}, "assume.lipschitz"),
        ({"parameters": CONDITIONAL, "first_guess": {"structure": 2, "x": 0}}, "first_guess.depth"),
        ({"assume": {"min_value": 1, "max_value": 0}}, "assume.min_value"),
        ({"outputs": OBJECTIVES, "target_value": 1}, "target_value"),
        ({"outputs": OBJECTIVES, "direction": "maximize"}, "direction"),
        ({"outputs": OBJECTIVES * 2}, "outputs[2].name"),
        ({"outputs": [{"name": "y", "measured": [1, None]}]}, "outputs[0].measured[1]"),
        ({"outputs": [{"name": "y", "measured": [1, 2], "std_error": [1]}]}, "outputs[0].std_error"),
        ({"outputs": [{"name": "y", "measured": {"length": 1, "digest": "0"}}]}, "outputs[0].measured"),
    ],
)
def test_a_refusal_names_the_field(api, spec, field):
    response = api.post("/v1/jobs", json={"parameters": UNIT_INTERVAL, "budget": 5} | spec)
    assert assert_error_response(response)["errors"][0]["field"] == field


def test_an_inactive_parameter_is_absent_from_points_and_empty_in_tables(api):
    job = Job(api, parameters=CONDITIONAL, budget=8)
    document = job.run_to_completion(lambda x: x["x"] + x.get("depth", 0))
    evaluations = job.evaluations()
    assert {(e["x"]["structure"], "depth" in e["x"]) for e in evaluations} == {(1, False), (2, True)}
    assert document["inactive_values"] == {"depth": 3}
    for choice in document["result"]["choices"]:
        values = [e["value"] for e in evaluations if e["x"]["structure"] == choice["choice"]]
        assert (choice["count"], choice["best_value"]) == (len(values), min(values))
    text, copy = api.get(f"{job.path}/evaluations.csv").text, Job(api, parameters=CONDITIONAL, paused=True)
    assert all((row["depth"] == "") == (row["structure"] == "1") for row in csv.DictReader(io.StringIO(text)))
    assert_success(api.post(f"{copy.path}/evaluations.csv", files={"file": text}))
    assert [e["x"] for e in copy.evaluations()] == [e["x"] for e in evaluations]
    slices = assert_success(api.get(f"{job.path}/landscape"))["slices"]
    assert {each["parameter"] for each in slices} == {"structure", "x"}


def test_umbridge_gets_the_fixed_value_of_an_inactive_parameter(api, endpoint):
    def answer_request(body):
        return {"output": [body["input"][0][1:2]]} if "input" in body else {"inputSizes": [3]}

    objective = {"url": endpoint(answer_request, whole=True).url, "protocol": "umbridge", "model": "forward"}
    body = {"objective": objective, "parameters": CONDITIONAL, "first_guess": {"structure": 1, "x": 0}}
    assert assert_success(api.post("/v1/endpoints/check", json=body))["value"] == 3


def test_a_budget_counts_cost_and_a_coarse_value_is_never_the_answer(api):
    job = Job(api, parameters=[*UNIT_INTERVAL, MESH], budget=8)
    document = job.run_to_completion(lambda x: evaluate_quadratic(x) - 10 * (x["mesh"] == "coarse"))
    meshes = [evaluation["x"]["mesh"] for evaluation in job.evaluations()]
    assert 7 < document["progress"]["cost"] == meshes.count("fine") + meshes.count("coarse") / 4 <= 8
    assert len(meshes) > 8 and document["result"]["stop_reason"] == "budget"
    assert document["result"]["minimizer"]["x"]["mesh"] == "fine"
    assert min(step["value"] for step in assert_success(api.get(f"{job.path}/trace"))["best"]) >= 0
    assert "mesh = fine" in assert_success(api.get(f"{job.path}/summary"))["remarks"][0]
    assert [each["parameter"] for each in assert_success(api.get(f"{job.path}/landscape"))["slices"]] == ["x"]


def test_a_target_value_stops_the_job_and_a_change_reopens_it(api):
    job = Job(api, budget=4, target_value=1, noisy=False)
    assert_success(job.tell(job.ask_one(), value=2))
    assert_success(job.tell(job.ask_one(), value=1))
    assert job.ask() == {"items": [], "reason": "target", "done": True}
    assert_error_response(job.post("resume"), 409)
    assert assert_success(job.change(target_value=0))["status"] == "running"
    assert job.run_to_completion(lambda x: 3)["result"]["stop_reason"] == "budget"


def test_a_released_point_is_reassigned_and_never_fails(api):
    job = Job(api, budget=1)
    point = job.ask_one(lease_seconds=60)
    for _ in range(12):
        assert assert_success(job.post(f"evaluations/{point['id']}/release"))["attempts"] == 0
        assert job.ask_one(lease_seconds=60) == point
