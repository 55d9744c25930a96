"""Whatever an endpoint answers is a finite value or a failure."""

import html
import json
import math
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelsos.app.evaluators.objective import Objective
from kernelsos.app.evaluators.replies import parse_json_reply
from kernelsos.app.evaluators.umbridge import parse_model_output

MODEL = Objective(url="http://model.test", protocol="umbridge", model="m", constraint_outputs=[1])
NAMES = st.sampled_from(["value", "error", "std_error", "constraints", "temporary", "output"])
LEAVES = st.none() | st.booleans() | st.floats() | st.integers() | st.just(10**400) | st.text(st.characters())
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=6
)
DOCUMENTS = (VALUES | st.dictionaries(NAMES, VALUES)).map(lambda value: json.dumps(value).encode())
CORRUPTED = st.builds(
    lambda text, offset, junk: text[:offset] + junk + text[offset + 1 :],
    DOCUMENTS,
    st.integers(0, 30),
    st.binary(),
)


def assert_valid_outcomes(body):
    for outcome in (parse_json_reply(body), parse_model_output(body, MODEL)):
        assert (outcome.value is None) != (outcome.error is None)
        assert all(
            map(math.isfinite, [outcome.value or 0, outcome.std_error or 0, *(outcome.constraints or ())])
        )
        json.dumps(outcome.to_json(), ensure_ascii=False).encode()


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(DOCUMENTS | CORRUPTED)
def test_no_reply_crashes_the_parsers(body):
    assert_valid_outcomes(body)


@pytest.mark.parametrize(
    "body", [b"3", b" 3.0\n", b"\xef\xbb\xbf3", b'{"value": 3, "error": null, "took": 1}']
)
def test_a_value_may_be_written_in_several_ways(body):
    assert parse_json_reply(body).value == 3


@pytest.mark.parametrize(
    "body", [b"nan", b"-inf", b"1e999", b'{"value": Infinity}', b'{"value":1,"constraints":[NaN]}']
)
def test_a_non_finite_number_is_reported(body):
    assert "not a finite number" in parse_json_reply(body).error


def test_deep_nesting_is_a_failure():
    assert parse_json_reply(b"[" * 500_000).error


def redact_header(secret, text):
    return Objective(url="http://model.test", headers={"X-Key": secret}).redact_secrets(text)


@pytest.mark.parametrize("secret", ["ab/cd+ef==", "q7Zp2", "k9", 'a"b\\\\c<d>&e f', "50%25/x\\"])
@pytest.mark.parametrize(
    "escape",
    [
        str,
        lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
        lambda text: json.dumps(json.dumps(text)[1:-1].replace("/", "\\/"))[1:-1],
        lambda text: "".join(c if c.isalnum() else f"\\u{ord(c):04X}" for c in text),
        lambda text: "".join(c if c.isalnum() else f"&#x{ord(c):X};" for c in text),
        lambda text: quote(text, safe=""),
        quote_plus,
        html.escape,
    ],
)
def test_an_escaped_or_short_secret_is_redacted(secret, escape):
    assert redact_header(secret, f"key%3D{escape(secret)}, rejected") == "key%3D[hidden], rejected"


def test_a_short_secret_is_not_redacted_inside_a_word():
    assert redact_header("on", "connection on") == "connection [hidden]"


@pytest.mark.parametrize("field", ["error", "value", "other"])
@pytest.mark.parametrize("padding", [*range(60, 80, 6), *range(3860, 4000, 6)])
def test_truncation_leaves_no_prefix_of_a_secret(field, padding):
    body = json.dumps({field: "." * padding + "SECRET-0123456789"}).encode()
    assert "SECR" not in parse_json_reply(body, lambda text: redact_header("SECRET-0123456789", text)).error
