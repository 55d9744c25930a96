"""Assembling the application, and serving it."""

import asyncio
import gc
import logging
import signal
import socket
import sys
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import FastAPI

from kernelsos.app.dashboard import routes as dashboard
from kernelsos.app.errors import StartupError
from kernelsos.app.jobs.api import feature as jobs
from kernelsos.app.models import feature as models
from kernelsos.app.operations import probes
from kernelsos.app.operations.logs import configure_logs
from kernelsos.app.operations.timing import Timing
from kernelsos.app.pool import Pool
from kernelsos.app.security.guard import Guard
from kernelsos.app.security.keys import Keyring
from kernelsos.app.security.targets import is_exposed
from kernelsos.app.services import Services
from kernelsos.app.settings import Settings
from kernelsos.app.storage.database import open_database
from kernelsos.app.storage.leases import Supervisor
from kernelsos.app.storage.signals import Signals
from kernelsos.app.web import ProblemDocument, install_error_handlers

log = logging.getLogger(__name__)

FEATURE_INSTALLERS = [
    probes.install_routes,
    jobs.install_routes,
    models.install_routes,
    dashboard.install_routes,
]


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        errors = ProblemDocument.model_json_schema(ref_template="#/components/schemas/{model}")
        document["components"]["schemas"] |= errors.pop("$defs") | {"ProblemDocument": errors}
        return document


def create_app(settings: Settings) -> FastAPI:
    """Create the application, with its database opened and migrated. Jobs run during its lifespan."""
    with ExitStack() as setup_stack:
        database = setup_stack.enter_context(open_database(settings, exclusive=True))
        database.migrate()
        keyring = Keyring(settings, database)
        if is_exposed(settings) and not keyring.required:
            raise StartupError(
                "Other machines could reach this service, so it needs an API key. "
                "Set KERNELSOS_API_KEY, or make one with `kernelsos keys create USER`."
            )
        signals = Signals(shared=database.shared)
        supervisor = Supervisor(database, signals, settings.takeover_seconds)
        services = Services(settings, database, Pool(settings), signals, supervisor)

        @asynccontextmanager
        async def run_lifespan(_: FastAPI) -> AsyncIterator[None]:
            with resources:
                supervisor.start()
                yield
                await supervisor.stop()
                await services.pool.close()

        app = _Application(
            title="kernelsos",
            summary="Black-box optimization with a lower bound that you can check.",
            version=version("kernelsos"),
            lifespan=run_lifespan,
            docs_url=None,  # those pages load scripts from other hosts
            redoc_url=None,
            redirect_slashes=False,
        )
        app.state.services = services
        app.add_middleware(
            Guard, settings=settings, keyring=keyring, find_token_limit=partial(jobs.find_result_limit, app)
        )
        app.add_middleware(Timing)
        install_error_handlers(app)
        for install in FEATURE_INSTALLERS:
            install(app, services)
        resources = setup_stack.pop_all()
    return app


class _Server(uvicorn.Server):
    def __init__(self, settings: Settings) -> None:
        configure_logs(settings)
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        try:
            self._listener = socket.create_server((settings.host, settings.port), family=family)
        except OSError as error:
            raise StartupError(
                f"Cannot listen on {settings.host}, port {settings.port}: {error.strerror}"
            ) from None
        settings = settings.model_copy(update={"port": self._listener.getsockname()[1]})
        app, self.url = create_app(settings), settings.own_url
        self._services: Services = app.state.services
        super().__init__(
            uvicorn.Config(
                app,
                log_config=None,
                access_log=False,
                ws="none",
                timeout_keep_alive=75,
                timeout_graceful_shutdown=5,
            )
        )

    def serve_forever(self) -> None:
        log.info("Listening on %s, with data in %s", self.url, self._services.settings.data_dir)
        self.run([self._listener])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Drain the calls in flight first, while the server still accepts results."""
        log.info("Shutting down")
        drain_task = asyncio.create_task(
            self._services.supervisor.drain(self._services.settings.drain_seconds)
        )
        while not (drain_task.done() or self.force_exit):
            await asyncio.wait([drain_task], timeout=0.1)
        self._services.signals.close()
        await super().shutdown(sockets)


def serve(settings: Settings) -> None:
    """Run the service until SIGINT or SIGTERM."""
    if sys.platform == "linux":  # each call in flight is an open file, and the usual limit is 1,024
        import resource

        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    server = _Server(settings)
    signal.signal(signal.SIGTERM, lambda *_: None)  # uvicorn raises it again after drain_task: exit with 0
    gc.freeze()  # imported objects are permanent, so a full collection need not scan them
    gc.set_threshold(2000, 10, 50)  # with 1,000 calls in flight a collection takes 0.1 s, and frees little
    server.serve_forever()


@contextmanager
def run_in_thread(settings: Settings) -> Iterator[str]:
    """Run the service on a thread of this process, and yield its URL. Port 0 picks a free port."""
    server = _Server(settings)
    thread = threading.Thread(target=server.serve_forever, name="service", daemon=True)
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise StartupError("The service did not start. Its log says why.")
            time.sleep(0.01)
        yield server.url
    finally:
        server.should_exit = True
        thread.join()
