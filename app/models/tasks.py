"""Functions that run in the worker pool. Their imports are local, so the API process does not load them."""

from pathlib import Path
from tempfile import TemporaryDirectory

from kernelsos.app.models.schemas import PredictFile, Summary, TrainOnFile
from kernelsos.app.tables.limits import Limits


def preview_table(path: Path, form: TrainOnFile | None, limits: Limits) -> tuple[str | None, Summary]:
    """Validate the first batch of the table, and return the model's name and a preliminary summary."""
    from kernelsos.app.models.dataset import DatasetReader

    reader = DatasetReader(path, form, limits)
    return reader.options.name, reader.preview_summary()


def train_model(
    source: Path | bytes, form: TrainOnFile | None, limits: Limits, device: str | None, cluster: str | None
) -> tuple[Summary, bytes]:
    """Return the trained model's summary and file. If `form` is None, `source` is a JSON body."""
    from kernelsos.app.models.training import train_from_file

    if isinstance(source, Path):
        return train_from_file(source, form, limits, device, cluster)
    with TemporaryDirectory() as directory:
        (path := Path(directory) / "table").write_bytes(source)
        return train_from_file(path, form, limits, device, None)


def read_summary(path: Path) -> Summary:
    from kernelsos.app.models.document import read_document

    return read_document(path.read_bytes()).summary


def predict(model: bytes, path: Path, form: PredictFile | None, as_csv: bool, limits: Limits) -> Path:
    """Predict for the table or, without `form`, the JSON body at `path`. Return the response's path."""
    from kernelsos.app.models.predictor import Predictor

    predictor = Predictor(model)
    with (response_path := path.with_name("reply")).open("wb") as file:
        if form:
            file.writelines(predictor.predict_table(path, form, as_csv, limits))
        else:
            file.writelines(predictor.predict_rows(predictor.parse_rows(path.read_bytes()), as_csv))
    return response_path
