"""Times a .tflite model in ML Drift, LiteRT's WebGPU accelerator. Speaks to a `Server`."""

import json
import math
import os
import sys
from functools import partial
from pathlib import Path

import ai_edge_litert
import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import GpuOptions, Options
from ai_edge_litert.tensor_buffer import TensorBuffer

from . import accuracy
from .accuracy import Array
from .cases import find_cases
from .process import Failure, Figures, log
from .timing import median_us

SIGNATURE = 0
# LiteRtTensorBufferType's values for WebGPU's buffers and textures.
DEVICE_BUFFER_TYPES = range(20, 27)


def load(file: Path) -> CompiledModel:
    # Outside its benchmark mode, a run returns before the GPU has finished.
    gpu = GpuOptions(enforce_f32=True, benchmark_mode=True)
    options = Options(hardware_accelerators=HardwareAccelerator.GPU, gpu_options=gpu)
    try:
        model = CompiledModel.from_file(str(file), options=options)
    except RuntimeError as error:
        raise Failure("ML Drift has no device, or cannot run the whole model on it") from error
    if not model.is_fully_accelerated():
        raise Failure("a part of the model would run on the CPU")
    return model


def make_buffers(model: CompiledModel) -> tuple[list[TensorBuffer], list[TensorBuffer]]:
    """The inputs and outputs, on the device."""
    inputs, outputs = model.create_input_buffers(SIGNATURE), model.create_output_buffers(SIGNATURE)
    needs = [model.get_input_buffer_requirements(i, SIGNATURE) for i in range(len(inputs))]
    needs += [model.get_output_buffer_requirements(i, SIGNATURE) for i in range(len(outputs))]
    if any(kind not in DEVICE_BUFFER_TYPES for need in needs for kind in need["supported_types"]):
        raise Failure("an input or output would lie in host memory")
    return inputs, outputs


def noise(buffer: TensorBuffer) -> Array:
    """Floats are in [0, 1). Integers are 0, which is valid as an index."""
    details = buffer.get_tensor_details()
    return np.asarray(np.random.default_rng(0).random(details["shape"]), details["dtype"])


def read(buffer: TensorBuffer) -> Array:
    details = buffer.get_tensor_details()
    return np.reshape(buffer.read(math.prod(details["shape"]), details["dtype"]), details["shape"])


def check(actual: list[Array], expected: list[Array]) -> Figures:
    """Without references, the outputs need only be finite and not all zero."""
    if not expected:
        finite = all(np.isfinite(output).all() for output in actual)
        return {"outputs_ok": finite and any(output.any() for output in actual)}
    error = accuracy.worst_error(actual, expected)
    return {"error": error, "outputs_ok": error <= accuracy.TOLERANCE["f32"]}


def serve(file: Path, given: list[Array], expected: list[Array]) -> None:
    model = load(file)
    inputs, outputs = make_buffers(model)
    for buffer, values in zip(inputs, given or map(noise, inputs), strict=True):
        buffer.write(values)
    run = partial(model.run_by_index, SIGNATURE, inputs, outputs)
    run()  # A driver may compile at the first dispatch.
    print("ready", flush=True)
    for line in sys.stdin:
        report = {"version": ai_edge_litert.__version__, "latency_us": median_us(run, int(line))}
        print(json.dumps(report | check(list(map(read, outputs)), expected)), flush=True)


def main() -> None:
    """Takes a model file or a case folder."""
    (case,) = find_cases(Path(sys.argv[1]))
    try:
        serve(case.model, accuracy.load(case.inputs), accuracy.load(case.outputs))
    except (Failure, RuntimeError, ValueError) as failure:
        log(str(failure))
        os._exit(1)  # The log of LiteRT's shutdown would bury the reason.
