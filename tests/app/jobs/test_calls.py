"""Calls to the user's endpoint: retries, failures, late replies, signatures and webhooks."""

import subprocess
import sys
import threading

import httpx
import pytest
from standardwebhooks import Webhook

from tests.jobs import (
    BRANIN_PARAMETERS,
    UNIT_INTERVAL,
    Job,
    assert_error_response,
    assert_success,
    evaluate_quadratic,
)
from tests.servers import Reply, find_free_port, wait_until


def reply_in_sequence(*replies, then=evaluate_quadratic):
    remaining = list(replies)
    return lambda x: remaining.pop(0) if remaining else then(x)


def send_late_reply(call, token=None, **outcome):
    headers = {"Authorization": f"Bearer {token or call.body['token']}"}
    return httpx.post(call.body["tell_url"], json=outcome, headers=headers, trust_env=False, timeout=60)


def test_a_busy_endpoint_is_called_again_under_the_same_id_at_no_cost(api, endpoint):
    busy = Reply(429, headers={"Retry-After": "1"}), Reply(502), Reply(503), Reply(504)
    simulation = endpoint(reply_in_sequence(*busy, {"error": "no licence", "temporary": True}))
    assert Job(api, simulation, budget=2).wait_for_end()["progress"]["succeeded"] == 2
    ids = [call.body["evaluation_id"] for call in simulation.calls]
    assert ids[:6] == [ids[0]] * 6 and len(ids) == 7
    assert simulation.calls[1].time - simulation.calls[0].time >= 1


def test_other_errors_are_failed_evaluations_that_quote_their_cause(api, endpoint):
    redirect_target = endpoint(evaluate_quadratic)
    replies = {
        "mesh failed": {"error": "mesh failed"},
        "500 Internal Server Error: boom": Reply(500, "boom"),
        "Redirects are not followed": Reply(307, headers={"Location": redirect_target.url}),
        'has no "value"': {"result": 1},
        "<html>": Reply(200, "<html>"),
        "value: Expected a number": {"value": "1"},
        "over the limit": Reply(200, " " * 2_000_000 + "1"),
    }
    job = Job(api, endpoint(reply_in_sequence(*replies.values())), budget=len(replies) + 1)
    assert job.wait_for_end()["progress"]["failed"] == len(replies)
    for cause, evaluation in zip(replies, job.evaluations(), strict=False):
        assert cause in evaluation["error"]
    assert not redirect_target.calls


def test_a_job_that_failed_on_a_wrong_url_resumes_with_the_correct_one(api, endpoint):
    wrong = endpoint(lambda x: Reply(404, "no such route"))
    job = Job(api, wrong, budget=23)
    assert "no such route" in job.wait_for_end("failed")["message"] and len(wrong.calls) == 20
    assert_success(job.change(objective={"url": endpoint(evaluate_quadratic).url}))
    assert_success(job.post("resume"))
    assert job.wait_for_end()["progress"]["succeeded"] == 3


def test_an_outage_fails_a_new_job_but_only_pauses_one_that_has_a_value(start_server, endpoint):
    api = start_server(outage_seconds=0.5).client
    (stopped := endpoint(evaluate_quadratic)).stop()
    new = Job(api, stopped)

    def stop_after_one(x):
        if len(simulation.calls) == 1:
            simulation.stop()
        return evaluate_quadratic(x)

    old = Job(api, simulation := endpoint(stop_after_one))
    assert "connection refused" in new.wait_for_end("failed")["message"]
    wait_until(lambda: old.read()["status"] == "paused")
    assert "connection refused" in old.read()["message"]
    simulation.start()
    assert old.wait_for_end()["progress"]["succeeded"] == 5

    # An endpoint that takes one call at a time, and rejects the others, has no outage.
    release, slot = threading.Event(), threading.Lock()

    def evaluate_serially(x):
        return (
            evaluate_quadratic(x)
            if release.is_set() or (slot.acquire(False) and release.wait(60))
            else Reply(503)
        )

    saturated_job = Job(api, single := endpoint(evaluate_serially), concurrency=3, budget=3)
    wait_until(lambda: len(single.calls) > 10)
    assert saturated_job.read()["status"] == "running"
    release.set()
    saturated_job.wait_for_end()


