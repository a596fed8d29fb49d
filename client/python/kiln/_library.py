"""Calls into the shared libraries, which lie beside this file."""

import ctypes
import enum
import functools
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any


class Code(enum.IntEnum):
    """As in kiln/executor.h. A code that is not listed is UNKNOWN."""

    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16
    DEVICE_LOST = 100
    GROUP_LIMIT = 101

    @classmethod
    def _missing_(cls, value: object) -> "Code":
        return cls.UNKNOWN


class Error(Exception):
    """A failure of the library, the device or the server."""

    def __init__(self, message: str, code: Code = Code.UNKNOWN) -> None:
        super().__init__(message)
        self.code = code


@functools.cache
def _library(name: str) -> ctypes.CDLL:
    return ctypes.CDLL(str(Path(__file__).with_name(f"libkiln_{name}.so.1")))


def call(function: str, result: Any, *arguments: Any) -> Any:
    """Calls kiln_FUNCTION. Arguments other than an int or a char* must be ctypes values."""
    library = _library("client" if function.startswith(("client", "cancel")) else "executor")
    entry = getattr(library, f"kiln_{function}")
    entry.restype = result
    return entry(*arguments)


def check(function: str, *arguments: Any) -> None:
    """Calls a function that returns an error, and raises that."""
    error = ctypes.c_void_p(call(function, ctypes.c_void_p, *arguments))
    if error:
        message = text(call("error_message", ctypes.c_char_p, error))
        code = Code(call("error_code", ctypes.c_int32, error))
        call("error_free", None, error)
        raise Error(message, code)


def create(function: str, *arguments: Any) -> ctypes.c_void_p:
    """Calls a function whose last parameter receives a new object."""
    pointer = ctypes.c_void_p()
    check(function, *arguments, ctypes.byref(pointer))
    return pointer


def text(utf8: bytes) -> str:
    return utf8.decode(errors="replace")


def seconds(timeout: float | None) -> ctypes.c_double:
    return ctypes.c_double(-1 if timeout is None else max(timeout, 0))


def number_of(what: str, name: str, names: Sequence[str]) -> int:
    if name not in names:
        raise ValueError(f"the {what} {name!r} is not one of {', '.join(names)}")
    return names.index(name)


def _free(kind: str, pointer: ctypes.c_void_p, kept: object) -> None:
    call(f"{kind}_free", None, pointer)


class Handle:
    """Owns an object of the C API, and frees it when it is collected. `kept` outlives that."""

    def __init__(self, kind: str, pointer: ctypes.c_void_p, kept: object = None) -> None:
        self._pointer = pointer
        weakref.finalize(self, _free, kind, pointer, kept)
