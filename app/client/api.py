"""One method for each operation of the HTTP API."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack, cast
from urllib.parse import quote

import httpx

from kernelsos.app.client.documents import TERMINAL_STATUSES, Job, Prediction, TableFormat
from kernelsos.app.client.schemas import Batch, Evaluation, Fit, Imported, Model, Summary
from kernelsos.app.client.transport import ServiceError, Transport, retry_request
from kernelsos.solver.outcome import OutcomeError, parse_outcome


def _build_path(*parts: str) -> str:
    return "/v1/" + "/".join(quote(part, safe="") for part in parts)


def _convert_arrays(content: Any) -> Any:
    """Replace the NumPy arrays and scalars in `content`, such as a `measured`, with JSON's types."""
    if isinstance(content, Mapping):
        return {key: _convert_arrays(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [_convert_arrays(element) for element in content]
    return content.tolist() if hasattr(content, "tolist") else content


class ServiceApi(Transport):
    def submit(self, spec: Mapping[str, Any], *, idempotency_key: str | None = None) -> Job:
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        return cast(Job, self.call("POST", _build_path("jobs"), json=_convert_arrays(spec), headers=headers))

    def job(self, job_id: str, *, wait: float = 0, after: int | None = None) -> Job:
        """Return the job, waiting up to `wait` seconds for it to end or to pass version `after`."""
        return cast(Job, self.call("GET", _build_path("jobs", job_id), params={"wait": wait, "after": after}))

    def watch(self, job_id: str) -> Iterator[Job]:
        """Yield the job now and after each change, until it ends. Retry through outages."""
        yield (job := self.job(job_id))
        while job["status"] not in TERMINAL_STATUSES:
            yield (job := retry_request(partial(self.job, job_id, wait=30, after=job["version"])))

    def wait(self, job_id: str) -> Job:
        """Return the job once it has ended. Retry through outages."""
        while (job := retry_request(partial(self.job, job_id, wait=30)))["status"] not in TERMINAL_STATUSES:
            pass
        return job

    def jobs(self, *, status: str | None = None) -> Iterator[Job]:
        """Iterate over the jobs, newest first."""
        return self._iterate_items(_build_path("jobs"), status=status)

    def update(self, job_id: str, **changes: Any) -> Job:
        """Change a job. A larger `budget` reopens a finished one."""
        return cast(Job, self.call("PATCH", _build_path("jobs", job_id), json=_convert_arrays(changes)))

    def pause(self, job_id: str) -> Job:
        return cast(Job, self.call("POST", _build_path("jobs", job_id, "pause")))

    def resume(self, job_id: str) -> Job:
        return cast(Job, self.call("POST", _build_path("jobs", job_id, "resume")))

    def cancel(self, job_id: str) -> Job:
        return cast(Job, self.call("POST", _build_path("jobs", job_id, "cancel")))

    def delete(self, job_id: str) -> None:
        self.request("DELETE", _build_path("jobs", job_id))

    def ask(
        self, job_id: str, count: int = 1, *, lease_seconds: float | None = None, wait: float = 0
    ) -> Batch:
        body = {"count": count, "lease_seconds": lease_seconds, "wait": wait}
        return cast(Batch, self.call("POST", _build_path("jobs", job_id, "ask"), json=body))

    def tell(self, job_id: str, evaluation_id: str, result: float | Mapping[str, Any]) -> Evaluation:
        """Report `result`, a number or an `Outcome`. A malformed one raises `ServiceError` (status 422)."""
        try:
            outcome = parse_outcome(result)
        except OutcomeError as error:
            raise ServiceError(str(error), 422) from None
        path = _build_path("jobs", job_id, "evaluations", evaluation_id)
        return cast(Evaluation, self.call("POST", path, json=outcome.to_json()))

    def retract(self, job_id: str, evaluation_id: str, reason: str | None = None) -> Evaluation:
        path = _build_path("jobs", job_id, "evaluations", evaluation_id, "retract")
        return cast(Evaluation, self.call("POST", path, json={"reason": reason}))

    def heartbeat(self, job_id: str, evaluation_id: str) -> None:
        self.request("POST", _build_path("jobs", job_id, "evaluations", evaluation_id, "heartbeat"), json={})

    def release(self, job_id: str, evaluation_id: str) -> Evaluation:
        """Give a point back unevaluated. It is reassigned, and counts as no rejection."""
        path = _build_path("jobs", job_id, "evaluations", evaluation_id, "release")
        return cast(Evaluation, self.call("POST", path))

    def get_evaluation(self, job_id: str, evaluation_id: str) -> Evaluation:
        """Return one evaluation, with its long lists in full."""
        return cast(Evaluation, self.call("GET", _build_path("jobs", job_id, "evaluations", evaluation_id)))

    def evaluations(self, job_id: str, *, status: str | None = None) -> Iterator[Evaluation]:
        return self._iterate_items(_build_path("jobs", job_id, "evaluations"), status=status)

    def import_results(
        self,
        job_id: str,
        file: Path | str,
        *,
        value_column: str | None = None,
        **table_format: Unpack[TableFormat],
    ) -> Imported:
        """Add earlier results from a table with a column for each parameter."""
        path = _build_path("jobs", job_id, "evaluations.csv")
        return cast(Imported, self._upload_file(path, file, value_column=value_column, **table_format).json())

    def summary(self, job_id: str) -> Summary:
        """Return the result as sentences."""
        return cast(Summary, self.call("GET", _build_path("jobs", job_id, "summary")))

    def get_fit(self, job_id: str) -> Fit:
        """Return a calibration's measured and fitted curves, and their residuals."""
        return cast(Fit, self.call("GET", _build_path("jobs", job_id, "fit")))

    def certificate(self, job_id: str, objective: str | None = None) -> Any:
        """Return the certificate of the bound on `objective`, by default the first or only one."""
        return self.call("GET", _build_path("jobs", job_id, "certificate"), params={"objective": objective})

    def csv(self, job_id: str) -> bytes:
        return self.request("GET", _build_path("jobs", job_id, "evaluations.csv")).content

    def report(self, job_id: str) -> bytes:
        """Return the job's page as a self-contained HTML file."""
        return self.request("GET", _build_path("jobs", job_id, "report")).content

    def train(self, file: Path | str, target: str, **settings: Any) -> Model:
        """Start training a model on a table. `settings` may include the keys of `TableFormat`."""
        return cast(Model, self._upload_file(_build_path("models"), file, target=target, **settings).json())

    def model(self, model_id: str, *, wait: float = 0) -> Model:
        return cast(Model, self.call("GET", _build_path("models", model_id), params={"wait": wait}))

    def models(self) -> Iterator[Model]:
        """Iterate over the models, newest first."""
        return self._iterate_items(_build_path("models"))

    def predict(
        self, model_id: str, rows: Sequence[Any] | Path | str, **table_format: Unpack[TableFormat]
    ) -> Prediction:
        """Predict for a file, or for rows given as lists or as dictionaries by column name.

        The prediction for an empty row is None.
        """
        path = _build_path("models", model_id, "predict")
        if isinstance(rows, Path | str):
            return cast(Prediction, self._upload_file(path, rows, **table_format).json())
        return cast(Prediction, self.call("POST", path, json={"x": rows}))

    def predict_csv(self, model_id: str, file: Path | str, **table_format: Unpack[TableFormat]) -> bytes:
        path = _build_path("models", model_id, "predict")
        return self._upload_file(path, file, accept="text/csv", **table_format).content

    def _upload_file(self, path: str, file: Path | str, accept: str = "*/*", **fields: Any) -> httpx.Response:
        form_fields = {name: value for name, value in fields.items() if value is not None}
        with Path(file).open("rb") as content:
            options = {"files": {"file": content}, "data": form_fields, "headers": {"Accept": accept}}
            return self.request("POST", path, **options)

    def _iterate_items(self, path: str, **params: Any) -> Iterator[Any]:
        while True:
            page = self.call("GET", path, params=params)
            yield from page["items"]
            if not page.get("next"):
                return
            params["cursor"] = page["next"]
