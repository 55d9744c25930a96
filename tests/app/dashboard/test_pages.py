"""The dashboard and the report file, in a real Chromium."""

import json
import re
from itertools import product

import pytest
from playwright.sync_api import expect

from kernelsos.solver.verify import verify
from tests.app.dashboard.pages import (
    MARKUP,
    PHONE,
    click_and_download,
    click_button,
    read_rows,
    read_traces,
    render_all_plots,
    save_report,
)
from tests.jobs import BRANIN_PARAMETERS, Job, assert_success, evaluate_branin


@pytest.fixture(scope="module")
def finished_job(server):
    """A job that ends with a proof, and in which b matters less than a, and c not at all."""
    box = [{"name": name, "low": 0, "high": 3, "type": "integer"} for name in "abc"]

    def evaluate_point(x):
        return 10 * (x["a"] - 1) ** 2 + (x["b"] - 2) ** 2 + 1.5

    points = [dict(zip("abc", point, strict=True)) for point in product(range(4), repeat=3)]
    results = [{"x": x, "value": evaluate_point(x)} for x in points[4:]]
    job = Job(server.client, name="Lattice", parameters=box, budget=4, noisy=False, evaluations=results)
    job.run_to_completion(evaluate_point)
    return job


def test_job_page_summarizes_plots_sorts_downloads_and_verifies(server, open_page, finished_job):
    page = open_page(server.url + "/")
    page.get_by_label("Search jobs").fill("lattice")
    page.get_by_role("link", name="Lattice").click()
    expect(page.locator(".answer")).to_contain_text("The lowest value found is 1.5")
    expect(page.locator(".advice")).to_contain_text("More evaluations")

    lines = {trace["name"]: trace["y"] for trace in read_traces(page, "The best value and the bound")}
    assert lines["Best value"][-1] == 1.5 and lines["Lower bound"][-1] == pytest.approx(1.5)
    importances = read_traces(page, "Parameter importance")[0]["x"]
    assert importances[0] > 0.9 > 0.1 > importances[1] > importances[2]
    expect(page.get_by_text("do not determine the importances")).to_have_count(0)
    page.get_by_role("combobox", name="Y axis", exact=True).select_option("c")
    expect(page.get_by_role("img", name="over two parameters").locator(".ytitle")).to_have_text("c")
    render_all_plots(page)

    page.get_by_role("table", name="Evaluations").get_by_role("button", name="Value").click()
    values = page.get_by_role("table", name="Evaluations").locator("td:nth-child(3)")
    assert values.all_inner_texts()[:5] == ["1.5"] * 4 + ["2.5"]
    click_button(page, "Verify")
    expect(page.get_by_role("dialog")).to_contain_text("The certificate is valid")
    click_button(page, "Close")
    click_button(page, "Download")
    assert verify(json.loads(click_and_download(page, "Certificate (JSON)").path().read_text())).valid
    assert len(click_and_download(page, "Evaluations (CSV)").path().read_text().splitlines()) == 65

    other = Job(server.client, name="Lattice 2", evaluations=[{"x": {"x": 0}, "value": 7}], paused=True)
    page.go_back()
    expect(page.get_by_label("Search jobs")).to_have_value("lattice")
    expect(page.get_by_role("table", name="Jobs").get_by_role("link")).to_have_text(["Lattice 2", "Lattice"])
    for checkbox in page.get_by_role("checkbox").all():
        checkbox.check()
    click_button(page, "Compare selected")
    traces = read_traces(page, "The best value of each job")
    assert {trace["name"]: trace["y"][-1] for trace in traces} == {other.created["name"]: 7, "Lattice": 1.5}


def test_job_page_updates_live_and_controls_the_job(server, open_page):
    job = Job(server.client, parameters=BRANIN_PARAMETERS, budget=4)
    page = open_page(f"{server.url}/#/jobs/{job.id}")
    expect(page.locator(".advice")).to_contain_text("waiting for a worker")
    first, second = job.ask_one(), job.ask_one()
    rows = page.get_by_role("table", name="Evaluations").locator("tbody tr")
    expect(rows).to_have_text([re.compile("pending")] * 2)
    rows.first.get_by_role("button", name="Resend").click()
    expect(page.locator("#notification")).to_have_text("Evaluation 2 is queued again.")
    assert job.ask_one() == second
    rows.first.get_by_role("button", name="Fail").click()
    click_button(page, "Fail the evaluation")
    assert_success(job.tell(first, value=-999))
    expect(page.locator(".answer")).to_contain_text("-999")
    expect(page.locator("pre.bad")).to_contain_text("Marked as failed")
    rows.last.get_by_role("button", name="Retract").click()
    page.get_by_label("Reason").fill("wrong units")
    click_button(page, "Retract the result")
    expect(rows).to_have_text([re.compile("failed"), re.compile("retracted.*wrong units")])

    status = page.locator("h1 + .status")
    click_button(page, "Pause")
    expect(status).to_have_text("paused")
    click_button(page, "Resume")
    click_button(page, "Extend")
    page.get_by_label("Additional budget").fill("7")
    click_button(page, "Extend the budget")
    expect(page.locator(".figures")).to_contain_text("/ 11")
    click_button(page, "Cancel")
    click_button(page, "Cancel the job")
    expect(status).to_have_text("cancelled")
    click_button(page, "Delete")
    click_button(page, "Delete the job")
    expect(page.locator("h1")).to_have_text("Jobs and models")
    assert server.client.get(job.path).status_code == 404


