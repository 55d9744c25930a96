"""From a request to a stored specification, and the digest that makes the request idempotent."""

import hashlib
import json
import secrets
from typing import Any

from kernelsos.app.jobs.domain.spec import NewJob, Spec
from kernelsos.app.schemas import Schema

# Stored digests cover these fields even at their defaults. Any other field is hashed only when it differs
# from its default, so adding one changes no digest. Never edit this table.
ALWAYS_HASHED_FIELDS = {
    "NewJob": "name parameters budget direction method ksos backend seed concurrency tolerance deadline "
    "assume constraints noisy first_guess objective notify_url signing_secret evaluations from_job paused",
    "ParameterSpec": "name type low high scale step choices value",
    "ConstraintSpec": "coefficients min max",
    "Ksos": "kernel smoothness degree length lam restarts shrink",
    "Assume": "lipschitz curvature polynomial_degree value_error",
    "Objective": "url protocol headers timeout model config output constraint_outputs",
    "EarlierResult": "x value std_error constraints error temporary",
}


def compute_request_digest(request: NewJob) -> str:
    fields = request.model_dump(mode="json")
    _remove_added_defaults(request, fields)
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def _remove_added_defaults(model: Schema, fields: dict[str, Any]) -> None:
    """Delete from `fields`, the dump of `model`, each default that is not in `ALWAYS_HASHED_FIELDS`."""
    always_hashed = ALWAYS_HASHED_FIELDS.get(type(model).__name__, "").split()
    for name, field in type(model).model_fields.items():
        value = getattr(model, name)
        if name not in always_hashed and value == field.get_default(call_default_factory=True):
            del fields[name]
        elif isinstance(value, Schema):
            _remove_added_defaults(value, fields[name])
        elif isinstance(value, list) and value and isinstance(value[0], Schema):
            for item, item_fields in zip(value, fields[name], strict=True):
                _remove_added_defaults(item, item_fields)


def create_spec(request: NewJob) -> Spec:
    """Return the specification of `request`, with its seed drawn and its concurrency defaulted."""
    fields = {name: getattr(request, name) for name in Spec.model_fields}
    fields["seed"] = secrets.randbits(31) if request.seed is None else request.seed
    fields["concurrency"] = request.concurrency or (1 if request.objective else None)
    return Spec.model_construct(**fields)
