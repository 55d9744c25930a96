"""Exceeding a documented limit gives an error that names it, in a service with limited memory."""

import gzip
import http.client
import io
import json

import polars as pl
import pytest

from tests.jobs import UNIT_INTERVAL, Job, assert_error_response, assert_success
from tests.programs import require_program
from tests.servers import Server

MIB = 2**20
MEMORY_LIMIT = 1024 * MIB  # for each process
MAX_BODY_BYTES = 64 * MIB
REDUCED_LIMITS = {
    "max_unpacked_bytes": 20 * MIB,
    "max_rows": 100_000,
    "max_jobs_per_key": 3,
}  # quick to reach


def build_memory_limit_prefix():
    """Limit the thread count too, since each thread's stack counts toward the memory limit."""
    return "env", "POLARS_MAX_THREADS=2", require_program("prlimit"), f"--data={MEMORY_LIMIT}"


@pytest.fixture(scope="module")
def limited_server(tmp_path_factory):
    server = Server(
        tmp_path_factory.mktemp("capped"), prefix=build_memory_limit_prefix(), **REDUCED_LIMITS
    ).start()
    yield server
    server.stop()


@pytest.fixture
def api(limited_server):
    """Yield the client, then assert that no request killed a pool worker."""
    yield limited_server.client
    assert "kernelsos_workers_lost_total 0.0" in limited_server.client.get("/metrics").text


@pytest.fixture
def job(api):
    job = Job(api)
    yield job
    api.delete(job.path)


def post_json(api, content, path="/v1/jobs"):
    return api.post(path, content=content, headers={"Content-Type": "application/json"})


