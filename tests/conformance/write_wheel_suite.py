#!/usr/bin/env python3
"""Writes the node tests of the installed `onnx` package as a folder for run_suites.

The package holds the code that makes its test cases, but not their files.
"""

import argparse
import pathlib
import warnings
from collections.abc import Sequence

import numpy as np
import onnx
from onnx.backend.test.case import node


def write_tensors(prefix: pathlib.Path, values: Sequence[object]) -> None:
    """Leaves out sequences and optionals, whose models Kiln refuses before it reads any data."""
    for index, value in enumerate(values):
        if isinstance(value, (np.ndarray, np.generic)):
            value = onnx.numpy_helper.from_array(np.asarray(value))
        if isinstance(value, onnx.TensorProto):
            onnx.save_tensor(value, f"{prefix}_{index}.pb")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=pathlib.Path)
    folder: pathlib.Path = parser.parse_args().folder
    # Some cases overflow or divide by zero on purpose.
    warnings.simplefilter("ignore", RuntimeWarning)
    for case in node.collect_testcases():
        if case.model is None or case.data_sets is None:
            raise SystemExit(f"{case.name} has no model or no data")
        for index, (inputs, outputs) in enumerate(case.data_sets):
            data_set = folder / case.name / f"test_data_set_{index}"
            data_set.mkdir(parents=True, exist_ok=True)
            write_tensors(data_set / "input", inputs)
            write_tensors(data_set / "output", outputs)
        onnx.save(case.model, folder / case.name / "model.onnx")


if __name__ == "__main__":
    main()
