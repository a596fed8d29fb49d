"""Writes small language models with seeded random weights, through their publishers' own tools.

Each model goes to FOLDER/NAME. The tools need different releases of transformers, so a run has one:

  litert     litert-torch's generative converter, with tensorflow-cpu
  litert-hf  litert-torch's export_hf, with tensorflow-cpu and transformers 5.5
  optimum    optimum-onnx, with transformers 4
  genai      ONNX Runtime's GenAI builder, with transformers 5
"""

import argparse
import runpy
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch

VOCABULARY, HIDDEN, INNER, LAYERS, HEADS, KV_HEADS, HEAD = 512, 128, 256, 2, 4, 2, 32
POSITIONS = 256
PREFILLS, LITERT_CACHE = [8, 32], 160

# Takes an empty scratch folder and the model's folder.
Writer = Callable[[Path, Path], None]

DECODER = {
    "hidden_size": HIDDEN,
    "intermediate_size": INNER,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "max_position_embeddings": POSITIONS,
}
# By transformers' model type. Heads of 64 make the attention wider than the hidden state.
# Optimum cannot export a Phi with grouped heads.
CONFIGS: dict[str, dict[str, Any]] = {
    "llama": {**DECODER, "tie_word_embeddings": True},
    "qwen2": {**DECODER, "tie_word_embeddings": False},
    "qwen3": {**DECODER, "head_dim": 64, "tie_word_embeddings": False},
    "gemma": {**DECODER, "head_dim": 64, "num_key_value_heads": 1},
    "phi": {**DECODER, "num_key_value_heads": HEADS, "partial_rotary_factor": 0.5},
    "gpt2": {"n_embd": HIDDEN, "n_layer": LAYERS, "n_head": HEADS, "n_positions": POSITIONS},
    "t5": {
        "d_model": HIDDEN,
        "d_ff": INNER,
        "d_kv": HEAD,
        "num_layers": LAYERS,
        "num_heads": HEADS,
        "decoder_start_token_id": 0,
    },
    "whisper": {
        "d_model": HIDDEN,
        "encoder_layers": LAYERS,
        "encoder_attention_heads": HEADS,
        "encoder_ffn_dim": INNER,
        "decoder_layers": LAYERS,
        "decoder_attention_heads": HEADS,
        "decoder_ffn_dim": INNER,
        "max_target_positions": POSITIONS,
        "decoder_start_token_id": 1,
        "begin_suppress_tokens": None,
    },
}


def randomize(model: Any) -> None:
    """Gives every weight an effect on the logits, and the logits a spread of about 1.

    The libraries' own initial values leave biases at 0, gains at 1 and attention almost uniform,
    which would hide a misplaced bias, gain or position.
    """
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            noise = torch.randn(weight.shape, generator=generator)
            if weight.ndim == 1:
                is_gain = not name.endswith("bias") and ("norm" in name or "ln_" in name)
                weight.copy_(0.2 * noise + is_gain)
            elif name.endswith(("wpe.weight", "decoder.embed_positions.weight")):
                # Without strong positions, these models repeat one token.
                weight.copy_(noise)
            elif name.endswith("Attention.q.weight"):
                # T5 does not scale its scores, and leaves that to this matrix.
                weight.copy_(noise / (HIDDEN * HEAD) ** 0.5)
            else:
                weight.copy_(noise / weight[0].numel() ** 0.5)


def write_checkpoint(kind: str, folder: Path) -> str:
    """Saves a transformers model, with the tokeniser that some tools insist on copying."""
    import tokenizers
    import transformers

    config = transformers.AutoConfig.for_model(
        kind, vocab_size=VOCABULARY, pad_token_id=0, bos_token_id=1, eos_token_id=2, **CONFIGS[kind]
    )
    family = {"t5": "AutoModelForSeq2SeqLM", "whisper": "AutoModelForSpeechSeq2Seq"}
    model = getattr(transformers, family.get(kind, "AutoModelForCausalLM")).from_config(config)
    randomize(model)
    model.save_pretrained(folder)
    if kind not in family:
        words = tokenizers.models.WordLevel({f"w{n}": n for n in range(VOCABULARY)}, "w0")
        transformers.PreTrainedTokenizerFast(
            tokenizer_object=tokenizers.Tokenizer(words), bos_token="w1", eos_token="w2"
        ).save_pretrained(folder)
    return str(folder)


