"""API keys. Each is 256 random bits, so a plain hash is enough to store it safely."""

import asyncio
import hashlib
import hmac
import secrets
import time

from sqlalchemy import Column, Connection, Double, String, Table, insert, select, update

from kernelsos.app.errors import UnavailableError
from kernelsos.app.settings import Settings
from kernelsos.app.storage import NOW, Database, metadata

OPERATOR = "operator"  # owns resources created with KERNELSOS_API_KEY, or with no key at all
KEY_PREFIX = "ksk_"
TOKEN_PREFIX = "kst_"  # of a token for one job or one evaluation, which the job's routes check
CACHE_TTL_SECONDS = 1

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", String, primary_key=True),
    Column("owner", String, nullable=False),
    Column("digest", String, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("revoked_at", Double),
)


def _hash_key(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def create_key(connection: Connection, owner: str) -> tuple[str, str]:
    """Create a key for `owner`. Return its id and the key, of which only the hash is stored."""
    key_id, key = secrets.token_hex(4), KEY_PREFIX + secrets.token_urlsafe(32)
    connection.execute(insert(api_keys).values(id=key_id, owner=owner, digest=_hash_key(key), created_at=NOW))
    return key_id, key


def revoke_key(connection: Connection, key_id: str) -> bool:
    revocation = update(api_keys).where(api_keys.c.id == key_id, api_keys.c.revoked_at.is_(None))
    return bool(connection.execute(revocation.values(revoked_at=NOW)).rowcount)


def load_keys(connection: Connection) -> dict[str, str | None]:
    """Map each digest to its owner. A revoked key maps to None, so that authentication stays required."""
    rows = connection.execute(select(api_keys))
    return {row.digest: row.owner if row.revoked_at is None else None for row in rows}


class Keyring:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._operator_digest = _hash_key(settings.api_key.get_secret_value()) if settings.api_key else None
        self._database = database
        self._lock = asyncio.Lock()
        self._loaded_at = -float("inf")
        with database.transaction(write=False) as connection:
            self._owners = load_keys(connection)

    @property
    def required(self) -> bool:
        return bool(self._operator_digest or self._owners)

    async def find_owner(self, key: str | None) -> str | None:
        """Return the owner of `key`, or None if it is invalid. With no keys, every caller is the operator."""
        digest = _hash_key(key or "")
        if self._operator_digest and hmac.compare_digest(digest, self._operator_digest):
            return OPERATOR
        if time.monotonic() - self._loaded_at > CACHE_TTL_SECONDS:
            await self._reload_keys()
        return self._owners.get(digest) if self.required else OPERATOR

    async def _reload_keys(self) -> None:
        async with self._lock:
            if (now := time.monotonic()) - self._loaded_at > CACHE_TTL_SECONDS:
                try:
                    self._owners = await self._database.read(load_keys)
                except UnavailableError:
                    now = time.monotonic()  # keys cannot change while the database is unavailable
                self._loaded_at = now
