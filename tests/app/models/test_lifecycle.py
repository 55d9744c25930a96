"""Cancelling, crashes, limits, users, replicas and Dask."""

import gzip
import sqlite3
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from kernelsos.app.models.sharding import create_cluster_shards
from kernelsos.app.pool import WorkerLostError
from kernelsos.solver.learning.fitting import create_local_shards
from kernelsos.solver.learning.losses import Logistic
from kernelsos.solver.learning.training import Settings
from kernelsos.solver.learning.training import train_model as train_locally
from tests.servers import wait_until

FILE = Path(__file__).with_name("model-v1.json").read_bytes()
ROW = {"x": [0.1, 0, "cg", 7]}


def make_nonlinear_data(rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 4))
    return x, 1.0 * (np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] > rng.logistic(size=rows) / 4)


def start_training(client, rows, **options):
    """Start training a model, and return its URL once it has left the queue."""
    x, y = make_nonlinear_data(rows)
    url = client.post("/v1/models", json={"x": x.tolist(), "y": y.tolist(), **options}).headers["Location"]
    wait_until(lambda: client.get(url).json()["status"] != "queued")
    return url


def list_parts(server):
    with closing(sqlite3.connect(server.data_dir / "kernelsos.db")) as database:
        return database.execute("SELECT model_id, role FROM model_parts").fetchall()


def test_cancelling_stops_the_training_and_erases_its_table(server, api):
    url = start_training(api, 20_000, centers=3000)
    assert 0 <= wait_until(lambda: api.get(url).json()["progress"])["share"] < 1
    assert api.post(f"{url}/predict", json=ROW).status_code == 409
    assert api.post(f"{url}/cancel").json()["status"] == "cancelled"
    wait_until(lambda: not [key for key, _ in list_parts(server) if key in url])
    assert api.get(url).json()["status"] == "cancelled"
    assert not list(server.data_dir.glob("scratch-*"))


def test_models_survive_a_crash_and_limits_are_enforced(start_server):
    server = start_server(max_rows=2000, max_unpacked_bytes=100_000, max_jobs_per_key=1)
    api = server.client
    done = api.post("/v1/models/import", files={"file": FILE}).headers["Location"]
    before = api.post(f"{done}/predict", json=ROW).json()
    for table, cause in [
        (b"1,0\n2,1\n" * 1001, "more than 2,000 rows"),
        (b"1,0\n" * 10**6, "unpacks to more"),
    ]:
        response = api.post(
            "/v1/models", files={"file": gzip.compress(b"a,y\n" + table)}, data={"target": "y"}
        )
        assert (response.status_code, cause in response.text) == (413, True)

    unfinished = start_training(api, 2000, sigma=1, lam=1e-6)
    assert api.post("/v1/models", json={"x": [0, 1], "y": [0, 1]}).status_code == 429
    server.kill()
    server.start()
    assert api.post(f"{done}/predict", json=ROW).json() == before
    assert api.get(unfinished, params={"wait": 120}).json()["status"] == "succeeded"
    api.delete(done)
    wait_until(lambda: list_parts(server) == [(unfinished.rpartition("/")[2], "model")])
    assert not list(server.data_dir.glob("scratch-*"))


@pytest.mark.slow
def test_replicas_share_models_and_users_do_not(start_server, postgres):
    settings = {"database_url": postgres.create_database(), "api_key": "k" * 32, "takeover_seconds": 1}
    first, second = start_server(**settings), start_server(**settings)
    url = first.client.post("/v1/models/import", files={"file": FILE}).headers["Location"]
    assert second.client.post(f"{url}/predict", json=ROW).json()["labels"] == ["converged"]

    other_user = second.create_client(second.run_command("keys", "create", "other").stdout.strip())
    assert wait_until(lambda: other_user.get("/v1/models").json().get("items") == [])
    responses = [
        other_user.get(url),
        other_user.get(f"{url}/file"),
        other_user.delete(url),
        other_user.post(f"{url}/cancel"),
    ]
    responses += [
        other_user.post(f"{url}/predict", json=ROW),
        other_user.post(f"{url}/predict", files={"file": b"a"}),
    ]
    assert {response.status_code for response in responses} == {404}

    first.client.delete(url)
    assert second.client.post(f"{url}/predict", json=ROW).status_code == 404

    second.kill()
    url = start_training(first.client, 1000, sigma=1, lam=1e-6)
    first.kill()
    second.start()
    assert second.client.get(url, params={"wait": 120}).json()["status"] == "succeeded"


@pytest.mark.slow
def test_dask_gives_the_same_model_and_recovers_from_failures(dask_cluster, start_server, api, train):
    x, y = make_nonlinear_data(12_000)
    dask_api = start_server(dask_address=dask_cluster.address).client
    for padding in ("-", "-" * 700):  # a small file goes to one worker, and a large one is sharded
        table = pl.DataFrame(x).with_columns(y=y, padding=pl.lit(padding)).write_csv().encode()
        options = {"target": "y", "ignore": "padding", "sigma": 1.5, "lam": 1e-6, "centers": 100}
        urls = {
            client: f"/v1/models/{train(table, client, **options)['id']}/predict"
            for client in (api, dask_api)
        }
        responses = [client.post(url, json={"x": [0.1, 1, 1, 0, ""]}).json() for client, url in urls.items()]
        np.testing.assert_allclose(*(response["probabilities"] for response in responses), atol=1e-5)

    settings, shard_sizes = Settings(sigma=1.5, lam=1e-6, centers=150), []

    def fit_scores(create_shards, progress=lambda *_: None):
        return train_locally(x, y, np.ones(len(y)), Logistic(), settings, progress, create_shards)[
            0
        ].compute_scores(x)

    @contextmanager
    def record_shard_sizes(rows):
        with create_cluster_shards(dask_cluster.address, rows) as shards:
            shard_sizes.extend(shards.map_shards(lambda shard: len(shard.x)))
            yield shards

    def kill_worker(stage, share):
        if share > 0.7:
            dask_cluster.workers[0].kill()

    local_scores = fit_scores(create_local_shards)
    np.testing.assert_allclose(fit_scores(record_shard_sizes), local_scores, atol=1e-4)
    assert shard_sizes == [8192, 3808]
    create_shards = partial(create_cluster_shards, dask_cluster.address)
    with pytest.raises(WorkerLostError):
        fit_scores(create_shards, kill_worker)
    np.testing.assert_allclose(fit_scores(create_shards), local_scores, atol=1e-4)

    def kill_scheduler(stage, share):
        if share > 0.7:
            dask_cluster.kill()

    with pytest.raises(WorkerLostError):
        fit_scores(create_shards, kill_scheduler)
    np.testing.assert_array_equal(fit_scores(create_shards), local_scores)
