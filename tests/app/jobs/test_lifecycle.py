"""Creating, reading, listing, cancelling and deleting jobs."""

import threading

import pytest

from tests.jobs import (
    BRANIN_PARAMETERS,
    UNIT_INTERVAL,
    Job,
    assert_error_response,
    assert_success,
    evaluate_branin,
    evaluate_quadratic,
)
from tests.servers import wait_until


def test_a_job_ends_with_its_minimizer_bound_and_certificate(api, endpoint):
    simulation = endpoint(lambda x: {"value": evaluate_branin(x)})
    response = api.post(
        "/v1/jobs",
        json={"parameters": BRANIN_PARAMETERS, "objective": {"url": simulation.url}, "budget": 60, "seed": 1},
    )
    assert response.status_code == 202
    job = assert_success(api.get(response.headers["location"], params={"wait": 140}))
    result = job["result"]
    assert (job["status"], result["stop_reason"]) == ("succeeded", "budget")
    assert len(simulation.calls) == job["progress"]["completed"] == 60
    assert set(simulation.calls[0].body) == {"job_id", "evaluation_id", "x", "tell_url", "token"}
    best, bound = result["minimizer"], result["lower_bound"]
    assert (
        best["value"]
        == evaluate_branin(best["x"])
        == min(evaluate_branin(call.body["x"]) for call in simulation.calls)
    )
    assert bound["value"] <= result["estimate"] <= best["value"]
    assert result["gap"] == pytest.approx(best["value"] - bound["value"])
    certificate = assert_success(api.get(result["certificate_url"]))
    assert certificate["lower_bound"] == bound
    assert assert_success(api.post("/v1/certificates/verify", json=certificate))["valid"]
    certificate["lower_bound"]["value"] += result["gap"] / 2
    assert not assert_success(api.post("/v1/certificates/verify", json=certificate))["valid"]


def test_the_verify_route_explains_what_is_not_a_certificate(api):
    for content in (b"{", b"[]", b"[" * 5000, b'{"format": 1}'):
        verification = assert_success(api.post("/v1/certificates/verify", content=content))
        assert not verification["valid"] and "not" in " ".join(verification["lines"])


@pytest.mark.parametrize("options", [{}, {"method": "ksos", "ksos": {"restarts": 1}, "backend": "scs"}])
def test_one_seed_gives_the_same_points_by_calls_and_by_asking(api, endpoint, options):
    called, asked = (
        Job(api, endpoint(evaluate_quadratic), budget=10, **options),
        Job(api, budget=10, **options),
    )
    called.wait_for_end(), asked.run_to_completion(evaluate_quadratic)
    assert [e["x"] for e in called.evaluations()] == [e["x"] for e in asked.evaluations()]


def test_a_running_job_has_a_result_from_its_first_value(api):
    job = Job(api, budget=50)
    assert (job.created["status"], job.created["result"]) == ("queued", None)
    assert "No evaluation" in assert_error_response(api.get(f"{job.path}/certificate"), 404)["detail"]
    assert_success(job.tell(point := job.ask_one(), value=2.5))
    running = job.read()
    assert running["status"] == "running"
    assert (running["result"]["minimizer"]["x"], running["result"]["stop_reason"]) == (point["x"], None)
    assert job.certificate()["values"] == [2.5]


def test_a_value_below_the_bound_withdraws_the_bound_at_once(api):
    earlier = [{"x": {"x": i / 10}, "value": i / 10} for i in range(11)]
    job = Job(api, assume={"lipschitz": 1}, evaluations=earlier)
    wait_until(lambda: job.read()["result"]["lower_bound"])
    assert_success(job.tell(job.ask_one(), value=-50))
    result = job.read()["result"]
    assert result["minimizer"]["value"] == -50
    assert result["lower_bound"] is None or result["lower_bound"]["value"] <= -50
    assert wait_until(lambda: job.read()["result"]["contradictions"])


def test_a_job_stops_once_its_gap_is_within_the_tolerance(api, endpoint):
    simulation = endpoint(evaluate_quadratic)
    options = {"budget": 200, "assume": {"curvature": 2.5}, "tolerance": 0.01}
    called, asked = Job(api, simulation, **options), Job(api, **options)
    asked.run_to_completion(evaluate_quadratic)
    result = called.wait_for_end()["result"]
    assert (result["stop_reason"], result["lower_bound"]["kind"]) == ("tolerance", "proven")
    assert result["gap"] <= 0.01 and result["lower_bound"]["value"] <= 0
    assert len(asked.evaluations()) == len(simulation.calls) < 100
    assert asked.ask() == {"items": [], "reason": "tolerance", "done": True}
    called.verify()


def test_maximizing_mirrors_the_result(api):
    job = Job(api, direction="maximize", assume={"lipschitz": 2}, budget=10)
    result = job.run_to_completion(lambda x: 5 - evaluate_quadratic(x))["result"]
    bound, best = result["upper_bound"]["value"], result["maximizer"]["value"]
    assert bound >= result["estimate"] >= best and bound >= 5 >= best
    assert result["gap"] == pytest.approx(bound - best)
    job.verify()


