"""Every interface of the service interprets the shared table of results in the same way."""

import json
import math

import pytest

from tests.jobs import UNIT_INTERVAL, Job, assert_error_response, assert_success
from tests.outcome_cases import OUTCOME_CASES
from tests.servers import Reply, wait_until

UMBRIDGE_CASES = [
    case
    for case in OUTCOME_CASES
    if isinstance(case.result, dict)
    and case.result.keys() - {"constraints"} == {"value"}
    and case.result.get("constraints") != []
]


def post_json(api, url, body, **headers):
    """Post `body` with NaN and Infinity, which httpx's encoder refuses."""
    return api.post(url, content=json.dumps(body), headers={"Content-Type": "application/json", **headers})


def assert_recorded(evaluation, case):
    expected_status = {"temporary": "pending", "malformed": "failed"}.get(case.status, case.status)
    actual = [evaluation[name] for name in ("status", "value", "std_error", "constraints")]
    assert actual == [expected_status, case.value, case.std_error, case.constraints], case
    assert bool(evaluation["error"]) == (case.status != "succeeded"), case
    assert (case.field or "") in (evaluation["error"] or ""), case


def assert_response(response, case):
    if case.status == "malformed":
        assert assert_error_response(response)["errors"][0]["field"] == case.field, case
    else:
        assert_recorded(assert_success(response), case)


def wait_for_reply(job):
    return wait_until(
        lambda: next((e for e in job.evaluations() if e["value"] is not None or e["error"]), None)
    )


def test_tell(api):
    for case in OUTCOME_CASES:
        job = Job(api)
        assert_response(post_json(api, f"{job.path}/evaluations/{job.ask_one()['id']}", case.result), case)
        api.delete(job.path)


def test_late_reply(api, endpoint):
    simulation = endpoint(lambda x: Reply(202))
    for case in OUTCOME_CASES:
        job = Job(api, simulation, budget=1)
        call = wait_until(lambda job=job: [c.body for c in simulation.calls if c.body["job_id"] == job.id])[0]
        assert_response(
            post_json(api, call["tell_url"], case.result, Authorization=f"Bearer {call['token']}"), case
        )
        api.delete(job.path)


def test_endpoint_reply_and_check(api, endpoint):
    simulation = endpoint(None)
    for case in OUTCOME_CASES:
        simulation.function = lambda x, case=case: case.result
        job = Job(api, simulation, budget=1)
        assert_recorded(wait_for_reply(job), case)
        api.delete(job.path)
        check = {"objective": {"url": simulation.url}, "parameters": UNIT_INTERVAL}
        diagnosis = assert_success(api.post("/v1/endpoints/check", json=check))
        assert (diagnosis["ok"], diagnosis["value"]) == (case.status == "succeeded", case.value), case
        assert (case.field or "") in diagnosis["explanation"], case


def test_umbridge_reply(api, endpoint):
    simulation = endpoint(None)
    for case in UMBRIDGE_CASES:
        constraints = case.result.get("constraints", [])
        reply = {"inputSizes": [1], "output": [[case.result["value"]], constraints]}
        simulation.function = lambda x, reply=reply: reply
        objective = {"protocol": "umbridge", "model": "m", "constraint_outputs": [1, 2][: len(constraints)]}
        job = Job(api, simulation, objective=objective, budget=1)
        assert_recorded(wait_for_reply(job), case)
        api.delete(job.path)


def test_import(api):
    for case in OUTCOME_CASES:
        result = case.result if isinstance(case.result, dict) else {"value": case.result}
        job = Job(api)
        response = post_json(api, f"{job.path}/evaluations", {"evaluations": [{"x": {"x": 0.5}, **result}]})
        if case.status == "malformed":
            assert assert_error_response(response)["errors"][0]["field"] == f"evaluations[0].{case.field}"
        elif case.status == "temporary":
            assert assert_success(response) == {"imported": 0, "skipped": 1}
        elif result.get("constraints") in ([-1, None], [-1, math.nan]):  # an import's value is still usable
            assert [(e["value"], e["feasible"]) for e in job.evaluations()] == [(0, None)]
        else:
            assert_recorded(job.evaluations()[0], case)
        api.delete(job.path)


@pytest.mark.parametrize("key", ["seconds", "l2_error"])
def test_only_an_endpoint_may_add_its_own_keys(api, endpoint, key):
    result = {"value": 1, key: 0.5}
    assert wait_for_reply(Job(api, endpoint(lambda x: result), budget=1))["value"] == 1
    job = Job(api)
    assert assert_error_response(job.tell(job.ask_one(), **result))["errors"][0]["field"] == key
