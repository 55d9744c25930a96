"""Run subprocesses: the `kernelsos` command, and external programs that may not be installed."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
KERNELSOS = [sys.executable, "-m", "kernelsos.app"]


def skip_unless_ci(reason):
    """Skip the test. In CI, which installs everything, fail it instead."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_program(program):
    return shutil.which(program) or skip_unless_ci(f"{program} is not installed")


def create_environment(**variables):
    """Return the environment without KERNELSOS_* variables, with this installation first on the PATH."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("KERNELSOS_")}
    return inherited | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"} | variables


def run_command(command, *, cwd=None, status=0, **variables):
    process = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=create_environment(**variables),
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert process.returncode == status, process.stdout + process.stderr
    assert "Traceback" not in process.stderr, process.stderr
    return process


@contextmanager
def start_command(command, *, cwd=None, **variables):
    """Run `command` in the background, and kill it on exit from the context."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = subprocess.Popen(list(map(str, command)), cwd=cwd, env=create_environment(**variables), **pipes)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def read_lines(path):
    return path.read_text().splitlines() if path.exists() else []
