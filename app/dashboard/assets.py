"""The dashboard's static files. They contain no user data, so they need no key."""

from pathlib import Path

from fastapi import FastAPI
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; base-uri 'none'"
)
HEADERS = {
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "Cache-Control": "no-cache",
}  # revalidate after an upgrade


class _AssetFiles(StaticFiles):
    def get_path(self, scope: Scope) -> str:
        """Use the route parameter, since a mount computes the wrong path if a proxy strips a prefix."""
        return str(scope["path_params"].get("name", "index.html"))

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(HEADERS)
        return response


_files = _AssetFiles(
    directory=Path(__file__).with_name("static"), packages=[("kernelsos.app.dashboard", "vendor")]
)


def read_asset(name: str) -> str:
    return Path(_files.lookup_path(name)[0]).read_text(encoding="utf-8")


def install_routes(app: FastAPI) -> None:
    for path in ("/", "/static/{name}"):
        app.add_route(path, GZipMiddleware(_files, compresslevel=1), ["GET"], include_in_schema=False)  # type: ignore[arg-type]
