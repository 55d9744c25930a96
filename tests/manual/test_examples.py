import json
import runpy
import shutil
import socket
import sys
from itertools import pairwise

import httpx
import pytest

from kernelsos.app.cli.jobfile import JobFile
from kernelsos.app.client import Client
from kernelsos.app.client.documents import get_best_point
from kernelsos.app.demo import crane
from kernelsos.app.worker import Worker
from tests.programs import ROOT, require_program, run_command, skip_unless_ci, start_command
from tests.servers import find_free_port, wait_until

EXAMPLES = ROOT / "examples"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def run_job_file(server, tmp_path):
    """Run a job file as `kernelsos run` does, on the shared service."""

    def run_job_file(path, **changes):
        job_file = JobFile.read(path)
        job_file.spec.update(seed=0, **changes)
        with Client(server.url) as client:
            job = job_file.submit(client)
            if job_file.program:
                Worker(client, job, job_file.program, tmp_path / "runs", lambda *_: None).run_job()
            job = client.wait(job["id"])
            assert job["status"] == "succeeded" and not job["progress"]["failed"], job
            return job, list(client.evaluations(job["id"]))

    return run_job_file


@pytest.mark.parametrize(
    ("program", "example"),
    [("bash", "ask-and-tell.sh"), ("node", "endpoint.mjs")],
    ids=["curl", "javascript"],
)
def test_script_finds_the_minimum(server, program, example):
    require_program("jq")
    output = run_command(
        [require_program(program), EXAMPLES / example], KERNELSOS_URL=server.url, no_proxy="*"
    ).stdout
    assert json.loads(output)["minimizer"]["value"] == pytest.approx(1, abs=0.05)


def test_python_client_finds_the_minimum(server, monkeypatch, capsys):
    monkeypatch.setenv("KERNELSOS_URL", server.url)
    runpy.run_path(EXAMPLES / "python_client.py", run_name="__main__")
    assert json.loads(capsys.readouterr().out)["minimizer"]["value"] == pytest.approx(1, abs=0.05)


def test_generated_client_runs_a_job(server):
    if not (EXAMPLES / "generated-client/node_modules").is_dir():
        skip_unless_ci("run `npm ci --prefix examples/generated-client` first")
    process = run_command(
        [require_program("npm"), "start", "--silent"],
        cwd=EXAMPLES / "generated-client",
        KERNELSOS_URL=server.url,
    )
    assert json.loads(process.stdout)["minimizer"]["value"] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("example", ["python_library.py", "optuna_study.py"])
def test_python_without_a_service(example, capsys):
    runpy.run_path(EXAMPLES / example, run_name="__main__")
    for line in capsys.readouterr().out.strip().split("\n"):
        assert float(line.replace("}", "]").partition("]")[2].split()[0]) == pytest.approx(1, abs=0.05)


def test_fortran_with_a_namelist(run_job_file, tmp_path):
    directory = shutil.copytree(EXAMPLES / "fortran", tmp_path / "fortran")
    run_command([require_program("gfortran"), "fin.f90", "-o", "fin"], cwd=directory)
    job, _ = run_job_file(directory / "job.toml", budget=25)
    length, thickness = get_best_point(job)["x"].values()
    assert length * (2 * 50 / (200 * thickness)) ** 0.5 == pytest.approx(1.419, rel=0.05)  # the textbook's mL


def test_ngspice_gives_a_value_and_a_constraint(run_job_file):
    require_program("ngspice")
    _, evaluations = run_job_file(EXAMPLES / "snubber/job.toml", budget=4)
    assert all(1 < e["value"] < 100 and -17 < e["constraints"][0] < 100 for e in evaluations)


def test_transistor_calibration_recovers_the_true_values(run_job_file):
    require_program("ngspice")
    script = runpy.run_path(EXAMPLES / "transistor/generate_measurements.py")
    job, _ = run_job_file(EXAMPLES / "transistor/job.toml", budget=30)
    assert get_best_point(job)["value"] == pytest.approx(
        60.836, abs=1
    )  # the minimum by SciPy's least_squares
    fitted, std_errors = get_best_point(job)["x"], job["result"]["calibration"]["std_errors"]
    for name, true_value in script["TRUE_VALUES"].items():
        assert abs(fitted[name] - true_value) < 3 * std_errors[name] < true_value


