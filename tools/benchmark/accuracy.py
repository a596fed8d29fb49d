"""Compares outputs with a reference."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from .process import Failure

Array: TypeAlias = npt.NDArray[Any]

# The L2 norm of an output's error over that of its reference.
TOLERANCE = {"f32": 1e-4, "f16": 2e-2}
# Below this norm a reference counts as zero, and the error is absolute.
LEAST_NORM = 1e-3
# Rounding builds up through an 8-bit network, even between two correct engines.
QUANTIZED_STEPS = 32


def load(files: Sequence[Path]) -> list[Array]:
    try:
        return [np.load(file) for file in files]
    except (OSError, ValueError, EOFError) as error:
        raise Failure(f"cannot read an array: {error}") from error


def output_error(actual: Array, expected: Array) -> float:
    """The relative error of floats. Any other difference that is too large is a Failure."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise Failure(f"{actual.dtype}{actual.shape}, expected {expected.dtype}{expected.shape}")
    got, want = actual.astype(np.float64), expected.astype(np.float64)
    if not np.issubdtype(expected.dtype, np.floating):
        steps = np.abs(got - want).max(initial=0)
        if steps > (QUANTIZED_STEPS if expected.dtype in (np.int8, np.uint8) else 0):
            raise Failure(f"an integer output is off by {steps:.0f}")
        return 0.0
    finite = np.isfinite(got) & np.isfinite(want)
    if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        raise Failure("infinities or NaNs differ")
    norm = max(float(np.linalg.norm(want[finite])), LEAST_NORM)
    return float(np.linalg.norm(got[finite] - want[finite])) / norm


def worst_error(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    if len(actual) != len(expected):
        raise Failure(f"{len(actual)} outputs, expected {len(expected)}")
    return max(map(output_error, actual, expected))