def build_largest_json(start, item, end):
    """Repeat `item` between `start` and `end` until the JSON is just under the body size limit."""
    return start + (item + b",") * ((MAX_BODY_BYTES - 1000) // (len(item) + 1)) + item + end


def build_gzip_table(header, line):
    """Return a small gzip file that decompresses to 2 GiB."""
    return gzip.compress(header) + gzip.compress(line * (MIB // len(line))) * 2048


def build_parquet_table(rows, **cells):
    frame = pl.select(**{name: pl.repeat(cell, rows) for name, cell in cells.items()})
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


def get_training_error(api, content):
    """Return the error of the upload, or of the training if the table's first rows are within the limits."""
    response = api.post("/v1/models", files={"file": content}, data={"target": "y", "task": "regression"})
    if response.status_code != 202:
        return assert_error_response(response, 413)["detail"]
    model = assert_success(api.get(f"/v1/models/{response.json()['id']}", params={"wait": 120}))
    assert model["status"] == "failed"
    return model["message"]


def test_a_streamed_body_is_rejected_at_its_limit(api):
    assert (
        "KERNELSOS_MAX_BODY_BYTES"
        in assert_error_response(post_json(api, iter([b" " * MIB] * 65)), 413)["detail"]
    )


@pytest.mark.parametrize(
    ("path", "content_type", "size", "setting"),
    [
        ("/v1/jobs", "application/json", MAX_BODY_BYTES, "MAX_BODY_BYTES"),
        ("/v1/jobs", "multipart/form-data; boundary=b", MAX_BODY_BYTES, "MAX_BODY_BYTES"),
        ("/v1/models", "multipart/form-data; boundary=b", 4096 * MIB, "MAX_UPLOAD_BYTES"),
    ],
)
def test_an_excessive_content_length_is_rejected_before_the_body_is_read(
    limited_server, path, content_type, size, setting
):
    connection = http.client.HTTPConnection("127.0.0.1", limited_server.settings["port"], timeout=60)
    connection.request("POST", path, headers={"Content-Type": content_type, "Content-Length": str(size + 1)})
    with connection.getresponse() as response:
        assert response.status == 413 and setting in json.load(response)["detail"]
    connection.close()


@pytest.mark.parametrize("path", ["/v1/jobs", "/v1/models"])
def test_json_nesting_limit(api, path):
    assert "200 levels" in assert_error_response(post_json(api, b"[" * 50_000, path))["detail"]


@pytest.mark.parametrize(
    ("changes", "field", "limit"),
    [
        ({"parameters": [{"name": f"x{i}", "value": 0} for i in range(501)]}, "parameters", "500"),
        ({"parameters": [{"name": "x", "choices": [*range(1001)]}]}, "parameters[0].choices", "1000"),
        ({"parameters": [{"name": n, "choices": [*range(700)]} for n in "abc"]}, "parameters", "1000"),
        ({"budget": 1_000_001}, "budget", "1000000"),
        ({"concurrency": 10_001}, "concurrency", "10000"),
        ({"evaluations": [{"x": {"x": 0}, "value": 0}] * 200_001}, "evaluations", "200000"),
        ({"first_guess": dict.fromkeys(range(2_000_000))}, "first_guess", "500"),
        (dict.fromkeys(map(str, range(5000))), "body", "fields"),
    ],
    ids=["parameters", "choices", "both", "budget", "concurrency", "earlier results", "point", "fields"],
)
def test_the_limits_of_a_job(api, changes, field, limit):
    (error,) = assert_error_response(
        api.post("/v1/jobs", json={"parameters": UNIT_INTERVAL, "budget": 1} | changes)
    )["errors"]
    assert error["field"] == field and limit in error["message"].replace(",", "")


@pytest.mark.parametrize("item", [b"{}", b"0.5", b'{"name":"x","low":0,"high":1}'])
def test_a_body_that_is_full_of_parameters(api, item):
    response = post_json(api, build_largest_json(b'{"budget":1,"parameters":[', item, b"]}"))
    assert (
        "1,000,000 objects and lists, and 4,000,000 values" in assert_error_response(response, 413)["detail"]
    )


def test_the_limits_of_a_request_to_a_job(job):
    assert "1000" in assert_error_response(job.post("ask", count=1001))["detail"]
    assert "3600" in assert_error_response(job.api.get(job.path, params={"wait": 3601}))["detail"]


def test_jobs_per_key(api, job):
    others = [Job(api), Job(api)]
    response = api.post("/v1/jobs", json={"parameters": UNIT_INTERVAL, "budget": 1})
    assert "KERNELSOS_MAX_JOBS_PER_KEY" in assert_error_response(response, 429)["detail"]
    for other in others:
        assert_success(other.post("cancel"))
    assert_success(Job(api).post("cancel"))


def test_the_decompressed_size_of_a_models_table(api):
    for content in (
        build_gzip_table(b"x,y\n", b"1," + b" " * 1000 + b"2\n"),
        build_parquet_table(50_000, x="a" * 40_000, y=1.0),
    ):
        assert f"unpacks to more than {20 * MIB:,} bytes" in get_training_error(api, content)


def test_the_rows_of_a_models_table(api):
    for content in (build_gzip_table(b"x,y\n", b"1,2\n"), build_parquet_table(1_000_000, x=1, y=2)):
        assert "more than 100,000 rows" in get_training_error(api, content)


@pytest.mark.slow
def test_many_short_rows_are_counted_in_little_memory(start_server):
    api = start_server(prefix=build_memory_limit_prefix(), max_rows=15_000_000).client
    assert "more than 15,000,000 rows" in get_training_error(api, build_gzip_table(b"x,y\n", b"1,2\n"))


def test_the_columns_of_a_table(api):
    header = ",".join(f"x{i}" for i in range(400_000)).encode()
    assert "10,000 columns" in get_training_error(api, header + b",y\n" + b"1," * 400_000 + b"1\n")


@pytest.mark.slow
def test_the_limits_of_a_table_of_earlier_results(job):
    for content, limit in (
        (build_gzip_table(b"x,value\n", b"1," + b" " * 1000 + b"2\n"), f"{MAX_BODY_BYTES:,} bytes"),
        (build_gzip_table(b"x,value\n", b"1,2\n"), "200,000 rows"),
    ):
        response = job.api.post(f"{job.path}/evaluations.csv", files={"file": content})
        assert limit in assert_error_response(response, 413)["detail"]
