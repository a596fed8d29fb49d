"""Plans and models from files."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path as FilePath

from kiln._executor import Device, Model, Path
from kiln._library import Error, Handle, create

_MODEL_SUFFIXES = (".tflite", ".onnx")


def _load_plan(path: Path, device: Device | None) -> Model:
    plan = Handle("plan", create("plan_open", os.fsencode(path)))
    return Model(create("model_load", device and device._pointer, plan._pointer))


def _shape_flag(name: str, shape: Sequence[int]) -> str:
    extents = (f"..{-extent}" if extent < 0 else str(extent) for extent in shape)
    return f"--shape={name}={','.join(extents)}"


def load(
    path: Path,
    device: Device | None = None,
    *,
    precision: str = "f32",
    shapes: Mapping[str, Sequence[int]] | None = None,
    output_names: Sequence[str] = (),
    context: int = 0,
    cache: str = "f16",
) -> Model:
    """Loads a .kplan file, by default on the best device of its back end.

    A .tflite or .onnx file is first compiled on this machine, with the other options. `shapes`
    binds inputs' dynamic dimensions by their names, each to an extent or to `up_to(bound)`.
    `context` and `cache` are for language models.
    """
    if FilePath(path).suffix.lower() not in _MODEL_SUFFIXES:
        if precision != "f32" or shapes or output_names or context or cache != "f16":
            raise ValueError("a plan has its precision, shapes, outputs and cache already")
        return _load_plan(path, device)
    device = device or Device()
    cuts = [output_names] if isinstance(output_names, str) else output_names
    with tempfile.TemporaryDirectory() as folder:
        plan = FilePath(folder, "model.kplan")
        command = [
            *(str(FilePath(__file__).with_name("kiln")), "compile", os.path.abspath(path)),
            *(f"--output={plan}", f"--backend={device.backend}", f"--device={device.name}"),
            *(f"--precision={precision}", f"--cache={cache}"),
            *([f"--context={context}"] if context else []),
            *(_shape_flag(name, shape) for name, shape in (shapes or {}).items()),
            *(f"--outputs={name}" for name in cuts),
        ]
        result = subprocess.run(command, check=False, capture_output=True, errors="replace")
        if result.returncode != 0:
            raise Error(result.stderr.strip().removeprefix("kiln: "))
        return _load_plan(plan, device)