def test_amplifier_has_a_feasible_front(run_job_file):
    require_program("ngspice")
    job, _ = run_job_file(EXAMPLES / "amplifier/job.toml", budget=15)
    front = [point["outputs"] for point in job["result"]["pareto_front"]]
    assert len(front) > 1 and all(each["gain_db"] >= 24 and each["headroom_v"] >= 2 for each in front)
    assert all(a[name] < b[name] for a, b in pairwise(front) for name in ("power_mw", "bandwidth_mhz"))


def test_controller_tries_every_structure(run_job_file):
    job, evaluations = run_job_file(EXAMPLES / "controller/job.toml", budget=20)
    assert {e["x"]["structure"]: len(e["x"]) for e in evaluations} == {"p": 2, "pi": 3, "pid": 4}
    assert get_best_point(job)["x"]["structure"] == "pid"


def test_cooling_fin_answers_at_the_target_fidelity(run_job_file):
    job, evaluations = run_job_file(EXAMPLES / "cooling-fin/job.toml", budget=4)
    assert get_best_point(job)["x"]["cells"] == 128 and job["progress"]["cost"] <= 4 < len(evaluations)


def test_inventory_replicates_its_points(run_job_file):
    job, evaluations = run_job_file(EXAMPLES / "inventory/job.toml", budget=22)
    assert len(evaluations) == 22 > len({tuple(e["x"].values()) for e in evaluations})  # of 20 points
    low, high = get_best_point(job)["interval"]
    assert low < get_best_point(job)["value"] < high


@pytest.mark.skipif(not shutil.which("octave-cli"), reason="Octave is too large to install for one example")
def test_octave(run_job_file):
    job, _ = run_job_file(EXAMPLES / "octave/job.toml")
    assert get_best_point(job)["x"] == pytest.approx({"rate": 0.05, "room": 20}, rel=0.05)


def test_umbridge(run_job_file):
    port = find_free_port()
    with start_command([sys.executable, EXAMPLES / "umbridge/model.py"], PORT=str(port)):
        wait_until(lambda: is_listening(port))
        objective = JobFile.read(EXAMPLES / "umbridge/job.toml").spec["objective"]
        job, _ = run_job_file(
            EXAMPLES / "umbridge/job.toml", objective=objective | {"url": f"http://127.0.0.1:{port}"}
        )
    assert get_best_point(job)["value"] == pytest.approx(1, abs=0.05)


def test_slurm_script_runs_a_worker(server, tmp_path):
    (tmp_path / "damper").symlink_to(EXAMPLES / "damper")
    with Client(server.url) as client:
        job = client.submit(JobFile.read(EXAMPLES / "damper/job.toml").spec | {"budget": 3})
        run_command(
            ["bash", EXAMPLES / "slurm-array.sbatch", job["id"]], cwd=tmp_path, KERNELSOS_URL=server.url
        )
        assert client.job(job["id"])["progress"]["succeeded"] == 3


def test_damper_endpoint_reports_an_exception():
    port = find_free_port()
    with start_command([sys.executable, EXAMPLES / "damper/endpoint.py", port]):
        wait_until(lambda: is_listening(port))
        call = {"x": {"stiffness": 1e6, "damping": 0}}
        reply = httpx.post(f"http://127.0.0.1:{port}", json=call, trust_env=False).json()
    assert reply["error"].startswith("OverflowError")


def test_demo_endpoint_reports_an_exception():
    with crane.serve_endpoint() as url:
        assert (
            httpx.post(url, json={"x": {"pull": 1}}, trust_env=False).json()["error"].startswith("TypeError")
        )


def test_javascript_endpoint_reports_an_exception(server, tmp_path):
    source = (EXAMPLES / "endpoint.mjs").read_text().replace("(a - 2) ** 2", "undefinedName")
    (tmp_path / "endpoint.mjs").write_text(source.replace("budget: 20", "budget: 1"))
    run_command([require_program("node"), tmp_path / "endpoint.mjs"], KERNELSOS_URL=server.url, no_proxy="*")
    with Client(server.url) as client:
        assert "ReferenceError: undefinedName" in next(client.jobs())["message"]
