"""Data that released versions wrote, one directory per version. `freeze.py` creates it; never edit it."""

import gzip
import json
import math
from pathlib import Path

from tests.jobs import assert_success

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/kernelsos.db.gz"))
SECRET_HEADERS = {"X-Api-Key": "stored-header-value"}
BASINS = [((0.2, 0.25), 3.0), ((0.8, 0.3), 2.0), ((0.5, 0.8), 1.0)]  # center and depth


def evaluate_basins(x):
    point = x["a"], x["b"]
    return -sum(depth * math.exp(-((math.dist(point, center) / 0.2) ** 2)) for center, depth in BASINS)


def evaluate_constrained(x):
    """Return a + b, subject to a·b ≥ 0.5."""
    return {"value": x["a"] + x["b"], "constraints": [0.5 - x["a"] * x["b"]]}


def evaluate_mixed(x):
    return (math.log10(x["rate"]) + 2) ** 2 + (x["cells"] - 5) ** 2 / 10 + (x["solver"] == "cg")


def fetch_responses(api):
    """Return the documents of all jobs and models by name, with the service's URL removed."""
    responses = {
        kind: {item["name"]: item for item in assert_success(api.get(f"/v1/{kind}"))["items"]}
        for kind in ("jobs", "models")
    }
    for job in responses["jobs"].values():
        path = f"/v1/jobs/{job['id']}"
        job["evaluations"] = assert_success(api.get(f"{path}/evaluations", params={"limit": 1000}))["items"]
        job["credentials"] = assert_success(api.post(f"{path}/credentials"))
        if job["result"] and job["result"]["certificate_url"]:
            job["certificate"] = assert_success(api.get(f"{path}/certificate"))
    return json.loads(json.dumps(responses).replace(str(api.base_url), ""))


def list_openapi_names(document):
    """Return the names that a generated client depends on: operation ids, schemas and their properties."""
    return {
        "operations": {
            f"{method.upper()} {path}": operation["operationId"]
            for path, operations in document["paths"].items()
            for method, operation in operations.items()
        },
        "schemas": {
            name: " ".join(schema.get("properties", ()))
            for name, schema in document["components"]["schemas"].items()
        },
    }


def read_fixture(release, name):
    return gzip.decompress((release / f"{name}.gz").read_bytes())


def read_json_fixture(release, name):
    return json.loads(read_fixture(release, f"{name}.json"))


def extract_database(release, data_directory):
    data_directory.mkdir()
    (data_directory / "kernelsos.db").write_bytes(read_fixture(release, "kernelsos.db"))
    return data_directory


def list_differences(actual, expected, path=""):
    """List the values of `expected` that `actual` lacks or changes. `actual` may have additional keys."""
    if isinstance(expected, dict) and isinstance(actual, dict) and expected.keys() <= actual.keys():
        keys = expected.keys()
    elif isinstance(expected, list) and isinstance(actual, list) and len(actual) == len(expected):
        keys = range(len(expected))
    else:
        return [] if actual == expected else [f"{path}: expected {expected!r:.300}, got {actual!r:.300}"]
    return [line for key in keys for line in list_differences(actual[key], expected[key], f"{path}/{key}")]
