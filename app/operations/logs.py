"""One line for each event, as text or as JSON. An event about a job carries its `job_id`."""

import json
import logging
from datetime import UTC, datetime

from kernelsos.app.settings import Settings


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        ids = {name: vars(record)[name] for name in ("job_id", "evaluation_id") if name in vars(record)}
        traceback = {"exception": self.formatException(record.exc_info)} if record.exc_info else {}
        if self._as_json:
            return json.dumps({"time": time, "level": level, "message": message, **ids, **traceback})
        escaped_message = message if message.isprintable() else repr(message)  # it may quote a user's text
        line = " ".join([time, level, escaped_message, *(f"{name}={value}" for name, value in ids.items())])
        return "\n".join([line, *traceback.values()])


def configure_logs(settings: Settings) -> None:
    """Enable only the service's loggers. HTTP libraries log URLs, which may contain secrets."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings.log_format == "json"))
    for name, level in (
        ("kernelsos", settings.log_level),
        ("uvicorn.error", "warning"),
        ("asyncio", "error"),
    ):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(level.upper())
