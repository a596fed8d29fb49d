"""Checks or formats the project's sources. `./dev lint` and `./dev format` provide the tools.

A check reads the paths of the build's generated translation units from standard input.
"""

import argparse
import functools
import hashlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GENERATED = Path("bazel-bin")
PUBLIC_HEADERS = [Path("executor/api/include"), Path("client/api/include")]
TIDY = ["clang-tidy-16", "--quiet", "--config-file=.clang-tidy"]
TSC = ["tsc", "--allowJs", "--checkJs", "--noEmit", "--noUnusedLocals", "--target", "es2020"]
COMPILER_FLAGS = [
    *(
        "-I.",
        "-isystem",
        str(GENERATED),
        "-isystem",
        "/usr/include/postgresql",
        *(f"-isystem/usr/lib/jvm/default-java/include/{part}" for part in ("", "linux")),
        *(f"-I{folder}" for folder in PUBLIC_HEADERS),
    ),
    *("-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Wno-sign-compare"),
]

# The sources that are compiled together.
Unit = tuple[Path, ...]


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def project_files() -> list[Path]:
    names = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return sorted(path for path in map(Path, names.split("\0")) if path.is_file())


def is_shell_script(path: Path) -> bool:
    if path.suffix:
        return path.suffix == ".sh"
    return path.read_bytes().startswith(b"#!/usr/bin/env bash")


def run(command: Sequence[str], files: Sequence[Path]) -> bool:
    return not files or subprocess.run([*command, *files], check=False).returncode == 0


@functools.cache
def direct_includes(path: Path) -> list[Path]:
    names = re.findall(r'^#include ["<](.+?)[">]', path.read_text(), re.MULTILINE)
    candidates = [
        folder / name for name in names for folder in (Path(), GENERATED, *PUBLIC_HEADERS)
    ]
    return [candidate for candidate in candidates if candidate.is_file()]


def fingerprint(unit: Unit, setup: str) -> str:
    """Changes whenever clang-tidy's verdict could: with the setup, a source or a header of ours."""
    files = list(unit)
    for path in files:
        files.extend([header for header in direct_includes(path) if header not in files])
    return hashlib.sha256(repr((setup, [(f, f.read_bytes()) for f in files])).encode()).hexdigest()


def group_into_units(sources: Sequence[Path], unit_files: Iterable[Path]) -> list[Unit]:
    """The build's translation units that hold any of the sources."""
    units = [tuple(direct_includes(file)) for file in unit_files]
    alone = set(sources).difference(*units)
    return [unit for unit in units if set(unit) & set(sources)] + [(s,) for s in sorted(alone)]


def tidy_one(unit: Unit, stamp: Path) -> bool:
    """Joins the unit's sources, since some checks skip all but the file that they are given."""
    standard = "-std=c99" if unit[0].suffix == ".c" else "-std=c++20"
    places = [f"{f}:{n + 1}:" for f in unit for n in range(f.read_bytes().count(b"\n"))]
    with tempfile.NamedTemporaryFile(suffix=unit[0].suffix) as joined:
        Path(joined.name).write_bytes(b"".join(source.read_bytes() for source in unit))
        command = [*TIDY, joined.name, "--", standard, *COMPILER_FLAGS]
        result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode == 0:
        stamp.touch()
        return True
    place = re.compile(re.escape(joined.name) + r":(\d+):")
    report = place.sub(lambda found: places[int(found[1]) - 1], result.stdout or result.stderr)
    print(report, end="", flush=True)
    return False


def tidy(units: Sequence[Unit], cache: Path) -> bool:
    """Skips the units that have passed before. Headers are checked through their users."""
    packages = Path("tools/requirements/debian.txt").read_text().split()
    versions = output_of("dpkg-query", "--show", TIDY[0], *packages)
    setup = repr((TIDY, COMPILER_FLAGS, versions, Path(".clang-tidy").read_text()))
    cache.mkdir(parents=True, exist_ok=True)
    stamps = {unit: cache / fingerprint(unit, setup) for unit in units}
    pending = {unit: stamp for unit, stamp in stamps.items() if not stamp.exists()}
    print(f"clang-tidy: {len(pending)} of {len(units)} units have changed", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(tidy_one, pending, pending.values()))
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="files or folders (default: all)")
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--cache", type=Path, help="check, remembering here what passed clang-tidy")
    mode.add_argument("--format", action="store_true", help="format in place")
    args = parser.parse_args()
    chosen = [path.resolve() for path in args.paths] or [ROOT]
    os.chdir(ROOT)
    files = [f for f in project_files() if any(f.resolve().is_relative_to(c) for c in chosen)]
    if not files:
        parser.error("no file of the project is among those paths")
    cpp = [path for path in files if path.suffix in (".c", ".cc", ".h", ".hpp")]
    scripts = [path for path in files if path.suffix == ".js"]
    python = [path for path in files if path.suffix == ".py"]
    typed = [path for path in python if not path.name.endswith("_test.py")]

    if args.format:
        verdicts = {
            "clang-format": run(["clang-format-16", "-i"], cpp + scripts),
            "ruff format": run(["ruff", "format", "--quiet"], python),
        }
    else:
        sources = [path for path in cpp if path.suffix in (".c", ".cc")]
        units = group_into_units(sources, map(Path, sys.stdin.read().split()))
        verdicts = {
            "clang-format": run(["clang-format-16", "--dry-run", "--Werror"], cpp + scripts),
            "ruff format": run(["ruff", "format", "--quiet", "--diff"], python),
            "ruff": run(["ruff", "check", "--quiet"], python),
            "mypy": run(["mypy", "--no-error-summary"], typed),
            "shellcheck": run(["shellcheck", "-x"], list(filter(is_shell_script, files))),
            "tsc": run(TSC, scripts),
            "clang-tidy": tidy(units, args.cache),
        }
    for name, passed in verdicts.items():
        print(f"{name}: {'clean' if passed else 'FAILED'}")
    return 0 if all(verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
