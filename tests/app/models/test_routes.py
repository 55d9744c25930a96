import csv
import gzip
import io
import json

import numpy as np
import polars as pl
import pytest

CENTER_ROW = {"step": 0.1, "load": 0, "solver": "cg", "version": 7}
FIXED_SETTINGS = {"sigma": 1.0, "lam": 1e-4}
LINE = [[value] for value in (0, 1, 2, 3, 10, 11, 12, 13)]


def request_prediction(api, model, x):
    response = api.post(f"/v1/models/{model['id']}/predict", json={"x": x})
    assert response.status_code == 200, response.text
    return response.json()


def test_trained_model_has_summary_and_report(model):
    assert (model["task"], model["rows"], model["classes"]) == (
        "classification",
        240,
        ["converged", "diverged"],
    )
    assert [column["kind"] for column in model["columns"]] == ["number", "number", "text", "number"]
    report = model["report"]
    assert report["converged"]
    assert report["newton_decrement"] < 0.01
    assert 2 < report["effective_dimension"] < 240
    assert report["held_out_error"] < 0.12
    assert np.sum(report["confusion"]) == sum(bin["rows"] for bin in report["calibration"]) == 240
    assert np.trace(report["confusion"]) == round(240 * (1 - report["held_out_error"]))


def test_rows_may_be_lists_or_objects_in_any_order_and_case(api, model):
    response = request_prediction(api, model, [CENTER_ROW, CENTER_ROW | {"step": 1.9, "load": -1.9}])
    assert response["labels"] == ["converged", "diverged"]
    assert np.sum(response["probabilities"], axis=1) == pytest.approx(1)
    inexact_row = {"note": "x", "Version": 7, "SOLVER": " CG", "load": "0", "step": "0.1"}
    for same in ([[0.1, 0, "cg", 7]], [0.1, 0, "cg", 7], CENTER_ROW, [inexact_row]):
        assert request_prediction(api, model, same)["probabilities"] == [
            pytest.approx(response["probabilities"][0])
        ]


def test_an_unseen_category_and_an_empty_cell_get_a_prediction(api, model):
    response = request_prediction(
        api, model, [CENTER_ROW | {"solver": "multigrid"}, CENTER_ROW | {"load": None, "solver": None}]
    )
    assert response["labels"] == ["converged", "converged"]
    assert "'multigrid'" in response["notes"][0]


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        ([{"step": 1, "solver": "cg", "version": 7}], "lacks the column 'load'"),
        ([CENTER_ROW, [1, 2]], "x[1]: The row has 2 cells"),
        ([CENTER_ROW | {"load": "heavy"}], "'heavy' in column 'load'"),
        ([CENTER_ROW | {"load": [1]}], "'load' has a list"),
        ([CENTER_ROW | {"load": 10**400}], "x[0].load: Give a finite number"),
        ([], "at least one row"),
    ],
)
def test_invalid_row_error_names_the_cell(api, model, x, cause):
    response = api.post(f"/v1/models/{model['id']}/predict", json={"x": x})
    assert response.status_code == 422
    assert cause in response.json()["detail"]


def test_a_file_a_long_body_and_a_few_rows_get_the_same_predictions(api, model, runs):
    url, shuffled = (
        f"/v1/models/{model['id']}/predict",
        runs.select(reversed(runs.columns)).write_csv().encode(),
    )
    expected = request_prediction(api, model, runs.to_dicts())
    from_file = api.post(url, files={"file": shuffled}).json()
    assert from_file["labels"] == expected["labels"]
    np.testing.assert_allclose(from_file["probabilities"], expected["probabilities"], atol=1e-9)
    assert request_prediction(api, model, runs.to_dicts() * 30)["labels"] == expected["labels"] * 30
    table = pl.read_csv(api.post(url, files={"file": shuffled}, headers={"Accept": "text/csv"}).content)
    assert table.columns == ["prediction", "p(converged)", "p(diverged)"]
    assert table["prediction"].to_list() == expected["labels"]
    incomplete = api.post(url, files={"file": runs.drop("load").write_csv().encode()})
    assert incomplete.status_code == 422
    assert "lacks 'load'" in incomplete.json()["detail"]


