"""A gantry crane that must carry a swinging load 10 m and leave it still, behind its own HTTP endpoint."""

import json
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from scipy.integrate import solve_ivp

TROLLEY_MASS, LOAD_MASS = 1000.0, 1500.0  # kg
ROPE_LENGTH, DISTANCE = 8.0, 10.0  # m
GRAVITY = 9.81
DURATION = 40.0  # s
PARAMETERS = [
    {"name": "pull", "low": 100, "high": 800},  # N per m of remaining distance
    {"name": "brake", "low": 800, "high": 4000},  # N per m/s of trolley speed
    {"name": "antisway", "low": 0, "high": 8000},  # N per rad of swing
]


def compute_cost(pull: float, brake: float, antisway: float) -> float:
    """Integrate one move under this controller, and return its position, swing and force penalties."""

    def compute_derivatives(_: float, state: Sequence[float]) -> list[float]:
        position, speed, angle, angular_speed, _ = state
        sin, cos = math.sin(angle), math.cos(angle)
        force = pull * (DISTANCE - position) - brake * speed + antisway * angle
        rope_force = LOAD_MASS * sin * (ROPE_LENGTH * angular_speed**2 + GRAVITY * cos)
        acceleration = (force + rope_force) / (TROLLEY_MASS + LOAD_MASS * sin**2)
        position_error = (position + ROPE_LENGTH * sin) / DISTANCE - 1
        penalty = position_error**2 + 10 * angle**2 + (force / 5000) ** 2
        angular_acceleration = -(acceleration * cos + GRAVITY * sin) / ROPE_LENGTH
        return [speed, acceleration, angular_speed, angular_acceleration, penalty]

    solution = solve_ivp(compute_derivatives, (0, DURATION), [0.0] * 5, "DOP853", rtol=1e-10, atol=1e-12)
    if not solution.success:
        raise ArithmeticError(solution.message)
    return float(solution.y[-1, -1])


class RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        result: dict[str, object]
        try:
            result = {"value": compute_cost(**call["x"])}
        except Exception as error:
            result = {"error": f"{type(error).__name__}: {error}"}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(result).encode())

    def log_message(self, format: str, *args: object) -> None:
        """Suppress the access log, which would corrupt the progress bar."""


@contextmanager
def serve_endpoint() -> Iterator[str]:
    """Serve the simulation on a free loopback port, and yield its URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
