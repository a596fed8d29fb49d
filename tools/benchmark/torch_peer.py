"""Times an exported network in PyTorch, with cuDNN under a CUDA graph. Speaks to a `Server`."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.fx.experimental.optimization import fuse

from . import accuracy, architectures, networks
from .timing import median_us

# Runs the network to its end and returns the output, which stays on the device.
Runner = Callable[[], torch.Tensor]


def load(folder: Path) -> torch.nn.Module:
    """The network with each batch normalisation folded into the convolution before it."""
    model = architectures.build(folder.name)[0].eval()
    model.load_state_dict(torch.load(folder / networks.WEIGHTS))
    if any(isinstance(module, torch.nn.BatchNorm2d) for module in model.modules()):
        return fuse(model, inplace=True)
    return model


def capture(forward: Runner) -> Runner:
    # cuDNN picks its algorithms in the first runs, which must precede the capture.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(5):
            forward()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = forward()
    stream = torch.cuda.current_stream()

    # The graph holds only addresses: the default argument keeps the weights and input alive.
    def replay(_: Runner = forward) -> torch.Tensor:
        graph.replay()
        stream.synchronize()
        return output

    return replay


def make_runner(model: torch.nn.Module, example: torch.Tensor, mode: str, device: str) -> Runner:
    model, example = model.to(device), example.to(device)
    if mode != "f32":
        model = model.half().to(memory_format=torch.channels_last)
        if example.is_floating_point():
            example = example.half()
        if example.dim() == 4:
            example = example.contiguous(memory_format=torch.channels_last)
    if mode == "inductor":
        model = torch.compile(model, options={"freezing": True})

    def forward() -> torch.Tensor:
        return model(example)

    return capture(forward) if device == "cuda" else forward


def main() -> None:
    """Takes a network's folder, `f32`, `f16` or `inductor` (in f16), and `cuda` or `cpu`."""
    folder, mode, device = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    model = load(folder)
    example = torch.from_numpy(np.load(folder / "input_0.npy"))
    expected = np.load(folder / "output_0.npy")
    print("ready", flush=True)
    runner = None
    for line in sys.stdin:
        runner = runner or make_runner(model, example, mode, device)
        latency = median_us(runner, int(line))
        error = accuracy.output_error(runner().cpu().numpy().astype(expected.dtype), expected)
        report = {
            "device": torch.cuda.get_device_name() if device == "cuda" else "CPU, no graph",
            "version": torch.__version__,
            "latency_us": latency,
            "error": error,
            "outputs_ok": error <= accuracy.TOLERANCE["f32" if mode == "f32" else "f16"],
        }
        print(json.dumps(report), flush=True)
