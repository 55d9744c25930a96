"""A model of adult over HTTP: one row beside GET /healthz, and a file beside its kernel product."""

import gzip
import http.client
import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import polars as pl

from benchmarks.learning.scale import measure_usage
from benchmarks.report import print_table
from kernelsos.app.models.document import read_document
from kernelsos.solver.kernels.blocks import KernelBlocks, KernelMatrix
from tests.servers import Server

CALLS = 600


def measure_seconds(server, call, times=1):
    """Return the CPU seconds per `call`, in this process and the service together."""
    start = measure_usage(server)[0] + time.process_time()
    for _ in range(times):
        call()
    return (measure_usage(server)[0] + time.process_time() - start) / times


def benchmark_single_row(server, url, body):
    plain = http.client.HTTPConnection("127.0.0.1", server.settings["port"])
    headers = {"Content-Type": "application/json"}

    def call_http_client(method, path, content=None):
        plain.request(method, path, content, headers)
        response = plain.getresponse()
        response.read()
        assert response.status == httpx.codes.OK

    def call_httpx(method, path, content=None):
        server.client.request(method, path, content=content, headers=headers).raise_for_status()

    rows = []
    for name, call in (("httpx", call_httpx), ("http.client", call_http_client)):
        pair = [lambda call=call: call("GET", "/healthz"), lambda call=call: call("POST", url, body)]
        health, row = np.median(
            [[measure_seconds(server, function, CALLS) for function in pair] for _ in range(3)], axis=0
        )
        rows.append((name, f"{1e3 * health:.2f} ms", f"{1e3 * row:.2f} ms", f"{row / health:.2f}"))
    print_table(["Client", "GET /healthz", "One row", "Ratio"], rows)


def benchmark_file(server, url, frame):
    model = read_document(server.client.get(url.replace("predict", "file")).content).build_model()
    encoded = model.centers[np.arange(len(frame)) % len(model.centers)]
    matrix, file = (
        KernelMatrix(KernelBlocks(model.kernel, model.centers), encoded),
        frame.write_csv().encode(),
    )
    pair = [
        lambda: matrix.multiply(model.coef),
        lambda: server.client.post(url, files={"file": file}).raise_for_status(),
    ]
    product, total = np.min(
        [[measure_seconds(server, function) for function in pair] for _ in range(3)], axis=0
    )
    print(f"{len(frame):,} rows, {len(model.centers)} centres: {total:.2f} s; the product {product:.2f} s")


def main(data):
    file = gzip.decompress((data / "adult.csv.gz").read_bytes())
    frame = pl.read_csv(file)
    with TemporaryDirectory() as directory:
        server = Server(Path(directory)).start()
        try:
            model = server.client.post("/v1/models", files={"file": file}, data={"target": "income"}).json()
            while model["ended_at"] is None:
                model = server.client.get(f"/v1/models/{model['id']}", params={"wait": 60}).json()
            url = f"/v1/models/{model['id']}/predict"
            benchmark_single_row(
                server, url, json.dumps({"x": frame.head(1).drop("income").to_dicts()}).encode()
            )
            benchmark_file(server, url, frame)
        finally:
            server.stop()
