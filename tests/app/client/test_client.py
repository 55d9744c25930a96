import math
import sys

import numpy as np
import pytest

from kernelsos.app.client import Client, KeepsFailing, ServiceError, Unavailable
from tests.jobs import UNIT_INTERVAL
from tests.outcome_cases import parametrize_outcome_cases
from tests.programs import ROOT, run_command
from tests.servers import find_free_port


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


def test_optimize_minimizes_a_local_function(client):
    job = client.optimize(lambda x: np.float32((x["x"] - 0.4) ** 2), {"x": (0, 1)}, budget=15, seed=0)
    assert job["result"]["minimizer"]["x"]["x"] == pytest.approx(0.4, abs=0.01)


def test_optimize_takes_outputs_as_arrays(client):
    times = np.arange(4)
    outputs = [{"name": "y", "measured": 0.4 * times, "std_error": np.float32(0.5)}]
    job = client.optimize(
        lambda x: {"outputs": {"y": x["x"] * times}},
        UNIT_INTERVAL,
        budget=30,
        outputs=outputs,
        target_value=0.1,
    )
    assert job["result"]["stop_reason"] == "target"
    assert client.get_fit(job["id"])["curves"][0]["fitted"] == pytest.approx(0.4 * times, abs=0.13)


def test_results_that_the_service_fails_stop_the_loop(client):
    outputs = [{"name": "drag", "direction": "minimize"}]
    with pytest.raises(KeepsFailing, match="'drag' is missing"):
        client.optimize(lambda x: {"outputs": {"darg": 1}}, UNIT_INTERVAL, budget=1000, outputs=outputs)


def test_exceptions_and_non_finite_values_are_failed_evaluations(client):
    calls = [lambda: 1, lambda: 1 / 0, lambda: math.nan, lambda: None]
    job = client.optimize(lambda x: calls.pop()(), UNIT_INTERVAL, budget=4)
    errors = [e["error"] for e in client.evaluations(job["id"], status="failed")]
    assert len(errors) == 3
    assert all("not a finite number" in error for error in errors[:2]) and "ZeroDivision" in errors[2]


def test_consecutive_failures_stop_the_loop(client):
    with pytest.raises(KeepsFailing, match="KeyError: 'typo'"):
        client.optimize(lambda x: x["typo"], UNIT_INTERVAL, budget=1000)
    assert next(client.jobs())["progress"]["completed"] == 20


def test_result_rejected_by_the_service_is_a_failure_with_its_cause(client):
    results = [{"value": 1, "constraints": [0, 0]}, {"value": 2, "constraints": [0]}]
    job = client.optimize(lambda x: results.pop(), UNIT_INTERVAL, budget=2)
    assert "constraints: " in next(client.evaluations(job["id"], status="failed"))["error"]


def test_iteration_follows_every_page(client):
    evaluations = [{"x": {"x": n / 1500}, "error": "none"} for n in range(1500)]
    job = client.submit({"parameters": UNIT_INTERVAL, "budget": 1, "evaluations": evaluations})
    assert [e["number"] for e in client.evaluations(job["id"])] == list(range(1, 1501))


def test_errors_name_their_cause(client):
    with pytest.raises(ServiceError, match=r"parameters\[0\].low") as raised:
        client.submit({"parameters": [{"name": "a", "low": 2, "high": 1}], "budget": 1})
    assert raised.value.status == 422
    with (
        pytest.raises(Unavailable, match="Cannot reach"),
        Client(f"http://127.0.0.1:{find_free_port()}") as unreachable_client,
    ):
        unreachable_client.job("a")
    with pytest.raises(ServiceError, match="must look like"):
        Client("localhost:8000")


def test_generated_types_are_current():
    """If this fails, run `python openapi/generate_client_types.py`."""
    run_command([sys.executable, ROOT / "openapi/generate_client_types.py", "--check"])


def assert_evaluation_matches(evaluation, case):
    numbers = [evaluation[name] for name in ("value", "std_error", "constraints")]
    assert numbers == [case.value, case.std_error, case.constraints]
    assert evaluation["status"] == {"malformed": "failed", "temporary": "pending"}.get(
        case.status, case.status
    )


@pytest.fixture
def job_id(client):
    job_id = client.submit({"parameters": UNIT_INTERVAL, "budget": 2})["id"]
    yield job_id
    client.delete(job_id)


@parametrize_outcome_cases
def test_outcome_cases_through_tell(client, job_id, case):
    (point,) = client.ask(job_id)["items"]
    if case.status == "malformed":
        with pytest.raises(ServiceError, match=f"^{case.field}:") as raised:
            client.tell(job_id, point["id"], case.result)
        assert raised.value.status == 422 and next(client.evaluations(job_id))["status"] == "pending"
    else:
        assert_evaluation_matches(client.tell(job_id, point["id"], case.result), case)


@parametrize_outcome_cases
def test_outcome_cases_through_work(client, job_id, case):
    snapshots = []

    def evaluate_point(_):
        snapshots.append(next(client.evaluations(job_id)))
        if len(snapshots) == 2:
            raise KeyboardInterrupt
        return case.result

    with pytest.raises(KeyboardInterrupt):
        client.work(job_id, evaluate_point)
    assert_evaluation_matches(snapshots[1], case)
    assert case.field is None or f"{case.field}:" in snapshots[1]["error"]
