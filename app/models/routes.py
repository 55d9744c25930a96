"""/v1/models"""

from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Query, Request, Response

from kernelsos.app import web
from kernelsos.app.errors import TooLargeError
from kernelsos.app.models import store, tasks
from kernelsos.app.models.predictions import PredictionService
from kernelsos.app.models.schemas import (
    ImportFile,
    Model,
    ModelPage,
    PredictFile,
    PredictRows,
    Probabilities,
    TrainOnFile,
    TrainOnRows,
    Values,
)
from kernelsos.app.models.transfers import receive_upload, store_upload
from kernelsos.app.schemas import TERMINAL_STATUSES, Schema, Text
from kernelsos.app.security.access import Owner
from kernelsos.app.services import ServicesDependency
from kernelsos.app.tables.limits import Limits

MAX_FILE_BYTES = 2**29

router = web.create_router(prefix="/v1/models", tags=["models"])


def _describe_request_body(form: type[Schema], json: type[Schema] | None = None) -> dict[str, Any]:
    bodies = {"application/json": json, "multipart/form-data": form}
    content = {kind: {"schema": body.model_json_schema()} for kind, body in bodies.items() if body}
    return {"requestBody": {"required": True, "content": content}}


def _get_prediction_service(request: Request) -> PredictionService:
    predictors: PredictionService = request.app.state.predictors
    return predictors


def _set_location(model: Model, request: Request, response: Response) -> Model:
    response.headers["Location"] = f"{request.scope['root_path']}/v1/models/{model.id}"
    return model


@router.post(
    "/{model_id}/predict",
    response_model=Probabilities | Values,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
    openapi_extra=_describe_request_body(PredictFile, PredictRows),
)
async def predict(model_id: str, request: Request, owner: Owner) -> Response:
    """Predict for rows or for a file. `Accept: text/csv` gives the reply as a table."""
    return await _get_prediction_service(request).create_response(owner, model_id, request)


@router.post("", status_code=202, openapi_extra=_describe_request_body(TrainOnFile, TrainOnRows))
async def create_model(
    request: Request, response: Response, services: ServicesDependency, owner: Owner
) -> Model:
    """Train a model on rows, or on a CSV file, a workbook or a Parquet file."""
    async with receive_upload(request, services, TrainOnFile) as (path, form):
        limits = Limits.from_settings(services.settings)
        name, summary = await services.pool.run(
            tasks.preview_table, path, form, limits, queue="tables", local=True
        )
        model = await store_upload(services, owner, path, "table", name, summary, form and form.model_dump())
    return _set_location(model, request, response)


@router.post("/import", status_code=201, openapi_extra=_describe_request_body(ImportFile))
async def import_model(
    request: Request, response: Response, services: ServicesDependency, owner: Owner
) -> Model:
    """Add a model that was downloaded from this service or another."""
    async with receive_upload(request, services, ImportFile) as (path, form):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise TooLargeError(f"A model's file is limited to {MAX_FILE_BYTES:,} bytes.", "file")
        summary = await services.pool.run(tasks.read_summary, path, queue="tables", local=True)
        model = await store_upload(services, owner, path, "model", form.name if form else None, summary, None)
    return _set_location(model, request, response)


@router.get("")
async def list_models(
    services: ServicesDependency,
    owner: Owner,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    cursor: Text | None = None,
) -> ModelPage:
    """Newest first."""
    return await services.database.read(store.list_models, owner, limit, cursor)


@router.get("/{model_id}")
async def get_model(model_id: str, services: ServicesDependency, owner: Owner, wait: web.Wait = 0) -> Model:
    return await services.signals.wait_until(
        model_id,
        lambda: services.database.read(store.get_model, owner, model_id),
        lambda model: model.status in TERMINAL_STATUSES,
        wait,
    )


@router.get("/{model_id}/file")
async def download_model(model_id: str, services: ServicesDependency, owner: Owner) -> Response:
    """The model as versioned JSON."""
    model = await services.database.read(store.get_trained_model, owner, model_id)
    content = await services.database.read(store.get_file, owner, model_id)
    disposition = f"attachment; filename*=UTF-8''{quote(model.name or model.id, safe='')}.json"
    return Response(content, media_type="application/json", headers={"Content-Disposition": disposition})


@router.post("/{model_id}/cancel")
async def cancel_model(model_id: str, services: ServicesDependency, owner: Owner) -> Model:
    model = await services.database.write(store.cancel_training, owner, model_id)
    services.supervisor.wake()
    services.signals.notify(model_id)
    return model


@router.delete("/{model_id}", status_code=204)
async def delete_model(model_id: str, request: Request, services: ServicesDependency, owner: Owner) -> None:
    """Remove the model, and stop its training."""
    await services.database.read(store.get_model, owner, model_id)
    await services.database.write(store.mark_deleted, model_id)
    _get_prediction_service(request).evict_model(owner, model_id)
    services.supervisor.wake()
    services.signals.notify(model_id)
