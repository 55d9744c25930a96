"""The shared services that every feature depends on."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from kernelsos.app.pool import Pool
from kernelsos.app.settings import Settings
from kernelsos.app.storage import Database
from kernelsos.app.storage.leases import Supervisor
from kernelsos.app.storage.signals import Signals


@dataclass(frozen=True)
class Services:
    settings: Settings
    database: Database
    pool: Pool
    signals: Signals
    supervisor: Supervisor


async def _get_services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


ServicesDependency = Annotated[Services, Depends(_get_services)]
