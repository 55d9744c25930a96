import json
import signal
from contextlib import suppress

import psutil
import pytest

from kernelsos.app.client import Client
from kernelsos.app.worker import Program, Worker
from tests.jobs import Job, assert_success
from tests.programs import KERNELSOS, read_lines, run_command, start_command
from tests.servers import is_alive, wait_until


@pytest.fixture
def blocking_program(tmp_path):
    """A program that logs its process id to `starts`, and prints its argument once `go` exists."""
    wait_loop = f"until [ -e {tmp_path}/go ] || [ ! -d {tmp_path} ]; do sleep 0.05; done"
    yield ["--", "sh", "-c", f"echo $$ >> {tmp_path}/starts; {wait_loop}; echo $0"]
    (tmp_path / "go").touch()


def build_worker_command(server, job, *arguments):
    return [*KERNELSOS, "worker", "--url", server.url, "--job", job.id, *arguments]


def test_parallel_runs_finish_a_job_with_a_worker_token(server, tmp_path):
    job = Job(server.client, budget=6)
    token = assert_success(job.post("credentials"))["worker_token"]
    # Each run waits for a second one to have started, so one at a time would time out.
    script = f"echo >> {tmp_path}/starts; until [ $(wc -l < {tmp_path}/starts) -gt 1 ]; do sleep 0.05; done"
    options = ["--json", "--parallel", 2, "--timeout", 60, "--output", "out", "--"]
    command = build_worker_command(server, job, *options, "sh", "-c", script + "; echo {x} > out")
    reported = map(
        json.loads, run_command(command, cwd=tmp_path, KERNELSOS_API_KEY=token).stdout.splitlines()
    )
    job.wait_for_end()
    assert {each["id"]: each["value"] for each in reported} == {
        e["id"]: e["x"]["x"] for e in job.evaluations()
    }
    assert len(list(tmp_path.glob("kernelsos-runs/*/*/parameters.json"))) == 6


@pytest.mark.parametrize(("stop_signal", "lease"), [(signal.SIGKILL, 1), (signal.SIGTERM, 3600)])
def test_point_of_a_stopped_worker_is_reassigned_and_counted_once(
    server, tmp_path, blocking_program, stop_signal, lease
):
    job = Job(server.client, budget=1)
    with start_command(
        build_worker_command(server, job, "--lease", lease, *blocking_program), cwd=tmp_path
    ) as first:
        (pid,) = wait_until(lambda: read_lines(tmp_path / "starts"))
        (assigned,) = job.evaluations()
        first.send_signal(stop_signal)
        first.wait()
    assert stop_signal == signal.SIGKILL or not psutil.pid_exists(int(pid))
    run_command(build_worker_command(server, job, "echo"), cwd=tmp_path)
    assert job.wait_for_end()["progress"]["completed"] == 1
    assert [(e["id"], e["value"]) for e in job.evaluations()] == [(assigned["id"], assigned["x"]["x"])]


def test_watchdog_terminates_the_process_group_of_a_killed_worker(server, tmp_path, blocking_program):
    """The program handles SIGTERM, and its child ignores it."""
    script = f'trap "touch {tmp_path}/terminated; exit" TERM; (trap "" TERM; exec "$@") & wait'
    command = build_worker_command(
        server, Job(server.client, budget=1), "--", "sh", "-c", script, "sh", *blocking_program[1:]
    )
    with start_command(command, cwd=tmp_path) as process:
        (pid,) = wait_until(lambda: read_lines(tmp_path / "starts"))
        child = psutil.Process(int(pid))
        process.kill()
        wait_until(lambda: not is_alive(child), 60)
    assert (tmp_path / "terminated").exists()


def test_heartbeats_renew_the_lease_and_cancellation_terminates_the_program(
    server, tmp_path, blocking_program
):
    job = Job(server.client, budget=1)
    with start_command(
        build_worker_command(server, job, "--lease", 2, *blocking_program), cwd=tmp_path
    ) as process:
        (pid,) = wait_until(lambda: read_lines(tmp_path / "starts"))
        assert job.ask(wait=3)["items"] == []
        assert_success(job.post("cancel"))
        assert process.wait(60) == 0
    assert not psutil.pid_exists(int(pid))


