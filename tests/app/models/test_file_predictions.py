"""Reader options, ambiguous cells, skipped rows and duplicate rows, through the HTTP routes."""

import csv
import io

import numpy as np
import pytest

from tests.app.tables.workbooks import create_workbook

FIXED_SETTINGS = {"target": "price", "task": "regression", "sigma": 1.0, "lam": 1e-4}


@pytest.fixture(scope="module")
def predict_url(train):
    """Return the prediction URL of a regression trained on a German CSV file."""
    rows = [f"{5 + 6 * i}.119;0,{i * 7 % 10};{i * 3 % 20 * 5}%;{30000 - 900 * i},44" for i in range(30)]
    model = train("\n".join(["km;wear;charge;price", *rows]).encode(), **FIXED_SETTINGS)
    assert model["notes"] == ["Percentages in 'charge' are fractions: 50% is 0.5."]
    return f"/v1/models/{model['id']}/predict"


@pytest.mark.parametrize(
    ("row", "fields"),
    [
        ("20.000;0,5;0,4", {}),
        ("20000;50%;40%", {}),
        ("20.000;50%;40%", {"decimal": ","}),
        ("2D+4;0.5;0.4", {}),
    ],
)
def test_number_formats_give_the_same_prediction(api, predict_url, row, fields):
    expected = api.post(predict_url, json={"x": [20_000, 0.5, 0.4]}).json()
    response = api.post(predict_url, files={"file": f"km;wear;charge\n{row}".encode()}, data=fields)
    assert response.json() == expected


def test_ambiguous_numbers_are_rejected(api, predict_url):
    responses = {
        "'20.000' in column 'km', line 2": api.post(
            predict_url, files={"file": b"km;wear;charge\n20.000;0;0"}
        ),
        "thousands point": api.post(predict_url, json={"x": ["20.000", 0, 0]}),
        "Write 50% as 0.5": api.post(predict_url, json={"x": [20_000, 0, 40]}),
        "set `decimal`": api.post("/v1/models", files={"file": b"km;price\n20.000;3\n"}, data=FIXED_SETTINGS),
    }
    for message, response in responses.items():
        assert response.status_code == 422
        assert message in response.json()["detail"]


def test_predictions_stay_aligned_with_empty_rows_and_units(api, model, predict_url):
    file = {"file": b'step,load,solver,version\ns,kN,,-\n0.1,0,"cg\n",7\n\n,,,\n1.9,-1.9,cg,7\n\n'}
    url, expected = f"/v1/models/{model['id']}/predict", [None, "converged", None, None, "diverged"]
    document = api.post(url, files=file).json()
    assert document["labels"] == expected
    assert [row is None for row in document["probabilities"]] == [label is None for label in expected]
    assert document["notes"] == ["Line 2 is skipped: it holds units."]
    rows = csv.DictReader(io.StringIO(api.post(url, files=file, headers={"Accept": "text/csv"}).text))
    assert [row["prediction"] or None for row in rows] == expected

    file = {"file": b"km,wear,charge\n9000,0,0\n,,\n9000,0,0\n"}
    rows = csv.DictReader(io.StringIO(api.post(predict_url, files=file, headers={"Accept": "text/csv"}).text))
    assert [bool(row["prediction"]) for row in rows] == [True, False, True]


def test_duplicate_rows_with_distinct_ids_do_not_inflate_accuracy(train):
    rng = np.random.default_rng(0)
    rows = [f"{a},{b},{rng.integers(2)}" for a, b in rng.normal(size=(100, 2))] * 3
    table = "\n".join(["id,a,b,y", *(f"{index},{row}" for index, row in enumerate(rows))])
    assert train(table.encode(), target="y", sigma=0.05, lam=1e-6)["report"]["held_out_error"] > 0.3


def test_reader_options_apply_to_training_and_prediction(api, train):
    rows = [[size, "groß" if size > 3 else "klein"] for size in range(8)]
    text = "".join(f"{size};{label}\n" for size, label in rows).encode("cp1252")
    workbook = create_workbook(Old=[["size", "y"], [0, "x"]], New=[["size", "y"], *rows])
    uploads = [(text, {"encoding": "cp1252", "columns": ["size", "y"]}), (workbook, {"sheet": "New"})]
    for content, options in uploads:
        url = f"/v1/models/{train(content, target='y', sigma=1, lam=1e-4, **options)['id']}/predict"
        response = api.post(url, files={"file": content}, data=options)
        assert response.json()["labels"] == [label for _, label in rows]
        assert api.post(url, files={"file": content}).status_code == 422


def test_too_many_columns_are_rejected(api):
    table = ",".join(f"x{index}" for index in range(9998)) + "\n" + ",".join(["1.5"] * 9998)
    response = api.post("/v1/models", files={"file": table.encode()}, data={"target": "x0"})
    assert response.status_code == 413
