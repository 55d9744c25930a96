"""Lease each active row to exactly one replica, with failover when that replica dies.

A replica sends heartbeats by renewing its row in `replicas`. A takeover increments the leased row's epoch,
which is a fencing token: a write by a former holder that was only suspended matches no row.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, Connection, Table, delete, exists, insert, select, update

from kernelsos.app import metrics
from kernelsos.app.errors import UnavailableError
from kernelsos.app.storage.database import Database, throttle_transactions
from kernelsos.app.storage.schema import NOW, generate_id, replicas
from kernelsos.app.storage.signals import Signals, wait_for_event

log = logging.getLogger(__name__)

RECONCILE_INTERVAL_SECONDS = 0.5
RETRY_DELAY_SECONDS = 2
DELETED_STATUS = "deleted"  # marks a row whose handler deletes it in the background


@dataclass(frozen=True)
class Lease:
    table: Table
    id: str
    epoch: int

    @property
    def fence(self) -> ColumnElement[bool]:
        """The SQL condition that matches the row while this lease is valid."""
        columns = self.table.c
        return (columns.id == self.id) & (columns.epoch == self.epoch) & columns.active


@dataclass
class _ManagedTable:
    table: Table
    handler: Callable[[Lease], Awaitable[None]]
    tasks: dict[str, tuple[Lease, asyncio.Task[None]]] = field(default_factory=dict)
    versions: dict[str, int] = field(default_factory=dict)


class Supervisor:
    def __init__(self, database: Database, signals: Signals, takeover_seconds: float) -> None:
        self._database, self._signals, self._takeover_seconds = database, signals, takeover_seconds
        self._id = generate_id()
        self._managed_tables: list[_ManagedTable] = []
        self._wake_event = asyncio.Event()
        self._connected_since: float | None = None
        self._renewed_at = -float("inf")
        self._loop: asyncio.Task[None] | None = None
        self.draining = False

    def manage(self, table: Table, handler: Callable[[Lease], Awaitable[None]]) -> None:
        """Run `handler` for each active row, until the row is deleted, made inactive or taken over."""
        self._managed_tables.append(managed := _ManagedTable(table, handler))
        metrics.LEASES_HELD.labels(table.name).set_function(lambda: len(managed.tasks))

    def wake(self) -> None:
        self._wake_event.set()

    @property
    def connected_seconds(self) -> float:
        """The duration of this replica's uninterrupted connection to the database.

        No lease can be renewed during an outage, so a lease expires only once this exceeds its duration.
        """
        return 0 if self._connected_since is None else time.monotonic() - self._connected_since

    def start(self) -> None:
        self._loop = asyncio.create_task(self._run_loop())

    async def drain(self, seconds: float) -> None:
        """Stop claiming rows and cancel the handlers. Cancel those that still run after `seconds` again."""
        self.draining = True
        for timeout in (seconds, None):
            if tasks := [task for managed in self._managed_tables for _, task in managed.tasks.values()]:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks, timeout=timeout)

    async def stop(self) -> None:
        await self.drain(0)
        if self._loop is not None:
            self._loop.cancel()
            await asyncio.wait([self._loop])
        with suppress(UnavailableError):
            await self._database.write(self._deregister_replica)

    def _deregister_replica(self, connection: Connection) -> None:
        """Release this replica's rows, and finish the deletions that were left to their handlers."""
        connection.execute(delete(replicas).where(replicas.c.id == self._id))
        for managed in self._managed_tables:
            is_deleted = managed.table.c.active & (managed.table.c.status == DELETED_STATUS)
            if connection.scalar(select(exists().where(is_deleted))):
                connection.execute(delete(managed.table).where(is_deleted))

    async def _run_loop(self) -> None:
        while True:
            self._wake_event.clear()
            try:
                await self._reconcile_leases()
                await self._database.retry_erasure()
                self._connected_since = self._connected_since or time.monotonic()
            except UnavailableError as error:
                if self._connected_since is not None:
                    log.warning("%s", error)
                self._connected_since = None
            except Exception:
                log.exception("Lease reconciliation failed")
            await wait_for_event(
                self._wake_event, min(RECONCILE_INTERVAL_SECONDS, self._takeover_seconds / 4)
            )

    async def _reconcile_leases(self) -> None:
        if (
            self._database.shared
            and (now := time.monotonic()) - self._renewed_at > self._takeover_seconds / 5
        ):
            await self._database.write(self._renew_heartbeat)
            self._renewed_at = now
        for managed in self._managed_tables:
            owned, unowned = await self._database.read(self._fetch_active_rows, managed.table)
            for row_id, (lease, task) in managed.tasks.items():
                epoch, version = owned.get(row_id, (None, 0))
                if epoch != lease.epoch:
                    if not task.cancelling():
                        task.cancel()
                elif self._database.shared and managed.versions.get(row_id) != version:
                    managed.versions[row_id] = version
                    self._signals.notify(row_id)
            epochs = {row_id: epoch for row_id, (epoch, _) in owned.items()}
            if not self.draining and (
                claimable_ids := [row_id for row_id in unowned if row_id not in managed.tasks]
            ):
                epochs |= await self._database.write(self._claim_rows, managed.table, claimable_ids)
            for row_id, epoch in epochs.items():
                if row_id not in managed.tasks and not self.draining:
                    self._start_handler(managed, Lease(managed.table, row_id, epoch))

    def _start_handler(self, managed: _ManagedTable, lease: Lease) -> None:
        async def run_handler() -> None:
            try:
                with throttle_transactions():
                    await managed.handler(lease)
            except Exception:
                log.exception("The handler failed and will be restarted", extra={"job_id": lease.id})
                await asyncio.sleep(RETRY_DELAY_SECONDS)

        def remove_task(_: object) -> None:
            del managed.tasks[lease.id]
            managed.versions.pop(lease.id, None)

        task = asyncio.create_task(run_handler())
        task.add_done_callback(remove_task)
        managed.tasks[lease.id] = lease, task

    def _renew_heartbeat(self, connection: Connection) -> None:
        renewal = (
            update(replicas).where(replicas.c.id == self._id).values(expires_at=NOW + self._takeover_seconds)
        )
        if not connection.execute(renewal).rowcount:
            connection.execute(insert(replicas).values(id=self._id, expires_at=NOW + self._takeover_seconds))
        if self.connected_seconds > self._takeover_seconds:
            connection.execute(delete(replicas).where(replicas.c.expires_at < NOW))

    def _is_unowned(self, table: Table) -> ColumnElement[bool]:
        # SQLite has one server and no rows in `replicas`, so a restart claims every row immediately.
        has_dead_holder = (table.c.holder != self._id) & table.c.holder.not_in(select(replicas.c.id))
        return table.c.holder.is_(None) | has_dead_holder

    def _fetch_active_rows(
        self, connection: Connection, table: Table
    ) -> tuple[dict[str, tuple[int, int]], list[str]]:
        """Return the epoch and version of this replica's active rows, and the ids of unowned active rows."""
        columns = table.c
        query = select(columns.id, columns.holder, columns.epoch, columns.version).where(
            columns.active, (columns.holder == self._id) | self._is_unowned(table)
        )
        rows = connection.execute(query).all()
        owned = {row_id: (epoch, version) for row_id, holder, epoch, version in rows if holder == self._id}
        return owned, [row_id for row_id, holder, _, _ in rows if holder != self._id]

    def _claim_rows(self, connection: Connection, table: Table, row_ids: list[str]) -> dict[str, int]:
        columns = table.c
        unowned = select(columns.id).where(columns.id.in_(row_ids), columns.active, self._is_unowned(table))
        claim = update(table).where(columns.id.in_(unowned.with_for_update(skip_locked=True)))
        claimed = connection.execute(
            claim.values(holder=self._id, epoch=columns.epoch + 1).returning(columns.id, columns.epoch)
        )
        return {row_id: epoch for row_id, epoch in claimed}  # noqa: C416 (a result is not a mapping)
