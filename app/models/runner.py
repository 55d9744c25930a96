"""Runs one model's training on the replica that holds its lease."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

from kernelsos.app.errors import InvalidRequestError, TooLargeError, UnavailableError
from kernelsos.app.models import store, tasks
from kernelsos.app.models.schemas import TrainingProgress, TrainOnFile
from kernelsos.app.models.transfers import PART_BYTES, create_scratch_path, fetch_table
from kernelsos.app.pool import WorkerLostError
from kernelsos.app.services import Services
from kernelsos.app.storage import NOW
from kernelsos.app.storage.leases import Lease
from kernelsos.app.tables.limits import Limits

log = logging.getLogger(__name__)

SENT_WHOLE_BYTES = 2**23  # with Dask, a smaller file is trained on one worker, and a larger one on all


class TrainingRunner:
    def __init__(self, services: Services) -> None:
        self._services = services

    async def run(self, lease: Lease) -> None:
        database = self._services.database
        if row := await database.write(store.start_training, lease):
            try:
                await self._train_model(lease, row.options and TrainOnFile(file=None, **row.options))
            except (InvalidRequestError, TooLargeError, WorkerLostError) as error:
                await self._record_failure(lease, str(error))
            except MemoryError:
                await self._record_failure(
                    lease, "The worker ran out of memory. Train on fewer rows or `centers`."
                )
            except UnavailableError, OSError:
                raise  # the supervisor starts it again
            except Exception:
                log.exception("Training failed", extra={"job_id": lease.id})
                await self._record_failure(lease, "Internal error. The service log has the details.")
            self._services.signals.notify(lease.id)
        while await database.write(store.delete_next_part, lease):
            pass

    async def _train_model(self, lease: Lease, form: TrainOnFile | None) -> None:
        services, settings = self._services, self._services.settings

        async def save_progress(progress: TrainingProgress) -> None:
            with suppress(UnavailableError):
                await services.database.write(store.update_model, lease, progress=progress.model_dump())

        with create_scratch_path(services) as path:
            await fetch_table(services, lease.id, path)
            source: Any = path
            if settings.dask_address and path.stat().st_size < SENT_WHOLE_BYTES:
                source = await asyncio.to_thread(path.read_bytes)
            summary, content = await services.pool.run(
                tasks.train_model,
                source,
                form,
                Limits.from_settings(settings),
                settings.device,
                settings.dask_address,
                queue="training",
                local=source is path,
                on_progress=save_progress,
            )
        chunks = [content[start : start + PART_BYTES] for start in range(0, len(content), PART_BYTES)]
        await services.database.write(store.save_trained_model, lease, summary, chunks)

    async def _record_failure(self, lease: Lease, message: str) -> None:
        await self._services.database.write(
            store.update_model, lease, status="failed", message=message, ended_at=NOW
        )
