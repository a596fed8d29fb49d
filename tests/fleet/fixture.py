"""Devices are `kiln` processes on PoCL, each with a cache folder of its own."""

import atexit
import functools
import json
import os
import subprocess
import tempfile
import unittest
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from processes import (
    S3,
    Argument,
    Postgres,
    Server,
    built,
    certify,
    run,
    shared_storage,
    write_model,
)

Driver = dict[str, str]


@functools.cache
def backing_services() -> tuple[Postgres, S3]:
    """Started once for all tests."""
    services = Postgres().__enter__(), S3().__enter__()
    for service in services:
        atexit.register(service.__exit__)
    return services


def unsound(**settings: str) -> Driver:
    """The environment of a device whose driver has faults; see unsound_driver.cc."""
    layer = {"OPENCL_LAYERS": str(built("tests/fleet/libunsound_driver.so"))}
    return layer | {f"UNSOUND_{name.upper()}": value for name, value in settings.items()}


class FleetTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.input = self.folder / "input.npy"
        np.save(self.input, np.random.default_rng(0).random((1, 9, 9, 8), np.float32))
        # What every device is given.
        self.flags: list[Argument] = []

    def serve(self, *flags: Argument, wrapper: Sequence[Argument] = ()) -> Server:
        self.server = self.enterContext(Server(*flags, wrapper=wrapper))
        self.flags = ["--server", self.server.address]
        return self.server

    def serve_replicas(self, count: int) -> list[Server]:
        storage = shared_storage(*backing_services())
        replicas = [self.serve(*storage) for _ in range(count)]
        self.flags = ["--server", ",".join(replica.address for replica in replicas)]
        return replicas

    def model(self, seed: int = 0, channels: int = 8, pairs: int = 1) -> Path:
        return write_model(self.folder, seed, channels, pairs)

    def certify(self, name: str, subject: str, *flags: str) -> tuple[Path, Path]:
        return certify(self.folder, name, subject, *flags)

    def kiln(self, device: str, *arguments: Argument) -> list[Argument]:
        return [
            "kiln",
            *arguments,
            *self.flags,
            "--backend=cl",
            "--cache-dir",
            self.folder / device,
        ]

    def run_command(self, device: str, name: str = "net") -> list[Argument]:
        return self.kiln(
            device, "run", name, "-i", self.input, "--output-dir", self.folder / "out", "--json"
        )

    def boot(
        self,
        device: str,
        model: Path,
        *flags: Argument,
        driver: Driver | None = None,
        name: str = "net",
        wrapper: Sequence[Argument] = (),
    ) -> Any:
        """The report of a device that runs the name, whose results must be those of `model`."""
        report = json.loads(
            run(*wrapper, *self.run_command(device, name), *flags, env=driver or {})
        )
        expected = self.folder / model.stem
        if not expected.exists():
            run(
                "kiln",
                "run",
                model,
                "-i",
                self.input,
                "--output-dir",
                expected,
                "--backend=cl",
                "--cache-dir",
                expected,
            )
        actual = np.load(self.folder / "out/output_0.npy")
        self.assertGreater(actual.max(), 0)
        np.testing.assert_allclose(actual, np.load(expected / "output_0.npy"), rtol=1e-4, atol=1e-5)
        return report

    def start_agent(
        self, device: str, *flags: Argument, driver: Driver | None = None
    ) -> "subprocess.Popen[str]":
        command = self.kiln(device, "agent", "--once", *flags)
        agent = self.enterContext(
            subprocess.Popen(
                list(map(str, command)),
                stdout=subprocess.PIPE,
                text=True,
                env=os.environ | (driver or {}),
            )
        )
        self.addCleanup(agent.kill)
        return agent

    def finish(self, agent: "subprocess.Popen[str]") -> str:
        said = agent.communicate(timeout=600)[0]
        self.assertEqual(agent.returncode, 0, said)
        return said

    def mark_of_offered_plan(self) -> str:
        """Text of the kernels that the server offers, which the conservative ones lack."""
        source = run(*self.kiln("inspector", "inspect", "net", "--source"))
        marks = [
            line
            for line in source.splitlines()
            if "reqd_work_group_size" in line and "size(32," not in line
        ]
        return marks[0][marks[0].index("reqd_work_group_size") :].split(")")[0]

    def fetch(self, device: str, model: Argument, gpu: str = "mali-g610") -> list[Argument]:
        """The command that writes the plan to plan_of(device), with no GPU."""
        return self.kiln(
            device, "compile", model, "--gpu", gpu, "-o", self.plan_of(device), "--json"
        )

    def plan_of(self, device: str) -> Path:
        return self.folder / f"{device}.kplan"

    def true_plan(self, model: Path) -> bytes:
        """What `fetch` must give. It is compiled with no server."""
        plan = model.with_suffix(".kplan")
        if not plan.exists():
            run(
                "kiln",
                "compile",
                model,
                "--gpu",
                "mali-g610",
                "-o",
                plan,
                "--cache-dir",
                model.with_suffix(".cache"),
            )
        return plan.read_bytes()

    def stored_plan(self, model: Path) -> bytes:
        """The same as a server stores it, without its check inside."""
        self.true_plan(model)
        files = [path.read_bytes() for path in model.with_suffix(".cache").glob("local/files/*")]
        (plan,) = [file for file in files if file[4:8] == b"KPLN"]
        return plan

    def assert_serves(self, name: str, model: Path) -> None:
        device = "new" + os.urandom(4).hex()
        run(*self.fetch(device, name))
        self.assertEqual(self.plan_of(device).read_bytes(), self.true_plan(model))
