import errno
import json
import os
import shutil
import signal
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from kernelsos.app.worker import Program, SetupError
from kernelsos.app.worker.inputs import fill_placeholders
from kernelsos.app.worker.outputs import OutputReader
from kernelsos.app.worker.program import ProgramRunner
from kernelsos.app.worker.signal_wait import SignalWait
from tests.outcome_cases import parametrize_outcome_cases
from tests.programs import read_lines, require_program, run_command


@pytest.fixture
def run_program(tmp_path):
    def run_program(*command, x=None, **options):
        x = x or {"a": 0.1, "n": 3}
        runner = ProgramRunner(
            Program(command=command, base_directory=tmp_path, **options), dict.fromkeys(x, True)
        )
        (tmp_path / "run").mkdir()
        return runner.evaluate_point({"id": "e1", "x": x}, tmp_path / "run", lambda: False).to_json()

    return run_program


def read_outcome(path, pattern=None, constraint_patterns=()):
    return OutputReader(Path(path.name), pattern, constraint_patterns).read_outcome(path.parent).to_json()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (b"3.25", 3.25),
        (b"step 1\r\nstep 2\r\n  -3.25E+002  \r\n\r\n", -325),
        (b"\xef\xbb\xbf+.5\n", 0.5),
        (b"caf\xe9\n10%\r100%\r7.\n", 7),
        (b" 0.15000D+03\n", 150),
        (b" 0.15000-102\n", 0.15e-102),
        (b'log\n{"value": 2, "note": "ignored"}\n', 2),
        (b'{\n  "value": 2.5\n}\n', 2.5),
    ],
)
def test_number_formats_are_parsed(tmp_path, text, value):
    (tmp_path / "out").write_bytes(text)
    assert read_outcome(tmp_path / "out") == {"value": value}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "nothing"),
        ("3.2\nDone in 4.5 s", "Done in 4.5 s"),
        ("1,234", "1,234"),
        ("1.5 2.5", "1.5 2.5"),
        ("12-345", "12-345"),
        ("1_000", "1_000"),
        ("********", "********"),
        ("-NaN", "not a finite number"),
        ("1e999", "not a finite number"),
        ('{"value": 1, "constraints": [NaN]}', "not a finite number"),
        ('{"value": true}', "Expected a number"),
        ('{"value": null}', "not a finite number"),
        ('{"value": 1, "constraints": "3"}', "constraints"),
        ('{"Value": 1}', 'Did you mean "value"'),
        ('{"error": "mesh failed"}', "mesh failed"),
        pytest.param("[" * 100_000, "not a number", id="nested"),
    ],
)
def test_ambiguous_output_is_a_failure_that_names_the_cause(tmp_path, text, cause):
    (tmp_path / "out").write_text(text)
    outcome = read_outcome(tmp_path / "out")
    assert "value" not in outcome and cause in outcome["error"]


def test_patterns_use_the_last_match(tmp_path):
    (tmp_path / "out").write_text("drag = 9\nlift = -1\ndrag = 1.5D0\nDone in 3 s\n")
    outcome = read_outcome(tmp_path / "out", r"^drag = (\S+)$", [r"lift = (\S+)"])
    assert outcome == {"value": 1.5, "constraints": [-1]}
    assert "nothing matches" in read_outcome(tmp_path / "out", r"cost (\S+)", ())["error"]


@pytest.mark.parametrize(
    ("text", "needs_value", "expected"),
    [
        ("gain = 3\nDone", False, {"outputs": {"gain": 3}}),
        ("gain = 3\nnan", False, {"outputs": {"gain": 3}}),
        ("gain = 3\n7", True, {"value": 7, "outputs": {"gain": 3}}),
        ("7", True, {"value": 7}),
        ('gain = 3\n{"outputs": {"v": [1, 2]}}', False, {"outputs": {"gain": 3, "v": [1, 2]}}),
        ('gain = 3\n{"error": "diverged"}', False, {"error": "diverged"}),
        ("gain = ***", False, {"error": "Cannot read the output 'gain': '***' is not a number."}),
    ],
)
def test_output_patterns_combine_with_the_last_line(tmp_path, text, needs_value, expected):
    (tmp_path / "out").write_text(text)
    reader = OutputReader(Path("out"), output_patterns={"gain": r"gain = (\S+)"}, needs_value=needs_value)
    assert reader.read_outcome(tmp_path).to_json() == expected


def test_signal_wait_is_proportional_only_for_a_program_whose_runs_are_all_short():
    short_program, long_program = SignalWait(), SignalWait()
    assert [short_program.record_run(0.08, 0, True) for _ in range(3)] == [1, 0.08, 0.08]
    assert short_program.record_run(0.08, 0, False) == 0.02
    assert short_program.record_run(0.01, -signal.SIGTERM, False) == 1
    assert [long_program.record_run(run_time, 0, True) for run_time in (600, 0.01)] == [1, 1]


