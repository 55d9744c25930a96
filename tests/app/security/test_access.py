"""Keys, tokens and cross-origin requests, on a multi-user service."""

import json

import pytest

from tests.jobs import UNIT_INTERVAL, Job, assert_error_response, assert_success, evaluate_quadratic
from tests.servers import Server, wait_until

PUBLIC_URL = "https://tools.example/kernelsos"


@pytest.fixture(scope="module")
def team_server(tmp_path_factory):
    settings = {"api_key": "operator-key", "public_url": PUBLIC_URL, "allowed_hosts": "alias.example"}
    server = Server(tmp_path_factory.mktemp("team"), **settings, log_format="json").start()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def user_client(team_server):
    client = team_server.create_client(team_server.run_command("keys", "create", "ada").stdout.strip())
    wait_until(lambda: client.get("/v1/jobs").is_success)
    return client


def test_every_route_of_the_api_needs_a_key(team_server):
    anonymous_client, invalid_key_client = team_server.create_client(None), team_server.create_client("guess")
    paths = assert_success(anonymous_client.get("/openapi.json"))["paths"]
    for path, methods in paths.items():
        for method in methods:
            for client in (anonymous_client, invalid_key_client):
                status = client.request(method, path.replace("{", "").replace("}", "")).status_code
                assert status == (200 if path in ("/healthz", "/readyz") else 401), (method, path)


def test_a_user_sees_only_their_own_jobs(team_server, user_client):
    job = Job(user_client)
    point, other = job.ask_one(), team_server.client
    assert job.id not in other.get("/v1/jobs").text
    for path, methods in assert_success(other.get("/openapi.json"))["paths"].items():
        for method in methods if "{job_id}" in path else ():
            body = {"value": 1} if path.endswith("{evaluation_id}") else {}
            url = path.format(job_id=job.id, evaluation_id=point["id"])
            assert other.request(method, url, json=body).status_code in (401, 404), (method, path)
    assert_error_response(
        other.post("/v1/jobs", json={"parameters": UNIT_INTERVAL, "budget": 1, "from_job": job.id})
    )
    assert_success(job.post("cancel"))


def test_a_worker_token_is_scoped_to_evaluating_one_job(team_server, user_client):
    job, other = Job(user_client, budget=2), Job(user_client)
    job.api = other.api = team_server.create_client(assert_success(job.post("credentials"))["worker_token"])
    for response in (other.post("ask"), job.post("cancel"), job.post("credentials"), job.api.get("/v1/jobs")):
        assert_error_response(response, 401)
    assert (
        job.run_to_completion(evaluate_quadratic)["result"]["certificate_url"]
        == f"{PUBLIC_URL}{job.path}/certificate"
    )
    user_client.delete(other.path)


def test_a_key_is_stored_hashed_and_can_be_revoked(team_server):
    created = team_server.run_command("keys", "create", "grace")
    key, key_id = created.stdout.strip(), created.stderr.split()[-1]
    client = team_server.create_client(key)
    wait_until(lambda: client.get("/v1/jobs").is_success)
    assert not any(key.encode() in file.read_bytes() for file in team_server.data_dir.glob("kernelsos.db*"))
    assert team_server.run_command("keys", "revoke", key_id).returncode == 0
    wait_until(lambda: client.get("/v1/jobs").status_code == 401)
    assert "revoked  grace" in team_server.run_command("keys", "list").stdout


def test_unknown_hosts_and_cross_origin_requests_are_rejected(api, team_server):
    assert (
        "ALLOWED_HOSTS"
        in assert_error_response(api.get("/v1/jobs", headers={"Host": "other.example"}), 403)["detail"]
    )
    for origin in ("https://other.example", "null", "http://127.0.0.1:1"):
        assert_error_response(
            api.post("/v1/jobs", json={"parameters": UNIT_INTERVAL, "budget": 1}, headers={"Origin": origin}),
            403,
        )
    assert_error_response(
        api.post("/v1/jobs", content=json.dumps({"parameters": UNIT_INTERVAL, "budget": 1})), 415
    )
    for host in ("tools.example", "alias.example:8000"):
        assert_success(
            team_server.client.get(
                "/kernelsos/v1/jobs", headers={"Host": host, "Origin": "https://tools.example"}
            )
        )


def test_an_exposed_service_does_not_call_loopback(team_server, endpoint):
    simulation = endpoint(evaluate_quadratic)
    objective = {"objective": {"url": simulation.url}, "parameters": UNIT_INTERVAL}
    for path, body in (
        ("/v1/jobs", objective | {"budget": 1}),
        ("/v1/jobs", {"parameters": UNIT_INTERVAL, "budget": 1, "notify_url": simulation.url}),
        ("/v1/endpoints/check", objective),
    ):
        assert (
            "KERNELSOS_ALLOWED_TARGETS=127.0.0.1"
            in assert_error_response(team_server.client.post(path, json=body))["detail"]
        )
    assert not simulation.calls


def test_an_exposed_service_does_not_start_without_a_key(tmp_path):
    process = Server(tmp_path, public_url=PUBLIC_URL).run_command("serve")
    assert process.returncode == 1 and "KERNELSOS_API_KEY" in process.stderr


def test_logs_and_metrics_record_a_job_without_secrets(team_server, user_client):
    job = Job(user_client, budget=2)
    job.run_to_completion(evaluate_quadratic)
    events = [json.loads(line) for line in team_server.log.read_text().splitlines()]
    messages = " ".join(event["message"] for event in events if event.get("job_id") == job.id)
    assert "submitted by ada" in messages and "succeeded" in messages
    metrics = team_server.client.get("/metrics").text
    assert 'kernelsos_evaluations_total{status="succeeded"}' in metrics and 'route="tell"' in metrics
    assert job.id not in metrics and "operator-key" not in team_server.log.read_text()
