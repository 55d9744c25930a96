"""Conversion of settings to Python's built-in types."""


def coerce_fields(instance: object, field_type: type, *names: str) -> None:
    """Convert the named fields of a frozen dataclass to `field_type`, unless they are None.

    numpy's scalars are not JSON-serializable, and float32 arithmetic would invalidate a proof.
    """
    for name in names:
        if (value := getattr(instance, name)) is not None:
            object.__setattr__(instance, name, field_type(value))