def test_arguments_are_not_interpreted_by_a_shell(run_program, tmp_path):
    (tmp_path / "sim.py").write_text("import json, sys\njson.dump(sys.argv[1:], open('seen', 'w'))\nprint(1)")
    x = {"a": 0.1 + 0.2, "mesh": "$(touch made); {a} *"}
    assert run_program(sys.executable, "sim.py", "--a={a}", "{mesh}", "{a:.2e}", x=x) == {"value": 1}
    assert json.loads((tmp_path / "run/seen").read_text()) == [
        "--a=0.30000000000000004",
        x["mesh"],
        "3.00e-01",
    ]
    assert json.loads((tmp_path / "run/parameters.json").read_text()) == x


def test_values_are_appended_without_placeholders(run_program):
    assert run_program("sh", "-c", 'echo "$1$0"') == {"value": 30.1}


@pytest.mark.parametrize("argument", ["case.in", "inputs/case.in.template"])
def test_template_is_filled_and_otherwise_unchanged(run_program, tmp_path, argument):
    (tmp_path / "inputs").mkdir()
    (tmp_path / "inputs/case.in.template").write_bytes(b"\xb5m {other} ${HOME}\r\n{n}{a}\r\n")
    for stale_name in ("case.in", "value.txt"):
        (tmp_path / stale_name).write_text("99")
    outcome = run_program(
        "cp", argument, "value.txt", templates=("inputs/case.in.template",), output="value.txt"
    )
    assert outcome == {"value": 30.1}
    assert (tmp_path / "run/case.in").read_bytes() == b"\xb5m {other} ${HOME}\r\n30.1\r\n"
    assert (tmp_path / "value.txt").read_text() == "99"


@pytest.mark.parametrize("writes_output", [True, False])
def test_copied_output_file_is_never_read(run_program, tmp_path, writes_output):
    (case := tmp_path / "cases/wing").mkdir(parents=True)
    files = {"settings": "{n}", "mesh": "{a}", "result": "99", "solve": '#!/bin/sh\ncd "$1"\n'}
    files["solve"] += "grep -q '{a}' mesh && cp settings result" * writes_output
    for name, text in files.items():
        (case / name).write_text(text)
    (case / "solve").chmod(0o755)
    options = {"copies": ("cases/wing/",), "templates": ("cases/wing/settings",), "output": "wing/result"}
    outcome = run_program("cases/wing/solve", "cases/wing", "{a}", **options)
    assert outcome == (
        {"value": 3} if writes_output else {"error": "The program ended without writing result."}
    )
    assert {name: (case / name).read_text() for name in files} == files


def test_failure_includes_the_stderr_tail(run_program):
    outcome = run_program("sh", "-c", "echo 1; seq 100000 >&2; echo mesh failed >&2; exit 3")
    assert outcome["error"].startswith("Exit status 3.") and outcome["error"].endswith("100000\nmesh failed")
    assert len(outcome["error"]) < 2000 and "temporary" not in outcome


def test_exit_status_75_is_temporary(run_program):
    assert run_program("sh", "-c", "exit 75")["temporary"]


def test_api_key_is_not_inherited(run_program, monkeypatch):
    monkeypatch.setenv("KERNELSOS_API_KEY", "1")
    assert run_program("sh", "-c", "echo ${KERNELSOS_API_KEY:-0}") == {"value": 0}


def test_timeout_terminates_child_processes(run_program, tmp_path):
    os.mkfifo(pipe := tmp_path / "alive")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    assert "Timed out" in run_program("sh", "-c", f"sleep 600 > {pipe} & wait", timeout=0.5)["error"]
    os.set_blocking(reader, True)
    assert os.read(reader, 1) == b""  # a child still alive would hold the pipe open
    os.close(reader)


@pytest.mark.parametrize(
    ("command", "options", "cause"),
    [
        (["no-such-solver"], {}, "nor on the PATH"),
        (["./plain.txt"], {}, "not executable"),
        (["echo", "{a}", "{m}"], {}, "{n}"),
        (["echo", "{A}"], {}, "{a}, {n}"),
        (["echo", "{a:d}", "{n}"], {}, "cannot format"),
        (["cat"], {"templates": ("plain.txt",)}, "No template has a placeholder"),
        (["cat"], {"templates": ("absent.in",)}, "Cannot read"),
        (["echo"], {"output": str(Path("/tmp/shared.txt"))}, "inside the run directory"),
        (["echo"], {"copies": ("absent",)}, "Cannot copy"),
        (["echo"], {"copies": (".",)}, "Cannot copy all"),
        (["echo"], {"copies": ("plain.txt",), "output": "plain.txt"}, "both be named"),
        (["echo"], {"pattern": "("}, "not a regular expression"),
    ],
)
def test_invalid_configuration_raises_setup_error(run_program, tmp_path, command, options, cause):
    (tmp_path / "plain.txt").write_text("text")
    with pytest.raises(SetupError) as raised:
        run_program(*command, **options)
    assert cause in str(raised.value)


