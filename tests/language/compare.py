"""Compares Kiln's greedy tokens and logits with ONNX Runtime's or LiteRT's, step by step.

A model continues five prompts by 64 tokens: texts if a tokenizer.json lies beside it, and seeded
tokens otherwise. A logit's error is relative to the largest of its step. Where Kiln picks another
token, the reference's logits for the two must tie within the bound, and the comparison goes on
along the reference's tokens.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
from recordings import Continuation, Recording, recording_of

# The bound is the largest of those that apply.
# f32 sums of a few thousand terms differ by their order, by about 1e-6 in each layer. f16 rounds
# by 5e-4, in some ten places in each of 30 layers, which add up like a random walk to 1e-2.
PRECISION_BOUNDS = {"f32": 1e-4, "f16": 3e-2}
# Rounding ONNX Runtime's own cache moves the logits of SmolLM2 and of the small models by up to
# 1.4e-3 for f16, and 4.4e-2 for int8 with a scale for each head of each token.
CACHE_BOUNDS = {"f32": 0.0, "f16": 5e-3, "int8": 1e-1}
# The references' rounding of activations moves the small models' logits by 1e-2 to 3e-2 in a step.
ROUNDED_ACTIVATIONS_BOUND = 2e-1


class Mismatch(Exception):
    pass


def follow(chat: Any, expected: Continuation, bound: float, label: str) -> tuple[float, int]:
    """Feeds the reference's tokens. Returns the largest error, and how many of Kiln's differed."""
    tokens, worst, ties = expected.prompt.tolist(), 0.0, 0
    rows = zip(expected.ids, expected.logits, expected.scales, strict=True)
    for step, (ids, wanted, scale) in enumerate(rows):
        place = f"{label}, step {step}"
        token = chat.feed(tokens)
        logits = chat.logits()
        if not np.isfinite(logits).all():
            raise Mismatch(f"{place}: the logits are not finite")
        error = float(np.abs(logits[ids] - wanted).max() / scale)
        if error > bound:
            raise Mismatch(f"{place}: an error of {error:.1e} is over {bound:.0e}")
        if logits[token] != logits.max():
            raise Mismatch(f"{place}: picked {token}, but its highest logit is {logits.argmax()}'s")
        if token != ids[0]:
            gap = (wanted[0] - wanted[ids == token].max(initial=-np.inf)) / scale
            parting = f"{place}: {token} for {ids[0]}, whose logits are {gap:.1e} apart"
            if gap > bound:
                raise Mismatch(f"{parting}, over {bound:.0e}")
            print(f"  tie: {parting}")
            ties += 1
        tokens, worst = [int(ids[0])], max(worst, error)
    return worst, ties


def compare(path: Path, recording: Recording, args: argparse.Namespace) -> str:
    """Returns a summary, or raises. One conversation serves all prompts, to test emptying it."""
    import kiln

    bound = max(PRECISION_BOUNDS[args.precision], CACHE_BOUNDS[args.cache])
    if args.rounded_reference:
        bound = max(bound, ROUNDED_ACTIVATIONS_BOUND)
    model = kiln.load(
        path,
        kiln.Device(backend=args.backend, name=args.device),
        precision=args.precision,
        shapes={name: array.shape for name, array in recording.extras.items()},
        context=args.context,
        cache=args.cache,
    )
    chat = kiln.Conversation(model)
    results = []
    for index, expected in enumerate(recording.continuations):
        if recording.extras:
            chat.begin(*recording.extras.values())
        else:
            chat.reset()
        results.append(follow(chat, expected, bound, f"prompt {index}"))
    errors, ties = zip(*results, strict=True)
    steps = sum(len(each.ids) for each in recording.continuations)
    return f"{steps - sum(ties)} of {steps} tokens equal, error {max(errors):.1e} of {bound:.0e}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", type=Path, metavar="MODEL", help="an .onnx or .tflite file")
    add("--backend", default="auto")
    add("--device", default="", help="part of its name, or its index")
    add("--precision", choices=PRECISION_BOUNDS, default="f32")
    add("--cache", choices=CACHE_BOUNDS, default="f32")
    add("--context", type=int, default=160, help="default: 160, which holds every prompt")
    add("--references", type=Path, metavar="DIR", help="keeps the reference's results")
    add("--record-only", action="store_true", help="fill --references, and do not run Kiln")
    add(
        "--rounded-reference",
        action="store_true",
        help="let the reference round 4-bit products' activations to 8 bits, as it does by default",
    )
    args = parser.parse_args()
    if args.record_only and not args.references:
        parser.error("--record-only needs --references")
    return args


def main() -> int:
    args = parse_arguments()
    failed = False
    for path in args.models:
        name = f"{path.resolve().parent.name}/{path.name}"
        try:
            recording = recording_of(path, not args.rounded_reference, args.references)
            summary = "recorded" if args.record_only else compare(path, recording, args)
            print(f"ok   {name}: {summary}", flush=True)
        except Exception as error:  # The engines' errors have no narrower base in common.
            print(f"FAIL {name}: {type(error).__name__}: {error}", flush=True)
            failed = True
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
