"""Conversations with language models: the end of kiln/executor.h."""

import ctypes
import dataclasses
import itertools
import operator
import threading
from collections.abc import Container, Iterable, Iterator
from ctypes import c_float, c_int32, c_size_t, c_uint32, c_uint64

import numpy as np
import numpy.typing as npt

from kiln._executor import Model, _convert, _Object
from kiln._library import Handle, call, check, create


@dataclasses.dataclass(frozen=True)
class Sampling:
    """Top-k, where 0 keeps all, comes before top-p. A temperature of 0 picks the likeliest token.

    A draw depends only on the seed and on the conversation's length.
    """

    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        if not (0 <= self.top_k < 2**32 and 0 < self.top_p <= 1 and 0 <= self.seed < 2**64):
            raise ValueError("top_k and seed are from 0 up, and top_p is above 0 and at most 1")


class _Sampling(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("temperature", c_float),
        ("top_k", c_uint32),
        ("top_p", c_float),
        ("seed", c_uint64),
    )


class Conversation(Handle):
    """Tokens whose keys and values stay on the GPU. Threads take turns."""

    def __init__(self, model: Model) -> None:
        super().__init__("conversation", create("conversation_start", model._pointer))
        self._lock = threading.Lock()
        has_begin = any(each.name == "begin" for each in model.signatures)
        self.inputs = model.open_signature("begin").inputs if has_begin else []
        self.capacity: int = call("conversation_capacity", c_uint32, self._pointer)

    @property
    def length(self) -> int:
        return int(call("conversation_length", c_uint32, self._pointer))

    def begin(self, *inputs: npt.ArrayLike) -> None:
        """Gives the model its other inputs, such as an encoder's result, and forgets all tokens."""
        if len(inputs) != len(self.inputs):
            raise ValueError(f"the model begins with {[each.name for each in self.inputs]}")
        arrays = list(map(_convert, inputs, self.inputs))
        objects = [_Object(pointer=array.ctypes.data, bytes=array.nbytes) for array in arrays]
        listed = (_Object * len(objects))(*objects)
        with self._lock:
            check("conversation_begin", self._pointer, listed, c_size_t(len(objects)))

    def feed(self, tokens: Iterable[int], sampling: Sampling | None = None) -> int:
        """Adds the tokens, and gives one to follow them: by default the likeliest."""
        numbers = list(map(operator.index, tokens))
        listed = (c_int32 * len(numbers))(*numbers)
        if list(listed) != numbers:
            raise ValueError("a token does not fit 32 bits")
        fields = dataclasses.astuple(sampling) if sampling else ()
        options = _Sampling(ctypes.sizeof(_Sampling), *fields)
        picked = c_int32()
        with self._lock:
            check(
                *("conversation_feed", self._pointer, listed, c_size_t(len(numbers))),
                *(ctypes.byref(options), ctypes.byref(picked)),
            )
        return picked.value

    def generate(
        self,
        tokens: Iterable[int],
        sampling: Sampling | None = None,
        stop: Container[int] = (),
        limit: int | None = None,
    ) -> Iterator[int]:
        """Feeds the tokens and then each that it yields, until a stop, the limit or a full context.

        A stop token is not yielded. The last token that was picked has not been fed.
        """
        for _ in itertools.count() if limit is None else range(limit):
            token = self.feed(tokens, sampling)
            if token in stop:
                return
            yield token
            if self.length == self.capacity:
                return
            tokens = [token]

    def logits(self) -> npt.NDArray[np.float32]:
        """Those from which the last token was picked."""
        logits = np.empty(call("conversation_vocabulary", c_uint32, self._pointer), np.float32)
        pointer = ctypes.c_void_p(logits.ctypes.data)
        with self._lock:
            check("conversation_logits", self._pointer, pointer, c_size_t(logits.size))
        return logits

    def rewind(self, length: int) -> None:
        """Forgets all but so many tokens."""
        if not 0 <= length < 2**32:
            raise ValueError(f"a conversation cannot have {length} tokens")
        with self._lock:
            check("conversation_rewind", self._pointer, c_uint32(length))

    def reset(self) -> None:
        self.rewind(0)
