"""Kiln and its peers, each set up for one model.

The TFLite GPU delegate is timed through a harness that is built apart from Kiln:

  HARNESS MODEL --serve
      Loads the model and prints `ready`. For each line N on standard input it times N runs, with
      inputs and outputs on the device, and prints a JSON line with `latency_us` (the median),
      `kernels`, `arena_bytes`, `serialized_bytes` and `outputs_ok`.
  HARNESS MODEL --serialized FILE --runs 1 --warmup 0
      Restores the delegate's serialized model from FILE if that exists, and otherwise builds the
      model and saves it there. Prints a JSON line with `outputs_ok` and `first_result_ms`: from
      opening the file to outputs in host memory, without creating the context.
"""

import argparse
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, TypeAlias

from .cases import Case, numbered
from .process import NO_DRIVER_CACHE, Failure, Figures, Server, module_command, parse, run

ONE_RUN = ("--runs", "1", "--warmup", "0")
PEER_RUNS = 500


@dataclass(frozen=True)
class Side:
    """One way to run Kiln."""

    BACKENDS: ClassVar = ("cl", "gl", "vk")
    SYNTAX: ClassVar = f"{'|'.join(BACKENDS)}[,f16][,tuned][,records=FILE]"

    backend: str = "cl"
    precision: str = "f32"
    tune: bool = False
    records: Path | None = None

    @staticmethod
    def parse(text: str) -> "Side":
        backend, *words = text.split(",")
        files = [word.removeprefix("records=") for word in words if word.startswith("records=")]
        others = {word for word in words if not word.startswith("records=")}
        if backend not in Side.BACKENDS or others - {"f32", "f16", "tuned"} or len(files) > 1:
            raise argparse.ArgumentTypeError(f"{text} is not {Side.SYNTAX}")
        records = Path(files[0]) if files else None
        if records and not records.is_file():
            raise argparse.ArgumentTypeError(f"there is no file {records}")
        return Side(backend, "f16" if "f16" in others else "f32", "tuned" in others, records)

    @property
    def label(self) -> str:
        tuning = [f"records of {self.records}"] if self.records else []
        tuning += ["tuned"] if self.tune else []
        return ", ".join([f"Kiln {self.backend} {self.precision}", *(tuning or ["untuned"])])


@dataclass(frozen=True)
class Settings:
    kiln: str
    device: str | None
    runs: int | None
    timeout: float
    scratch: Path

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


class KilnCache:
    """A new cache folder, so that no earlier plan or tuning record is measured by mistake."""

    def __init__(self, settings: Settings, records: Path | None) -> None:
        self._settings = settings
        self.flag = f"--cache-dir={settings.new_folder()}"
        if records:
            run([settings.kiln, "records", "import", records, self.flag], settings.timeout)

    def export_records(self, file: Path) -> None:
        settings = self._settings
        file.write_text(run([settings.kiln, "records", "export", self.flag], settings.timeout))


