"""The form that creates, clones and edits a job."""

import json
import threading
import tomllib

from playwright.sync_api import expect

from tests.app.dashboard.pages import click_and_download, click_button
from tests.jobs import Job, assert_success, evaluate_quadratic
from tests.programs import require_program, run_command
from tests.servers import Reply, wait_until


def fill_fields(group, values):
    """Set the controls of `group` by label, in order."""
    for label, value in values.items():
        control = group.locator(f"label:text-matches('^{label}'):visible > *")
        if control.evaluate("control => control.tagName") == "SELECT":
            control.select_option(value)
        else:
            control.fill(value)


def submit_job_form(page, api, label="Create the job"):
    """Submit the form, and return the job whose page opens."""
    click_button(page, label)
    expect(page.locator("h1 + .status")).to_be_visible()
    return Job.from_id(api, page.url.split("/")[-1])


def test_form_checks_an_endpoint_and_its_curl_command_creates_the_same_job(server, open_page, endpoint):
    require_program("curl")
    page = open_page(f"{server.url}/#/new-job")
    page.get_by_role("button", name="Remove").last.click()
    page.get_by_label("Name", exact=True).fill("x")
    fill_fields(page, {"Job name": "It's $HOME", "Budget": "3", "Timeout": "60"})
    for function, expected_text in [
        (lambda x: Reply(body="<p>hello"), "<p>hello"),
        (evaluate_quadratic, "works"),
    ]:
        page.get_by_label("URL", exact=True).fill(endpoint(function).url)
        expect(page.get_by_role("status", include_hidden=True)).to_be_empty()
        click_button(page, "Check the endpoint")
        expect(page.get_by_role("status")).to_contain_text(expected_text)
    expect(page.get_by_role("status")).to_contain_text('Point sent: {"x":0.5}')
    command = page.get_by_label("curl command").inner_text()
    curl_job = json.loads(run_command(["sh", "-c", command], no_proxy="*").stdout)

    low = page.get_by_label("Low", exact=True)
    low.fill("2")
    click_button(page, "Create the job")
    expect(page.get_by_role("group", name="Parameter")).to_contain_text("Low: low (2) is above high (1)")
    expect(low).to_be_focused()
    expect(low).to_be_in_viewport()
    low.fill("0")
    form_job = submit_job_form(page, server.client).wait_for_end()
    assert form_job["name"] == "It's $HOME" and form_job["objective"]["timeout"] == 60
    assert all(curl_job[name] == form_job[name] for name in ("name", "parameters", "objective", "budget"))


