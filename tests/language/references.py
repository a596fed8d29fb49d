"""Runs language models on the CPU, in ONNX Runtime or LiteRT's interpreter, as their users do.

Both engines round a 4-bit product's activations to 8 bits, an error of a percent or more that would
hide Kiln's. An `exact` reference therefore computes those products in floats from the same weights.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

ONNX_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(int64)": np.int64}
PAST = "past_key_values."
ENCODER_LENGTH = 24


class Reference(Protocol):
    vocabulary: int
    # Seeded values for a merged decoder's other inputs, in the model's order.
    extras: dict[str, Array]

    def reset(self) -> None: ...

    def feed(self, tokens: Sequence[int]) -> Array:
        """The logits after the last token."""


def read_json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_text(encoding="utf-8"))) if path.exists() else {}


class OnnxRuntime:
    def __init__(self, path: Path, exact: bool) -> None:
        import onnx
        import onnxruntime

        model = onnx.load(path)
        for node in model.graph.node:
            for attribute in node.attribute:
                if exact and attribute.name == "accuracy_level":
                    attribute.i = 1
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        self._inputs = {each.name: each for each in self._session.get_inputs()}
        self._outputs = [each.name for each in self._session.get_outputs()]
        self._folder = path.parent
        self.extras = self._encoder_inputs()
        self.reset()
        self.vocabulary = len(self.feed([0]))
        self.reset()

    def reset(self) -> None:
        self._length = 0
        self._past = {}
        for name, each in self._inputs.items():
            if name.startswith(PAST):
                _, heads, _, size = each.shape
                if not isinstance(size, int):
                    # The GenAI builder leaves a head's size open in the graph.
                    config = read_json(self._folder / "genai_config.json")
                    size = config["model"]["decoder"]["head_size"]
                self._past[name] = np.zeros((1, heads, 0, size), ONNX_TYPES[each.type])

    def feed(self, tokens: Sequence[int]) -> Array:
        start, end = self._length, self._length + len(tokens)
        offered = {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(start, end, dtype=np.int64)[None],
            "cache_position": np.arange(start, end, dtype=np.int64),
            "use_cache_branch": np.array([start > 0]),
            **self.extras,
            **self._past,
        }
        values = self._session.run(None, {name: offered[name] for name in self._inputs})
        outputs = dict(zip(self._outputs, values, strict=True))
        for name in self._past:
            # A merged decoder gives the encoder's keys and values on its first run only.
            if start == 0 or ".encoder." not in name:
                self._past[name] = outputs["present." + name.removeprefix(PAST)]
        self._length = end
        return np.array(outputs["logits"][0, -1], np.float32)

    def _encoder_inputs(self) -> dict[str, Array]:
        if "encoder_hidden_states" not in self._inputs:
            return {}
        length = read_json(self._folder / "config.json").get("max_source_positions", ENCODER_LENGTH)
        shape = (1, length, self._inputs["encoder_hidden_states"].shape[2])
        offered: dict[str, Array] = {
            "encoder_hidden_states": np.random.default_rng(0).standard_normal(shape, np.float32),
            # The end is padding, so that a mask that is ignored shows.
            "encoder_attention_mask": (np.arange(length) < length - 3).astype(np.int64)[None],
        }
        return {name: offered[name] for name in self._inputs if name in offered}


def with_float_weights(content: bytes) -> bytes:
    """The LiteRT model with its blockwise int4 tensors replaced by the floats they stand for."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(content, 0)
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    for graph in model.subgraphs:
        for tensor in graph.tensors:
            blocks = tensor.quantization and tensor.quantization.details
            if not isinstance(blocks, schema.BlockwiseQuantizationT):
                continue
            scales = graph.tensors[blocks.scales]
            kinds = (tensor.type, scales.type)
            if (
                kinds != (schema.TensorType.INT4, schema.TensorType.FLOAT16)
                or blocks.zeroPoints > 0
            ):
                raise ValueError(f"{tensor.name} is not symmetric int4 with f16 scales")
            packed = model.buffers[tensor.buffer].data.view(np.int8)
            numbers = np.stack([packed << 4 >> 4, packed >> 4], -1).reshape(-1, blocks.blockSize)
            factors = model.buffers[scales.buffer].data.view(np.float16).astype(np.float32)
            floats = schema.BufferT()
            floats.data = (numbers * factors[:, None]).ravel().view(np.uint8)
            tensor.buffer = len(model.buffers)
            tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
            model.buffers.append(floats)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class LiteRt:
    """Prefills all but the last token of a feed, in padded pieces, and decodes the last."""

    def __init__(self, path: Path, exact: bool) -> None:
        from ai_edge_litert.interpreter import Interpreter

        content = path.read_bytes()
        interpreter = Interpreter(model_content=with_float_weights(content) if exact else content)
        self._decode = interpreter.get_signature_runner("decode")
        self._prefills = {
            int(found[1]): interpreter.get_signature_runner(name)
            for name in interpreter.get_signature_list()
            if (found := re.fullmatch(r"prefill_(\d+)", name))
        }
        self.vocabulary = int(self._decode.get_output_details()["logits"]["shape"][-1])
        self.extras: dict[str, Array] = {}
        self.reset()

    def reset(self) -> None:
        self._length = 0
        self._cache = {
            name: np.zeros(each["shape"], each["dtype"])
            for name, each in self._decode.get_input_details().items()
            if name.startswith("kv_cache_")
        }

    def feed(self, tokens: Sequence[int]) -> Array:
        rest = tokens[:-1]
        while rest:
            size = min((n for n in self._prefills if n >= len(rest)), default=max(self._prefills))
            self._run(self._prefills[size], rest[:size], size)
            rest = rest[size:]
        return np.array(self._run(self._decode, tokens[-1:], 1)["logits"][0, -1], np.float32)

    def _run(self, signature: Any, tokens: Sequence[int], size: int) -> dict[str, Array]:
        """What the padding writes to the cache is masked until later tokens overwrite it."""
        positions = np.arange(self._length, self._length + size, dtype=np.int32)
        inputs = {
            "tokens": np.array([[*tokens, *[0] * (size - len(tokens))]], np.int32),
            "input_pos": positions,
            **self._cache,
        }
        if mask := signature.get_input_details().get("mask"):
            seen = np.arange(mask["shape"][-1]) <= positions[:, None]
            values = seen if mask["dtype"] == np.bool_ else np.where(seen, 0, -np.inf)
            inputs["mask"] = np.broadcast_to(values, mask["shape"]).astype(mask["dtype"])
        outputs: dict[str, Array] = signature(**inputs)
        self._cache = {name: outputs[name] for name in self._cache}
        self._length += len(tokens)
        return outputs


def open_reference(path: Path, exact: bool) -> Reference:
    return LiteRt(path, exact) if path.suffix == ".tflite" else OnnxRuntime(path, exact)
