"""Mesa's drivers for phones and boards, under qemu and over a kernel driver that is faked."""

import json
import os
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SCHEMA = Path(__file__).resolve().parents[2] / "plan_format/plan/plan.fbs"


@dataclass(frozen=True)
class Figures:
    """What a driver's compiler says of one kernel. Not all of them tell the last three."""

    instructions: int
    loops: int
    spills: int
    registers: int | None = None
    # That share a core's registers: more hide more waiting.
    threads: int | None = None
    # Of its busiest pipe, for one thread and one trip through each loop.
    cycles: float | None = None


def _number(text: str, before: str) -> float | None:
    found = re.search(rf"([\d.]+)(?::\d+)? {before}\b", text)
    return float(found[1]) if found else None


def _count(text: str, before: str) -> int | None:
    number = _number(text, before)
    return None if number is None else int(number)


def _read_shader_db(log: str) -> list[Figures]:
    return [
        Figures(
            _count(line, "inst") or 0,
            _count(line, "loops") or 0,
            _count(line, "spills") or 0,
            _count(line, "max-temps"),
            _count(line, "threads"),
            _number(line, "cycles"),
        )
        for line in re.findall("MESA_SHADER_COMPUTE shader: .*", log)
    ]


def _read_ir3(log: str) -> list[Figures]:
    listings = log.split("Native code for ")[1:]
    return [
        Figures(
            _count(listing, "instr") or 0,
            _count(listing, "loops") or 0,
            len(re.findall(r"\bstp\.", listing)),
            4 * (_count(listing, "full") or 0),
        )
        for listing in listings
        if " CL shader " in listing.partition("\n")[0]
    ]


@dataclass(frozen=True)
class Driver:
    backend: str
    environment: dict[str, str]
    read: Callable[[str], list[Figures]]
    vulkan_manifest: str = ""


def _adreno(backend: str, model: str) -> Driver:
    environment = {
        "LD_PRELOAD": "libfreedreno_noop_drm_shim.so",
        "MESA_LOADER_DRIVER_OVERRIDE": "msm",
        "FD_GPU_ID": model,
        "IR3_SHADER_DEBUG": "cs",
        # OpenGL ES would compile in the background, and stop when the probe exits.
        "FD_MESA_DEBUG": "serialc",
    }
    return Driver(backend, environment, _read_ir3, "freedreno_icd.json")


def _mali(backend: str, model: str) -> Driver:
    environment = {"LD_PRELOAD": "libpanfrost_noop_drm_shim.so", "PAN_GPU_ID": model}
    if backend == "gl":
        environment["PAN_MESA_DEBUG"] = "precompile"
    else:
        environment["BIFROST_MESA_DEBUG"] = "shaderdb"
    return Driver(backend, environment, _read_shader_db, "panfrost_icd.json")


# By the name of its profile. Mesa's Vulkan for the Mali-G52 is only 1.0, and V3D's finds no device.
DRIVERS = {
    "freedreno-660": _adreno("gl", "660"),
    "freedreno-730": _adreno("gl", "730"),
    "panfrost-g52": _mali("gl", "7212"),
    "panfrost-g610": _mali("gl", "a867"),
    "v3d": Driver(
        "gl", {"LD_PRELOAD": "libv3d_noop_drm_shim.so", "V3D_DEBUG": "precompile"}, _read_shader_db
    ),
    "turnip-660": _adreno("vk", "660"),
    "turnip-730": _adreno("vk", "730"),
    "panvk-g610": _mali("vk", "a867"),
}


class Failure(Exception):
    pass


@dataclass(frozen=True)
class Emulator:
    sysroot: Path
    # It lies beside libkiln.so.
    probe: Path

    def describe(self, driver: Driver, scratch: Path) -> dict[str, Any]:
        """The device's GpuInfo, as a profile has it."""
        file = scratch / "gpu.bin"
        file.write_bytes(self._run(driver, "describe").stdout)
        flags = ["--json", "--raw-binary", "--strict-json", "--defaults-json", "--no-warnings"]
        command = ["flatc", *flags, "--root-type", "GpuInfo", str(SCHEMA), "--", file.name]
        subprocess.run(command, cwd=scratch, check=True)
        gpu: dict[str, Any] = json.loads(file.with_suffix(".json").read_text())
        return gpu | {"backend": driver.backend}

    def load(self, driver: Driver, plan: Path) -> list[Figures]:
        """On OpenGL ES they are in the order of the plan's kernels. Vulkan builds in parallel."""
        return driver.read(self._run(driver, "load", str(plan)).stderr.decode(errors="replace"))

    def _run(self, driver: Driver, *arguments: str) -> "subprocess.CompletedProcess[bytes]":
        inside = driver.environment | {
            "LD_LIBRARY_PATH": str(self.probe.parent),
            "MESA_SHADER_CACHE_DISABLE": "true",
            "VK_DRIVER_FILES": f"{self.sysroot}/usr/share/vulkan/icd.d/{driver.vulkan_manifest}",
        }
        settings = [word for pair in inside.items() for word in ("-E", "=".join(pair))]
        command = ["qemu-aarch64", "-L", str(self.sysroot), *settings, str(self.probe)]
        result = subprocess.run(
            [*command, driver.backend, *arguments],
            capture_output=True,
            check=False,
            env={"PATH": os.environ["PATH"]},
        )
        if result.returncode != 0:
            log = result.stderr.decode(errors="replace")
            raise Failure(log[log.rfind("probe: ") :] if "probe: " in log else log[-1000:])
        return result
