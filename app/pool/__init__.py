"""Worker pools that run numerical tasks outside the API process."""

from kernelsos.app.pool.queues import Pool, QueueName
from kernelsos.app.pool.tasks import WorkerLostError, report_progress

__all__ = ["Pool", "QueueName", "WorkerLostError", "report_progress"]
