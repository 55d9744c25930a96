"""Schemathesis on every route, with valid and invalid requests.

Ids are mostly swapped for those of a live job and model, so that requests get past the 404. Every URL in a
body is swapped for an endpoint of our own, so that nothing else is looked up or called.
"""

import random
from collections import Counter
from typing import Any

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi import checks

from tests.jobs import Job, assert_success
from tests.servers import Endpoint, Server

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
TABLE = {"x": [[i / 20] for i in range(20)], "y": [i % 20 > 9 for i in range(20)]}


def _sanitize_value(value: Any, url: str, name: object = None) -> Any:
    """Replace every URL in `value` with `url`, set waits to 0, and limit budgets and counts to 3."""
    if isinstance(value, dict):
        return {key: _sanitize_value(each, url, key) for key, each in value.items()}
    if name in ("url", "notify_url") and isinstance(value, str):
        return url
    if isinstance(value, str | bytes) and name is None:
        return value if len(value) < 12 else value[:12]  # a raw body, too short now to hold a URL
    if name == "wait":
        return 0
    return min(value, 3) if name in ("budget", "count") and type(value) is int else value


def send_generated_requests(server: Server, examples: int) -> tuple[Counter[int], list[str]]:
    """Send `examples` cases per operation and mode. Return the status counts and the distinct failures."""
    api, rng, endpoint = server.client, random.Random(0), Endpoint(lambda x: 1).start()
    statuses: Counter[int] = Counter()
    faults: dict[str, str] = {}
    resource_ids: dict[str, str] = {}

    def create_resources() -> None:
        if api.get(f"/v1/models/{resource_ids.get('model_id')}").status_code == 404:
            resource_ids["model_id"] = assert_success(api.post("/v1/models", json=TABLE))["id"]
            assert_success(api.get(f"/v1/models/{resource_ids['model_id']}", params={"wait": 120}))
        job = Job(api, budget=3, evaluations=[{"x": {"x": 0.25}, "value": 1}])
        resource_ids.update(job_id=job.id, evaluation_id=job.ask_one()["id"])

    def send_case(case: Any) -> None:
        case.body, case.query = (
            _sanitize_value(case.body, endpoint.url),
            _sanitize_value(case.query, endpoint.url),
        )
        if case.path_parameters and rng.random() < 0.85:
            case.path_parameters = {name: resource_ids.get(name, "0") for name in case.path_parameters}
        response = case.call(base_url=server.url, timeout=120)
        statuses[response.status_code] += 1
        try:
            case.validate_response(response, checks=CHECKS)
        except FailureGroup as group:
            key = f"{case.operation.label} {response.status_code}"
            faults.setdefault(key, f"{key}: {group.exceptions[0]} {case.query} {case.body!r:.500}")

    options = settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    try:
        operations = [
            each.ok()
            for each in schemathesis.openapi.from_dict(
                assert_success(api.get("/openapi.json"))
            ).get_all_operations()
        ]
        for operation in operations:
            create_resources()
            for mode in GenerationMode:
                try:
                    options(given(operation.as_strategy(generation_mode=mode))(send_case))()
                except (
                    Unsatisfiable,
                    schemathesis.core.control.SkipTest,
                ):  # it takes nothing that could be invalid
                    continue
    finally:
        endpoint.stop()
    return statuses, list(faults.values())
