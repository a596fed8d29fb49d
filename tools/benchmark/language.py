"""Times Kiln and llama.cpp in turns on language models of random 4-bit weights.

Run it as `PYTHONPATH=tools python3 -m benchmark.language`. It needs numpy and onnx.

Prefill is one prompt of 512 tokens. Decoding is 128 tokens after a short prompt: Kiln picks each,
while llama-bench feeds random ones and samples nothing. llama.cpp runs with flash attention off and
on, and the better counts in each column. A figure is the median over the rounds of each round's
median. A failure costs only its own row and makes the exit status 1.
"""

import argparse
import hashlib
import json
import random
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from .llama_gguf import write_gguf
from .llama_onnx import write_onnx
from .llamas import LLAMAS
from .process import Command, Failure, last_words, log, parse, run

PREFILL, SHORT_PROMPT, DECODED = 512, 4, 128
ONNX, GGUF = "model.onnx", "model.gguf"

Figures = dict[str, float]


@dataclass
class Entry:
    """An engine on a model. `prefill` and `decode` among its figures are tokens a second."""

    model: str
    engine: str
    measure: Callable[[], Figures]
    is_peer: bool = False
    rounds: list[Figures] = field(default_factory=list)
    failure: str = ""

    def take_turn(self) -> None:
        if self.failure:
            return
        try:
            self.rounds.append(self.measure())
            log(f"{self.model}, {self.engine}: {self.rounds[-1]}")
        except (Failure, KeyError, ValueError) as error:
            self.failure = f"{type(error).__name__}: {error}"
            log(f"{self.model}, {self.engine}: {self.failure}")

    def figure(self, key: str) -> float | None:
        values = [each[key] for each in self.rounds if key in each]
        return statistics.median(values) if values and not self.failure else None


def write_models(name: str, folder: Path) -> None:
    """Writes the files that are missing. Each appears only once it is whole."""
    folder.mkdir(parents=True, exist_ok=True)
    for file, write in ((ONNX, write_onnx), (GGUF, write_gguf)):
        if not (folder / file).exists():
            log(f"Writing {folder / file}")
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                write(LLAMAS[name], Path(scratch, file))
                for path in sorted(Path(scratch).iterdir(), reverse=True):
                    path.replace(folder / path.name)


def compiled(args: argparse.Namespace, folder: Path, backend: str, precision: str) -> Path:
    """The plan's name holds the program's hash, so that another build of Kiln compiles anew."""
    options = [f"--backend={backend}", f"--precision={precision}", f"--context={args.context}"]
    options += [f"--device={args.device}"] if args.device else []
    digest = hashlib.sha256(Path(args.kiln).read_bytes() + repr(options).encode()).hexdigest()
    plan = folder / f"{backend}-{precision}-{digest[:12]}.kplan"
    if not plan.exists():
        unfinished = folder / "unfinished.kplan"
        run([args.kiln, "compile", folder / ONNX, "-o", unfinished, *options], args.timeout)
        unfinished.replace(plan)
    return plan


def measure_kiln(args: argparse.Namespace, name: str, backend: str, precision: str) -> Figures:
    folder = args.models / name
    plan = compiled(args, folder, backend, precision)

    def generate(length: int, count: int) -> Figures:
        tokens = random.Random(0).choices(range(LLAMAS[name].vocabulary), k=length)
        command: Command = [
            *(args.kiln, "generate", plan, "--tokens", ",".join(map(str, tokens))),
            *("--count", str(count), "--repeat", str(args.repeat), "--json"),
            *([f"--device={args.device}"] if args.device else []),
        ]
        result = parse(run(command, args.timeout))
        if len(result["tokens"]) != count:
            raise Failure(f"{len(result['tokens'])} tokens instead of {count}")
        return result

    prefill, decode = generate(PREFILL, 1), generate(SHORT_PROMPT, DECODED)
    memory = max(prefill["gpu_bytes"], decode["gpu_bytes"])
    file_size = sum(path.stat().st_size for path in folder.glob(f"{ONNX}*"))
    return {
        "prefill": PREFILL * 1000 / prefill["prefill_ms"],
        "decode": 1000 / decode["decode_ms"],
        "memory": memory / 2**20,
        "cache": decode["cache_bytes"] / 2**20,
        "over_file": (memory - decode["cache_bytes"]) / file_size,
    }


