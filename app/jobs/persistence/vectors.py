"""Queries on a job's long vectors, and the stored form of a specification that refers to them."""

import threading
from collections.abc import Iterable, Mapping
from functools import partial

from cachetools import LRUCache, cached
from pydantic_core import from_json, to_json
from sqlalchemy import Connection, insert, select

from kernelsos.app.errors import NotFoundError
from kernelsos.app.jobs.domain.spec import Spec
from kernelsos.app.jobs.domain.vectors import unpack_vectors
from kernelsos.app.jobs.persistence.tables import vectors

SPEC_CACHE_SIZE = 1024
NUMBERS_PER_CACHE_UNIT = 4000  # a specification takes one unit, and one more for this many measured values


def save_vectors(connection: Connection, job_id: str, contents: Mapping[str, bytes]) -> None:
    """Insert those of `contents`, by digest, that the locked job does not have."""
    if not contents:
        return
    query = select(vectors.c.digest).where(vectors.c.job_id == job_id, vectors.c.digest.in_(list(contents)))
    for digest in contents.keys() - set(connection.scalars(query)):
        connection.execute(insert(vectors), {"job_id": job_id, "digest": digest, "content": contents[digest]})


def load_vector(connection: Connection, job_id: str, digest: str) -> bytes:
    query = select(vectors.c.content).where(vectors.c.job_id == job_id, vectors.c.digest == digest)
    content: bytes | None = connection.scalar(query)
    if content is None:
        raise NotFoundError(f"The job {job_id!r} has been deleted.")
    return content


def load_vectors(connection: Connection, job_id: str, digests: Iterable[str]) -> dict[str, bytes]:
    return {digest: load_vector(connection, job_id, digest) for digest in set(digests)}


def dump_spec(spec: Spec) -> str:
    """Return `spec` as JSON, with references to the vectors of `spec.get_vectors()`."""
    outputs = [output.packed[0] for output in spec.outputs]
    return to_json(spec.model_dump(mode="json", exclude={"outputs"}) | {"outputs": outputs}).decode()


def _get_cache_units(spec: Spec) -> int:
    return 1 + sum(output.length or 0 for output in spec.problem.outputs) // NUMBERS_PER_CACHE_UNIT


@cached(LRUCache(SPEC_CACHE_SIZE, _get_cache_units), key=lambda *args: args[-1], lock=threading.Lock())
def parse_spec(connection: Connection, job_id: str, text: str) -> Spec:
    """Invert `dump_spec`. The digests make `text` a complete cache key."""
    fields, load = from_json(text), partial(load_vector, connection, job_id)
    outputs = [unpack_vectors(output, load) for output in fields.get("outputs", ())]
    return Spec.model_validate(fields | {"outputs": outputs})
