import base64
import copy
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import expit

from kernelsos.app.errors import InvalidRequestError
from kernelsos.app.models.predictor import Predictor

CONTENT = Path(__file__).with_name("model-v1.json").read_bytes()
DOCUMENT = json.loads(CONTENT)
ROWS = [[0.1, 0, "cg", 7], [1.5, -0.5, "direct", 7], [1.5, None, "unknown", 7]]


def iter_paths(node, path=()):
    children = (
        node.items() if isinstance(node, dict) else enumerate(node[:3]) if isinstance(node, list) else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from iter_paths(child, (*path, key))


def predict_sample_rows(content):
    return json.loads(b"".join(Predictor(content).predict_rows(ROWS, as_csv=False)))


def assert_rejected_or_valid(content):
    try:
        response = predict_sample_rows(content)
    except InvalidRequestError:
        return
    assert np.sum(response["probabilities"], axis=1) == pytest.approx([1, 1, 1])


def test_version_1_file_matches_the_documented_formula():
    """Evaluate the formula of docs/models.md independently of the product's code."""

    def decode_array(name):
        return np.frombuffer(base64.b64decode(DOCUMENT[name]["data"]), "<f8").reshape(DOCUMENT[name]["shape"])

    levels = DOCUMENT["levels"]["solver"]
    features = []
    for step, load, solver, version in ROWS:
        x = [step, load, levels.index(solver) if solver in levels else -1, version]
        features.append(
            [
                c["if_empty"]
                if x[c["column"]] is None
                else np.interp(x[c["column"]], c["knots"], c["values"])
                for c in DOCUMENT["curves"]
            ]
        )
    kernel = DOCUMENT["summary"]["settings"]
    r = cdist(features @ decode_array("metric"), decode_array("centers")) / kernel["sigma"]
    k = np.exp(-r if kernel["kernel"] == "laplace" else -(r**2) / 2)
    expected = expit(decode_array("coef")[0, 0] + k @ decode_array("coef")[1:, 0])
    np.testing.assert_allclose(
        np.array(predict_sample_rows(CONTENT)["probabilities"])[:, 1], expected, atol=1e-9
    )


VALUES = [
    None,
    True,
    -1,
    0,
    3,
    10**30,
    1e-300,
    1e119,
    1e308,
    float("nan"),
    "",
    "text",
    "date",
    "polynomial",
    "AAAA",
]


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(iter_paths(DOCUMENT))), st.sampled_from([*VALUES, [], [[]], [1, 1], {}, ...]))
def test_mutated_field_is_rejected_or_gives_probabilities(path, value):
    node = document = copy.deepcopy(DOCUMENT)
    for key in path[:-1]:
        node = node[key]
    if value is ...:
        del node[path[-1]]
    else:
        node[path[-1]] = value
    assert_rejected_or_valid(json.dumps(document).encode())


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    st.integers(0, len(CONTENT)), st.sampled_from([0, 1, 4, 200]), st.binary(max_size=4) | st.just(b"////")
)
def test_mutated_bytes_are_rejected_or_give_probabilities(start, length, new):
    assert_rejected_or_valid(CONTENT[:start] + new + CONTENT[start + length :])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(DOCUMENT | {"version": 2, "more": 1}).encode(), "later release"),
        (json.dumps(DOCUMENT | {"coef": DOCUMENT["centers"]}).encode(), "`coef` does not match"),
        (
            json.dumps(DOCUMENT | {"coef": {"shape": [10**9] * 2, "data": ""}}).encode(),
            "at coef: The length of `data`",
        ),
        (b"\x80\x04K\x01.", "not a kernelsos model"),
        (b"[" * 100_000, "not a kernelsos model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_error_names_the_cause(content, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        Predictor(content)