def test_concurrency_is_reached_kept_and_can_be_changed(api, endpoint):
    release = threading.Event()
    simulation = endpoint(lambda x: release.wait(60) and evaluate_quadratic(x))
    job = Job(api, simulation, concurrency=3, budget=9, objective={"headers": {"X-Team": "old"}})
    wait_until(lambda: len(simulation.calls) == 3)
    assert job.read()["progress"]["pending"] == 3
    assert_success(job.change(concurrency=5, objective={"headers": {"X-Team": "new"}}))
    wait_until(lambda: len(simulation.calls) == 5)
    release.set()
    job.wait_for_end()
    assert [call.headers["x-team"] for call in simulation.calls] == ["old"] * 3 + ["new"] * 6


def test_a_late_reply_needs_the_token_of_its_own_evaluation(api, endpoint):
    job = Job(api, simulation := endpoint(lambda x: Reply(202)), budget=2, concurrency=2)
    wait_until(lambda: len(simulation.calls) == 2)
    first, second = simulation.calls
    for token in (second.body["token"], "made-up", first.body["token"] + "0"):
        assert_error_response(send_late_reply(first, token, value=1), 401)
    assert_error_response(api.get(job.path, headers={"Authorization": f"Bearer {first.body['token']}"}), 401)
    assert_success(send_late_reply(first, value=1)), assert_success(send_late_reply(second, value=2))
    assert job.wait_for_end()["result"]["minimizer"]["value"] == 1 and len(simulation.calls) == 2


@pytest.mark.slow
def test_a_deferred_call_is_sent_again_if_a_restart_changes_its_tell_url(start_server, endpoint):
    first, simulation = start_server(workers=1), endpoint(lambda x: Reply(202))
    job = Job(first.client, simulation, budget=1)
    wait_until(lambda: simulation.calls)
    first.stop()
    second = start_server(workers=1, data_dir=first.data_dir)
    wait_until(lambda: len(simulation.calls) == 2)
    old_call, new_call = simulation.calls
    assert old_call.body["evaluation_id"] == new_call.body["evaluation_id"]
    assert_success(send_late_reply(new_call, value=1))
    assert Job.from_id(second.client, job.id).wait_for_end()["progress"]["succeeded"] == 1


def test_a_late_reply_may_precede_its_202(api, endpoint):
    simulation = endpoint(
        lambda x: (
            assert_success(send_late_reply(simulation.calls[-1], value=evaluate_quadratic(x))) and Reply(202)
        )
    )
    assert Job(api, simulation).wait_for_end()["progress"]["succeeded"] == len(simulation.calls) == 5


def test_a_reply_that_comes_after_its_timeout_is_still_kept(api, endpoint):
    job = Job(api, simulation := endpoint(reply_in_sequence(Reply(202))), budget=2, objective={"timeout": 1})
    assert job.wait_for_end()["progress"]["failed"] == 1
    assert_success(send_late_reply(simulation.calls[0], value=-1))
    assert job.wait_for_end()["result"]["minimizer"]["value"] == -1


def test_calls_and_the_end_webhook_are_signed(api, endpoint):
    simulation, listener = (
        endpoint(evaluate_quadratic),
        endpoint(reply_in_sequence(Reply(503), Reply(500), then=lambda _: {})),
    )
    job = Job(api, simulation, budget=2, notify_url=listener.url, paused=True)
    webhook = Webhook(assert_success(job.post("credentials"))["signing_secret"])
    assert_success(job.post("resume"))
    wait_until(lambda: len(listener.calls) == 3)
    assert all(webhook.verify(call.raw, call.headers) for call in simulation.calls + listener.calls)
    assert simulation.calls[0].headers["webhook-id"] == simulation.calls[0].body["evaluation_id"]
    assert len({call.headers["webhook-id"] for call in listener.calls}) == 1
    assert listener.calls[-1].body["data"]["result"] == job.wait_for_end()["result"]


