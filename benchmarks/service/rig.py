"""Shared fixtures of the timing benchmarks: a low-overhead endpoint, and the service's metrics."""

import asyncio
import json
import multiprocessing
import random
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.servers import Postgres, Server

NAMES = "abcde"
PARAMETERS = [{"name": name, "low": 0, "high": 1} for name in NAMES]


def evaluate_objective(x: dict[str, float]) -> float:
    return sum((i + 1) * (value - 0.3) ** 2 + 0.1 * abs(value - 0.6) for i, value in enumerate(x.values()))


async def _handle_call(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError, asyncio.IncompleteReadError):
        head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
        call = json.loads(await reader.readexactly(int(re.findall(r"content-length: (\d+)", head)[0])))
        await asyncio.sleep(float(head.split()[1][1:]) * random.uniform(0.5, 1.5))
        body = repr(evaluate_objective(call["x"]))
        writer.write(f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
    writer.close()


def _serve_endpoint(listener: socket.socket) -> None:
    async def main() -> None:
        await (await asyncio.start_server(_handle_call, sock=listener, backlog=2048)).serve_forever()

    asyncio.run(main())


@contextmanager
def run_simulation() -> Iterator[str]:
    """Yield the URL of an endpoint that responds to the path /N after N seconds ± 50%."""
    with socket.create_server(("127.0.0.1", 0), backlog=2048) as listener:
        process = multiprocessing.get_context("fork").Process(target=_serve_endpoint, args=(listener,))
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()


@contextmanager
def run_service(directory: Path, postgres: Postgres | None) -> Iterator[Server]:
    server = Server(directory, **({"database_url": postgres.create_database()} if postgres else {}))
    try:
        yield server.start()
    finally:
        server.kill()


def fetch_metrics(server: Server) -> dict[str, float]:
    lines = (line.rpartition(" ") for line in server.client.get("/metrics").text.splitlines())
    return {name: float(value) for name, _, value in lines if not name.startswith("#")}
