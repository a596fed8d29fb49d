"""Loads models on Mesa's drivers for phones and boards, and reports what their compilers say.

Nothing executes. The exit status is 1 if a kernel does not build, if one spills on an Adreno or a
Mali, or if a profile is not what its driver reports. docs/performance.md explains the cycles.
"""

import argparse
import itertools
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .drivers import DRIVERS, Emulator, Failure, Figures
from .trips import mean_trips

PROFILES = Path(__file__).resolve().parents[2] / "deploy/profiles"
# Its compiler may choose to spill a little, so as to keep more threads.
MAY_SPILL = {"v3d"}


@dataclass(frozen=True)
class Job:
    model: Path
    gpu: str
    precision: str


@dataclass(frozen=True)
class Row:
    figures: Figures
    # These are known only on OpenGL ES, and the cycles only on a Mali.
    description: str = ""
    total_cycles: float = 0


def kiln(*arguments: str | Path) -> str:
    result = subprocess.run(["kiln", *arguments], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise Failure(result.stderr)
    return result.stdout


def measure(job: Job, emulator: Emulator) -> tuple[int, list[Row]]:
    """The plan's launches, and a row for each of its kernels."""
    driver = DRIVERS[job.gpu]
    with tempfile.TemporaryDirectory() as scratch:
        plan = Path(scratch, "model.kplan")
        options = ("--gpu", PROFILES / f"{job.gpu}.json", "--precision", job.precision)
        kiln("compile", job.model, *options, "-o", plan, "--cache-dir", scratch)
        launches = json.loads(kiln("inspect", plan, "--json"))["operations"]
        parts = re.split(r"^// (k\w+)$", kiln("inspect", plan, "--source"), flags=re.MULTILINE)
        figures = emulator.load(driver, plan)
    sources = dict(zip(parts[1::2], parts[2::2], strict=True))
    if len(figures) != len(sources):
        raise Failure(f"the driver tells of {len(figures)} kernels, not {len(sources)}")
    if driver.backend != "gl":
        return len(launches), list(map(Row, figures))
    rows = []
    for (name, source), each in zip(sources.items(), figures, strict=True):
        own = [launch for launch in launches if launch["kernel"] == name]
        threads = sum(math.prod(launch["grid"]) * launch["group"] for launch in own)
        cycles = (each.cycles or 0) * mean_trips(source, each.loops) * threads
        rows.append(Row(each, own[0]["description"] if own else "", cycles))
    return len(launches), rows


def print_kernels(rows: list[Row]) -> None:
    print("  Instructions  Registers  Threads  Spills  Cycles  In all, k  Kernel")
    for row in rows:
        each = row.figures
        cycles = f"{each.cycles:6.1f}" if each.cycles else f"{'-':>6}"
        total = f"{row.total_cycles / 1e3:9.0f}" if row.total_cycles else f"{'-':>9}"
        print(
            f"  {each.instructions:12}  {each.registers or '-':>9}  {each.threads or '-':>7}"
            f"  {each.spills:6}  {cycles}  {total}  {row.description}"
        )


def summary(launches: int, rows: list[Row]) -> str:
    cycles = sum(row.total_cycles for row in rows)
    spilling = sum(row.figures.spills > 0 for row in rows)
    text = f"{launches} launches, {len(rows)} kernels, {spilling} spill"
    return text + (f", {cycles / 1e6:.2f} M cycles" if cycles else "")


def check_profile(gpu: str, emulator: Emulator, rewrites: bool) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        reported = emulator.describe(DRIVERS[gpu], Path(scratch))
    file = PROFILES / f"{gpu}.json"
    if rewrites:
        reported["driver"] = ["as Mesa's driver reports it; never run on this device"]
        file.write_text(json.dumps(reported, indent=2) + "\n")
    is_same: bool = json.loads(file.read_text()) | {"driver": reported["driver"]} == reported
    if not is_same:
        print(f"FAILED {file.name} is not what the driver reports; see --write-profiles")
    return is_same


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev phones", description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", type=Path, help="files or folders (default: six MediaPipe models)")
    add("--gpu", action="append", choices=DRIVERS, help="repeatable (default: all)")
    add("--precision", action="append", help="repeatable (default: f32 and f16)")
    add("--kernels", action="store_true", help="list each kernel's figures")
    add("--write-profiles", action="store_true", help="make the profiles anew from the drivers")
    add("--sysroot", type=Path, required=True, help=argparse.SUPPRESS)
    add("--probe", type=Path, required=True, help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    emulator = Emulator(args.sysroot, args.probe)
    gpus = args.gpu or list(DRIVERS)
    models = [
        file
        for path in args.models
        for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
        if file == path or file.suffix in (".tflite", ".onnx")
    ]
    verdicts = [check_profile(gpu, emulator, args.write_profiles) for gpu in gpus]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        work = {
            (gpu, precision): [
                pool.submit(measure, Job(m, gpu, precision), emulator) for m in models
            ]
            for gpu, precision in itertools.product(gpus, args.precision or ["f32", "f16"])
        }
        for (gpu, precision), futures in work.items():
            all_launches, all_rows = 0, []
            for model, future in zip(models, futures, strict=True):
                name = model.parent.name if model.stem == "model" else model.stem
                try:
                    launches, rows = future.result()
                except Failure as failure:
                    verdicts.append(False)
                    print(f"FAILED {gpu} {precision} {name}: {failure}", flush=True)
                    continue
                verdicts.append(gpu in MAY_SPILL or not any(row.figures.spills for row in rows))
                mark = "ok    " if verdicts[-1] else "FAILED"
                print(f"{mark} {gpu} {precision} {name}: {summary(launches, rows)}", flush=True)
                if args.kernels:
                    print_kernels(rows)
                all_launches += launches
                all_rows += rows
            print(f"       {gpu} {precision} in all: {summary(all_launches, all_rows)}", flush=True)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