class Kiln:
    def __init__(self, settings: Settings, side: Side, cache: KilnCache, case: Case) -> None:
        self._settings = settings
        self._side = side
        self._cache = cache
        self._case = case
        self._inputs = [f"--input={file}" for file in case.inputs]

    def tune(self, processes: int, budget: str | None) -> Figures:
        """Tuners that share a cache split the kernels between them."""
        command = self._command("tune", self._cache)
        start = time.monotonic()
        with ThreadPoolExecutor(processes) as pool:
            limited = [*command, *([f"--budget={budget}"] if budget else [])]
            list(pool.map(lambda _: run(limited, None), range(processes)))
        if processes > 1:
            # They disturb each other's comparison of whole plans, so one repeats it alone.
            run(limited, None)
        return {"tuning_s": time.monotonic() - start}

    def check(self) -> Figures:
        """Runs the model once, which also fills the caches."""
        if not self._case.outputs:
            self._bench(self._cache, *ONE_RUN)
            return {}
        from . import accuracy  # Bare models are timed without numpy.

        folder = self._settings.new_folder()
        command = [*self._command("run", self._cache), *self._inputs, f"--output-dir={folder}"]
        run(command, self._settings.timeout)
        actual = accuracy.load(numbered(folder, "output"))
        error = accuracy.worst_error(actual, accuracy.load(self._case.outputs))
        return {"error": error, "outputs_ok": error <= accuracy.TOLERANCE[self._side.precision]}

    def measure(self) -> Figures:
        runs = self._settings.runs
        return self._bench(self._cache, *([f"--runs={runs}"] if runs else []))

    def cold_start_ms(self) -> float:
        records = self._side.records
        if self._side.tune:
            records = self._settings.new_folder() / "records.txt"
            self._cache.export_records(records)
        report = self._bench(KilnCache(self._settings, records), *ONE_RUN, env=NO_DRIVER_CACHE)
        return first_result_ms(report)

    def restart_ms(self) -> float:
        """From the saved plan, as the delegate restarts from its serialized model."""
        return first_result_ms(self._from_plan._bench(self._cache, *ONE_RUN))

    @cached_property
    def _from_plan(self) -> "Kiln":
        plan = self._settings.new_folder() / "model.kplan"
        run([*self._command("compile", self._cache), f"--output={plan}"], self._settings.timeout)
        return Kiln(self._settings, self._side, self._cache, replace(self._case, model=plan))

    def _command(self, verb: str, cache: KilnCache) -> list[str]:
        side, device = self._side, self._settings.device
        flags = [f"--backend={side.backend}", f"--precision={side.precision}", cache.flag]
        flags += [f"--device={device}"] if device else []
        return [self._settings.kiln, verb, str(self._case.model), *flags]

    def _bench(self, cache: KilnCache, *flags: str, env: dict[str, str] | None = None) -> Figures:
        command = [*self._command("bench", cache), *self._inputs, *flags, "--json"]
        return parse(run(command, self._settings.timeout, env))


class Delegate:
    def __init__(self, settings: Settings, harness: Path, case: Case) -> None:
        self._settings = settings
        self._command = [str(harness.resolve()), str(case.model)]
        self._serialized = settings.new_folder() / "serialized"
        self._server: Server | None = None

    def measure(self) -> Figures:
        # The delegate tunes as it loads, so it starts only once it has the GPU to itself.
        self._server = self._server or Server([*self._command, "--serve"], self._settings.timeout)
        return self._server.measure(self._settings.runs or PEER_RUNS)

    def cold_start_ms(self) -> float:
        self._serialized.unlink(missing_ok=True)
        return self._start(NO_DRIVER_CACHE)

    def restart_ms(self) -> float:
        return self._start({})

    def close(self) -> None:
        if self._server:
            self._server.close()

    def _start(self, env: dict[str, str]) -> float:
        command = [*self._command, "--serialized", str(self._serialized), *ONE_RUN]
        return first_result_ms(parse(run(command, self._settings.timeout, env)))


class MlDrift:
    """Starts when it is first measured, so that it loads the model with the GPU to itself."""

    def __init__(self, settings: Settings, case: Case) -> None:
        self._settings = settings
        path = case.model.parent if case.outputs else case.model
        self._command = module_command("ml_drift_peer", path)
        self._server: Server | None = None

    def measure(self) -> Figures:
        self._server = self._server or Server(self._command, self._settings.timeout)
        figures = self._server.measure(self._settings.runs or PEER_RUNS)
        # It picks its own device, which may be a CPU driver, and names it only in its log.
        adapter = re.search(r"Selected adapter: (.*), arch=", self._server.errors())
        return figures | {"device": adapter[1] if adapter else "an unknown device"}

    def close(self) -> None:
        if self._server:
            self._server.close()


class PyTorch:
    """Starts at once, since importing is slow, and leaves the GPU alone until it is measured."""

    def __init__(self, settings: Settings, device: str, mode: str, case: Case) -> None:
        self._runs = settings.runs or PEER_RUNS
        command = module_command("torch_peer", case.model.parent, mode, device)
        self._server = Server(command, settings.timeout)

    def wait(self) -> Figures:
        self._server.wait_until_ready()
        return {}

    def measure(self) -> Figures:
        return self._server.measure(self._runs)

    def close(self) -> None:
        self._server.close()


Peer: TypeAlias = Delegate | MlDrift | PyTorch


def first_result_ms(report: Figures) -> float:
    if "first_result_ms" not in report:
        raise Failure("the program does not report first_result_ms")
    if not report.get("outputs_ok", True):
        raise Failure("wrong outputs after a start")
    return float(report["first_result_ms"])
