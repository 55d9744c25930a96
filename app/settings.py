"""The service's settings. Each field is also the variable KERNELSOS_<FIELD>."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, FilePath, HttpUrl, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

MIB = 1 << 20


def _split_list(value: object) -> object:
    return value.replace(",", " ").lower().split() if isinstance(value, str) else value


HostList = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_list)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="KERNELSOS_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    public_url: HttpUrl | None = None
    data_dir: Path = Path("kernelsos-data")
    database_url: SecretStr | None = None
    dask_address: str | None = None
    device: str | None = None  # for training, such as "cuda"
    workers: PositiveInt = min(os.cpu_count() or 1, 8)

    api_key: SecretStr | None = None
    allowed_hosts: HostList = ()
    allowed_targets: HostList = ()
    ca_file: FilePath | None = None
    proxy: SecretStr | None = None
    no_proxy: HostList = ()

    max_body_bytes: PositiveInt = 64 * MIB
    max_upload_bytes: PositiveInt = 4096 * MIB
    max_unpacked_bytes: PositiveInt = 16384 * MIB
    max_rows: PositiveInt = 50_000_000
    max_jobs_per_key: PositiveInt = 1000

    outage_seconds: PositiveFloat = 30  # an endpoint that is unreachable for longer pauses or fails its job
    takeover_seconds: PositiveFloat = 10  # a replica with no heartbeat for longer loses its jobs
    drain_seconds: float = Field(default=5, ge=0)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["text", "json"] = "text"

    @property
    def own_url(self) -> str:
        return f"http://[{self.host}]:{self.port}" if ":" in self.host else f"http://{self.host}:{self.port}"
