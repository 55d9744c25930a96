"""Small inputs that break other optimizers."""

import math
import threading

import pytest

from tests.jobs import Job, assert_error_response, assert_success, evaluate_quadratic
from tests.servers import Reply


def test_infinite_values_are_failures(api, endpoint):
    job = Job(
        api, endpoint(lambda x: {"value": math.inf if x["x"] > 0.5 else evaluate_quadratic(x)}), budget=15
    )
    assert job.wait_for_end()["result"]["minimizer"]["x"]["x"] <= 0.5
    evaluations = job.evaluations()
    assert all((e["status"] == "failed") == (e["x"]["x"] > 0.5) for e in evaluations)
    assert {e["error"] for e in evaluations} == {None, "The value is inf, not a finite number."}
    job.verify()


def test_the_search_avoids_a_region_of_nan(api, endpoint):
    job = Job(api, endpoint(lambda x: math.nan if x["x"] < 0.3 else x["x"]), budget=40)
    result = job.wait_for_end()["result"]
    assert 0.3 <= result["minimizer"]["value"] < 0.32
    assert "evaluated" in result["lower_bound"]["assumption"]


def test_a_umbridge_output_of_minus_infinity_is_a_failure(api, endpoint):
    def evaluate_model(_):
        call = simulation.calls[-1]
        if call.path.endswith("/InputSizes"):
            return {"inputSizes": [1]}
        return Reply(body='{"output": [[-inf]] }' if len(simulation.calls) == 3 else '{"output": [[1.5]] }')

    job = Job(api, simulation := endpoint(evaluate_model), objective={"protocol": "umbridge", "model": "m"})
    assert job.wait_for_end()["result"]["minimizer"]["value"] == 1.5
    assert [e["status"] for e in job.evaluations()].count("failed") == 1
    assert len(simulation.calls) == 1 + 5


def test_a_job_continues_after_its_first_call_times_out(api, endpoint):
    release = threading.Event()
    simulation = endpoint(lambda x: release.wait(60) if len(simulation.calls) == 1 else evaluate_quadratic(x))
    job = Job(api, simulation, objective={"timeout": 2})
    assert job.wait_for_end()["progress"]["failed"] == 1
    assert "timeout" in job.evaluations()[0]["error"]
    release.set()


def test_a_job_fails_early_if_every_call_times_out(api, endpoint):
    release = threading.Event()
    simulation = endpoint(lambda x: release.wait(60))
    job = Job(api, simulation, objective={"timeout": 0.2}, budget=500, concurrency=8).wait_for_end("failed")
    release.set()
    assert "timed out" in job["message"] and job["result"] is None
    assert job["progress"]["failed"] == 20


def test_a_maximum_on_the_edge_is_evaluated_once(api, endpoint):
    job = Job(api, simulation := endpoint(lambda x: (x["x"] - 1.5) ** 2), direction="maximize", budget=25)
    result = job.wait_for_end()["result"]
    assert (result["maximizer"]["x"], result["maximizer"]["value"]) == ({"x": 0}, 2.25)
    assert result["on_bounds"] == ["x"] and not {"minimizer", "lower_bound"} & set(result)
    assert len({call.body["x"]["x"] for call in simulation.calls}) == len(simulation.calls)


def test_conflicting_earlier_results_are_noise(api):
    earlier = [{"x": {"x": x}, "value": y} for x, y in ((0.5, 0.04), (0.5, 0.07), (0.5 + 1e-13, 0.01))]
    result = Job(api, evaluations=earlier, budget=8).run_to_completion(evaluate_quadratic)["result"]
    assert any("nois" in note for note in result["notes"])
    assert result["minimizer"]["interval"][0] < result["minimizer"]["interval"][1]


def test_a_constant_is_reported_as_constant(api):
    job = Job(api, budget=10)
    result = job.run_to_completion(lambda x: 2)["result"]
    assert result["minimizer"]["value"] == 2 and any("constant" in note for note in result["notes"])
    job.verify()


