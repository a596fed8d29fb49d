"""Writes a Llama of random weights as the int4 graph of ONNX Runtime's GenAI builder."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from .llamas import BLOCK, EPSILON, HEAD, Llama, Weights

MICROSOFT = "com.microsoft"
ALIGNMENT = 4096


class Graph:
    """Its initialisers go straight to `data`. A node's first output has the node's name."""

    def __init__(self, llama: Llama, data: BinaryIO) -> None:
        self._llama = llama
        self._data = data
        self._weights = Weights()
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []

    def build(self) -> None:
        llama = self._llama
        angles = np.outer(
            np.arange(llama.positions), llama.rotary_base ** -(np.arange(0, HEAD, 2) / HEAD)
        )
        cos = self._store("cos_cache", np.cos(angles).astype(np.float32))
        sin = self._store("sin_cache", np.sin(angles).astype(np.float32))
        positions = [*self._lengths(), cos, sin]
        table = self._matrix("lm_head", llama.vocabulary, llama.hidden)
        residual = self._embed(*table)
        gains = self._store("0.input_norm.weight", self._weights.gains(llama.hidden))
        x = self._node(
            "SimplifiedLayerNormalization",
            "0.input_norm",
            [residual, gains],
            epsilon=EPSILON,
            axis=-1,
            stash_type=1,
        )
        for layer in range(llama.layers):
            x = self._attention(layer, x, positions)
            x, residual = self._add_and_normalize(f"{layer}.attention_norm", residual, x)
            x = self._feed_forward(layer, x)
            x, residual = self._add_and_normalize(f"{layer + 1}.input_norm", residual, x)
        del self.nodes[-1].output[1:]
        self._product("logits", x, llama.vocabulary, llama.hidden, table)

    def _node(
        self, kind: str, name: str, inputs: Sequence[str], more: Sequence[str] = (), **settings: Any
    ) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [name, *more], name, **settings))
        return name

    def _constant(self, value: int | list[int]) -> str:
        tensor = numpy_helper.from_array(np.array(value, np.int64))
        return self._node("Constant", f"constant {value}", [], value=tensor)

    def _store(self, name: str, array: NDArray[Any]) -> str:
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(
            name=name, data_type=kind, dims=array.shape, data_location=TensorProto.EXTERNAL
        )
        self._data.write(bytes(-self._data.tell() % ALIGNMENT))
        file = Path(self._data.name).name
        place = {"location": file, "offset": self._data.tell(), "length": array.nbytes}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self._data.write(array.data)
        self.initializers.append(tensor)
        return name

    def _matrix(self, name: str, rows: int, columns: int) -> tuple[str, str]:
        packed, scales = self._weights.matrix(rows, columns)
        return (
            self._store(f"{name}.weight_Q4", packed),
            self._store(f"{name}.weight_scales", scales.astype(np.float32)),
        )

    def _product(
        self, name: str, x: str, rows: int, columns: int, matrix: tuple[str, str] | None = None
    ) -> str:
        inputs = [x, *(matrix or self._matrix(name, rows, columns))]
        form = {"K": columns, "N": rows, "accuracy_level": 4, "bits": 4, "block_size": BLOCK}
        return self._node("MatMulNBits", name, inputs, (), domain=MICROSOFT, **form)

    def _lengths(self) -> tuple[str, str]:
        """The last token's position, and the number of tokens."""
        one = self._constant([1])
        count = self._node("ReduceSum", "count", ["attention_mask", one], keepdims=0)
        last = self._node("Sub", "last", [count, one])
        last = self._node("Cast", "last_int32", [last], to=TensorProto.INT32)
        shape = self._node("Shape", "mask_shape", ["attention_mask"])
        total = self._node("Gather", "total", [shape, self._constant(1)], axis=0)
        return last, self._node("Cast", "total_int32", [total], to=TensorProto.INT32)

    def _embed(self, packed: str, scales: str) -> str:
        shape = self._constant([self._llama.vocabulary, self._llama.hidden // 2])
        return self._node(
            "GatherBlockQuantized",
            "embedding",
            [self._node("Reshape", "table", [packed, shape]), "input_ids", scales],
            domain=MICROSOFT,
            bits=4,
            block_size=BLOCK,
            gather_axis=0,
            quantize_axis=1,
        )

    def _add_and_normalize(self, name: str, residual: str, x: str) -> tuple[str, str]:
        gains = self._store(f"{name}.weight", self._weights.gains(self._llama.hidden))
        kind, more = "SkipSimplifiedLayerNormalization", ["", "", f"{name}.sum"]
        self._node(kind, name, [residual, x, gains], more, domain=MICROSOFT, epsilon=EPSILON)
        return name, more[-1]

    def _attention(self, layer: int, x: str, positions: Sequence[str]) -> str:
        llama = self._llama
        x = self._product(
            f"{layer}.qkv", x, (llama.heads + 2 * llama.kv_heads) * HEAD, llama.hidden
        )
        x = self._node(
            "GroupQueryAttention",
            f"{layer}.attention",
            [x, "", "", *cache_names("past_key_values", layer), *positions, "", "", ""],
            cache_names("present", layer),
            domain=MICROSOFT,
            num_heads=llama.heads,
            kv_num_heads=llama.kv_heads,
            scale=HEAD**-0.5,
            local_window_size=-1,
            softcap=0.0,
            do_rotary=1,
            rotary_interleaved=0,
        )
        return self._product(f"{layer}.out", x, llama.hidden, llama.heads * HEAD)

    def _feed_forward(self, layer: int, x: str) -> str:
        hidden, inner = self._llama.hidden, self._llama.inner
        gate = self._product(f"{layer}.gate", x, inner, hidden)
        up = self._product(f"{layer}.up", x, inner, hidden)
        x = self._node("Sigmoid", f"{layer}.sigmoid", [gate])
        x = self._node("Mul", f"{layer}.silu", [gate, x])
        x = self._node("Mul", f"{layer}.gated", [x, up])
        return self._product(f"{layer}.down", x, hidden, inner)


def cache_names(prefix: str, layer: int) -> list[str]:
    return [f"{prefix}.{layer}.key", f"{prefix}.{layer}.value"]


def write_onnx(llama: Llama, path: Path) -> None:
    """The weights go beside the file, under its name with `.data` added."""

    def value(name: str, kind: int, *shape: str | int) -> Any:
        return helper.make_tensor_value_info(name, kind, ["batch_size", *shape])

    def caches(prefix: str, length: str) -> list[Any]:
        names = [name for layer in range(llama.layers) for name in cache_names(prefix, layer)]
        return [value(n, TensorProto.FLOAT, llama.kv_heads, length, "kv_cache_dim") for n in names]

    with open(f"{path}.data", "wb") as data:
        graph = Graph(llama, data)
        graph.build()
    inputs = [
        value("input_ids", TensorProto.INT64, "sequence_length"),
        value("attention_mask", TensorProto.INT64, "total_sequence_length"),
        *caches("past_key_values", "past_sequence_length"),
    ]
    outputs = [
        value("logits", TensorProto.FLOAT, "sequence_length", llama.vocabulary),
        *caches("present", "total_sequence_length"),
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "main_graph", inputs, outputs, graph.initializers),
        ir_version=10,
        opset_imports=[helper.make_opsetid("", 22), helper.make_opsetid(MICROSOFT, 1)],
    )
    onnx.save(model, path)
    # As in the builder's output, only this states the size of a head.
    config = {"model": {"decoder": {"head_size": HEAD}}}
    path.with_name("genai_config.json").write_text(json.dumps(config), encoding="utf-8")