@parametrize_outcome_cases
def test_outcome_cases(run_program, tmp_path, case):
    (tmp_path / "result.json").write_text(f"log line\n{json.dumps(case.result)}\n")
    outcome = run_program("sh", "-c", 'cat "$0"', "result.json")
    numbers = [outcome.get(name) for name in ("value", "std_error", "constraints")]
    assert numbers == [case.value, case.std_error, case.constraints]
    assert ("error" in outcome) == (case.status != "succeeded")
    assert ("temporary" in outcome) == (case.status == "temporary")
    assert case.field is None or f"{case.field}:" in outcome["error"]


@pytest.mark.parametrize(
    ("template", "value", "expected"),
    [
        ("{a}", 1e-05, "1.0e-05"),
        ("{a}", -2e16, "-2.0e+16"),
        ("{a}", 1.5e-05, "1.5e-05"),
        ("{a}", "1e-05", "1e-05"),
        ("{a:10}", 1e-05, "   1.0e-05"),
        ("{a:<+10g}", 1e-05, "+1.0e-05  "),
        ("{a:010.3G}", 1e-05, "0001.0E-05"),
        ("{a:.0e}", 0.0, "0.0e+00"),
    ],
)
def test_mantissa_has_a_decimal_point(template, value, expected):
    assert fill_placeholders(template, {"a": value}) == expected


def test_fortran_reads_a_small_argument_exactly(run_program, tmp_path):
    source = "character(25) s; real(8) a; call getarg(1, s); read (s, '(E25.6)') a; print *, a; end\n"
    (tmp_path / "echo.f90").write_text(source)
    run_command([require_program("gfortran"), "echo.f90", "-o", "echo"], cwd=tmp_path)
    assert run_program("./echo", x={"a": 1e-05}) == {"value": 1e-05}


@pytest.mark.parametrize("signal_name", ["TERM", "HUP", "USR1"])
def test_value_printed_by_a_signal_handler_is_discarded(tmp_path, signal_name):
    """The program exits before the worker's own signal arrives."""
    script = f"trap 'echo 999; exit 0' {signal_name}; echo $$ > pid; sleep 600 & wait"
    runner = ProgramRunner(Program(command=("sh", "-c", script), base_directory=tmp_path), {"a": True})
    cancelled, poll_count = threading.Event(), 0

    def is_cancelled():
        nonlocal poll_count
        if (pids := read_lines(tmp_path / "pid")) and (poll_count := poll_count + 1) == 2:
            os.kill(int(pids[0]), signal.Signals[f"SIG{signal_name}"])
            threading.Timer(0.2, cancelled.set).start()
        return cancelled.is_set()

    assert runner.evaluate_point({"id": "e1", "x": {"a": 1}}, tmp_path, is_cancelled) is None
    assert read_lines(tmp_path / "stdout.txt") == ["999"]


@pytest.mark.parametrize(("redirection", "output"), [("", None), ("> log", "log")])
def test_log_truncated_by_a_file_size_limit_is_a_temporary_failure(tmp_path, redirection, output):
    command = "sh", "-c", f"trap '' XFSZ; seq 100000 {redirection}; exit 0"
    script = f"""
import resource
from pathlib import Path
from kernelsos.app.worker.program import Program, ProgramRunner

resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
runner = ProgramRunner(Program(command={command}, output={output!r}), dict(a=True))
print(runner.evaluate_point(dict(id="e1", x=dict(a=1)), Path.cwd(), bool))
"""
    outcome = run_command([sys.executable, "-c", script], cwd=tmp_path).stdout
    assert "may be truncated" in outcome and "temporary=True" in outcome


@pytest.mark.parametrize("error_number", [errno.ENOSPC, errno.EDQUOT])
def test_output_file_on_a_full_disk_is_a_temporary_failure(run_program, monkeypatch, error_number):
    def fail_sync(_):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(os, "fsync", fail_sync)
    outcome = run_program("sh", "-c", "echo 7 > log", output="log")
    assert outcome["temporary"] and os.strerror(error_number) in outcome["error"]


def test_disk_that_was_full_during_the_run_is_a_temporary_failure(run_program, tmp_path, monkeypatch):
    """The program frees the space before it exits."""
    scratch = tmp_path / "run/scratch"

    def get_disk_usage(_):
        return SimpleNamespace(total=2**30, free=0 if scratch.exists() else 2**30)

    def sync_file(_):
        if scratch.exists():
            (tmp_path / "run/probed").touch()
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(shutil, "disk_usage", get_disk_usage)
    monkeypatch.setattr(os, "fsync", sync_file)
    script = "echo 7; touch scratch; until [ -e probed ]; do sleep 0.01; done; rm scratch"
    assert "No space left" in run_program("sh", "-c", script, timeout=60)["error"]


def test_long_log_of_node_is_complete_after_process_exit(run_program):
    script = "for (let i = 1; i <= 50000; i++) console.log(i); process.exit(0)"
    assert run_program(require_program("node"), "-e", script) == {"value": 50000}
