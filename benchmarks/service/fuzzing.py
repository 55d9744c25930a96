"""Mutation fuzzing of jobs, certificates, model files and replies. No parser may crash on any."""

import json
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.service.rig import run_service
from kernelsos.app.errors import InvalidRequestError
from kernelsos.app.evaluators.objective import Objective
from kernelsos.app.evaluators.replies import parse_json_reply
from kernelsos.app.evaluators.umbridge import parse_model_output
from kernelsos.app.jobs.runtime.tasks import verify_certificate
from kernelsos.app.models.tasks import predict
from kernelsos.app.tables.limits import Limits
from tests.jobs import Job, assert_success, evaluate_quadratic
from tests.servers import Postgres, Server

EDGE_VALUES: list[Any] = [
    None,
    True,
    0,
    -1,
    2,
    10**9,
    10**400,
    1e308,
    -1e308,
    5e-324,
    float("nan"),
    float("inf"),
]
EDGE_VALUES += ["", "1/0", "\0", "\ud800", [], {}, [[]], [None], [1e308] * 3, {"value": {}}]
REPLIES = [b'{"value": 1.5, "std_error": 0.1, "constraints": [-1, 2]}', b'{"error": "no", "temporary": true}']
JOB = {
    "parameters": [
        {"name": "a", "low": -1.5, "high": 2.5},
        {"name": "b", "low": 0.01, "high": 10, "scale": "log"},
        {"name": "n", "type": "integer", "low": 1, "high": 9, "step": 2},
        {"name": "c", "choices": ["x", 1, True]},
    ],
    "constraints": [{"coefficients": {"a": 1, "n": 1}, "min": -1, "max": 8}],
    "evaluations": [{"x": {"a": 0.5, "b": 1, "n": 3, "c": "x"}, "value": 1.5}],
    "assume": {"lipschitz": 5, "value_error": 1e-9},
    "budget": 4,
    "seed": 1,
}


def _mutate_value(value: Any, rng: random.Random) -> Any:
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return (
            value * rng.choice([-1, 2, 10**6])
            if type(value) in (int, float) and rng.random() < 0.3
            else rng.choice(EDGE_VALUES)
        )
    copy: Any = value.copy()
    key = rng.choice([*value] if isinstance(value, dict) else range(len(value)))
    if (draw := rng.random()) < 0.1:
        del copy[key]
    elif draw < 0.15 and isinstance(copy, list):
        copy.append(copy[key])
    else:
        copy[key] = _mutate_value(value[key], rng)
    return copy


def mutate_document(document: bytes, rng: random.Random) -> bytes:
    """Return `document` with one or two fields mutated or, less often, a few bytes."""
    if rng.random() < 0.2:
        offset = rng.randrange(len(document))
        return (
            document[:offset]
            + rng.randbytes(rng.randrange(3))
            + document[offset + rng.choice([0, 1, 9, 10**9]) :]
        )
    value = json.loads(document)
    for _ in range(rng.choice([1, 1, 2])):
        value = _mutate_value(value, rng)
    return json.dumps(value).encode()


def _fuzz_parser(
    name: str, seeds: list[bytes], is_accepted: Callable[[bytes], bool], count: int
) -> dict[str, Any]:
    rng, accepted, crashes = random.Random(0), 0, set()
    assert is_accepted(seeds[0])
    for _ in range(count):
        document = mutate_document(rng.choice(seeds), rng)
        try:
            accepted += is_accepted(document)
        except InvalidRequestError:
            pass
        except Exception as error:
            crashes.add(repr(error)[:200])
    return {"reader": name, "inputs": count, "accepted": accepted, "crashes": sorted(crashes)}


def _fuzz_jobs(server: Server, count: int) -> dict[str, Any]:
    """Submit mutated jobs, which contain no URL. Each that is accepted must run to completion."""
    api, rng = server.client, random.Random(0)

    def run_job(body: bytes) -> bool:
        log_offset = server.log.stat().st_size
        response = api.post("/v1/jobs", content=body, headers={"Content-Type": "application/json"})
        if response.status_code == 422:
            return False
        job = Job.from_id(api, assert_success(response)["id"])
        assert_success(job.change(budget=4))
        job.run_to_completion(lambda x: rng.choice([rng.random()] * 5 + [0, 1e308, -1e308, 5e-324]))
        assert_success(api.get(f"{job.path}/summary"))
        _, traceback_marker, trace = server.log.read_bytes()[log_offset:].partition(b"Traceback")
        assert not traceback_marker, trace.partition(b'\n"""\n')[0][-160:]
        return True

    seeds = [json.dumps(JOB | more).encode() for more in ({}, {"method": "ksos", "ksos": {"lam": 0.1}})]
    return _fuzz_parser("jobs", seeds, run_job, count)


def fuzz(work_directory: Path, postgres: Postgres | None) -> list[dict[str, Any]]:
    with run_service(work_directory, None) as server:
        api, certificates = server.client, []
        for assume in ({}, {"lipschitz": 2}, {"curvature": 3}, {"polynomial_degree": 2}):
            (job := Job(api, budget=20, assume=assume)).run_to_completion(evaluate_quadratic)
            certificates.append(api.get(f"{job.path}/certificate").content)
        table = {"x": [[i / 40, "ab"[i % 2]] for i in range(40)], "y": [i // 15 for i in range(40)]}
        path = f"/v1/models/{assert_success(api.post('/v1/models', json=table))['id']}"
        assert_success(api.get(path, params={"wait": 120}))
        model, jobs = api.get(f"{path}/file").content, _fuzz_jobs(server, 1500)
    (rows := work_directory / "rows.json").write_text('{"x": [[0.5, "a"], [null, "c"]]}')
    umbridge = Objective(url="http://model.test", protocol="umbridge", model="m", constraint_outputs=[2])

    def run_prediction(document: bytes) -> bool:
        return bool(
            json.dumps(
                json.loads(predict(document, rows, False, False, Limits(10**6, 10**6)).read_bytes()),
                allow_nan=False,
            )
        )

    output = b'{"output": [[1.5], [2, -1]]}'
    return [
        jobs,
        _fuzz_parser("certificates", certificates, lambda document: verify_certificate(document)[0], 5000),
        _fuzz_parser("model files", [model], run_prediction, 5000),
        _fuzz_parser("replies", REPLIES, lambda body: parse_json_reply(body).error is None, 50_000),
        _fuzz_parser(
            "UM-Bridge replies",
            [output],
            lambda body: parse_model_output(body, umbridge).error is None,
            50_000,
        ),
    ]
