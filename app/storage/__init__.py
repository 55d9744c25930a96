"""The database, which holds all persistent state. Each feature defines its own tables on `metadata`."""

from kernelsos.app.storage.database import Database, throttle_transactions
from kernelsos.app.storage.schema import NOW, create_lease_columns, generate_id, metadata

__all__ = ["NOW", "Database", "create_lease_columns", "generate_id", "metadata", "throttle_transactions"]
