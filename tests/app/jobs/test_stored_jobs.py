"""Jobs and idempotency keys that version 0.1.0 stored."""

import pytest
from sqlalchemy import update

from kernelsos.app.jobs.domain.creation import compute_request_digest
from kernelsos.app.jobs.domain.job import EvaluationRecord
from kernelsos.app.jobs.domain.spec import NewJob, Spec
from kernelsos.app.jobs.persistence import repository, tables
from kernelsos.app.jobs.persistence.audit import audit_stored_jobs
from kernelsos.app.jobs.persistence.transaction import SqlJobStore
from kernelsos.app.settings import Settings
from kernelsos.app.storage.database import open_database

REQUEST = {
    "parameters": [
        {"name": "a", "low": 0, "high": 1},
        {"name": "c", "choices": ["u", 2]},
        {"name": "g", "value": 3},
    ],
    "budget": 5,
    "method": "ksos",
    "ksos": {"restarts": 1},
    "assume": {"lipschitz": 2},
    "constraints": [{"coefficients": {"a": 1}, "max": 1}],
    "objective": {"url": "http://model.test/f", "headers": {"X-Key": "k"}},
    "evaluations": [
        {"x": {"a": 0, "c": "u"}, "value": 1, "constraints": [-1]},
        {"x": {"a": 1, "c": 2}, "error": ""},
        {"x": {"a": 1, "c": "u"}, "value": float("nan"), "std_error": 1},
    ],
}
RELEASED_DIGEST = "12df84292d17f48b43651c30688c71ff8ecc021f69d7614d70d76b1f7773bc1c"


def test_the_request_digest_is_the_released_one_even_with_an_added_field():
    extended_schema = type("NewJob", (NewJob,), {"__annotations__": {"added": int}, "added": 0})
    assert compute_request_digest(NewJob(**REQUEST)) == RELEASED_DIGEST
    assert compute_request_digest(extended_schema(**REQUEST)) == RELEASED_DIGEST
    assert compute_request_digest(extended_schema(**REQUEST, added=1)) != RELEASED_DIGEST


@pytest.mark.parametrize(
    ("first_x", "first_constraints", "stored_best", "expected_best"),
    [(0.1, None, "first", "second"), (0.1 + 0.2, [-1], "second", "first"), (0.1, [-1], "first", "first")],
    ids=["unknown feasibility", "rounding", "correct"],
)
def test_only_a_wrong_stored_result_is_recomputed(
    tmp_path, first_x, first_constraints, stored_best, expected_best
):
    records = {
        "first": EvaluationRecord(
            "first", 1, {"x": first_x}, 0, "succeeded", True, 1, None, first_constraints
        ),
        "second": EvaluationRecord("second", 2, {"x": 0.2}, 0, "succeeded", False, 2, None, [-1]),
    }
    best = {name: getattr(records[stored_best], name) for name in ("id", "x", "value")}
    columns = {"status": "succeeded", "active": False, "size": 2, "imported": 1, "succeeded": 2}
    columns |= {"constraint_count": 1, "best": best, "conclusion": {"best": best}, "concluded_at": 2}
    with open_database(Settings(data_dir=tmp_path), exclusive=True) as database:
        database.migrate()
        with database.transaction(write=True) as connection:
            spec = Spec(parameters=[{"name": "x", "low": 0, "high": 0.3}], budget=1)
            job = repository.load_job(connection, repository.insert_job(connection, spec, "ada", ""))
            SqlJobStore(connection, job).add_evaluations(list(records.values()))
            connection.execute(update(tables.jobs).values(columns))
        audit_stored_jobs(database)
        with database.transaction(write=False) as connection:
            job = repository.load_job(connection, job.id)
            assert repository.list_unaudited_job_ids(connection) == []
    assert job.best["id"] == expected_best and job.best["x"]["x"] <= 0.3
    assert job.active == job.is_analysis_due == (job.version > 0) == (stored_best != expected_best)