def test_user_text_is_escaped_in_the_mobile_dark_theme_and_the_offline_report(server, open_page, tmp_path):
    parameters = [{"name": MARKUP, "low": 0, "high": 1}, {"name": "kind", "choices": [MARKUP, 2]}]
    imported_results = [{"x": {MARKUP: n / 9, "kind": [MARKUP, 2][n % 2]}, "value": n % 5} for n in range(9)]
    imported_results.append({"x": {MARKUP: 1, "kind": 2}, "error": MARKUP})
    job = Job(
        server.client, name=MARKUP, parameters=parameters, evaluations=imported_results, direction="maximize"
    )
    for page in (
        open_page(f"{server.url}/#/jobs/{job.id}", **PHONE),
        open_page(save_report(job, tmp_path), offline=True, **PHONE),
    ):
        render_all_plots(page)
        expect(page.locator("h1")).to_have_text(MARKUP)
        expect(page.locator("pre.bad")).to_have_text(MARKUP)
        expect(page.get_by_text("do not determine the importances")).to_be_visible()
        assert any(MARKUP[:30] in title for title in page.locator(".xtitle").all_text_contents())
        assert page.locator("main img, main a").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        background = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert max(map(int, re.findall(r"\d+", background))) < 50


@pytest.mark.slow
def test_five_thousand_evaluations_make_a_small_page(server, open_page):
    points = [{"a": -5 + 15 * (n * 0.7548777 % 1), "b": 15 * (n * 0.5698403 % 1)} for n in range(5000)]
    imported_results = [{"x": x, "value": evaluate_branin(x)} for x in points]
    job = Job(server.client, parameters=BRANIN_PARAMETERS, evaluations=imported_results, paused=True)
    page = open_page(f"{server.url}/#/jobs/{job.id}")
    expect(page.get_by_text("1 to 15 of 5000")).to_be_attached()
    render_all_plots(page)
    assert page.locator("*").count() < 4000


@pytest.mark.slow
def test_a_service_with_a_key_by_keyboard_alone(start_server, open_page):
    server = start_server(api_key="open-sesame-0123456789")
    job = Job(server.client, name="Private")
    page = open_page(server.url + "/")
    for key in ("wrong", "open-sesame-0123456789"):
        expect(page.get_by_label("API key", exact=True)).to_be_focused()
        page.keyboard.type(key)
        page.keyboard.press("Enter")
        expect(page.get_by_text("did not accept" if key == "wrong" else "Private")).to_be_visible()
    for name in ("Private", "Pause"):
        expect(page.get_by_text(name, exact=True)).to_be_visible()
        for _ in range(20):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == name:
                break
        page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    assert job.read()["status"] == "paused"

    page = open_page(f"{server.url}/#/jobs/{job.id}?key=open-sesame-0123456789")
    expect(page.locator("h1")).to_have_text("Private")
    assert "sesame" not in page.url

    page.get_by_role("link", name="New job").click()
    page.get_by_label("Connection").select_option("Workers, or ask and tell")
    page.get_by_label("Job name").fill("Typed before the prompt")
    page.evaluate("sessionStorage.clear()")
    click_button(page, "Create the job")
    page.get_by_label("API key", exact=True).fill("open-sesame-0123456789")
    click_button(page, "Sign in")
    expect(page.locator("h1")).to_have_text("Typed before the prompt")
    click_button(page, "Sign out (key …6789)")
    expect(page.get_by_label("API key", exact=True)).to_be_focused()
    assert page.evaluate("sessionStorage.length") == 0


@pytest.mark.slow
def test_a_model_is_trained_shown_and_used(server, open_page, tmp_path):
    rows = (
        f"{n},{'ab'[n % 2]},{n % 7},{'<b>diverged</b>' if n > 100 else 'converged'}\n" for n in range(200)
    )
    table = "Solver runs\nstep,solver,node,outcome\n" + "".join(rows)
    (training_path := tmp_path / "runs.csv").write_text(table.replace("outcome", "misspelled"))
    (tmp_path / "new.csv").write_text("step,solver\n5,a\n,\n190,unseen\n")
    page = open_page(f"{server.url}/#/new-model")
    file_input = page.get_by_label("Table", exact=True)
    file_input.set_input_files(training_path)
    expect(page.locator("datalist option")).to_have_text(["step", "solver", "node", "misspelled"])
    page.get_by_label("Column to predict").fill("outcome")
    page.get_by_label("Columns to ignore").fill("node")
    click_button(page, "Train")
    expect(page.locator(".field-error")).to_contain_text("Column to predict: ")
    training_path.write_text(table)
    click_button(page, "Train")
    expect(page.locator("form .bad")).to_contain_text("runs.csv has changed since it was selected")
    file_input.set_input_files(training_path)
    click_button(page, "Train")
    expect(page.locator(".answer")).to_contain_text("Trained on 200 rows")
    report = assert_success(server.client.get(f"/v1/models/{page.url.split('/')[-1]}"))["report"]
    assert read_traces(page, "Observed frequency")[1]["y"] == [
        each["observed"] for each in report["calibration"]
    ]
    matrix = page.get_by_role("table", name="Confusion matrix")
    expect(matrix.locator("tbody td")).to_have_text([str(n) for row in report["confusion"] for n in row])
    expect(matrix).to_contain_text("<b>diverged</b>")
    page.get_by_label("Rows to predict").set_input_files(tmp_path / "new.csv")
    assert click_and_download(page, "Predict").path().read_text().splitlines()[1].startswith("converged,")
    expect(page.get_by_role("status")).to_contain_text("unseen in training")
    predictions = [row[1] for row in read_rows(page, "Predictions")]
    assert predictions == ["converged", "none: the row has no data", "<b>diverged</b>"]
    assert ["step", "number"] in read_rows(page, "Columns") and ["node", "number"] not in read_rows(
        page, "Columns"
    )
    expect(page.locator("h1")).to_have_text("runs")
