"""What is measured: a model, with inputs and reference outputs where a case folder has them."""

from dataclasses import dataclass
from pathlib import Path

MODEL_SUFFIXES = (".tflite", ".onnx", ".kplan")
# The ends of the names of networks that are not in float32.
QUANTIZED, HALF = "_int8", "_half"


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    inputs: tuple[Path, ...] = ()
    outputs: tuple[Path, ...] = ()


def numbered(folder: Path, kind: str) -> tuple[Path, ...]:
    count = len(list(folder.glob(f"{kind}_*.npy")))
    return tuple(folder / f"{kind}_{index}.npy" for index in range(count))


def find_cases(path: Path) -> list[Case]:
    """Takes a model, a case folder (model.*, input_N.npy, output_N.npy) or a folder of those."""
    if not path.is_dir():
        return [Case(path.stem, path)] if path.suffix in MODEL_SUFFIXES and path.exists() else []
    models = [file for file in sorted(path.glob("model.*")) if file.suffix in MODEL_SUFFIXES]
    if models and (outputs := numbered(path, "output")):
        return [Case(path.resolve().name, models[0], numbered(path, "input"), outputs)]
    return [case for child in sorted(path.iterdir()) for case in find_cases(child)]
