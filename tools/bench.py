"""Runs `kiln bench` on models and prints a Markdown table. Other flags go to `kiln`."""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

# Keys of `kiln bench --json`, with the heading and the format of each.
COLUMNS = {
    "model": ("Model", "{}"),
    "kernels": ("Kernels", "{}"),
    "tuned_kernels": ("Tuned", "{}"),
    "latency_us": ("Latency, µs", "{:,.0f}"),
    "launch_floor_us": ("Launch floor, µs", "{:,.0f}"),
    "load_ms": ("Load, ms", "{:,.0f}"),
    "arena_bytes": ("Arena bytes", "{:,}"),
    "io_bytes": ("I/O bytes", "{:,}"),
    "plan_bytes": ("Plan bytes", "{:,}"),
}


def find_models(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if file.suffix in (".tflite", ".onnx", ".kplan"))


def kiln(*command: str | Path) -> dict[str, Any] | None:
    """The command's report, or None after it has said what went wrong."""
    result = subprocess.run([*command, "--json"], check=False, stdout=subprocess.PIPE)
    return json.loads(result.stdout) if result.returncode == 0 else None


def print_table(results: list[dict[str, Any]]) -> None:
    print("{device} ({backend}), {precision}\n".format(**results[0]))
    rows = [[heading for heading, _ in COLUMNS.values()]]
    rows += [[form.format(result[key]) for key, (_, form) in COLUMNS.items()] for result in results]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    for name, *figures in rows:
        print("|", " | ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]), "|")
    mean = statistics.geometric_mean(result["latency_us"] for result in results)
    print(f"\nGeometric mean latency: {mean:,.0f} µs")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("paths", nargs="+", type=Path, help="models or folders, before any flag")
    parser.add_argument("--kiln", default="kiln", help="the program")
    parser.add_argument("--tune", action="store_true", help="run `kiln tune` first")
    parser.add_argument("--budget", help="seconds of tuning for each model")
    parser.add_argument("--runs")
    parser.add_argument("--warmup")
    parser.add_argument("--json", action="store_true", help="print kiln's reports instead")
    args, common = parser.parse_known_args()

    def flags(*names: str) -> list[str]:
        return common + [f"--{name}={vars(args)[name]}" for name in names if vars(args)[name]]

    models = [model for path in args.paths for model in find_models(path)]
    if not models:
        parser.error("there is no model in those folders")
    results = []
    for model in models:
        print(f"Measuring {model.name}", file=sys.stderr)
        if args.tune and not kiln(args.kiln, "tune", model, *flags("budget")):
            continue
        if report := kiln(args.kiln, "bench", model, *flags("runs", "warmup")):
            results.append({"model": model.stem} | report)
    if args.json:
        print(json.dumps(results, indent=2))
    elif results:
        print_table(results)
    return 0 if len(results) == len(models) else 1


if __name__ == "__main__":
    sys.exit(main())
