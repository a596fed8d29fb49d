"""Writes all that a release stores, with that release's own programs, for stored_test.py to open.

With NumPy and onnx installed, and the release's programs first on the PATH:

    PYTHONPATH=tests/fleet python tests/stored/store.py tests/stored/RELEASE

The keys and tokens in the folder protect nothing.
"""

import json
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from processes import Argument, Postgres, Server, run, wait_for
from stored_device import ADDRESS, DEVICE_ENVIRONMENT

INPUT_SHAPE = (1, 4, 6, 6)
OUTPUT_SHAPE = (1, 3, 6, 6)


def make_model(seed: int) -> onnx.ModelProto:
    random = np.random.default_rng(seed)
    weights = [
        numpy_helper.from_array(random.normal(0, 0.3, shape).astype(np.float32), name)
        for name, shape in (("wide", (8, 4, 3, 3)), ("narrow", (3, 8, 1, 1)))
    ]
    nodes = [
        helper.make_node("Conv", ["x", "wide"], ["a"], pads=[1] * 4),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("Conv", ["b", "narrow"], ["c"]),
        helper.make_node("Softmax", ["c"], ["y"], axis=1),
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, INPUT_SHAPE)
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, OUTPUT_SHAPE)
    graph = helper.make_graph(nodes, "net", [x], [y], weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


class Recorder:
    def __init__(self, out: Path, scratch: Path) -> None:
        self.out = out
        self.scratch = scratch
        self.input = out / "input.npy"

    def model(self, version: int) -> Path:
        return self.scratch / f"{version}.onnx"

    def write_models(self) -> None:
        """Only the stores keep the models. Their right outputs come from ONNX's reference."""
        values = np.random.default_rng(0).random(INPUT_SHAPE, np.float32)
        np.save(self.input, values)
        for version in 1, 2:
            model = make_model(version)
            onnx.save(model, self.model(version))
            outputs: Any = ReferenceEvaluator(model).run(None, {"x": values})
            np.save(self.out / f"output-{version}.npy", outputs[0])

    def kiln(self, cache: Path, *arguments: Argument) -> str:
        return run("kiln", *arguments, "--backend=gl", "--cache-dir", cache)

    def boot(self, server: Server, name: str, cache: Path) -> Any:
        """The report of a run, once the server has a self-check for it."""
        command: list[Argument] = ["run", name, "--server", server.address, "--json"]
        command += ["-i", self.input, "--output-dir", self.scratch]
        return wait_for(
            lambda: (report := json.loads(self.kiln(cache, *command)))["proven"] and report
        )

    def fill(self, server: Server, cache: Path) -> dict[str, Any]:
        """net:stable is net@1, whose plan is pinned. net is net@2, with its publisher's check."""
        admin = server.admin
        admin("publish", self.model(1), "net")
        admin("tag", "net:stable", 1)
        check: list[Argument] = ["--check-input", self.input]
        admin("publish", self.model(2), "net", *check, "--check-output", self.out / "output-2.npy")
        names = "net:stable", "net"
        for name in names:
            self.boot(server, name, self.scratch / server.folder.name)
        agent = ["agent", "--once", "--candidates=2", "--server", server.address]
        self.kiln(self.scratch / "agent", *agent)
        plans = {name: self.boot(server, name, cache)["plan"] for name in names}
        admin("plans", "pin", plans["net:stable"])
        tokens = {
            name: admin("tokens", "create", name, "--role=device")["token"]
            for name in ("kept", "revoked")
        }
        admin("tokens", "revoke", "revoked")
        listing = admin("ls")
        return {
            "plans": plans,
            "tokens": tokens,
            "key": admin("keys", "ls")["keys"][0]["key"],
            "tags": listing["tags"],
            "models": listing["models"],
            "audit": admin("audit")["entries"],
            "records": run("kiln-admin", "--server", server.address, "records", "export"),
        }

    def write_from_one_server(self) -> dict[str, Any]:
        with Server(address=ADDRESS) as server:
            facts = self.fill(server, self.out / "cache")
            server.admin("bundle", "-o", self.out / "fleet.bundle")
            server.admin("export", self.out / "export")
            server.stop(signal.SIGTERM)
            shutil.copytree(server.data, self.out / "server")
        return facts

    def write_from_postgresql(self) -> dict[str, Any]:
        with Postgres() as postgres, Server("--catalog", postgres.url) as server:
            facts = self.fill(server, self.scratch / "device")
            server.stop(signal.SIGTERM)
            shutil.copytree(server.data, self.out / "postgresql")
            lines = run("pg_dump", "--no-owner", postgres.url).splitlines(keepends=True)
        # Only the latest psql knows these commands.
        dump = [line for line in lines if not line.startswith(("\\restrict", "\\unrestrict"))]
        (self.out / "postgresql.sql").write_text("".join(dump))
        return facts

    def write_without_server(self) -> None:
        cache = self.out / "cache"
        self.kiln(cache, "tune", self.model(1), "--candidates=2")
        self.kiln(cache, "compile", self.model(1), "-o", self.out / "net-1.kplan")
        (self.out / "records.txt").write_text(
            run("kiln", "records", "export", "--cache-dir", cache)
        )


def main() -> None:
    out = Path(sys.argv[1]).resolve()
    out.mkdir()
    os.environ.update(DEVICE_ENVIRONMENT)
    with tempfile.TemporaryDirectory() as scratch:
        recorder = Recorder(out, Path(scratch))
        recorder.write_models()
        facts = {
            "device": json.loads(run("kiln", "info", "--backend=gl", "--json"))["name"],
            "server": recorder.write_from_one_server(),
            "postgresql": recorder.write_from_postgresql(),
        }
        recorder.write_without_server()
    (out / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")


if __name__ == "__main__":
    main()
