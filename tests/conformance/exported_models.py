#!/usr/bin/env python3
"""Exports torchvision's classifiers to ONNX and compares `kiln run` with ONNX Runtime.

The weights are random and seeded, so nothing is downloaded. Needs torch, torchvision, onnx and
onnxruntime.
"""

import argparse
import pathlib
import subprocess
import sys
import tempfile
import time
from typing import TypeAlias

import numpy as np
import numpy.typing as npt
import onnxruntime
import torch
import torchvision

MODELS = ["resnet50", "mobilenet_v2", "mobilenet_v3_large", "efficientnet_b0", "vit_b_16"]
IMAGE_SHAPE = (3, 224, 224)
# The L2 norm of the error over that of the reference.
TOLERANCE = 1e-4
# Two images must give outputs this far apart, or agreeing on one would show little.
LEAST_CONTRAST = 100 * TOLERANCE

Array: TypeAlias = npt.NDArray[np.float32]

BACKENDS = ["cl", "gl", "vk"]


def draw_images(count: int) -> torch.Tensor:
    """Noise over smooth blobs, since pure noise averages to the same features in every image."""
    blobs = torch.nn.functional.interpolate(
        torch.randn(count, IMAGE_SHAPE[0], 7, 7), size=IMAGE_SHAPE[1:], mode="bilinear"
    )
    return blobs + 0.5 * torch.randn(count, *IMAGE_SHAPE)


def randomize(model: torch.nn.Module) -> None:
    """Leaves no parameter at zero or one, where dropping it would go unnoticed."""
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.weight.normal_(0, module.in_features**-0.5)
        if isinstance(module, (torch.nn.BatchNorm2d, torch.nn.LayerNorm)):
            module.weight.uniform_(0.5, 1.0)
    for name, parameter in model.named_parameters():
        if name.endswith(("bias", "class_token")):
            parameter.normal_(0, 0.1)
        # A residual branch as strong as its shortcut amplifies rounding errors block by block.
        if name.endswith("bn3.weight"):
            parameter.mul_(0.3)


def calibrate(model: torch.nn.Module) -> None:
    """Gives each batch normalisation the statistics of its input, so that signals do not fade."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            module.train()
    model(draw_images(8))
    model.eval()


def export(name: str, path: pathlib.Path, dynamo: bool) -> None:
    model = torchvision.models.get_model(name, weights=None).eval()
    with torch.no_grad():
        randomize(model)
        calibrate(model)
    # With gradients off, attention takes a fused path that cannot be exported.
    torch.onnx.export(
        model, (draw_images(1),), str(path), opset_version=18 if dynamo else 17, dynamo=dynamo
    )


def relative_error(actual: Array, expected: Array) -> float:
    if actual.shape != expected.shape:
        return float("inf")
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def reference(path: pathlib.Path, image: Array) -> Array:
    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    expected: Array = session.run(None, {name: image})[0]
    other: Array = session.run(None, {name: draw_images(1).numpy()})[0]
    if not relative_error(other, expected) >= LEAST_CONTRAST:
        sys.exit(f"{path.stem}: the output hardly depends on the input")
    return expected


def check(kiln: str, backend: str, path: pathlib.Path, image: Array, expected: Array) -> bool:
    label = f"{path.stem} on {backend}"
    with tempfile.TemporaryDirectory() as scratch:
        np.save(f"{scratch}/input.npy", image)
        command = [kiln, "run", str(path), "--backend", backend, "--precision", "f32"]
        command += ["--input", f"{scratch}/input.npy", "--output-dir", scratch]
        command += ["--cache-dir", f"{scratch}/cache"]
        start = time.monotonic()
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        seconds = time.monotonic() - start
        if run.returncode != 0:
            print(f"FAIL {label}: exit {run.returncode}: {run.stderr.strip()[-500:]}", flush=True)
            return False
        error = relative_error(np.load(f"{scratch}/output_0.npy"), expected)
    passed = error <= TOLERANCE
    verdict = "ok  " if passed else "FAIL"
    print(f"{verdict} {label}: relative error {error:.1e} ({seconds:.1f} s)", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kiln", default="kiln")
    parser.add_argument("--backends", nargs="*", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--models", nargs="+", default=MODELS, help="torchvision's names")
    parser.add_argument("--dynamo", action="store_true", help="use the exporter of torch.export")
    parser.add_argument("--keep", type=pathlib.Path, help="a folder to leave the .onnx files in")
    args = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        folder: pathlib.Path = args.keep or pathlib.Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in args.models:
            torch.manual_seed(0)
            path = folder / f"{name}.onnx"
            export(name, path, args.dynamo)
            image = draw_images(1).numpy()
            expected = reference(path, image)
            results += [check(args.kiln, b, path, image, expected) for b in args.backends]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
