"""Training in a worker: read the table, fit the model, and serialize it."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from kernelsos.app.models import schemas
from kernelsos.app.models.dataset import DatasetReader
from kernelsos.app.models.document import create_loss, write_document
from kernelsos.app.models.schemas import Summary, TrainingProgress, TrainOnFile
from kernelsos.app.models.sharding import create_cluster_shards
from kernelsos.app.pool import report_progress
from kernelsos.app.tables.limits import Limits
from kernelsos.solver.learning.fitting import create_local_shards
from kernelsos.solver.learning.report import Report
from kernelsos.solver.learning.training import Settings, train_model


def train_from_file(
    path: Path, form: TrainOnFile | None, limits: Limits, device: str | None, cluster: str | None
) -> tuple[Summary, bytes]:
    with TemporaryFile(dir=path.parent) as spool:
        reader = DatasetReader(path, form, limits)
        options = reader.options
        data = reader.read_dataset(spool, lambda rows: _publish_progress(f"reading: {rows:,} rows", 0.0))
        del reader  # it holds the first batch
        summary = data.summary
        used = [column for column in summary.columns if column.kind != "unused"]
        settings = Settings(
            **options.model_dump(include={"kernel", "sigma", "lam", "centers", "seed"}),
            categorical=tuple(index for index, column in enumerate(used) if column.kind == "text"),
            device=device,
        )
        create_shards = partial(create_cluster_shards, cluster) if cluster else create_local_shards
        model, report = train_model(
            data.x, data.y, data.weights, create_loss(summary), settings, _publish_progress, create_shards
        )
    kernel = model.kernel.to_dict()
    name = "laplace" if kernel["name"] == "sobolev" else kernel["name"]
    summary.settings = schemas.Chosen(
        kernel=name, sigma=kernel["length"], lam=report.lam, centers=len(model.centers)
    )
    summary.report = _convert_report(report)
    if not report.converged:
        summary.notes.append("The fit did not converge. A larger `lam` converges faster.")
    return summary, write_document(summary, data.levels, data.percent_columns, model)


def _publish_progress(stage: str, share: float) -> None:
    report_progress(TrainingProgress(stage=stage, share=round(share, 3)))


def _convert_report(report: Report) -> schemas.Report:
    fields = {name: value for name, value in asdict(report).items() if name != "lam"}
    if report.calibration is not None and report.confusion is not None:
        bins = [
            dict(zip(("predicted", "observed", "rows"), row, strict=True))
            for row in report.calibration.tolist()
        ]
        fields |= {"calibration": bins, "confusion": report.confusion.tolist()}
    return schemas.Report(**fields)
