"""Devices and models: kiln/executor.h."""

import ctypes
import dataclasses
import itertools
import math
import os
import threading
import weakref
from collections.abc import Mapping
from ctypes import POINTER, c_char_p, c_double, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

import numpy as np
import numpy.typing as npt

from kiln._frame import Frame
from kiln._library import Code, Error, Handle, call, check, create, number_of, seconds, text

Array = npt.NDArray[Any]
Path = str | os.PathLike[str]

INPUT, OUTPUT = 0, 1
BACKENDS = ("auto", "cl", "gl", "vk")
LAYOUTS = ("bhwc", "dhwc4", "hwdc4", "hdwc4")
DTYPES = (
    *("auto", "float32", "float16", "float64", "int8", "uint8", "int16", "uint16"),
    *("int32", "uint32", "int64", "uint64", "bool"),
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int32),
        ("layout", c_int32),
        ("object_type", c_int32),
        ("rank", c_size_t),
        ("shape", POINTER(ctypes.c_int64)),
        ("object_rank", c_size_t),
        ("object_shape", POINTER(ctypes.c_int64)),
        ("bytes", c_size_t),
        ("width", c_uint32),
        ("height", c_uint32),
        ("alias", c_char_p),
        ("dimensions", POINTER(c_char_p)),
        ("scale", ctypes.c_float),
        ("zero_point", ctypes.c_int64),
        ("mean_count", c_size_t),
        ("mean", POINTER(ctypes.c_float)),
        ("deviation", POINTER(ctypes.c_float)),
        ("label_count", c_size_t),
        ("labels", POINTER(c_char_p)),
    )


class _Signature(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("refusal", c_char_p))


class _Object(ctypes.Structure):
    _fields_ = (("type", c_int32), ("name", c_uint32), ("pointer", c_void_p), ("bytes", c_size_t))


class _DeviceOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("backend", c_int32),
        ("borrow_gl_context", c_int32),
        ("cl_queue", c_void_p),
        ("name", c_char_p),
        ("program_cache", c_char_p),
    )


class _Operation(ctypes.Structure):
    _fields_ = (
        ("description", c_char_p),
        ("nodes", c_char_p),
        ("flops", c_uint64),
        ("bytes", c_uint64),
        ("start_us", c_double),
        ("duration_us", c_double),
    )


@dataclasses.dataclass(frozen=True)
class Tensor:
    """An input or output. `shape` is that of its array, in its layout.

    `alias` is what the model's signature calls it, if anything. `bounded_axes` gives the name of
    the dimension on each axis whose length may be less than `shape` says. The fields after it are
    those of kiln_tensor.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    layout: str
    alias: str = dataclasses.field(default="", compare=False)
    bounded_axes: dict[int, str] = dataclasses.field(default_factory=dict, compare=False)
    scale: float = dataclasses.field(default=0, compare=False)
    zero_point: int = dataclasses.field(default=0, compare=False)
    mean: tuple[float, ...] = dataclasses.field(default=(), compare=False)
    deviation: tuple[float, ...] = dataclasses.field(default=(), compare=False)
    labels: tuple[str, ...] = dataclasses.field(default=(), compare=False, repr=False)


@dataclasses.dataclass(frozen=True)
class Signature:
    """An entry point of a model. `refusal` says why it cannot run, and is empty if it can."""

    name: str
    refusal: str


@dataclasses.dataclass(frozen=True)
class Memory:
    """Bytes on the device."""

    constant_bytes: int
    intermediate_bytes: int
    staging_bytes: int
    cache_bytes: int = 0


@dataclasses.dataclass(frozen=True)
class Operation:
    """One launch, with the model's nodes that are in it and its median times."""

    description: str
    nodes: tuple[str, ...]
    flops: int
    bytes: int
    start_us: float
    duration_us: float


def _listed(function: str, item: Any, *arguments: Any) -> list[Any]:
    found = (call(function, POINTER(item), *arguments, c_size_t(i)) for i in itertools.count())
    return [pointer.contents for pointer in itertools.takewhile(bool, found)]