def test_results_survive_an_outage_and_a_killed_worker(start_server, tmp_path, blocking_program):
    server = start_server()
    retried_job, orphaned_job = Job(server.client, budget=1), Job(server.client, budget=1)
    with (
        start_command(
            build_worker_command(server, retried_job, *blocking_program), cwd=tmp_path
        ) as surviving_worker,
        start_command(
            build_worker_command(server, orphaned_job, *blocking_program), cwd=tmp_path
        ) as killed_worker,
    ):
        wait_until(lambda: len(read_lines(tmp_path / "starts")) == 2)
        server.kill()
        (tmp_path / "go").touch()
        wait_until(lambda: len(list(tmp_path.glob("kernelsos-runs/*/outbox/*.json"))) == 2)
        killed_worker.kill()
        server.start()
        run_command(build_worker_command(server, orphaned_job, *blocking_program), cwd=tmp_path)
        assert surviving_worker.wait(120) == 0
    assert [job.wait_for_end()["progress"]["succeeded"] for job in (retried_job, orphaned_job)] == [1, 1]
    assert len(read_lines(tmp_path / "starts")) == 2
    assert not list(tmp_path.glob("kernelsos-runs/*/outbox/*"))


def test_broken_program_does_not_spend_the_budget(server, tmp_path):
    job = Job(server.client, budget=50)
    command = build_worker_command(
        server, job, "--max-failures", 3, "--", "sh", "-c", "echo no license >&2; exit 1"
    )
    assert "no license" in run_command(command, cwd=tmp_path, status=1).stderr
    assert [e["error"] for e in job.evaluations()] == ["Exit status 1.\nno license"] * 3


def test_temporary_failure_costs_no_budget(server, tmp_path):
    job = Job(server.client, budget=1)
    script = f"[ -e {tmp_path}/tried ] && echo 4 && exit; touch {tmp_path}/tried; exit 75"
    run_command(build_worker_command(server, job, "--", "sh", "-c", script), cwd=tmp_path)
    assert [(e["value"], e["attempts"]) for e in job.evaluations()] == [(4, 1)]


@pytest.mark.parametrize(
    ("signal_name", "program_first"), [("TERM", True), ("TERM", False), ("XCPU", False), ("INT", False)]
)
def test_unfinished_value_is_not_recorded_at_a_time_limit(server, tmp_path, signal_name, program_first):
    job = Job(server.client, budget=1)
    script = f"trap 'echo 999; exit 0' {signal_name}; sleep 0.1; echo $$ > {tmp_path}/pid; sleep 600 & wait"
    with start_command(build_worker_command(server, job, "--", "sh", "-c", script), cwd=tmp_path) as worker:
        program = psutil.Process(int(wait_until(lambda: read_lines(tmp_path / "pid"))[0]))
        stop_signal = signal.Signals[f"SIG{signal_name}"]
        if program_first:
            program.send_signal(stop_signal)
            wait_until(lambda: not is_alive(program))
        worker.send_signal(stop_signal)
        with suppress(psutil.NoSuchProcess):
            program.send_signal(stop_signal)
        assert worker.wait(60) == 130
    (evaluation,) = job.evaluations()
    assert (evaluation["status"], evaluation["attempts"]) == ("pending", 0)  # a release is no rejection
    assert job.ask_one()["id"] == evaluation["id"]


def test_corrupt_outbox_entry_is_evaluated_again(server, tmp_path):
    job = Job(server.client, budget=1)
    point = job.ask_one()
    assert_success(job.tell(point, error="stopped", temporary=True))
    with Client(server.url) as client:
        worker = Worker(client, job.read(), Program(command=("echo",)), tmp_path, lambda *_: None)
        (worker.outbox.directory / f"{point['id']}.json").write_text('{"format": 1, "id"')
        worker.run_job()
    assert [evaluation["value"] for evaluation in job.evaluations()] == [point["x"]["x"]]