def keep(source: Path, folder: Path, *patterns: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for pattern in patterns:
        for path in source.glob(pattern):
            shutil.copy(path, folder)


def write_litert(quantize: str, transposed: bool, mask: bool, scratch: Path, folder: Path) -> None:
    from litert_torch.generative.examples.smollm import smollm
    from litert_torch.generative.layers import kv_cache
    from litert_torch.generative.utilities import converter, export_config

    config = smollm.get_model_config()
    config.vocab_size, config.embedding_dim, config.num_layers = VOCABULARY, HIDDEN, LAYERS
    block = config.block_config(0)
    block.ff_config.intermediate_size = INNER
    attention = block.attn_config
    attention.num_heads, attention.num_query_groups, attention.head_dim = HEADS, KV_HEADS, HEAD
    model = smollm.SmolLM(config, mask_cache_size=0 if mask else LITERT_CACHE).eval()
    randomize(model)
    layout = kv_cache.KV_LAYOUT_TRANSPOSED if transposed else kv_cache.KV_LAYOUT_DEFAULT
    written = converter.convert_to_tflite(
        model,
        str(scratch),
        "model",
        prefill_seq_len=PREFILLS,
        kv_cache_max_len=LITERT_CACHE,
        quantize=quantize,
        export_config=export_config.ExportConfig(kvcache_layout=layout, mask_as_input=mask),
    )
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(written, folder / "model.tflite")


def write_litert_hf(recipe: str, scratch: Path, folder: Path) -> None:
    from litert_torch.generative.export_hf import export

    export.export(
        write_checkpoint("llama", scratch / "checkpoint"),
        str(scratch / "out"),
        keep_temporary_files=True,
        prefill_lengths=PREFILLS,
        cache_length=LITERT_CACHE,
        quantization_recipe=recipe,
        bundle_litert_lm=False,
    )
    folder.mkdir(parents=True, exist_ok=True)
    name = "model_quantized.tflite" if recipe else "model.tflite"
    shutil.copy(scratch / "out" / name, folder / "model.tflite")


def write_optimum(kind: str, task: str, scratch: Path, folder: Path) -> None:
    from optimum.exporters.onnx import main_export

    checkpoint = write_checkpoint(kind, scratch / "checkpoint")
    main_export(checkpoint, scratch / "out", task=f"{task}-with-past", do_validation=False)
    keep(scratch / "out", folder, "model.onnx*", "encoder_model.*", "*_merged.*", "config.json")


def write_genai(kind: str, precision: str, scratch: Path, folder: Path) -> None:
    import onnxruntime_genai

    # The builder is a script that imports its neighbours by their bare names.
    script = Path(onnxruntime_genai.__file__).parent / "models" / "builder.py"
    arguments = [
        *(str(script), "-i", write_checkpoint(kind, scratch / "checkpoint")),
        *("-o", str(scratch / "out"), "-c", str(scratch / "cache")),
        *("-p", precision, "-e", "cpu", "--extra_options", "hf_token=false"),
    ]
    with mock.patch.multiple(sys, argv=arguments, path=[str(script.parent), *sys.path]):
        runpy.run_path(str(script), run_name="__main__")
    keep(scratch / "out", folder, "model.onnx*", "genai_config.json")


INT4 = "dynamic_int4_block32"
WRITERS: dict[str, dict[str, Writer]] = {
    "litert": {
        "litert_f32": partial(write_litert, "none", False, False),
        "litert_int4": partial(write_litert, INT4, False, False),
        "litert_f32_transposed_mask": partial(write_litert, "none", True, True),
        "litert_int4_transposed_mask": partial(write_litert, INT4, True, True),
        "litert_f32_transposed": partial(write_litert, "none", True, False),
        "litert_f32_mask": partial(write_litert, "none", False, True),
        "litert_int4_block128": partial(write_litert, "dynamic_int4_block128", False, False),
    },
    "litert-hf": {
        "litert_hf_f32": partial(write_litert_hf, ""),
        "litert_hf_int4": partial(write_litert_hf, "dynamic_wi4b32_afp32"),
    },
    "optimum": {
        **{
            f"optimum_{kind}": partial(write_optimum, kind, "text-generation")
            for kind in ("llama", "qwen2", "gpt2", "gemma", "phi")
        },
        "optimum_whisper": partial(write_optimum, "whisper", "automatic-speech-recognition"),
        "optimum_t5": partial(write_optimum, "t5", "text2text-generation"),
    },
    "genai": {
        f"genai_{kind}_{precision}": partial(write_genai, kind, precision)
        for kind in ("llama", "qwen3", "gemma")
        for precision in ("int4", "fp32")
    },
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tool", choices=WRITERS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all of the tool's")
    args = parser.parse_args()
    writers = WRITERS[args.tool]
    if not set(args.names) <= set(writers):
        parser.error(f"{args.tool} writes {', '.join(writers)}")
    failed = False
    for name in args.names or writers:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                writers[name](Path(scratch), args.folder / name)
                print(f"ok   {name}", flush=True)
            except Exception:
                traceback.print_exc()
                print(f"FAIL {name}", flush=True)
                failed = True
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
