"""Real servers on loopback: the service, its database and cluster, and simulations for it to call."""

import json
import os
import secrets
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx
import psutil
import psycopg


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(predicate: Callable[[], Any], seconds: float = 120) -> Any:
    """Poll `predicate` for up to `seconds`, and return its first truthy result."""
    deadline, delay = time.monotonic() + seconds, 0.01
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"the predicate still returned {value!r} after {seconds} s"
        time.sleep(delay := min(1.3 * delay, 0.25))
    return value


class Server:
    """`kernelsos serve`, with each keyword as a KERNELSOS_* variable."""

    def __init__(
        self, directory: Path, *, prefix: tuple[str, ...] = (), python: str = sys.executable, **settings: Any
    ) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.settings = {"port": find_free_port(), "data_dir": directory / "data", "workers": 2} | settings
        self.data_dir = Path(self.settings["data_dir"])
        self.log = directory / "service.log"
        self.url = f"http://127.0.0.1:{self.settings['port']}"
        self.client = self.create_client(settings.get("api_key"))
        self._prefix, self._python = prefix, python
        self.process: subprocess.Popen | None = None

    def create_client(self, key: str | None) -> httpx.Client:
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=150, trust_env=False, verify=False)

    @property
    def environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("KERNELSOS_")}
        return inherited | {f"KERNELSOS_{name.upper()}": str(value) for name, value in self.settings.items()}

    def run_command(self, *words: object) -> subprocess.CompletedProcess:
        """Run a `kernelsos` subcommand with this server's settings."""
        arguments = [self._python, "-m", "kernelsos.app", *map(str, words)]
        return subprocess.run(arguments, env=self.environment, capture_output=True, text=True, timeout=120)

    def start_process(self) -> None:
        with self.log.open("ab") as log:
            arguments = [*self._prefix, self._python, "-m", "kernelsos.app", "serve"]
            self.process = subprocess.Popen(arguments, env=self.environment, stdout=log, stderr=log)

    def start(self) -> Server:
        self.start_process()
        wait_until(self._is_ready)
        return self

    def _is_ready(self) -> bool:
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.client.get("/healthz").is_success
        except httpx.TransportError:
            return False

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.kill()


@dataclass
class Reply:
    """The return value of an endpoint's function for any response other than a 200 with JSON."""

    status: int = 200
    body: str | bytes = ""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Call:
    path: str
    headers: dict[str, str]
    raw: bytes
    time: float

    @property
    def body(self) -> Any:
        return json.loads(self.raw)


class _Listener(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address) -> None:
        if not isinstance(sys.exception(), OSError):  # the service may close the connection
            super().handle_error(request, client_address)


class Endpoint:
    """A simulation behind HTTP. `function(x)` returns the reply, and `calls` records the requests."""

    def __init__(
        self, function: Callable[[Any], Any], tls: ssl.SSLContext | None = None, whole: bool = False
    ) -> None:
        """If `whole` is true, `function` receives the whole request body instead of its `x`."""
        self.function, self._tls, self.whole = function, tls, whole
        self.calls: list[Call] = []
        self.port = find_free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/f"

    def start(self) -> Endpoint:
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                raw = self.rfile.read(int(self.headers["Content-Length"]))
                call = Call(self.path, {k.lower(): v for k, v in self.headers.items()}, raw, time.monotonic())
                endpoint.calls.append(call)
                reply = endpoint.function(call.body if endpoint.whole else call.body.get("x"))
                if not isinstance(reply, Reply):
                    reply = Reply(body=json.dumps(reply))
                body = reply.body.encode() if isinstance(reply.body, str) else reply.body
                self.send_response(reply.status)
                for name, value in {"Content-Length": str(len(body)), **reply.headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_) -> None:
                pass

        self._listener = _Listener(("127.0.0.1", self.port), Handler)
        if self._tls:
            self._listener.socket = self._tls.wrap_socket(self._listener.socket, server_side=True)
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self) -> None:
        self._listener.shutdown()
        self._listener.server_close()


class Postgres:
    """A temporary PostgreSQL server. It refuses to run as root, so root runs it as the user `postgres`."""

    def __init__(self) -> None:
        self.directory, self.port = Path(tempfile.mkdtemp(prefix="postgres-")), find_free_port()
        self._account = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
        if self._account:
            shutil.chown(self.directory, **self._account)
        options = ["--no-sync", "-A", "trust", "-U", "tester", "-E", "UTF8", "data"]
        arguments = [self.find_bin_directory() / "initdb", *options]
        subprocess.run(arguments, check=True, capture_output=True, cwd=self.directory, **self._account)

    @staticmethod
    def find_bin_directory() -> Path | None:
        candidates = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
        return next((Path(path).resolve().parent for path in reversed(candidates) if path), None)

    def _build_url(self, name: str) -> str:
        return f"postgresql://tester:database-password@127.0.0.1:{self.port}/{name}"

    def start(self) -> Postgres:
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        arguments = [self.find_bin_directory() / "postgres", *options]
        with (self.directory / "log").open("ab") as log:
            self.process = subprocess.Popen(arguments, cwd=self.directory, stderr=log, **self._account)
        wait_until(self._is_ready)
        return self

    def _is_ready(self) -> bool:
        assert self.process.poll() is None, (self.directory / "log").read_text()
        try:
            psycopg.connect(self._build_url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True

    def create_database(self) -> str:
        with psycopg.connect(self._build_url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := f'd{secrets.token_hex(6)}')}")
        return self._build_url(name)

    def kill(self) -> None:
        """Kill all of the server's processes at once, to simulate a crash."""
        self.process.send_signal(signal.SIGSTOP)
        children = psutil.Process(self.process.pid).children()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.process.kill()
        self.process.wait()
        wait_until(lambda: not any(map(is_alive, children)))

    def remove(self) -> None:
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.directory)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class DaskCluster:
    """A scheduler and single-threaded workers, each a process that listens on loopback only."""

    def __init__(self, directory: Path, workers: int = 2) -> None:
        self._directory, self._worker_count, self._port = directory, workers, find_free_port()
        self.address = f"tcp://127.0.0.1:{self._port}"
        self.workers: list[subprocess.Popen] = []

    def _start_process(self, program: str, *options: str) -> subprocess.Popen:
        arguments = [sys.executable, "-m", f"distributed.cli.dask_{program}", *options, "--host", "127.0.0.1"]
        arguments += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
        with (self._directory / "dask.log").open("ab") as log:
            return subprocess.Popen(arguments, cwd=self._directory, env=environment, stdout=log, stderr=log)

    def start(self) -> DaskCluster:
        from distributed import Client

        self.scheduler = self._start_process("scheduler", "--port", str(self._port))
        options = "--nthreads", "1", "--no-nanny"
        self.workers = [
            self._start_process("worker", self.address, *options) for _ in range(self._worker_count)
        ]
        with Client(self.address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(self._worker_count, timeout=120)
        return self

    def kill(self) -> None:
        for process in (self.scheduler, *self.workers):
            process.kill()
            process.wait()