def test_no_secret_is_shown_or_logged_even_if_the_endpoint_echoes_it(server, api, endpoint):
    def echo_request(x):
        call = simulation.calls[-1]
        return Reply(500, f"{call.path} {call.headers} {call.raw}") if len(simulation.calls) > 1 else 1

    simulation, signing = endpoint(echo_request), "whsec_c2lnbmluZy1zZWNyZXQtc2lnbmluZw=="
    url = simulation.url.replace("//", "//me:url-password@") + "?key=query-secret"
    objective = {"url": url, "headers": {"X-Key": "Token header-secret"}}
    job = Job(api, objective=objective, signing_secret=signing, notify_url=f"{endpoint(str).url}/hook-secret")
    job.wait_for_end()
    call = simulation.calls[-1]
    assert Webhook(signing).verify(call.raw, call.headers) and call.path == "/f?key=query-secret"
    assert call.headers["authorization"] == "Basic bWU6dXJsLXBhc3N3b3Jk"
    routes = ("", "/evaluations", "/evaluations.csv", "/certificate")
    responses = [api.get(job.path + route).text for route in routes] + [server.log.read_text()]
    responses += [
        job.post("credentials").text,
        job.change(objective={"headers": {"A": "header-secret\n"}}).text,
    ]
    responses += [
        api.post("/v1/endpoints/check", json={"objective": objective, "parameters": UNIT_INTERVAL}).text
    ]
    hidden = ("url-password", "bWU6dXJs", "query-secret", "header-secret", "hook-secret", signing)
    assert not [secret for secret in (*hidden, call.body["token"]) if secret in " ".join(responses)]


@pytest.mark.parametrize(
    ("reply", "expected_ok", "expected_text"),
    [
        (2.5, True, "2.5"),
        (Reply(202), True, "tell_url"),
        ({"loss": 1}, False, 'no "value"'),
        (Reply(405), False, "405"),
        (Reply(503), False, "503"),
    ],
)
def test_checking_an_endpoint_makes_one_call_and_explains_it(
    api, endpoint, reply, expected_ok, expected_text
):
    simulation = endpoint(lambda x: reply)
    diagnosis = assert_success(
        api.post(
            "/v1/endpoints/check", json={"objective": {"url": simulation.url}, "parameters": UNIT_INTERVAL}
        )
    )
    assert diagnosis["ok"] is expected_ok and expected_text in diagnosis["explanation"]
    assert [call.body["x"] for call in simulation.calls] == [{"x": 0.5}]


UMBRIDGE_MODEL = """
import functools, sys, aiohttp.web, umbridge

class Model(umbridge.Model):
    def get_input_sizes(self, config):
        return [1, 1]
    def get_output_sizes(self, config):
        return [1, 2]
    def supports_evaluate(self):
        return True
    def __call__(self, parameters, config):
        (a,), (b,) = parameters
        if a < -2:
            raise RuntimeError("diverged")
        return [[float("nan")], [a * a + b + config["shift"] if a < 7 else float("inf"), 1 - b]]

aiohttp.web.run_app = functools.partial(aiohttp.web.run_app, host="127.0.0.1")
umbridge.serve_models([Model("forward")], int(sys.argv[1]))
"""


def test_a_real_umbridge_model_works_as_it_is(api):
    port = find_free_port()
    objective = {"url": f"http://127.0.0.1:{port}", "protocol": "umbridge", "model": "forward"}
    objective |= {"config": {"shift": 10}, "output": 1, "constraint_outputs": [2]}
    with subprocess.Popen(
        [sys.executable, "-c", UMBRIDGE_MODEL, str(port)], stderr=subprocess.DEVNULL
    ) as model:
        try:
            job = Job(api, parameters=BRANIN_PARAMETERS, objective=objective, budget=15, concurrency=2)
            best = job.wait_for_end()["result"]["minimizer"]
            assert best["value"] == best["x"]["a"] ** 2 + best["x"]["b"] + 10 and best["x"]["b"] >= 1
            assert all((e["status"] == "succeeded") == (-2 <= e["x"]["a"] < 7) for e in job.evaluations())
            assert "sizes [1, 1]" in Job(api, objective=objective).wait_for_end("failed")["message"]
            assert (
                "not found"
                in Job(api, objective=objective | {"model": "other"}).wait_for_end("failed")["message"]
            )
        finally:
            model.kill()
