"""Long lists of numbers, which are stored as binary under their digest and replaced by a reference."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from kernelsos.solver.arrays import Floats

MAX_INLINE_NUMBERS = 256  # in all the lists of one evaluation, or of one output's definition
VECTOR_DTYPE = "<f8"


class VectorReference(TypedDict):
    """Stands for a long list of numbers."""

    length: int
    digest: str


type PackedOutputs = dict[str, float | list[float | None] | VectorReference | None]
type VectorLoader = Callable[[str], bytes]  # by digest


def encode_vector(numbers: Sequence[float | None]) -> tuple[VectorReference, bytes]:
    """Return the reference and the content of `numbers`. None is stored as NaN."""
    content = np.array(numbers, VECTOR_DTYPE).tobytes()
    return {"length": len(numbers), "digest": hashlib.sha256(content).hexdigest()}, content


def decode_vector(content: bytes) -> Floats:
    return np.frombuffer(content, VECTOR_DTYPE)


def pack_vectors(fields: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return `fields` with references for its lists if they are long, and their contents by digest."""
    lists = {name: content for name, content in fields.items() if isinstance(content, list)}
    packed, vectors = dict(fields), {}
    if sum(map(len, lists.values())) > MAX_INLINE_NUMBERS:
        for name, numbers in lists.items():
            packed[name], content = encode_vector(numbers)
            vectors[packed[name]["digest"]] = content
    return packed, vectors


def list_references(fields: Mapping[str, Any] | None) -> list[Any]:
    return [content for content in (fields or {}).values() if isinstance(content, dict)]


def unpack_vectors(fields: Mapping[str, Any], load_vector: VectorLoader) -> dict[str, Any]:
    """Invert `pack_vectors`."""

    def load_list(digest: str) -> list[float | None]:
        vector = decode_vector(load_vector(digest))
        numbers: list[Any] = vector.tolist()
        for index in np.flatnonzero(np.isnan(vector)).tolist():
            numbers[index] = None
        return numbers

    return {
        name: load_list(content["digest"]) if isinstance(content, dict) else content
        for name, content in fields.items()
    }
