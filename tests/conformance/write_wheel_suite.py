#!/usr/bin/env python3
"""Writes the node tests of the installed `onnx` package as a folder for run_suites.

The package holds the code that makes its test cases, but not their files.
"""

import argparse
import pathlib
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case import node


def write_values(
    prefix: pathlib.Path, values: Sequence[Any], ports: Sequence[onnx.ValueInfoProto]
) -> None:
    for index, (value, port) in enumerate(zip(values, ports, strict=False)):
        if port.type.HasField("optional_type"):
            value = onnx.numpy_helper.from_optional(value)
        elif port.type.HasField("sequence_type"):
            value = onnx.numpy_helper.from_list(value)
        elif not isinstance(value, onnx.TensorProto):
            value = onnx.numpy_helper.from_array(np.asarray(value))
        pathlib.Path(f"{prefix}_{index}.pb").write_bytes(value.SerializeToString())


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
            write_values(data_set / "input", inputs, case.model.graph.input)
            write_values(data_set / "output", outputs, case.model.graph.output)
        onnx.save(case.model, folder / case.name / "model.onnx")


if __name__ == "__main__":
    main()
