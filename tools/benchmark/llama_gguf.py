"""Writes a Llama of random weights as a GGUF file for llama.cpp: all Q4_0, with no tokeniser."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .llamas import EPSILON, HEAD, Llama, Weights

VERSION, ALIGNMENT = 3, 32
F32_TENSOR, Q4_0_TENSOR, Q4_0_FILE = 0, 2, 2
UINT32, FLOAT32, STRING = 4, 6, 8


def text(value: str) -> bytes:
    return struct.pack("<Q", len(value.encode())) + value.encode()


def entry(key: str, value: str | int | float) -> bytes:
    if isinstance(value, str):
        return text(key) + struct.pack("<I", STRING) + text(value)
    if isinstance(value, int):
        return text(key) + struct.pack("<II", UINT32, value)
    return text(key) + struct.pack("<If", FLOAT32, value)


def tensor_shapes(llama: Llama) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Without an `output` tensor, llama.cpp uses the embedding for it."""
    yield "token_embd", (llama.vocabulary, llama.hidden)
    yield "output_norm", (llama.hidden,)
    block = {
        "attn_norm": (llama.hidden,),
        "attn_q": (llama.heads * HEAD, llama.hidden),
        "attn_k": (llama.kv_heads * HEAD, llama.hidden),
        "attn_v": (llama.kv_heads * HEAD, llama.hidden),
        "attn_output": (llama.hidden, llama.heads * HEAD),
        "ffn_norm": (llama.hidden,),
        "ffn_gate": (llama.inner, llama.hidden),
        "ffn_up": (llama.inner, llama.hidden),
        "ffn_down": (llama.hidden, llama.inner),
    }
    for layer in range(llama.layers):
        yield from ((f"blk.{layer}.{name}", shape) for name, shape in block.items())


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % ALIGNMENT)


def write_gguf(llama: Llama, path: Path) -> None:
    settings: dict[str, str | int | float] = {
        "general.architecture": "llama",
        "general.file_type": Q4_0_FILE,
        "llama.vocab_size": llama.vocabulary,
        "llama.context_length": llama.positions,
        "llama.embedding_length": llama.hidden,
        "llama.feed_forward_length": llama.inner,
        "llama.block_count": llama.layers,
        "llama.attention.head_count": llama.heads,
        "llama.attention.head_count_kv": llama.kv_heads,
        "llama.attention.layer_norm_rms_epsilon": EPSILON,
        "llama.rope.dimension_count": HEAD,
        "llama.rope.freq_base": llama.rotary_base,
        "tokenizer.ggml.model": "none",
    }
    weights, index, contents, offset = Weights(), b"", [], 0
    for name, shape in tensor_shapes(llama):
        if len(shape) == 1:
            kind, data = F32_TENSOR, weights.gains(*shape).tobytes()
        else:
            packed, scales = weights.matrix(*shape)
            blocks = np.concatenate([scales[..., None].view(np.uint8), packed], axis=-1)
            kind, data = Q4_0_TENSOR, blocks.tobytes()
        index += text(f"{name}.weight")
        index += struct.pack(f"<I{len(shape)}QIQ", len(shape), *reversed(shape), kind, offset)
        contents.append(padded(data))
        offset += len(contents[-1])
    header = b"GGUF" + struct.pack("<IQQ", VERSION, len(contents), len(settings))
    header += b"".join(entry(key, value) for key, value in settings.items())
    with path.open("wb") as file:
        file.writelines([padded(header + index), *contents])
