"""File transfer between a request, the scratch directory that workers read, and the database."""

import asyncio
import shutil
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import Request
from starlette.datastructures import UploadFile

from kernelsos.app.errors import InvalidRequestError, UnavailableError, UnsupportedMediaTypeError
from kernelsos.app.models import store
from kernelsos.app.models.schemas import MAX_COLUMNS, Model, Summary
from kernelsos.app.schemas import Schema, validate_schema
from kernelsos.app.services import Services
from kernelsos.app.web import is_json

PART_BYTES = 2**22
STALE_SECONDS = 7 * 86400
LIST_FIELDS = ("categorical", "ignore", "columns")


def remove_stale_scratch(services: Services) -> None:
    """Remove scratch directories left by a crash. Replicas may share them, so they remove only old ones."""
    for directory in services.settings.data_dir.glob("scratch-*"):
        with suppress(OSError):
            if not services.database.shared or directory.stat().st_mtime < time.time() - STALE_SECONDS:
                shutil.rmtree(directory)


@contextmanager
def create_scratch_path(services: Services) -> Iterator[Path]:
    """Yield a file path in a new temporary directory."""
    with TemporaryDirectory(
        prefix="scratch-", dir=services.settings.data_dir, ignore_cleanup_errors=True
    ) as directory:
        yield Path(directory).resolve() / "file"


def has_form(request: Request) -> bool:
    content_type = request.headers.get("content-type", "")
    if is_json(content_type):
        return False
    if not content_type.lower().startswith("multipart/form-data"):
        raise UnsupportedMediaTypeError(
            "Send JSON with Content-Type: application/json, or a file as multipart/form-data."
        )
    return True


@asynccontextmanager
async def receive_upload[S: Schema](
    request: Request, services: Services, schema: type[S]
) -> AsyncIterator[tuple[Path, S | None]]:
    """Yield the uploaded file's path and its form, or the path of the JSON body and None."""
    with create_scratch_path(services) as path:
        if not has_form(request):
            await asyncio.to_thread(path.write_bytes, await request.body())
            yield path, None
            return
        async with request.form(max_files=1, max_fields=4 * MAX_COLUMNS, max_part_size=2**14) as form:
            if not isinstance(upload := form.get("file"), UploadFile):
                raise InvalidRequestError("Attach a file, as with curl -F file=@table.csv.", "file")
            values = {
                name: form.getlist(name) if name in LIST_FIELDS else form[name]
                for name in form
                if form[name] != ""
            }
            fields = validate_schema(schema, values | {"file": None})
            with path.open("wb") as file:
                await asyncio.to_thread(shutil.copyfileobj, upload.file, file, PART_BYTES)
        yield path, fields


async def store_upload(
    services: Services,
    owner: str,
    path: Path,
    role: store.Role,
    name: str | None,
    summary: Summary,
    options: object,
) -> Model:
    """Create a model from the file at `path`. It becomes visible once all its parts are stored."""
    database = services.database
    model_id = await database.write(
        store.create_model, owner, name, summary, options, services.settings.max_jobs_per_key
    )
    try:
        with path.open("rb") as file:
            for number, content in enumerate(iter(lambda: file.read(PART_BYTES), b"")):
                await database.write(store.add_part, model_id, role, number, content)
        return await database.write(store.complete_upload, model_id, role)
    except BaseException:
        with suppress(UnavailableError):
            await database.write(store.mark_deleted, model_id)
        raise
    finally:
        services.supervisor.wake()


async def fetch_table(services: Services, model_id: str, path: Path) -> None:
    with path.open("wb") as file:
        for number in count():
            if (content := await services.database.read(store.get_part, model_id, "table", number)) is None:
                return
            await asyncio.to_thread(file.write, content)