def _bounded_axes(tensor: _Tensor) -> dict[int, str]:
    """An array in slices of four always has the shape of its bounds."""
    names = tensor.dimensions[: tensor.rank] if LAYOUTS[tensor.layout] == "bhwc" else []
    return {axis: text(name) for axis, name in enumerate(names) if name}


class Device(Handle):
    """A GPU. `name` is part of its name, or its index."""

    def __init__(
        self, backend: str = "auto", name: str = "", program_cache: Path | None = None
    ) -> None:
        options = _DeviceOptions(
            struct_size=ctypes.sizeof(_DeviceOptions),
            backend=number_of("back end", backend, BACKENDS),
            name=name.encode(),
            program_cache=os.fsencode(program_cache or ""),
        )
        super().__init__("device", create("device_open", ctypes.byref(options)))
        self.name = text(call("device_name", c_char_p, self._pointer))
        self.backend: str = BACKENDS[call("device_backend", c_int32, self._pointer)]


class Model(Handle):
    """A plan on a device; `load` and `Client.load` make one. Threads take turns."""

    def __init__(self, pointer: c_void_p) -> None:
        # The library uses these arrays until a run has finished, which may be after a timeout.
        self._bound: dict[tuple[int, int], Array] = {}
        super().__init__("model", pointer, self._bound)
        self._lock = threading.Lock()
        _models.add(self)
        self.to_frame: dict[int, Array] = {}
        self.inputs = self._tensors(INPUT)
        self.outputs = self._tensors(OUTPUT)
        self.signatures = [
            Signature(text(each.name), text(each.refusal))
            for each in _listed("model_signature", _Signature, self._pointer)
        ]

    def open_signature(self, name: str) -> "Model":
        """A model for that entry point, on the same weights and state."""
        if "\0" in name:
            raise ValueError("a signature's name has no zero character")
        return Model(create("model_open_signature", self._pointer, name.encode()))

    def run(self, *inputs: npt.ArrayLike | Frame, timeout: float | None = None) -> list[Array]:
        """Gives a new array for each output. Floats are converted, and integers if they fit.

        `to_frame` then has, by the index of each input that was a `Frame`, the matrix that takes a
        point (x, y, 1) of the model's picture, from 0 to 1, to the frame's pixels.
        """
        if len(inputs) != len(self.inputs):
            raise ValueError(f"the model takes {len(self.inputs)} input(s), not {len(inputs)}")
        arrays = {
            index: _convert(given, self.inputs[index])
            for index, given in enumerate(inputs)
            if not isinstance(given, Frame)
        }
        results = [np.empty(output.shape, output.dtype) for output in self.outputs]
        with self._lock:
            has_finished = ctypes.c_int()
            check("model_wait", self._pointer, seconds(timeout), ctypes.byref(has_finished))
            if not has_finished:
                raise Error("an earlier run has still not finished", Code.DEADLINE_EXCEEDED)
            self.to_frame = {
                index: given._give(self._pointer, index)
                for index, given in enumerate(inputs)
                if isinstance(given, Frame)
            }
            for index, array in arrays.items():
                if self.inputs[index].bounded_axes:
                    shape = (ctypes.c_int64 * array.ndim)(*array.shape)
                    rank = c_size_t(array.ndim)
                    check("model_set_input_shape", self._pointer, c_size_t(index), shape, rank)
            self._bind(INPUT, arrays)
            self._bind(OUTPUT, dict(enumerate(results)))
            check("model_run", self._pointer, seconds(timeout))
            return [self._cropped(index, result) for index, result in enumerate(results)]

    def run_by_name(
        self, inputs: Mapping[str, npt.ArrayLike | Frame], timeout: float | None = None
    ) -> dict[str, Array]:
        """As `run`. An input goes by its name or its alias, and an output by either."""
        given = {self._input_index(name): array for name, array in inputs.items()}
        if len(given) < len(inputs):
            raise ValueError("an input is given by both its name and its alias")
        missing = [each.name for index, each in enumerate(self.inputs) if index not in given]
        if missing:
            raise ValueError(f"the inputs {missing} are missing")
        results = self.run(*(given[index] for index in range(len(given))), timeout=timeout)
        pairs = list(zip(self.outputs, results, strict=True))
        by_alias = {output.alias: result for output, result in pairs if output.alias}
        return by_alias | {output.name: result for output, result in pairs}

    def reset_state(self) -> None:
        """Zeroes the values that a recurrent model carries from run to run, for all signatures."""
        check("model_reset_state", self._pointer)

    @property
    def memory(self) -> Memory:
        counts = call("model_memory", POINTER(c_uint64), self._pointer)
        return Memory(counts[0], counts[1], counts[2], cache_bytes=counts[4])

    def profile(self, runs: int = 20) -> list[Operation]:
        """Times each operation, on the inputs of the last run or else on zeros."""
        with self._lock:
            check("model_profile", self._pointer, runs)
            return [
                Operation(
                    text(each.description),
                    tuple(text(each.nodes).splitlines()),
                    *(each.flops, each.bytes, each.start_us, each.duration_us),
                )
                for each in _listed("model_operation", _Operation, self._pointer)
            ]

    def _input_index(self, name: str) -> int:
        index = c_size_t()
        check("model_find_tensor", self._pointer, INPUT, name.encode(), ctypes.byref(index))
        return index.value

    def _cropped(self, index: int, result: Array) -> Array:
        """An output of its true shape, from the start of the array that has room for its bounds."""
        if not self.outputs[index].bounded_axes:
            return result
        shape = (ctypes.c_int64 * result.ndim)()
        check("model_output_shape", self._pointer, c_size_t(index), shape, c_size_t(result.ndim))
        return result.reshape(-1)[: math.prod(shape)].reshape(tuple(shape)).copy()

    def _tensors(self, side: int) -> list[Tensor]:
        return [
            Tensor(
                text(each.name),
                np.dtype(DTYPES[each.dtype]),
                tuple(each.object_shape[: each.object_rank]),
                LAYOUTS[each.layout],
                text(each.alias),
                _bounded_axes(each),
                *(each.scale, each.zero_point),
                tuple(each.mean[: each.mean_count]),
                tuple(each.deviation[: each.mean_count]),
                tuple(map(text, each.labels[: each.label_count])),
            )
            for each in _listed("model_tensor", _Tensor, self._pointer, side)
        ]

    def _bind(self, side: int, arrays: dict[int, Array]) -> None:
        for index, array in arrays.items():
            memory = _Object(pointer=array.ctypes.data, bytes=array.nbytes)
            check("model_bind", self._pointer, side, c_size_t(index), memory)
            self._bound[side, index] = array


_models: "weakref.WeakSet[Model]" = weakref.WeakSet()


def _renew_locks() -> None:
    """The thread that held a lock at a fork is not there to release it in the child."""
    for model in _models:
        model._lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_locks)


def _convert(given: npt.ArrayLike, wanted: Tensor) -> Array:
    array = np.asarray(given)
    # The library checks a shape that may vary.
    if array.shape != wanted.shape and not wanted.bounded_axes:
        raise ValueError(f"input {wanted.name!r} has shape {wanted.shape}, not {array.shape}")
    kinds = {array.dtype.kind, wanted.dtype.kind}
    if len(kinds) > 1 and kinds != {"i", "u"}:
        raise TypeError(f"input {wanted.name!r} is {wanted.dtype}, not {array.dtype}")
    converted = np.require(array, wanted.dtype, ["C_CONTIGUOUS", "ALIGNED"])
    if "f" not in kinds and array.dtype != wanted.dtype and not np.array_equal(array, converted):
        raise ValueError(f"input {wanted.name!r} has values that {wanted.dtype} cannot hold")
    return converted


def version() -> str:
    return text(call("version", c_char_p))
