"""Validation of the parts of a job file that the service never sees."""

from typing import Any

from kernelsos.app.worker import SetupError


def validate_dataclass[T](dataclass_type: type[T], fields: dict[str, Any], path: str) -> T:
    """Build `dataclass_type` from `fields`. A `SetupError` names each invalid field under `path`."""
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(dataclass_type).validate_python(fields)
    except ValidationError as error:
        messages = (f"{'.'.join(map(str, (path, *e['loc'])))}: {e['msg']}" for e in error.errors())
        raise SetupError("\n".join(messages)) from None
