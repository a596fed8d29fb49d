#!/usr/bin/env python3
"""Writes a case for each fully quantised .tflite file in a folder.

  write_quantized_cases.py MODELS CASES

A case is a folder with the model, seeded inputs, and the outputs of LiteRT's reference kernels,
from which Kiln may be one step away.
"""

import json
import pathlib
import shutil
import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def write_case(model: pathlib.Path, folder: pathlib.Path) -> bool:
    """Returns whether the model takes only bytes, and so has a case."""
    interpreter = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    inputs = interpreter.get_input_details()
    if any(port["dtype"] not in (np.int8, np.uint8) for port in inputs):
        return False
    folder.mkdir(parents=True)
    shutil.copyfile(model, folder / "model.tflite")
    (folder / "options.json").write_text(json.dumps({"steps": 1}))
    interpreter.allocate_tensors()
    random = np.random.default_rng(1)
    for i, port in enumerate(inputs):
        # Noise over the whole range saturates a classifier, which would hide an error.
        values = random.integers(96, 160, port["shape"]) + np.iinfo(port["dtype"]).min
        values = values.astype(port["dtype"])
        interpreter.set_tensor(port["index"], values)
        np.save(folder / f"input_{i}.npy", values)
    interpreter.invoke()
    for i, port in enumerate(interpreter.get_output_details()):
        np.save(folder / f"output_{i}.npy", interpreter.get_tensor(port["index"]))
    return True


def main() -> None:
    models, cases = map(pathlib.Path, sys.argv[1:])
    written = [write_case(model, cases / model.stem) for model in sorted(models.glob("*.tflite"))]
    if not any(written):
        sys.exit(f"{models} has no quantised model")


if __name__ == "__main__":
    main()
