"""Importing and exporting earlier results."""

import csv
import io

import pytest

from tests.jobs import Job, assert_error_response, assert_success, evaluate_quadratic

MIXED = [{"name": "x", "low": 0, "high": 1}, {"name": "mesh", "choices": ["=fine", "coarse", 2]}]


def upload_table(job, text, **fields):
    return job.api.post(f"{job.path}/evaluations.csv", files={"file": text.encode()}, data=fields)


def list_results(job):
    return [(e["x"], e["value"], e["status"], e["constraints"], e["std_error"]) for e in job.evaluations()]


def test_results_from_another_box_guide_but_are_never_the_minimizer(api):
    wide = Job(api, budget=10)
    wide.run_to_completion(evaluate_quadratic)
    narrow = Job(api, parameters=[{"name": "x", "low": 0.6, "high": 1}], from_job=wide.id, budget=3)
    job = narrow.run_to_completion(evaluate_quadratic)
    assert (job["progress"]["imported"], job["progress"]["completed"]) == (10, 3)
    assert job["result"]["minimizer"]["x"]["x"] >= 0.6
    assert assert_success(narrow.post("evaluations", from_job=wide.id)) == {"imported": 0, "skipped": 10}
    assert (
        "'mesh'"
        in assert_error_response(Job(api, parameters=MIXED).post("evaluations", from_job=wide.id))["detail"]
    )


def test_five_thousand_earlier_results_can_be_imported(api):
    job = Job(api, budget=10)
    text = "x,value\n" + "".join(f"{i / 5000},{evaluate_quadratic({'x': i / 5000})}\n" for i in range(5000))
    assert assert_success(upload_table(job, text)) == {"imported": 5000, "skipped": 0}
    assert len(job.ask(count=10)["items"]) == 10
    assert job.read()["result"]["minimizer"]["x"] == {"x": 0.3}
    api.delete(job.path)


def test_an_export_holds_no_formula_and_can_be_imported_again(api):
    parameters = [*MIXED, {"name": "value", "low": -2, "high": 0}, {"name": "@a", "choices": [True, False]}]
    point = {"x": 0.1 + 0.2, "mesh": "=fine", "value": -1.0, "@a": True}
    earlier = [
        {"x": point, "value": -1e-300, "std_error": 0.5, "constraints": [-1, 2]},
        {"x": point | {"mesh": 2}, "error": '=HYPERLINK("x")\nsecond line'},
    ]
    source, copy = (
        Job(api, parameters=parameters, evaluations=evaluations, paused=True) for evaluations in (earlier, [])
    )
    text = api.get(f"{source.path}/evaluations.csv").text
    cells = [cell for row in csv.reader(io.StringIO(text)) for cell in row]
    assert not [cell for cell in cells if cell.startswith(("=", "@"))] and "-1e-300" in cells
    assert_success(upload_table(copy, text))
    assert list_results(copy) == list_results(source)


@pytest.mark.parametrize(
    "text",
    [
        "x,mesh,value\n0.5,coarse,1.25\n0.25,2,3\n",
        "\ufeffMy runs;;\r\n;;\r\n X ;Mesh;Drag\r\n0,5;Coarse;1,25\r\n;;\r\n0,25;2,0;3\r\n",
        "run\tmesh\tx\tVALUE\n1\tcoarse\t0.5\t1.25\n2\t2\t0.25\t3\n3\t2\t0.75\t\n",
    ],
)
def test_a_table_is_read_as_people_save_it(api, text):
    job = Job(api, parameters=MIXED, paused=True)
    assert_success(upload_table(job, text))
    assert [row[:2] for row in list_results(job)] == [
        ({"x": 0.5, "mesh": "coarse"}, 1.25),
        ({"x": 0.25, "mesh": 2}, 3),
    ]


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("x,value\n0.5,1\n", "no column 'mesh'"),
        ("x,mesh,drag,lift\n0.5,2,1,1\n", "value_column"),
        ("x,mesh,value\n0.5,2,1\n0.6,medium,1\n", "'medium' is not one of the choices"),
        ("x,mesh,value\n0.5,2,1\n,2,1\n", "'x' is empty"),
        ("x,mesh,value\n0.5,2,1\nhalf,2,1\n", "'half'"),
    ],
)
def test_a_bad_table_is_refused_whole(api, text, expected_text):
    job = Job(api, parameters=MIXED, paused=True)
    assert expected_text in assert_error_response(upload_table(job, text))["detail"]
    assert job.evaluations() == []


def get_minimizer(job):
    """Cancel the job, and return its minimizer, which must be the same before and after the analysis."""
    before = job.read()["result"]["minimizer"]
    after = assert_success(job.post("cancel"))["result"]["minimizer"]
    assert before == after
    return after


