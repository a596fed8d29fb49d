"""Runs the programs that are measured, so that a crash or a hang costs one result only."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

Command = Sequence[str | Path]
Figures = dict[str, Any]

# Turns off the compiler caches of NVIDIA's OpenCL, OpenGL and Vulkan, PoCL and Mesa.
NO_DRIVER_CACHE = {
    "CUDA_CACHE_DISABLE": "1",
    "__GL_SHADER_DISK_CACHE": "0",
    "POCL_KERNEL_CACHE": "0",
    "MESA_SHADER_CACHE_DISABLE": "true",
}


class Failure(Exception):
    """A result is missing or wrong."""


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def last_words(text: str) -> str:
    return " ".join(text.split())[-400:]


def parse(text: str) -> Figures:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError) as error:
        raise Failure(f"expected a JSON object, not: {last_words(text)}") from error


def module_command(module: str, *arguments: str | Path) -> Command:
    """Runs a module of this package in a Python of its own."""
    tools = str(Path(__file__).resolve().parent.parent)
    code = (
        f"import sys; sys.path.insert(0, {tools!r}); import {__package__}.{module} as m; m.main()"
    )
    return [sys.executable, "-B", "-c", code, *arguments]


def run(command: Command, timeout: float | None, env: Mapping[str, str] | None = None) -> str:
    """The command's standard output. `env` is added to the environment."""
    try:
        result = subprocess.run(
            command,
            check=False,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            env={**os.environ, **(env or {})},
        )
    except subprocess.TimeoutExpired as error:
        raise Failure(f"no result in {timeout:g} s") from error
    except OSError as error:
        raise Failure(str(error)) from error
    if result.returncode != 0:
        raise Failure(f"exit {result.returncode}: {last_words(result.stderr)}")
    return result.stdout


class Server:
    """A process that prints `ready`, then answers each line N with a JSON line on N timed runs."""

    def __init__(self, command: Command, timeout: float) -> None:
        self._timeout = timeout
        self._ready = False
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors, bufsize=0
        )

    def wait_until_ready(self) -> None:
        while not self._ready:
            self._ready = self._read_line() == "ready"

    def measure(self, runs: int) -> Figures:
        self.wait_until_ready()
        assert self._process.stdin
        try:
            self._process.stdin.write(f"{runs}\n".encode())
        except BrokenPipeError as error:
            raise self._failure() from error
        return parse(self._read_line())

    def errors(self) -> str:
        """Its standard error so far. Call it only while the process is idle or has ended."""
        self._errors.seek(0)
        return self._errors.read()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._errors.close()

    def _read_line(self) -> str:
        assert self._process.stdout
        watchdog = threading.Timer(self._timeout, self._process.kill)
        watchdog.start()
        try:
            line: bytes = self._process.stdout.readline()
            if not line and watchdog.finished.wait(0.1):
                raise Failure(f"no answer in {self._timeout:g} s")
        finally:
            watchdog.cancel()
        if not line:
            raise self._failure()
        return line.decode(errors="replace").strip()

    def _failure(self) -> Failure:
        self._process.kill()
        status = self._process.wait()
        return Failure(f"exit {status}: {last_words(self.errors())}")
