"""Registration of the model routes and the training runner."""

from fastapi import FastAPI

from kernelsos.app.models.predictions import PredictionService
from kernelsos.app.models.routes import router
from kernelsos.app.models.runner import TrainingRunner
from kernelsos.app.models.store import models
from kernelsos.app.models.transfers import remove_stale_scratch
from kernelsos.app.services import Services


def install_routes(app: FastAPI, services: Services) -> None:
    remove_stale_scratch(services)
    app.state.predictors = PredictionService(services)
    app.include_router(router)
    services.supervisor.manage(models, TrainingRunner(services).run)
