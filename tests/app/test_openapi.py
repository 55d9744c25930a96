"""The OpenAPI file matches the service, which conforms to it under generated requests."""

import json

from benchmarks.service.requests import send_generated_requests
from tests.jobs import assert_success
from tests.programs import ROOT

RELEASED_OPERATION_IDS = """
ask cancel_job cancel_model change_job check_endpoint create_job create_model delete_job delete_model
download_model export_table get_model heartbeat import_evaluations import_model import_table
issue_credentials list_evaluations list_jobs list_models liveness pause_job predict read_certificate
read_evaluation read_job read_landscape read_metrics read_progress read_report read_summary readiness
reply_late resume_job retract tell verify_certificate
"""


def test_the_released_operation_ids_are_unchanged(api):
    paths = assert_success(api.get("/openapi.json"))["paths"]
    operation_ids = {operation["operationId"] for path in paths.values() for operation in path.values()}
    assert operation_ids >= set(RELEASED_OPERATION_IDS.split())


def test_the_file_has_not_drifted(api):
    stored = json.loads((ROOT / "openapi/openapi.json").read_text())
    assert assert_success(api.get("/openapi.json")) == stored, (
        "run: python -m kernelsos.app.openapi > openapi/openapi.json"
    )


def test_generated_requests_cause_no_500_and_no_reply_outside_the_schema(start_server):
    statuses, failures = send_generated_requests(start_server(), examples=4)
    assert failures == []
    assert statuses[200] > 10 and statuses[422] > 10