def test_every_form_of_a_table_gives_the_same_model(api, train, runs):
    parquet = io.BytesIO()
    runs.write_parquet(parquet)
    european = "\ufeffRuns of March\n\n" + runs.write_csv(separator=";", decimal_comma=True)
    files = [gzip.compress(runs.write_csv().encode()), european.encode(), parquet.getvalue()]
    models = [train(file, target="Outcome", **FIXED_SETTINGS) for file in files]
    x, y = runs.drop("outcome"), runs["outcome"].to_list()
    models += [
        train(x=x.to_dicts(), y=y, **FIXED_SETTINGS),
        train(x=x.rows(), columns=x.columns, y=y, **FIXED_SETTINGS),
    ]
    first, *others = (request_prediction(api, model, x.head(5).to_dicts()) for model in models)
    assert others == [first] * 4


@pytest.mark.parametrize("labels", [(2, 10), (False, True), ("0", "1"), (0.5, 1.0), (2**60, 2**60 + 1)])
def test_labels_keep_their_type(api, train, labels):
    response = request_prediction(
        api, train(x=LINE, y=[labels[1]] * 4 + [labels[0]] * 4, **FIXED_SETTINGS), [[12], [1]]
    )
    assert json.dumps(response["classes"]) == json.dumps(response["labels"]) == json.dumps(labels)


@pytest.mark.parametrize(("cells", "classes"), [(("10", "2.0"), [2, 10]), (("01", "1"), ["01", "1"])])
def test_labels_of_a_file_are_numbers_if_that_loses_nothing(train, cells, classes):
    table = "a,y\n" + "".join(f"{a},{cells[a > 5]}\n" for (a,) in LINE) + "4,\n"
    model = train(table.encode(), target="y", **FIXED_SETTINGS)
    assert json.dumps(model["classes"]) == json.dumps(classes)
    assert model["notes"] == ["Rows left out because 'y' is empty: 1."]


def test_spellings_of_one_word_are_one_label_but_short_codes_keep_their_case(train):
    labels = ["passed", "passed", "Passed.", "PASSED", "aa", "aa", "Aa", "Aa"]
    model = train(
        "\n".join(["a,y", *(f"{a},{y}" for a, y in enumerate(labels))]).encode(), target="y", **FIXED_SETTINGS
    )
    assert model["classes"] == ["Aa", "aa", "passed"]
    assert "'Passed.', 'PASSED'" in model["notes"][0]


def test_a_label_stays_text_in_a_spreadsheet(api, train):
    model = train(x=LINE, y=["=1+1"] * 4 + ['a,"b"'] * 4, **FIXED_SETTINGS)
    response = api.post(
        f"/v1/models/{model['id']}/predict", json={"x": [0, 13]}, headers={"Accept": "text/csv"}
    )
    assert [row[0] for row in csv.reader(io.StringIO(response.text))] == ["prediction", "'=1+1", 'a,"b"']


def test_identifiers_and_ignored_columns_are_left_out_and_dates_are_read(api, train):
    rows = [f"{i},case-{i},2024-{1 + i // 6:02}-{15 + i % 6},{i % 2},{i % 3},{i >= 30}" for i in range(60)]
    table = "\n".join(["run_id,case,day,^spare.*$,*,late", *rows]).encode()
    model = train(table, target="late", ignore="^spare.*$", categorical="*", **FIXED_SETTINGS)
    assert [column["kind"] for column in model["columns"]] == ["unused", "unused", "date", "unused", "text"]
    response = request_prediction(
        api, model, [{"day": "2024-02-01", "*": 1.0}, {"day": "2024-09-30", "*": 2}]
    )
    assert (response["labels"], response["notes"]) == (["False", "True"], [])


