"""Pausing, extending and changing jobs, and ending them by a deadline."""

import threading
from datetime import UTC, datetime, timedelta

from tests.jobs import Job, assert_error_response, assert_success, evaluate_quadratic
from tests.servers import wait_until


def test_a_paused_job_finishes_its_call_and_starts_no_other(api, endpoint):
    release = threading.Event()
    job = Job(api, simulation := endpoint(lambda x: release.wait(60) and evaluate_quadratic(x)))
    wait_until(lambda: simulation.calls)
    assert_success(job.post("pause"))
    release.set()
    wait_until(lambda: job.read()["result"])
    assert job.certificate()["values"] and (job.read()["status"], len(simulation.calls)) == ("paused", 1)
    assert_success(job.post("resume"))
    assert job.wait_for_end()["progress"]["completed"] == 5
    assert_error_response(job.post("pause"), 409), assert_error_response(job.post("resume"), 409)


def test_a_larger_budget_reopens_a_finished_job(api, endpoint):
    job = Job(api, simulation := endpoint(evaluate_quadratic), budget=3)
    job.wait_for_end()
    assert "budget" in assert_error_response(job.change(budget=2))["detail"]
    assert_error_response(job.change(budget=None))
    assert assert_success(job.change(name="again"))["status"] == "succeeded"
    assert assert_success(job.change(budget=6))["status"] == "running"
    assert (
        job.wait_for_end()["progress"]["completed"]
        == len(simulation.calls)
        == len(job.certificate()["values"])
        == 6
    )


def test_a_deadline_ends_a_job_and_removing_it_resumes(api):
    job = Job(api)
    done, late, lost = job.ask(count=3)["items"]
    assert_success(job.tell(done, value=2))
    assert_success(job.change(deadline=(datetime.now(UTC) + timedelta(seconds=0.3)).isoformat()))
    assert job.wait_for_end()["result"]["stop_reason"] == "deadline"
    assert_success(job.tell(late, value=1))
    assert job.wait_for_end()["result"]["minimizer"]["value"] == 1
    assert_error_response(job.change(budget=9))
    assert_success(job.change(deadline=None))
    assert job.ask_one() == lost


def test_a_job_that_stopped_on_a_retracted_value_can_resume(api):
    job = Job(api, parameters=[{"name": "n", "type": "integer", "low": 1, "high": 2}], noisy=False)
    job.run_to_completion(lambda x: x["n"])
    incorrect_point = job.evaluations()[0]
    assert_success(job.post(f"evaluations/{incorrect_point['id']}/retract"))
    assert_success(job.post("resume"))
    assert job.ask_one()["x"] == incorrect_point["x"]


def test_earlier_results_do_not_hide_an_endpoint_that_never_works(api, endpoint):
    job = Job(api, endpoint(lambda x: {"error": "no mesh"}), evaluations=[{"x": {"x": 0}, "value": 1}])
    failed = job.wait_for_end("failed")
    assert "no mesh" in failed["message"] and failed["result"]["minimizer"]["value"] == 1


def test_an_assumption_can_be_added_to_a_finished_job(api):
    job = Job(api, budget=6)
    job.run_to_completion(evaluate_quadratic)
    assert_success(job.change(assume={"lipschitz": 2}))
    assert job.wait_for_end()["result"]["lower_bound"]["kind"] == "proven"
