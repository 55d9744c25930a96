"""Outputs, fidelities, conditions, calibrations and Pareto fronts, on a job's page and in its report."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.app.dashboard.pages import (
    MARKUP,
    PHONE,
    click_button,
    read_named_traces,
    read_rows,
    render_all_plots,
    save_report,
)
from tests.jobs import Job, assert_success


def create_ended_job(api, evaluations, **spec):
    job = Job(api, evaluations=evaluations, **spec)
    assert_success(job.post("cancel"))
    job.wait_for_end("cancelled")
    return job


def read_metrics(page):
    page.locator(".figures dd").first.wait_for()
    labels, values = (page.locator(f".figures {tag}").all_text_contents() for tag in ("dt", "dd"))
    return dict(zip(labels, values, strict=True))


def test_coarse_infeasible_and_unknown_results_are_marked_and_never_the_best(server, open_page):
    parameters = [
        {"name": "gain", "low": 0, "high": 1},
        {"name": "filter", "choices": ["none", "notch"]},
        {"name": "depth", "low": 0.01, "high": 1, "scale": "log", "active_if": {"filter": ["notch"]}},
        {"name": "mesh", "type": "fidelity", "choices": ["coarse", "fine"], "costs": [1, 16]},
    ]
    outputs = [{"name": "power", "direction": "minimize"}, {"name": "margin", "min": 60}]

    def build_result(gain, power, margin, depth=None, mesh="fine"):
        x = {"gain": gain, "mesh": mesh} | (
            {"filter": "notch", "depth": depth} if depth else {"filter": "none"}
        )
        return {"x": x, "outputs": {"power": power, "margin": margin, "area": 40}}

    results = [build_result(n / 10, 5 + n, 70 + n, depth=n / 10 if n % 2 else None) for n in range(1, 9)]
    results += [
        build_result(0.15, 4, 60, depth=0.2),
        build_result(0.05, 3, 50),
        build_result(0.02, 2, None),
        build_result(0.25, 1, 65, mesh="coarse"),
    ]
    job = create_ended_job(server.client, results, parameters=parameters, outputs=outputs)
    page = open_page(f"{server.url}/#/jobs/{job.id}")
    assert read_rows(page, "Best point: outputs") == [
        ["power", "4"],
        ["margin (≥ 60) active", "60"],
        ["area", "40"],
    ]
    assert [row[1:9] for row in read_rows(page, "Evaluations")[:3]] == [
        ["succeeded coarse imported", "1", "0.25", "none", "", "coarse", "65", "40"],
        ["unknown feasibility imported", "2", "0.02", "none", "", "fine", "unknown", "40"],
        ["infeasible imported", "3", "0.05", "none", "", "fine", "50", "40"],
    ]
    choices = {row[1]: row[3] for row in read_rows(page, "Choices") if row[0] == "filter"}
    assert choices == {"none": "7", "notch": "4"}
    assert read_metrics(page).items() >= {"Best value": "4", "Cost, in target runs": "0 / 5"}.items()
    assert ["depth", "float", "0.01 to 1, log scale", "filter = notch"] in read_rows(
        page, "Parameter definitions"
    )

    traces = read_named_traces(page, "The best value and the bound")
    assert [traces[name]["y"] for name in ("Coarse fidelity", "Unknown feasibility", "Infeasible")] == [
        [1],
        [2],
        [3],
    ]
    assert min(traces["Best value"]["y"]) == min(traces["Evaluations"]["y"]) == 4
    traces = read_named_traces(page, "Parallel coordinates")
    assert traces["Best point"]["y"][0] == 0.15 and traces["Coarse fidelity"]["y"][:3] == [0.25, 0, None]
    render_all_plots(page)
    assert page.get_by_label("X axis").locator("option").all_text_contents() == ["gain", "filter", "depth"]

    assert_success(job.change(outputs=[outputs[0], {"name": "margin", "min": 100}]))
    assert read_rows(page, "Violations") == [["margin", "22"]]
    assert read_rows(page, "Nearest infeasible point")[0] == ["gain", "0.8"]
    assert not any(row[1].startswith("succeeded") for row in read_rows(page, "Evaluations"))
    assert read_named_traces(page, "Parallel coordinates")["Best point"]["y"] == []


def test_calibration_report_shows_the_fit_and_the_uncertainty(server, open_page, tmp_path):
    rng, times = np.random.default_rng(0), np.linspace(0, 1, 20)
    measured = 2 * times + 1 + 0.05 * rng.standard_normal(len(times))
    names = ["slope", "offset", "unused"]
    points = np.vstack(
        [[2, 1, 1.5], [2, 1, 1.5] + 0.1 * rng.standard_normal((14, 3)), 3 * rng.random((15, 3))]
    )
    results = [
        {
            "x": dict(zip(names, x, strict=True)),
            "outputs": {"current": (x[0] * times + x[1]).tolist(), "peak": x[0] + x[1]},
        }
        for x in points.tolist()
    ]
    job = create_ended_job(
        server.client,
        results,
        parameters=[{"name": name, "low": 0, "high": 3} for name in names],
        outputs=[
            {"name": "current", "measured": measured.tolist(), "std_error": 0.05},
            {"name": "peak", "measured": 3.01, "std_error": 0.1},
        ],
    )
    result = job.read()["result"]
    fitted = np.array(result["minimizer"]["outputs"]["current"])
    page = open_page(save_report(job, tmp_path), offline=True, **PHONE)
    traces = read_named_traces(page, "Fit of current")
    assert traces["Measured"]["y"] == measured.tolist() and traces["Fitted"]["y"] == fitted.tolist()
    residuals = read_named_traces(page, "Residuals of current")["Residual"]["y"]
    assert residuals == pytest.approx((fitted - measured) / 0.05)
    assert read_named_traces(page, "Fit of Scalar outputs")["Measured"]["y"] == [3.01]
    std_errors = {row[0]: row[2] for row in read_rows(page, "Standard errors")}
    assert std_errors["unused"] == "unidentifiable"
    assert float(std_errors["slope"]) == pytest.approx(result["calibration"]["std_errors"]["slope"], rel=0.01)
    correlation = result["calibration"]["correlations"]["slope"]["offset"]
    assert read_rows(page, "Correlations")[0][:3] == ["slope", "1.00", f"{correlation:.2f}"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_pareto_report_shows_the_front_and_the_selected_point(server, open_page, tmp_path):
    points = np.random.default_rng(0).random((30, 2)).round(3).tolist()
    results = [
        {"x": {"a": a, "b": b}, "outputs": {"mass": a + b, "gain": a**0.5 - b, MARKUP: (a - 0.5) ** 2 + b}}
        for a, b in points
    ]
    directions = {"mass": "minimize", "gain": "maximize", MARKUP: "minimize"}
    job = create_ended_job(
        server.client,
        results,
        parameters=[{"name": name, "low": 0, "high": 1} for name in "ab"],
        outputs=[{"name": name, "direction": direction} for name, direction in directions.items()],
    )
    result = job.read()["result"]
    front = result["pareto_front"]
    page = open_page(save_report(job, tmp_path), offline=True)
    assert float(read_metrics(page)["Hypervolume"]) == pytest.approx(result["hypervolume"]["value"], rel=1e-4)
    traces = read_named_traces(page, "The Pareto front")
    assert traces["Pareto front"]["y"] == [point["outputs"]["gain"] for point in front]
    assert len(traces["Other feasible"]["x"]) == len(results) - len(front)

    plot = page.get_by_role("img", name="The Pareto front")
    box = plot.locator(".scatterlayer .trace").last.locator(".point").last.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(plot.locator(".hovertext")).to_be_visible()
    page.mouse.down()
    page.mouse.up()
    number = next(each["number"] for each in job.evaluations() if each["id"] == front[-1]["id"])
    assert read_rows(page, f"Evaluation {number}") == [[name, str(x)] for name, x in front[-1]["x"].items()]
    assert [row[0] for row in read_rows(page, f"Evaluation {number}: outputs")] == list(directions)
    page.get_by_label("Y objective").select_option(MARKUP)
    expect(plot.locator(".ytitle")).to_contain_text(MARKUP[:30])
    assert read_named_traces(page, "The Pareto front")["Pareto front"]["y"][0] == front[0]["outputs"][MARKUP]
    assert page.locator("main img, main a").count() == 0


def test_page_separates_the_bound_groups_errors_and_prints_every_row(server, open_page):
    results = [{"x": {"x": n / 20}, "value": 1234567 + 0.0004 * abs(n - 7)} for n in range(21)]
    results += [{"x": {"x": n / 101}, "error": f"diverged at step {n}, residual {n}e-3"} for n in range(1, 7)]
    results.insert(0, {"x": {"x": 0.99}, "error": "no license"})
    job = create_ended_job(server.client, results, name="  ", assume={"lipschitz": 0.0777})
    page = open_page(f"{server.url}/#/jobs/{job.id}")
    metrics, bound = read_metrics(page), job.read()["result"]["lower_bound"]["value"]
    assert metrics["Best value"] == "1234567"
    assert 0 <= bound - float(metrics["Lower bound, proven"]) < (1234567 - bound) / 10
    coverage = job.read()["result"]["coverage"]
    assert 0 <= 100 * coverage - float(metrics["Coverage"].removesuffix("%")) < 0.1
    expect(page.locator("h1")).to_have_text(job.id)
    expect(page.locator("pre.bad")).to_have_text([re.compile("diverged at step 6"), "no license"])
    expect(page.get_by_text("6 evaluations, most recently #28")).to_be_visible()
    click_button(page, "Next")
    assert len(read_rows(page, "Evaluations")) == 13
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert len(read_rows(page, "Evaluations")) == 28
