"""Frames from a camera: kiln_frame."""

import ctypes
import dataclasses
from ctypes import c_float, c_int32, c_size_t, c_uint32, c_void_p

import numpy as np
import numpy.typing as npt

from kiln._library import check, number_of

ORDERS = ("nv12", "nv21", "i420")
COLORS = ("bt601-full", "bt601-limited", "bt709-full", "bt709-limited")


class _Bytes(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t))


class _Plane(ctypes.Structure):
    _fields_ = (("memory", _Bytes), ("offset", c_size_t), ("strides", c_uint32 * 2))


class _Frame(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("size", c_uint32 * 2),
        ("planes", _Plane * 3),
        ("colors", c_int32),
        ("crop", c_float * 4),
        ("tilt", c_float),
        ("rotation", c_int32),
        ("mirror", c_int32),
        ("letterbox", c_int32),
    )


@dataclasses.dataclass(frozen=True)
class Frame:
    """A YUV 4:2:0 picture without gaps, for an input whose format has a `frame`.

    `order` is "nv12", "nv21" or "i420". The fields after it are those of kiln_frame.
    """

    data: bytes | bytearray | memoryview | npt.NDArray[np.uint8]
    width: int
    height: int
    order: str = "nv12"
    colors: str = "bt601-full"
    crop: tuple[float, float, float, float] = (0, 0, 0, 0)
    tilt: float = 0
    rotation: int = 0
    mirror: bool = False
    letterbox: bool = False

    def _give(self, model: c_void_p, index: int) -> npt.NDArray[np.float32]:
        array = np.frombuffer(self.data, np.uint8)
        frame = _Frame(
            struct_size=ctypes.sizeof(_Frame),
            colors=number_of("colour space", self.colors, COLORS),
            crop=tuple(self.crop),
            tilt=self.tilt,
            rotation=self.rotation,
            mirror=self.mirror,
            letterbox=self.letterbox,
        )
        order, memory = (
            number_of("order", self.order, ORDERS),
            _Bytes(array.ctypes.data, array.size),
        )
        check("frame_packed", order, self.width, self.height, memory, ctypes.byref(frame))
        to_frame = (c_float * 6)()
        check("model_set_frame", model, c_size_t(index), ctypes.byref(frame), to_frame)
        return np.array(to_frame, np.float32).reshape(2, 3)
