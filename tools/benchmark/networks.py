"""Exports each large network as a case folder."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnxruntime
import torch
from onnxruntime import quantization

from .architectures import build, prepare
from .cases import QUANTIZED

WEIGHTS = "weights.pt"


class OneInput(quantization.CalibrationDataReader):  # type: ignore[misc, unused-ignore]
    def __init__(self, example: npt.NDArray[np.float32]) -> None:
        self._left = [{"x": example}]

    def get_next(self) -> dict[str, npt.NDArray[np.float32]] | None:
        return self._left.pop() if self._left else None


def export(name: str, folder: Path) -> None:
    """Writes the model, PyTorch's weights, an input and ONNX Runtime's output for it."""
    torch.manual_seed(0)
    model, example = build(name.removesuffix(QUANTIZED))
    prepare(model)
    torch.save(model.state_dict(), folder / WEIGHTS)
    path = str(folder / "model.onnx")
    torch.onnx.export(model, (example,), path, input_names=["x"], opset_version=17, dynamo=False)
    if name.endswith(QUANTIZED):
        # With weights of seven bits, ONNX Runtime's sums do not saturate on any CPU.
        quantization.quantize_static(
            path, path, OneInput(example.numpy()), per_channel=True, reduce_range=True
        )
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    np.save(folder / "input_0.npy", example.numpy())
    np.save(folder / "output_0.npy", session.run(None, {"x": example.numpy()})[0])


def main() -> None:
    """Takes a folder named after a network. It appears only once it is complete."""
    folder = Path(sys.argv[1])
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch) / folder.name
        draft.mkdir()
        export(folder.name, draft)
        draft.rename(folder)
