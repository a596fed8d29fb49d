"""Prints what is said in a WAV file, with Whisper.

It needs the packages in tools/requirements/language.txt.
"""

import argparse
import wave

import kiln
import numpy as np
from exports import onnx_folder
from transformers import WhisperConfig, WhisperProcessor

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("recording", help="a WAV file of 16-bit samples")
parser.add_argument(
    "model",
    nargs="?",
    default="openai/whisper-tiny",
    help="a name on the hub, or a folder with Optimum's export",
)
parser.add_argument("--language", default="en", help="the one that is spoken")
parser.add_argument("--backend", default="auto")
args = parser.parse_args()

with wave.open(args.recording) as file:
    if file.getsampwidth() != 2 or not file.getnframes():
        parser.error(f"{args.recording} has no 16-bit samples")
    frames = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    samples = frames.reshape(-1, file.getnchannels()).mean(axis=1) / 32768
    recorded_rate = file.getframerate()

folder = onnx_folder(args.model, "automatic-speech-recognition")
config = WhisperConfig.from_pretrained(folder)
processor = WhisperProcessor.from_pretrained(folder)
extractor, tokenizer = processor.feature_extractor, processor.tokenizer
tokenizer.set_prefix_tokens(language=args.language, task="transcribe")

rate = extractor.sampling_rate
if rate != recorded_rate:
    count = len(samples) * rate // recorded_rate
    samples = np.fft.irfft(np.fft.rfft(samples), count) * rate / recorded_rate

device = kiln.Device(args.backend)
encoder = kiln.load(
    folder / "encoder_model.onnx",
    device,
    shapes={"input_features": (1, extractor.feature_size, extractor.nb_max_frames)},
)
decoder = kiln.load(
    folder / "decoder_model_merged.onnx",
    device,
    shapes={"encoder_hidden_states": (1, config.max_source_positions, config.d_model)},
    context=config.max_target_positions,
)
transcript = kiln.Conversation(decoder)

# Whisper hears 30 seconds at a time.
for start in range(0, len(samples), extractor.n_samples):
    piece = samples[start : start + extractor.n_samples]
    features = extractor(piece, sampling_rate=rate, return_tensors="np").input_features
    transcript.begin(*encoder.run(features))
    tokens = list(transcript.generate(tokenizer.prefix_tokens, stop=[tokenizer.eos_token_id]))
    print(tokenizer.decode(tokens, skip_special_tokens=True).strip(), flush=True)
