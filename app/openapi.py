"""Print the OpenAPI file: `python -m kernelsos.app.openapi > openapi/openapi.json`."""

import asyncio
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from kernelsos.app.server import create_app
from kernelsos.app.settings import Settings


async def print_document(data_directory: Path) -> None:
    app = create_app(Settings.model_construct(data_dir=data_directory))
    async with app.router.lifespan_context(app):  # closes the database before its directory is deleted
        print(json.dumps(app.openapi(), indent=2))


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        asyncio.run(print_document(Path(directory)))
