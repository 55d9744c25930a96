"""The initial contents of a run directory, and the resolution of a command's paths against it."""

import json
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from kernelsos.app.client import Point
from kernelsos.app.worker.errors import SetupError
from kernelsos.app.worker.inputs import fill_placeholders

POINT_FILE, STDOUT_FILE, STDERR_FILE = "parameters.json", "stdout.txt", "stderr.txt"


class RunLayout:
    """Maps source paths to destinations, which are relative to a run directory.

    A copy keeps its name. A template loses any `.template` suffix, and keeps its path within a copy.
    """

    def __init__(
        self,
        base_directory: Path,
        copies: Sequence[str],
        templates: Sequence[str],
        output: str | None,
        output_files: Iterable[str] = (),
    ) -> None:
        self.base_directory, self.output = base_directory, Path(output or STDOUT_FILE)
        self.result_paths = {self.output, *map(Path, output_files)}  # written by the program
        for path in self.result_paths:
            if path.is_absolute() or ".." in path.parts:
                raise SetupError(
                    f"The output {path} must be inside the run directory, or runs would share it."
                )
        sources = [base_directory / name for name in copies]
        self._copies = {source.resolve(): Path(source.name) for source in sources}
        self._destinations = dict(self._copies)
        for source in self._copies:
            if not source.exists():
                raise SetupError(f"Cannot copy {source}: it does not exist.")
            if base_directory.resolve().is_relative_to(source):
                raise SetupError(f"Cannot copy all of {source} into each run. List the required files.")
        self.templates: dict[Path, str] = {}
        for source in (base_directory / name for name in templates):
            destination = self._find_destination(source) or Path(source.name)
            destination = destination.with_name(destination.name.removesuffix(".template"))
            self._destinations[source.resolve()] = destination
            self.templates[destination] = _read_template(source)
        reserved_names = {POINT_FILE, STDOUT_FILE, STDERR_FILE, *map(str, self.result_paths)}
        paths = [*self._destinations.values(), *map(Path, reserved_names)]
        if duplicate := next((path for path in paths if paths.count(path) > 1), None):
            raise SetupError(f"Two files in the run directory would both be named {duplicate}.")

    def resolve_command(self, command: Sequence[str]) -> list[str]:
        """Give copies and templates their paths in the run directory, and other files absolute paths."""
        name, *arguments = command
        arguments = [self._resolve_argument(argument) for argument in arguments]
        source = self.base_directory / name
        on_search_path = Path(name).name == name and shutil.which(name)
        if not on_search_path and (destination := self._find_destination(source)):
            return [f"./{destination}", *arguments]
        if not (executable := on_search_path or shutil.which(source)):
            not_found = f"is neither in {self.base_directory} nor on the PATH"
            raise SetupError(
                f"The program {name!r} {'is not executable' if source.is_file() else not_found}."
            )
        return [str(Path(executable).absolute()), *arguments]

    def prepare_directory(self, run_directory: Path, x: Point, values: Point, executable: str) -> None:
        """Write the copies, `x`, and the templates filled with `values`. One may be the `executable`."""
        for source, destination in self._copies.items():
            (shutil.copytree if source.is_dir() else shutil.copy2)(source, run_directory / destination)
        for stale_path in (*self.result_paths, *self.templates):  # a copied output is not this run's result
            (run_directory / stale_path).unlink(missing_ok=True)
        (run_directory / POINT_FILE).write_text(json.dumps(x) + "\n")
        for destination, text in self.templates.items():
            path = run_directory / destination
            path.write_bytes(fill_placeholders(text, values).encode(errors="surrogateescape"))
            path.chmod(0o755 if executable == f"./{destination}" else 0o644)

    def _find_destination(self, source: Path) -> Path | None:
        """Return the path of `source` in a run directory, or None if it is neither copied nor a template."""
        source = source.resolve()
        ancestor = next((path for path in (source, *source.parents) if path in self._destinations), None)
        return ancestor and self._destinations[ancestor] / source.relative_to(ancestor)

    def _resolve_argument(self, argument: str) -> str:
        option, equals, name = argument.partition("=") if argument.startswith("-") else ("", "", argument)
        if Path(name) in (*self.result_paths, Path(POINT_FILE), *self._destinations.values()):
            return argument
        with suppress(OSError):  # too long for a file name, such as an inline script
            path = self.base_directory / name
            if destination := self._find_destination(path):
                return f"{option}{equals}{destination}"
            if path.is_file() or (path.is_dir() and "/" in name and path.resolve() != self.base_directory):
                return f"{option}{equals}{path}"
        return argument


def _read_template(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="surrogateescape")  # preserves bytes that are not UTF-8
    except OSError as error:
        raise SetupError(f"Cannot read the template {path}: {error.strerror}.") from None
