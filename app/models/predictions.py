"""Dispatch of prediction requests: small batches inline, larger ones on a thread, files in the pool."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from kernelsos.app.models import store, tasks
from kernelsos.app.models.schemas import PredictFile
from kernelsos.app.models.transfers import PART_BYTES, has_form, receive_upload
from kernelsos.app.services import Services
from kernelsos.app.tables.limits import Limits

if TYPE_CHECKING:
    from kernelsos.app.models.predictor import Predictor

CACHE_BYTES = 2**27  # of model files; the loaded models take about twice that
SMALL_BODY_BYTES = 2**18
MAX_SMALL_BATCH_ROWS = 8


class PredictionService:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._loaded: OrderedDict[tuple[str, str], Predictor] = OrderedDict()
        self._deletion_count = 0

    def evict_model(self, owner: str, model_id: str) -> None:
        self._loaded.pop((owner, model_id), None)
        self._deletion_count += 1

    async def create_response(self, owner: str, model_id: str, request: Request) -> Response:
        as_csv = "text/csv" in request.headers.get("accept", "")
        media_type = "text/csv" if as_csv else "application/json"
        if has_form(request) or len(body := await request.body()) > SMALL_BODY_BYTES:
            return StreamingResponse(
                await self._predict_in_pool(owner, model_id, request, as_csv), media_type=media_type
            )
        predictor = await self._get_predictor(owner, model_id)
        rows = predictor.parse_rows(body)
        chunks = predictor.predict_rows(rows, as_csv)
        content = (
            b"".join(chunks)
            if len(rows) <= MAX_SMALL_BATCH_ROWS
            else await asyncio.to_thread(b"".join, chunks)
        )
        return Response(content, media_type=media_type)

    async def _predict_in_pool(
        self, owner: str, model_id: str, request: Request, as_csv: bool
    ) -> Iterator[bytes]:
        services = self._services
        model = await services.database.read(store.get_file, owner, model_id)
        async with receive_upload(request, services, PredictFile) as (path, form):
            limits = Limits.from_settings(services.settings)
            response_path = await services.pool.run(
                tasks.predict, model, path, form, as_csv, limits, queue="tables", local=True
            )
            return _stream_file(response_path.open("rb"))  # the open file outlives its directory

    async def _get_predictor(self, owner: str, model_id: str) -> Predictor:
        database, key, deletion_count = self._services.database, (owner, model_id), self._deletion_count
        if predictor := self._loaded.get(key):
            self._loaded.move_to_end(key)
            if database.shared:  # another replica may have deleted it
                await database.read(store.get_trained_model, owner, model_id)
            return predictor
        predictor = await asyncio.to_thread(
            _load_predictor, await database.read(store.get_file, owner, model_id)
        )
        if deletion_count == self._deletion_count:
            self._loaded[key] = predictor
        while len(self._loaded) > 1 and sum(loaded.size for loaded in self._loaded.values()) > CACHE_BYTES:
            self._loaded.popitem(last=False)
        return predictor


def _load_predictor(content: bytes) -> Predictor:
    from kernelsos.app.models.predictor import Predictor  # scipy and polars are slow to import

    return Predictor(content)


def _stream_file(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from iter(lambda: file.read(PART_BYTES), b"")
