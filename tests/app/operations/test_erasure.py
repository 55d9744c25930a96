"""Deleted jobs and models leave no data in the files of a SQLite data directory."""

import asyncio
import random
import sqlite3
from contextlib import closing

from sqlalchemy import column, delete, insert, table

from kernelsos.app.settings import Settings
from kernelsos.app.storage.database import SQLITE_FILE, open_database
from tests.jobs import Job, assert_success, evaluate_quadratic
from tests.releases import RELEASES, SECRET_HEADERS, extract_database
from tests.servers import wait_until

COLUMNS = ("id", "owner", "name", "status", "summary", "created_at", "active", "epoch", "version")
MODELS = table("models", *map(column, COLUMNS))


def find_files_containing(directory, text):
    return [
        path.name for path in directory.rglob("*") if path.is_file() and text.encode() in path.read_bytes()
    ]


def insert_model(connection, model_id, name):
    numbers = dict.fromkeys(("created_at", "active", "epoch", "version"), 0)
    row = {"id": model_id, "owner": "ada", "name": name, "status": "failed", "summary": "{}"}
    connection.execute(insert(MODELS), row | numbers)


def delete_model(connection, model_id):
    connection.execute(delete(MODELS).where(MODELS.c.id == model_id))


def test_deleted_job_and_model_leave_the_data_directory(start_server, endpoint):
    server = start_server()
    api, directory = server.client, server.data_dir
    job = Job(
        api, endpoint(evaluate_quadratic), objective={"headers": {"X-Key": "secret-header"}}, paused=True
    )
    assert find_files_containing(directory, "secret-header")
    assert api.delete(job.path).status_code == 204
    wait_until(lambda: not find_files_containing(directory, "secret-header"), 10)

    content = "kind,y\n" + "".join(f"secret-cell-{index % 3},{index % 2}\n" for index in range(300_000))
    model = assert_success(api.post("/v1/models", files={"file": content}, data={"target": "y"}))
    wait_until(lambda: list(directory.glob("scratch-*/*")))  # the training has started
    assert api.delete(f"/v1/models/{model['id']}").status_code == 204
    server.stop()
    assert find_files_containing(directory, "secret-cell") == []


def test_data_that_an_earlier_release_deleted_is_erased_at_startup(tmp_path):
    directory, secret = extract_database(RELEASES[0], tmp_path / "data"), SECRET_HEADERS["X-Api-Key"]
    with closing(sqlite3.connect(directory / SQLITE_FILE, autocommit=True)) as connection:
        connection.executescript("PRAGMA secure_delete=OFF; PRAGMA foreign_keys=ON; DELETE FROM jobs")
    assert find_files_containing(directory, secret)
    with open_database(Settings(data_dir=directory), exclusive=True) as database:
        database.migrate()
        assert find_files_containing(directory, secret) == []


def test_wal_is_truncated_once_a_long_read_ends(tmp_path):
    with open_database(Settings(data_dir=tmp_path), exclusive=True) as database:
        database.migrate()
        asyncio.run(database.write(insert_model, "0", "secret-name"))
        with database.transaction(write=False) as reader:
            reader.execute(MODELS.select()).all()
            asyncio.run(database.write(delete_model, "0"))
        assert find_files_containing(tmp_path, "secret-name")
        asyncio.run(database.retry_erasure())
        assert find_files_containing(tmp_path, "secret-name") == []


def test_copies_left_by_page_rebalancing_are_erased_at_shutdown(tmp_path):
    """Rows that grow, as those of jobs do, move between pages. `secure_delete` misses the old copies."""
    rng, row_count = random.Random(0), 500
    with open_database(Settings(data_dir=tmp_path), exclusive=True) as database:
        database.migrate()
        with database.transaction(write=True) as connection:
            for index in range(row_count):
                insert_model(connection, str(index), ("private " if index % 2 else "public ") * 10)
            for index in rng.sample(range(row_count), row_count):
                row = MODELS.update().where(MODELS.c.id == str(index))
                connection.execute(row.values(summary="x" * rng.randint(1, 500)))
            for index in range(1, row_count, 2):
                delete_model(connection, str(index))
    assert find_files_containing(tmp_path, "private") == []
    assert find_files_containing(tmp_path, "public") == [SQLITE_FILE]
