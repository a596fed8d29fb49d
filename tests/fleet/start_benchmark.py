"""Times a new device's first result: from source, from the fleet's binaries, and the delegate's.

Every start is a new process with an empty cache folder, and with the driver's own cache off.
"""

import argparse
import itertools
import json
import statistics
import tempfile
from pathlib import Path

from processes import Argument, Server, run

ONE_RUN: list[Argument] = ["--runs", 1, "--warmup", 0]
# NVIDIA's OpenCL, NVIDIA's Vulkan and Mesa.
NO_DRIVER_CACHE = {
    "CUDA_CACHE_DISABLE": "1",
    "__GL_SHADER_DISK_CACHE": "0",
    "MESA_SHADER_CACHE_DISABLE": "true",
}


def first_result_ms(*command: Argument) -> float:
    """The command runs in a new folder."""
    with tempfile.TemporaryDirectory() as folder:
        cold = {"POCL_CACHE_DIR": folder, **NO_DRIVER_CACHE}
        report = json.loads(run(*command, *ONE_RUN, cwd=folder, env=cold, timeout=None))
    assert report.get("proven") or report.get("outputs_ok"), report
    return float(report["first_result_ms"])


def measure(model: Path, backend: str, delegate: Path | None, rounds: int) -> list[float]:
    with Server() as plain, Server() as enrolled:
        sides: list[list[Argument]] = []
        for server in plain, enrolled:
            server.admin("publish", model, "net")
            device: list[Argument] = [
                "--server",
                server.address,
                f"--backend={backend}",
                "--cache-dir=cache",
            ]
            run("kiln", "compile", "net", *device, "-o", "plan", cwd=server.folder)
            server.admin("bundle", "-o", server.folder / "bundle")  # It waits for the self-check.
            sides.append(["kiln", "bench", "net", *device, "--json"])
        # An agent proves a pinned plan and shares its binaries, but does not tune it.
        for plan in enrolled.admin("plans", "ls")["plans"]:
            enrolled.admin("plans", "pin", plan["digest"])
        run("kiln", "agent", "--once", *device, cwd=enrolled.folder, timeout=None)
        if delegate:
            sides.append([delegate.resolve(), model.resolve(), "--serialized", "saved"])
        times = [[first_result_ms(*side) for side in sides] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument(
        "--backend", action="append", choices=["cl", "vk"], help="repeatable (default: cl)"
    )
    parser.add_argument("--delegate", type=Path, help="a harness; see tools/benchmark/engines.py")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    for model, backend in itertools.product(args.models, args.backend or ["cl"]):
        source, binaries, *peer = measure(model, backend, args.delegate, args.rounds)
        others = zip(("source", "delegate"), (source, *peer), strict=False)
        ratios = (f"{side} {ms:.0f} ms ({ms / binaries:.1f}x)" for side, ms in others)
        print(f"{model}, {backend}: binaries {binaries:.0f} ms", *ratios, sep=", ", flush=True)


if __name__ == "__main__":
    main()