def measure_llama(args: argparse.Namespace, name: str, program: str) -> Figures:
    command = [program, "-m", args.models / name / GGUF, "-p", str(PREFILL), "-n", str(DECODED)]
    command += ["-ngl", "99", "-fa", "0,1", "-r", str(args.repeat), "-o", "json"]
    output = run(command, args.timeout)
    best: Figures = {}
    for test in json.loads(output):
        # llama.cpp falls back on the CPU when it finds no GPU, which would flatter Kiln.
        if not test["gpu_info"] and not args.allow_cpu:
            raise Failure("llama-bench found no GPU")
        key = "prefill" if test["n_prompt"] else "decode"
        best[key] = max(best.get(key, 0), statistics.median(test["samples_ts"]))
    if len(best) != 2:
        raise Failure(f"llama-bench left out a test: {last_words(output)}")
    return best


def cell(value: float | None, form: str) -> str:
    return "-" if value is None else form.format(value)


def print_table(entries: Sequence[Entry]) -> None:
    peers = {(each.model, each.engine): each for each in entries if each.is_peer}
    labels = list(dict.fromkeys(engine for _, engine in peers))
    headings = ["Model", "Engine"]
    for test in ("Prefill", "Decode"):
        headings += [f"{test}, tokens/s", *(f"Over {label}" for label in labels)]
    headings += ["GPU memory, MiB", "Cache, MiB", "Memory less cache, over the file"]
    rows = [headings, ["---"] * len(headings)]
    for entry in entries:
        row = [entry.model, entry.engine]
        for key in ("prefill", "decode"):
            own = entry.figure(key)
            row.append(cell(own, "{:,.0f}"))
            for label in labels:
                other = None if entry.is_peer else peers[entry.model, label].figure(key)
                row.append(cell(own / other if own and other else None, "{:.2f}×"))
        row += [cell(entry.figure(key), "{:,.1f}") for key in ("memory", "cache")]
        rows.append([*row, cell(entry.figure("over_file"), "{:.2f}×")])
    for row in rows:
        print(f"| {' | '.join(row)} |")
    for entry in entries:
        if entry.failure:
            print(f"\n{entry.model}, {entry.engine} failed. {entry.failure}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"of {', '.join(LLAMAS)} (default: all but tiny)")
    add("--models", type=Path, default="out/language", metavar="DIR", help="keeps models and plans")
    add("--write-only", action="store_true", help="stop after writing the models")
    add("--kiln", default="kiln", help="the program")
    add("--device", help="passed to kiln")
    add("--side", action="append", metavar="BACKEND,PRECISION", help="repeatable (default: vk,f16)")
    add("--llama-bench", action="append", default=[], metavar="LABEL=PROGRAM", help="repeatable")
    add("--allow-cpu", action="store_true", help="accept llama.cpp without a GPU, for a dry run")
    add("--context", type=int, default=1024, help="the plans' bound (default: 1024)")
    add("--rounds", type=int, default=3, help="turns that each engine takes (default: 3)")
    add("--repeat", type=int, default=5, help="timed runs in a turn (default: 5)")
    add("--timeout", type=int, default=300, help="seconds for each program's run (default: 300)")
    args = parser.parse_args()
    args.names = args.names or [name for name in LLAMAS if name != "tiny"]
    args.side = [side.split(",") for side in args.side or ["vk,f16"]]
    if not set(args.names) <= set(LLAMAS):
        parser.error(f"a NAME is one of {', '.join(LLAMAS)}")
    if any(len(side) != 2 for side in args.side):
        parser.error("a side is BACKEND,PRECISION, such as cl,f16")
    if not all("=" in each for each in args.llama_bench):
        parser.error("--llama-bench takes LABEL=PROGRAM, such as Vulkan=bin/llama-bench")
    if min(args.rounds, args.repeat) < 1 or args.context <= PREFILL:
        parser.error(f"--rounds and --repeat must be at least 1, and --context over {PREFILL}")
    if not args.write_only:
        args.kiln = shutil.which(args.kiln) or parser.error(f"cannot run {args.kiln}")
    return args


def main() -> int:
    args = parse_arguments()
    entries = []
    for name in args.names:
        write_models(name, args.models / name)
        for backend, precision in args.side:
            measure = partial(measure_kiln, args, name, backend, precision)
            entries.append(Entry(name, f"Kiln {backend} {precision}", measure))
        for label, program in (each.split("=", 1) for each in args.llama_bench):
            measure = partial(measure_llama, args, name, program)
            entries.append(Entry(name, f"llama.cpp {label}", measure, is_peer=True))
    if args.write_only:
        return 0
    try:
        for _ in range(args.rounds):
            for entry in entries:
                entry.take_turn()
    finally:
        print_table(entries)
    return 1 if any(entry.failure for entry in entries) else 0


if __name__ == "__main__":
    sys.exit(main())