def test_an_idempotency_key_makes_a_retry_return_the_same_job(api):
    def submit_job(budget):
        return api.post(
            "/v1/jobs",
            json={"parameters": UNIT_INTERVAL, "budget": budget},
            headers={"Idempotency-Key": "k1"},
        )

    assert assert_success(submit_job(3))["id"] == assert_success(submit_job(3))["id"]
    assert "Idempotency-Key" in assert_error_response(submit_job(4), 409)["detail"]


def test_jobs_and_evaluations_are_listed_in_pages(api):
    earlier = [{"x": {"x": i / 7}, "error": "none"} for i in range(7)]
    ids = [Job(api, evaluations=earlier, paused=True).id for _ in range(3)]

    def iterate_pages(path, **params):
        while True:
            page = assert_success(api.get(path, params=params))
            yield from page["items"]
            if page["next"] is None:
                return
            params["cursor"] = page["next"]

    assert [
        job["id"] for job in iterate_pages("/v1/jobs", limit=2, status="paused") if job["id"] in ids
    ] == ids[::-1]
    assert [e["number"] for e in iterate_pages(f"/v1/jobs/{ids[0]}/evaluations", limit=3)] == [
        1,
        2,
        3,
        4,
        5,
        6,
        7,
    ]
    assert_error_response(api.get("/v1/jobs", params={"cursor": "nonsense"}))


def test_cancelling_keeps_the_result_and_deleting_removes_it(api, endpoint):
    release = threading.Event()
    simulation = endpoint(
        lambda x: evaluate_quadratic(x) if len(simulation.calls) < 4 else release.wait(60) and 0
    )
    job = Job(api, simulation, budget=50)
    wait_until(lambda: len(simulation.calls) == 4)
    cancelled = assert_success(job.post("cancel"))
    release.set()
    assert (cancelled["status"], cancelled["result"]["stop_reason"]) == ("cancelled", "cancelled")
    assert len(job.certificate()["values"]) == 3
    assert [e["status"] for e in job.evaluations()] == ["succeeded"] * 3 + ["cancelled"]
    assert api.delete(job.path).status_code == 204
    assert_error_response(api.get(job.path), 404)
    assert len(simulation.calls) == 4


def override_parameter(**fields):
    return {"parameters": [{"name": "x", "low": 0, "high": 1} | fields]}


@pytest.mark.parametrize(
    ("change", "field"),
    [
        (override_parameter(low=2), "parameters[0].low"),
        (override_parameter(high=None), "parameters[0].high"),
        (override_parameter(high="1"), "parameters[0].high"),
        (override_parameter(scale="log"), "parameters[0].low"),
        (override_parameter(type="integer", high=1.5), "parameters[0].high"),
        (override_parameter(type="categorical"), "parameters[0].choices"),
        (override_parameter(name="a\0"), "parameters[0].name"),
        ({"parameters": [{"name": "c", "choices": ["a", "a"]}]}, "parameters[0].choices"),
        ({"parameters": UNIT_INTERVAL * 2}, "parameters[1].name"),
        ({"parameters": []}, "parameters"),
        ({"parameters": [{"name": f"x{i}", "value": 1} for i in range(501)]}, "parameters"),
        ({"budget": 0}, "budget"),
        ({"budget": True}, "budget"),
        ({"budget": 10**7}, "budget"),
        ({"bugdet": 5}, "bugdet"),
        ({"assume": {"lipschitz": -1}}, "assume.lipschitz"),
        ({"ksos": {"restarts": 1}}, "ksos"),
        ({"deadline": "2001-01-01T00:00:00Z"}, "deadline"),
        ({"first_guess": {"x": 2}}, "first_guess"),
        ({"constraints": [{"coefficients": {"y": 1}, "max": 1}]}, "constraints[0].coefficients.y"),
        ({"constraints": [{"coefficients": {"x": 1}, "min": 2}]}, "constraints"),
        ({"evaluations": [{"x": {"y": 1}, "value": 1}]}, "evaluations[0].x.x"),
        ({"from_job": "absent"}, "from_job"),
        ({"objective": {"url": "nowhere"}}, "objective.url"),
        ({"objective": {"headers": {"A": "b\nc"}}}, "objective.headers.A"),
        ({"objective": {"protocol": "umbridge"}}, "objective.model"),
    ],
)
def test_a_bad_request_is_refused_by_its_field(api, endpoint, change, field):
    if "objective" in change:
        change = {"objective": {"url": endpoint(evaluate_quadratic).url} | change["objective"]}
    problem = assert_error_response(
        api.post("/v1/jobs", json={"parameters": UNIT_INTERVAL, "budget": 5} | change)
    )
    assert [error["field"] for error in problem["errors"]] == [field]
