"""A typed client of the service. The command line is built on it."""

from kernelsos.app.client.client import Client
from kernelsos.app.client.documents import Job, Point, Prediction, Result
from kernelsos.app.client.schemas import Asked, Evaluation, Model, Outcome
from kernelsos.app.client.transport import ServiceError, Unavailable
from kernelsos.app.client.worker_loop import KeepsFailing

__all__ = [
    "Asked",
    "Client",
    "Evaluation",
    "Job",
    "KeepsFailing",
    "Model",
    "Outcome",
    "Point",
    "Prediction",
    "Result",
    "ServiceError",
    "Unavailable",
]