def test_a_range_of_no_width_fixes_its_parameter(api):
    fixed = {"name": "k", "low": 0.01, "high": 0.01}
    job = Job(api, parameters=[fixed, {"name": "x", "low": 0, "high": 1}])
    job.run_to_completion(evaluate_quadratic)
    assert [e["x"]["k"] for e in job.evaluations()] == [0.01] * 5

    job = Job(api, parameters=[fixed, {"name": "mesh", "value": "fine"}], noisy=False)
    assert_success(job.tell(point := job.ask_one(), value=1))
    assert point["x"] == {"k": 0.01, "mesh": "fine"}
    assert job.wait_for_end()["progress"]["completed"] == 1


def create_integer_parameters(names, high):
    return [{"name": name, "type": "integer", "low": 1, "high": high} for name in names]


def test_integer_points_meet_their_constraint(api):
    constraint = {"coefficients": dict.fromkeys("abc", 1), "max": 10}
    job = Job(api, parameters=create_integer_parameters("abc", 10), constraints=[constraint], budget=20)
    job.run_to_completion(lambda x: -math.prod(x.values()))
    points = [tuple(e["x"].values()) for e in job.evaluations()]
    assert len(set(points)) == 20
    assert all(sum(p) <= 10 and all(type(v) is int and v >= 1 for v in p) for p in points)


def test_a_small_grid_is_exhausted_and_proven(api, endpoint):
    simulation = endpoint(lambda x: (x["a"] - 2) ** 2 + x["b"])
    result = Job(
        api, simulation, parameters=create_integer_parameters("ab", 3), budget=50, noisy=False
    ).wait_for_end()["result"]
    assert (len(simulation.calls), result["stop_reason"]) == (9, "exhausted")
    assert (result["lower_bound"]["kind"], result["lower_bound"]["value"]) == ("proven", pytest.approx(1))


def test_a_dead_workers_point_is_reassigned(api):
    job = Job(api, budget=1)
    assigned_point = job.ask_one(lease_seconds=0.2)
    assert job.ask_one(wait=60) == assigned_point
    assert_success(job.tell(assigned_point, value=1))
    assert job.wait_for_end()["progress"]["completed"] == len(job.evaluations()) == 1


def test_a_retracted_value_is_excluded_until_it_is_reported_again(api):
    job = Job(api, budget=8)
    assert_success(job.tell(incorrect_point := job.ask_one(), value=-999))
    assert job.run_to_completion(evaluate_quadratic)["result"]["minimizer"]["value"] == -999
    assert_success(job.post(f"evaluations/{incorrect_point['id']}/retract", reason="a typo"))
    retracted_row = job.evaluations()[0]
    assert (retracted_row["status"], retracted_row["value"], retracted_row["retraction_reason"]) == (
        "retracted",
        -999,
        "a typo",
    )
    assert retracted_row["finished_at"] < retracted_row["retracted_at"]
    assert job.read()["result"]["minimizer"]["value"] == min(job.certificate()["values"]) >= 0
    job.verify()

    assert assert_success(job.tell(incorrect_point, value=-999))["status"] == "succeeded"
    restored = job.wait_for_end()
    assert restored["result"]["minimizer"]["value"] == min(job.certificate()["values"]) == -999
    assert (restored["progress"]["retracted"], restored["progress"]["succeeded"]) == (0, 8)

    assert_success(job.post(f"evaluations/{incorrect_point['id']}/retract"))
    for _ in range(2):
        assert_success(job.tell(incorrect_point, value=-0.5))
    assert_error_response(job.tell(incorrect_point, value=-999), 409)
    assert [(e["x"], e["value"]) for e in job.evaluations()[8:]] == [(incorrect_point["x"], -0.5)]
    assert job.wait_for_end()["result"]["minimizer"]["value"] == -0.5
