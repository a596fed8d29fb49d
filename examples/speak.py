"""Speaks a sentence into a WAV file with a Piper voice. espeak-ng must be on the PATH.

speak.py VOICE.onnx SENTENCE OUT.wav, with the voice's VOICE.onnx.json beside it.
"""

import json
import subprocess
import sys
import wave
from pathlib import Path

import kiln
import numpy as np

voice, sentence, recording = sys.argv[1:]
config = json.loads(Path(f"{voice}.json").read_text(encoding="utf-8"))

espeak = ["espeak-ng", "-q", "--ipa", "--stdin", "-v", config["espeak"]["voice"]]
clauses = subprocess.check_output(espeak, input=sentence, encoding="utf-8").strip().splitlines()
# A voice learns from phonemes between a start and an end mark, with padding after each.
symbols = "^" + ", ".join(clauses) + "."
ids_of = config["phoneme_id_map"]
ids = [n for symbol in symbols if symbol in ids_of for n in ids_of[symbol] + ids_of["_"]]
ids += ids_of["$"]

scales = [config["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")]
model = kiln.load(voice, shapes={"input": (1, kiln.up_to(len(ids)))})
(samples,) = model.run([ids], [len(ids)], scales)

with wave.open(recording, "wb") as out:
    out.setnchannels(1)
    out.setsampwidth(2)
    out.setframerate(config["audio"]["sample_rate"])
    out.writeframes((np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes())