@pytest.mark.parametrize(
    ("column", "success", "other", "expected_statuses"),
    [
        ("status", "succeeded", "failed", ["succeeded", "failed", "succeeded"]),
        ("Status", "OK", "Running", ["succeeded"] * 2),
        ("state", "COMPLETE", "PRUNED", ["succeeded"] * 2),
        ("state", "TrialState.COMPLETE", "TrialState.FAIL", ["succeeded", "failed", "succeeded"]),
        ("error", "", "mesh failed", ["succeeded", "failed", "succeeded"]),
        ("error", "0", "7", ["succeeded", "failed", "succeeded"]),
        ("error", "false", "true", ["succeeded", "failed", "succeeded"]),
    ],
)
def test_an_incomplete_row_is_never_a_success(api, column, success, other, expected_statuses):
    job = Job(api, paused=True)
    assert_success(
        upload_table(job, f"x,value,{column}\n0.1,3.5,{success}\n0.4,0,{other}\n0.7,2.5,{success}\n")
    )
    for importer in (Job(api, paused=True, from_job=job.id), job):
        assert [evaluation["status"] for evaluation in importer.evaluations()] == expected_statuses
        assert importer.read()["result"]["minimizer"]["value"] == 2.5
        api.delete(importer.path)


def test_an_unknown_status_is_refused(api):
    job = Job(api, paused=True)
    assert "'evicted'" in assert_error_response(upload_table(job, "x,value,state\n0.4,0,evicted\n"))["detail"]
    assert_error_response(
        job.post("evaluations", evaluations=[{"x": {"x": 0}, "value": 0, "status": "failed"}])
    )
    assert job.evaluations() == []


@pytest.mark.parametrize(
    "text",
    [
        "run,x,error\n1,0.1,0.5\n2,0.2,0.25\n",
        "x,error\n0.1,0.5\n0.2,0.25\n",
        "x,value,error\n0.1,0.5,0.01\n0.2,0.25,1\n",
        "number,value,params_x,state\n0,0.5,0.1,COMPLETE\n1,0.25,0.2,COMPLETE\n",
    ],
)
def test_the_value_column_is_detected(api, text):
    assert_success(upload_table(job := Job(api, paused=True), text))
    assert [evaluation["value"] for evaluation in job.evaluations()] == [0.5, 0.25]
    api.delete(job.path)


def test_an_ambiguous_error_column_is_offered_as_the_value_column(api):
    job, text = Job(api, paused=True), "x,seconds,error\n0.1,30,0.5\n"
    assert "['seconds', 'error']" in assert_error_response(upload_table(job, text))["detail"]
    assert_success(upload_table(job, text, value_column="error"))
    assert job.evaluations()[0]["value"] == 0.5


@pytest.mark.parametrize("source", ["missing", "null", "from_job", "", "NaN", "#DIV/0!"])
def test_a_result_of_unknown_feasibility_is_never_the_minimizer(api, source):
    earlier = {"x": {"x": 0.1}, "value": -5} | ({"constraints": [None]} if source == "null" else {})
    job = Job(api)
    if source == "from_job":
        assert_success(job.post("evaluations", from_job=Job(api, evaluations=[earlier]).id))
    elif source in ("missing", "null"):
        assert_success(job.post("evaluations", evaluations=[earlier]))
    else:
        assert_success(upload_table(job, f"x,value,constraint_1\n0.1,-5,{source}\n"))
    assert_success(job.tell(job.ask_one(), value=2, constraints=[-1]))
    assert [(e["value"], e["feasible"]) for e in job.evaluations()] == [(-5, None), (2, True)]
    assert get_minimizer(job)["value"] == 2


def test_a_rounding_error_does_not_put_a_point_outside_the_box(api):
    parameters, point = [{"name": "x", "low": 0, "high": 0.3}], {"x": 0.1 + 0.2}
    earlier = [{"x": point, "value": 1}]
    job = Job(api, parameters=parameters, evaluations=earlier)
    assert assert_success(job.post("evaluations", evaluations=earlier))["imported"] == 0
    assert get_minimizer(job)["x"] == {"x": 0.3}
    assert Job(api, parameters=parameters, first_guess=point).ask_one()["x"] == {"x": 0.3}


def test_the_format_of_a_table_can_be_given(api):
    job, content = Job(api, paused=True), "0,5;1,250\n".encode("utf-16")
    fields = {"encoding": "utf-16", "columns": ["x", "value"], "decimal": ","}
    assert_success(api.post(f"{job.path}/evaluations.csv", files={"file": content}, data=fields))
    assert [(e["x"], e["value"]) for e in job.evaluations()] == [({"x": 0.5}, 1.25)]
