"""Checks or formats the project's sources. `./dev lint` and `./dev format` provide the tools."""

import argparse
import functools
import hashlib
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GENERATED = Path("bazel-bin")
PUBLIC_HEADERS = [Path("executor/api/include"), Path("client/api/include")]
TIDY = ["clang-tidy-16", "--quiet"]
COMPILER_FLAGS = [
    *(
        "-I.",
        "-isystem",
        str(GENERATED),
        "-isystem",
        "/usr/include/postgresql",
        *(f"-I{folder}" for folder in PUBLIC_HEADERS),
    ),
    *("-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Wno-sign-compare"),
]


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


def fingerprint(source: Path, setup: str) -> str:
    """Changes whenever clang-tidy's verdict could: with the setup, the file or a header of ours."""
    files = [source]
    for path in files:
        files.extend([header for header in direct_includes(path) if header not in files])
    return hashlib.sha256(repr((setup, [(f, f.read_bytes()) for f in files])).encode()).hexdigest()


def tidy_one(source: Path, stamp: Path) -> bool:
    standard = "-std=c99" if source.suffix == ".c" else "-std=c++20"
    result = subprocess.run(
        [*TIDY, source, "--", standard, *COMPILER_FLAGS],
        check=False,
        capture_output=True,
        text=True,
    )
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def tidy(sources: Sequence[Path], cache: Path) -> bool:
    """Skips the files that have passed before. Headers are checked through their users."""
    packages = Path("tools/requirements/debian.txt").read_text().split()
    versions = output_of("dpkg-query", "--show", TIDY[0], *packages)
    setup = repr((TIDY, COMPILER_FLAGS, versions, Path(".clang-tidy").read_text()))
    cache.mkdir(parents=True, exist_ok=True)
    stamps = {source: cache / fingerprint(source, setup) for source in sources}
    pending = {source: stamp for source, stamp in stamps.items() if not stamp.exists()}
    print(f"clang-tidy: {len(pending)} of {len(sources)} files have changed", flush=True)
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
    python = [path for path in files if path.suffix == ".py"]
    typed = [path for path in python if not path.name.endswith("_test.py")]

    if args.format:
        verdicts = {
            "clang-format": run(["clang-format-16", "-i"], cpp),
            "ruff format": run(["ruff", "format", "--quiet"], python),
        }
    else:
        verdicts = {
            "clang-format": run(["clang-format-16", "--dry-run", "--Werror"], cpp),
            "ruff format": run(["ruff", "format", "--quiet", "--diff"], python),
            "ruff": run(["ruff", "check", "--quiet"], python),
            "mypy": run(["mypy", "--no-error-summary"], typed),
            "shellcheck": run(["shellcheck", "-x"], list(filter(is_shell_script, files))),
            "clang-tidy": tidy([path for path in cpp if path.suffix in (".c", ".cc")], args.cache),
        }
    for name, passed in verdicts.items():
        print(f"{name}: {'clean' if passed else 'FAILED'}")
    return 0 if all(verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