def test_form_defines_edits_and_clones_a_calibration_with_conditions_and_fidelities(server, open_page):
    page = open_page(f"{server.url}/#/new-job")
    parameters, outputs = (page.get_by_role("group", name=name) for name in ("Parameter", "Output"))
    for label in ("Add a parameter", "Add an output", "Add an output"):
        click_button(page, label)
    fill_fields(
        parameters.nth(0), {"Name": "cell count", "Type": "categorical", "Choices": '16, 32, "64", 007, true'}
    )
    fill_fields(parameters.nth(1), {"Active if": "cell count = 16, 33"})
    fill_fields(parameters.nth(2), {"Type": "fidelity", "Choices": "coarse, fine", "Costs": "1, 16"})
    fill_fields(outputs.nth(0), {"Role": "fit", "Measured": "0,1\n0,4", "Standard error": "0.02"})
    assert "decimal marks" in outputs.first.get_by_label("Measured").evaluate(
        "control => control.validationMessage"
    )
    measured = [n / 8 for n in range(300)]  # long enough that the job's document holds a reference
    fill_fields(outputs.nth(0), {"Measured": "\n".join(map(str, measured))})
    fill_fields(outputs.nth(1), {"Role": "constraint", "Min": "1", "Max": "1", "Equality tolerance": "0.1"})
    page.get_by_text("Advanced").click()
    fill_fields(
        page, {"Connection": "Workers, or ask and tell", "Local tolerance": "0.01", "Target value": "-5"}
    )
    fill_fields(
        page, {"Deadline": "2999-01-01T08:00", "Highest possible": "1e9", "Other API": '{"noisy": false}'}
    )
    click_button(page, "Create the job")
    expect(parameters.nth(1)).to_contain_text("Active if: 33 is not one of the choices")
    fill_fields(parameters.nth(1), {"Active if": "cell count = 16, 32"})
    job_file = tomllib.loads(click_and_download(page, "Download").path().read_text())
    assert job_file["parameters"] == [
        {"name": "cell count", "type": "categorical", "choices": [16, 32, "64", "007", True]},
        {"name": "x2", "type": "float", "low": 0, "high": 1, "active_if": {"cell count": [16, 32]}},
        {"name": "x3", "type": "fidelity", "choices": ["coarse", "fine"], "costs": [1, 16]},
    ]
    assert job_file["outputs"] == [
        {"name": "y1", "measured": measured, "std_error": 0.02},
        {"name": "y2", "min": 1, "max": 1, "tolerance": 0.1},
    ]
    job = submit_job_form(page, server.client)
    names = ["parameters", "outputs", "local_tolerance", "target_value", "deadline", "assume", "noisy"]
    document, file_document = job.read(), Job(server.client, **job_file, paused=True).created
    assert all(document[name] == file_document[name] is not None for name in names)

    x = {"cell count": "64", "x3": "fine"}
    assert_success(job.post("evaluations", evaluations=[{"x": x, "outputs": {"y1": measured, "y2": 2}}]))
    click_button(page, "Edit")
    fill_fields(outputs.nth(1), {"Max": "3"})
    fill_fields(page, {"Target value": ""})
    edited = submit_job_form(page, server.client, "Save").read()
    assert edited["target_value"] is None and edited["deadline"] == document["deadline"]
    assert edited["outputs"] == [
        document["outputs"][0],
        document["outputs"][1] | {"max": 3, "tolerance": None},
    ]

    expect(page.get_by_role("table", name="Best point", exact=True)).to_be_visible()
    click_button(page, "Clone")
    fill_fields(parameters.nth(1), {"High": "2"})
    clone = submit_job_form(page, server.client)
    edited["parameters"][1]["high"] = 2
    assert {name: clone.read()[name] for name in names} == {name: edited[name] for name in names}
    assert clone.id != job.id and [evaluation["x"] for evaluation in clone.evaluations()] == [x]


def test_stuck_point_is_resent_and_failed_and_an_edit_keeps_the_secrets(server, open_page, endpoint):
    is_released = threading.Event()

    def defer_then_hang(x):
        return Reply(202) if len(target.calls) == 1 else is_released.wait(120) and evaluate_quadratic(x)

    target = endpoint(defer_then_hang)
    objective = {"url": f"{target.url}?token=secret", "headers": {"X-Key": "secret"}}
    job = Job(server.client, objective=objective, budget=2)
    try:
        page = open_page(f"{server.url}/#/edit-job/{job.id}")
        fill_fields(page, {"Timeout": "600"})
        submit_job_form(page, server.client, "Save")
        wait_until(lambda: len(target.calls) == 1)
        click_button(page, "Resend")
        click_button(page, "Resend the point")
        wait_until(lambda: len(target.calls) == 2)
        click_button(page, "Fail")
        click_button(page, "Fail the evaluation")
        wait_until(lambda: len(target.calls) == 3)
    finally:
        is_released.set()
    shown_objective = job.wait_for_end()["objective"]
    assert shown_objective["timeout"] == 600 and shown_objective["header_names"] == ["X-Key"]
    assert target.calls[-1].path.endswith("?token=secret")
    assert [evaluation["status"] for evaluation in job.evaluations()] == ["failed", "succeeded"]
