"""Transactions, migrations and leases, on SQLite and on PostgreSQL."""

import asyncio
import threading
from contextlib import ExitStack
from dataclasses import replace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import insert, select, text, update

import kernelsos.app.server  # noqa: F401 (each feature adds its tables)
from kernelsos.app.errors import StartupError
from kernelsos.app.jobs.domain.spec import Spec
from kernelsos.app.jobs.persistence import repository, tables
from kernelsos.app.jobs.persistence.transaction import run_operation
from kernelsos.app.settings import Settings
from kernelsos.app.storage import NOW, metadata
from kernelsos.app.storage.database import MAX_THROTTLED_TRANSACTIONS, open_database
from kernelsos.app.storage.leases import Supervisor
from kernelsos.app.storage.schema import replicas
from kernelsos.app.storage.signals import Signals
from tests.jobs import UNIT_INTERVAL


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    url = request.getfixturevalue("postgres").create_database() if request.param == "postgres" else None
    with open_database(Settings(data_dir=tmp_path, database_url=url), exclusive=True) as database:
        database.migrate()
        yield database


def insert_job(connection):
    return repository.insert_job(connection, Spec(parameters=UNIT_INTERVAL, budget=1), "ada", "")


def test_the_migrations_make_the_tables_that_the_code_uses(database):
    with database.transaction(write=False) as connection:
        differences = compare_metadata(MigrationContext.configure(connection), metadata)
    assert [each for each in differences if each[0] != "remove_index"] == []


def test_data_of_a_later_release_is_refused(database):
    with database.transaction(write=True) as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(StartupError, match="later release"):
        database.migrate()


def test_a_transaction_that_fails_is_rolled_back(database):
    with pytest.raises(ZeroDivisionError), database.transaction(write=True) as connection:
        insert_job(connection), 1 / 0
    with database.transaction(write=False) as connection:
        assert connection.execute(select(tables.jobs)).all() == []


def test_a_reader_sees_a_snapshot(database):
    with database.transaction(write=False) as reading:
        assert reading.execute(select(replicas)).all() == []
        with database.transaction(write=True) as writing:
            writing.execute(insert(replicas).values(id="r", expires_at=NOW))
        assert reading.execute(select(replicas)).all() == []


def test_changes_to_one_job_are_serialized(database):
    def increment_size(connection, job_id):
        run_operation(connection, job_id, lambda _, job: (replace(job, size=job.size + 1), None))

    async def main():
        job_id = await database.write(insert_job)
        await asyncio.gather(*(database.write(increment_size, job_id) for _ in range(40)))
        return await database.read(repository.load_job, job_id)

    assert asyncio.run(main()).size == 40


def test_a_request_does_not_queue_behind_the_work_of_jobs(database):
    done, released = [], threading.Event()

    def run_blocking_work(connection, kind):
        released.wait(20)
        done.append(kind)

    async def main():
        backlog = asyncio.Queue()

        async def submit_backlog(lease):
            work = asyncio.gather(
                *(run(run_blocking_work, run.__name__) for run in [database.write, database.read] * 20)
            )
            await backlog.put(work)
            await asyncio.Event().wait()

        job_id = await database.write(insert_job)
        supervisor = Supervisor(database, Signals(shared=database.shared), 60)
        supervisor.manage(tables.jobs, submit_backlog)
        supervisor.start()
        work = await backlog.get()
        await database.read(repository.load_job, job_id)
        assert done == []
        write = asyncio.create_task(database.write(lambda _: done.append("request")))
        await asyncio.sleep(0)
        released.set()
        await asyncio.gather(write, work)
        await supervisor.stop()

    asyncio.run(main())
    assert len(done) == 41
    if not database.shared:  # with one writer, the order of writes is fixed
        assert done[: done.index("request")].count("write") <= MAX_THROTTLED_TRANSACTIONS


def test_a_new_holder_fences_the_old_one(database):
    async def main():
        leases, supervisors = asyncio.Queue(), []

        async def hold_lease(lease):
            await leases.put(lease)
            await asyncio.Event().wait()

        await database.write(insert_job)
        for _ in range(2):
            supervisors.append(Supervisor(database, Signals(shared=database.shared), 0.3))
            supervisors[-1].manage(tables.jobs, hold_lease)
            supervisors[-1].start()
            yield await leases.get()
            supervisors[-1]._loop.cancel()  # frozen: it neither renews its lease nor lets go
        for supervisor in supervisors:
            await supervisor.stop()

    async def write_under_each_lease():
        return [
            await database.write(
                lambda c, held: c.execute(update(tables.jobs).where(held.fence).values(size=1)).rowcount,
                lease,
            )
            for lease in [lease async for lease in main()]
        ]

    assert asyncio.run(write_under_each_lease()) == [0, 1]


def test_two_services_do_not_share_a_sqlite_file(tmp_path):
    with ExitStack() as stack, pytest.raises(StartupError, match="already using"):
        for _ in range(2):
            stack.enter_context(open_database(Settings(data_dir=tmp_path), exclusive=True))
