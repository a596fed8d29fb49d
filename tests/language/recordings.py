"""Records a reference's greedy continuations, and keeps them in files small enough to carry."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import references
from references import Array, Reference

TEXTS = [
    "The capital of France is",
    "def fibonacci(n):\n",
    "Once upon a time, in a village at the foot of a mountain, there lived",
    "<|im_start|>user\nWhy is the sky blue?<|im_end|>\n<|im_start|>assistant\n",
    "A kiln is an oven that fires clay. The potter stacks dry pots on its shelves, shuts the door "
    "and raises the heat slowly over many hours, since water that boils inside a wall would crack "
    "it. At about 1,000 degrees the clay has changed for good. The next steps are",
]
# One token, part of a prefill, one more than a prefill of 8 or of 32, and several prefills.
SEEDED_LENGTHS = [1, 5, 9, 33, 70]
STEPS = 64
# A step keeps its highest logits and an evenly spaced share of all, which moves on by one with each
# step. A vocabulary of up to SHARE is kept whole, and one of STEPS * SHARE is covered by a prompt.
HIGHEST, SHARE = 64, 1024


@dataclass(frozen=True)
class Continuation:
    """The arrays after `prompt` have a row for each step."""

    prompt: Array
    ids: Array  # Of the kept logits. The first is the greedy token.
    logits: Array
    scales: Array  # The largest magnitude among all the logits.


@dataclass(frozen=True)
class Recording:
    extras: dict[str, Array]
    continuations: list[Continuation]

    def save(self, path: Path) -> None:
        arrays = {f"extra:{name}": array for name, array in self.extras.items()}
        for index, each in enumerate(self.continuations):
            arrays |= {f"{field}:{index}": array for field, array in vars(each).items()}
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part.npz")
        np.savez_compressed(unfinished, allow_pickle=False, **arrays)
        unfinished.replace(path)

    @staticmethod
    def load(path: Path) -> "Recording":
        groups: dict[str, dict[str, Array]] = {}
        with np.load(path) as arrays:
            for key, array in arrays.items():
                field, name = key.split(":", 1)
                groups.setdefault(field, {})[name] = array
        extras = groups.pop("extra", {})
        continuations = [
            Continuation(**{field: group[index] for field, group in groups.items()})
            for index in groups["prompt"]
        ]
        return Recording(extras, continuations)


def prompts_for(model: Path, reference: Reference) -> list[list[int]]:
    tokenizer = model.with_name("tokenizer.json")
    if tokenizer.exists():
        from tokenizers import Tokenizer

        return [each.ids for each in Tokenizer.from_file(str(tokenizer)).encode_batch(TEXTS)]
    random = np.random.default_rng(0)
    return [random.integers(reference.vocabulary, size=n).tolist() for n in SEEDED_LENGTHS]


def continue_greedily(reference: Reference, prompt: list[int]) -> Continuation:
    reference.reset()
    size = reference.vocabulary
    spaced = np.arange(0, size, -(-size // SHARE))
    tokens, steps = prompt, []
    for step in range(STEPS):
        logits = reference.feed(tokens)
        if not np.isfinite(logits).all():
            raise ValueError("the reference's logits are not finite")
        ids = np.concatenate([np.argsort(-logits, kind="stable")[:HIGHEST], (spaced + step) % size])
        steps.append((ids.astype(np.int32), logits[ids], np.abs(logits).max()))
        tokens = [int(ids[0])]
    return Continuation(np.array(prompt), *map(np.array, zip(*steps, strict=True)))


def fingerprint(model: Path, exact: bool) -> str:
    """Changes with the model, its external weights, its tokeniser and the way of recording."""
    beside = [
        *sorted(model.parent.glob(f"{model.name}?data")),
        *model.parent.glob("tokenizer.json"),
    ]
    digest = hashlib.sha256(bytes([exact]))
    for path in (model, *beside, Path(__file__), Path(references.__file__)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:20]


def recording_of(model: Path, exact: bool, folder: Path | None) -> Recording:
    """Needs only numpy if the folder has the recording already."""
    kept = folder / f"{fingerprint(model, exact)}.npz" if folder else None
    if kept and kept.exists():
        return Recording.load(kept)
    reference = references.open_reference(model, exact)
    continuations = [continue_greedily(reference, each) for each in prompts_for(model, reference)]
    recording = Recording(reference.extras, continuations)
    if kept:
        recording.save(kept)
    return recording