def test_continuous_target_selects_regression(api, train):
    x = np.linspace(-2, 2, 60)
    wave = train(x=x.tolist(), y=(100 + np.sin(2 * x)).tolist())
    assert wave["task"] == "regression"
    assert request_prediction(api, wave, [0.5])["values"] == [pytest.approx(100 + np.sin(1), abs=0.01)]
    hinge = train(x=x.tolist(), y=np.maximum(x, 0).tolist(), task="nonnegative", **FIXED_SETTINGS)
    values = request_prediction(api, hinge, np.linspace(-9, 9, 181).tolist())["values"]
    assert min(values) >= 0
    assert values[100] == pytest.approx(1, abs=0.1)


def test_weights_determine_probabilities(api, train):
    model = train(x=[[0], [0], [1], [1], [1]], y=[0, 1, 0, 1, 2], weights=[9, 1, 1, 9, 0], **FIXED_SETTINGS)
    assert request_prediction(api, model, [0, 1])["probabilities"] == [
        pytest.approx(p, abs=0.01) for p in ([0.9, 0.1], [0.1, 0.9])
    ]


@pytest.mark.parametrize(
    ("table", "fields", "cause"),
    [
        (b"a,y\n1,no\n2,no\n", {"target": "y"}, "'y' has one class only, 'no'"),
        (b"a,y\n1,no\n2,yes\n", {"target": "label"}, "no column 'label'. It has 'a', 'y'"),
        (b"a,y\n1,no\n2,yes\n", {}, "target: Field required"),
        (b"a,y\n1,no\n2,yes\n", {"target": "y", "lamda": 1}, "lamda: Unknown field"),
        (b"a,y\n1,no\n2,yes\n", {"target": "y", "task": "regression"}, "'no' in column 'y', line 2"),
        (b"a,y\n1,no\ninf,yes\n", {"target": "y"}, "'inf' in column 'a', line 3"),
        (b"a,y\n1,\n2,\n", {"target": "y"}, "No row has a value in column 'y'"),
        (b"y\nno\nyes\n", {"target": "y"}, "no column to predict 'y' from"),
        (None, {"x": [[1], [2]], "y": [1]}, "y: It has 1 entries, but x has 2 rows"),
        (None, {"x": [[1], [2, 3]], "y": [0, 1]}, "x[1]: The row has 2 cells"),
        (None, {"x": [[1], [2]], "y": [0, "1"]}, "labels of one type"),
        (None, {"x": [[1], [2]], "y": [0, 1], "weights": [1, -1]}, "negative weight"),
        (None, {"x": [[1], [2]], "y": [0, 1], "sigma": 0}, "sigma:"),
        (None, {"x": [[], []], "y": [0, 1]}, "x: Give 1 to"),
    ],
)
def test_invalid_table_is_rejected_with_the_cause(api, table, fields, cause):
    request = {"json": fields} if table is None else {"files": {"file": table}, "data": fields}
    response = api.post("/v1/models", **request)
    assert response.status_code == 422
    assert cause in response.json()["detail"]


def test_download_import_list_and_delete(api, model):
    file = api.get(f"/v1/models/{model['id']}/file")
    assert file.headers["Content-Disposition"].endswith("Runs%2FM%C3%A4rz.json")
    copy = api.post("/v1/models/import", files={"file": file.content}, data={"name": "copy"}).json()
    assert (copy["status"], copy["name"], copy["report"]) == ("succeeded", "copy", model["report"])
    assert request_prediction(api, copy, [CENTER_ROW]) == request_prediction(api, model, [CENTER_ROW])

    listed, cursor = [], ""
    while cursor is not None:
        page = api.get("/v1/models", params={"limit": 1, "cursor": cursor}).json()
        listed, cursor = listed + [item["id"] for item in page["items"]], page["next"]
    assert listed[0] == copy["id"]
    assert listed.count(model["id"]) == 1

    url = f"/v1/models/{copy['id']}"
    assert api.post(f"{url}/cancel").status_code == 409
    assert api.delete(url).status_code == 204
    after = [
        api.get(url),
        api.get(f"{url}/file"),
        api.post(f"{url}/predict", json={"x": CENTER_ROW}),
        api.delete(url),
    ]
    assert [response.status_code for response in after] == [404] * 4
