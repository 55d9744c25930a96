"""Helpers that drive jobs over HTTP."""

import math
import time

UNIT_INTERVAL = [{"name": "x", "low": 0, "high": 1}]
BRANIN_PARAMETERS = [{"name": "a", "low": -5, "high": 10}, {"name": "b", "low": 0, "high": 15}]


def evaluate_branin(x):
    a, b = x["a"], x["b"]
    return (
        (b - 5.1 * a**2 / (4 * math.pi**2) + 5 * a / math.pi - 6) ** 2
        + 10 * (1 - 1 / (8 * math.pi)) * math.cos(a)
        + 10
    )


def evaluate_quadratic(x):
    return (x["x"] - 0.3) ** 2


def assert_success(response):
    """Assert a 2xx status and a JSON body without NaN or infinity, and return the body."""
    assert response.is_success, response.text

    def reject_constant(constant):
        raise AssertionError(f"{constant} is not JSON")

    return response.json(parse_constant=reject_constant)


def assert_error_response(response, status=422):
    """Assert that `response` has `status` and a problem document, and return the document."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    return response.json()


class Job:
    def __init__(self, api, target=None, **spec):
        """`target` is an endpoint. Without one, the job is for ask and tell."""
        if target is not None:
            spec["objective"] = {"url": target.url} | spec.get("objective", {})
        self.api = api
        self.created = assert_success(
            api.post("/v1/jobs", json={"parameters": UNIT_INTERVAL, "budget": 5, "seed": 0} | spec)
        )
        self.id = self.created["id"]
        self.path = f"/v1/jobs/{self.id}"

    @classmethod
    def from_id(cls, api, job_id):
        """Wrap the existing job `job_id`."""
        job = cls.__new__(cls)
        job.api, job.id, job.path = api, job_id, f"/v1/jobs/{job_id}"
        return job

    def read(self, **params):
        return assert_success(self.api.get(self.path, params=params))

    def wait_for_end(self, status="succeeded"):
        start = time.monotonic()
        job = self.read(wait=140)
        assert time.monotonic() - start < 140, "the wait did not return early"
        assert job["status"] == status, job
        return job

    def post(self, route, **body):
        return self.api.post(f"{self.path}/{route}", json=body)

    def change(self, **changes):
        return self.api.patch(self.path, json=changes)

    def ask(self, **options):
        return assert_success(self.post("ask", **options))

    def ask_one(self, **options):
        (point,) = self.ask(**options)["items"]
        return point

    def tell(self, point, **outcome):
        return self.post(f"evaluations/{point['id']}", **outcome)

    def run_to_completion(self, function):
        while items := self.ask()["items"]:
            result = function(items[0]["x"])
            assert_success(self.tell(items[0], **(result if isinstance(result, dict) else {"value": result})))
        return self.wait_for_end()

    def evaluations(self, **params):
        return assert_success(self.api.get(f"{self.path}/evaluations", params={"limit": 10_000} | params))[
            "items"
        ]

    def certificate(self):
        return assert_success(self.api.get(f"{self.path}/certificate"))

    def verify(self):
        verification = assert_success(self.api.post("/v1/certificates/verify", json=self.certificate()))
        assert verification["valid"], verification
