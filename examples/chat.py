"""Chats with a language model, printing each answer as it is made. Ctrl-D ends the chat.

It needs the packages in tools/requirements/language.txt.
"""

import argparse
import sys

import kiln
import numpy as np
from exports import onnx_folder
from transformers import AutoTokenizer, TextStreamer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "model",
    nargs="?",
    default="HuggingFaceTB/SmolLM2-135M-Instruct",
    help="a name on the hub, or a folder with model.onnx and its tokeniser",
)
parser.add_argument("--backend", default="auto")
parser.add_argument("--context", type=int, default=2048, help="the most tokens in the whole chat")
parser.add_argument("--limit", type=int, default=256, help="the most tokens in an answer")
parser.add_argument("--temperature", type=float, default=0.3, help="0 picks the likeliest token")
args = parser.parse_args()

folder = onnx_folder(args.model, "text-generation")
# The GenAI builder saves this setting in a form that transformers 4 cannot read.
tokenizer = AutoTokenizer.from_pretrained(folder, extra_special_tokens={})
streamer = TextStreamer(tokenizer, skip_special_tokens=True)
model = kiln.load(folder / "model.onnx", kiln.Device(args.backend), context=args.context)
chat = kiln.Conversation(model)
sampling = kiln.Sampling(temperature=args.temperature, top_p=0.9) if args.temperature else None

messages: list[dict[str, str]] = []
cached: list[int] = []
while True:
    try:
        messages.append({"role": "user", "content": input("> ")})
    except EOFError:
        break
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    if len(prompt) >= chat.capacity:
        sys.exit(f"The chat has outgrown its {chat.capacity} tokens; see --context")

    # An answer's text may not split into the tokens that made it, so keep only what still agrees.
    kept = 0
    while kept < min(len(cached), len(prompt) - 1) and cached[kept] == prompt[kept]:
        kept += 1
    chat.rewind(kept)

    answer = []
    stop = [tokenizer.eos_token_id]
    for token in chat.generate(prompt[kept:], sampling, stop=stop, limit=args.limit):
        answer.append(token)
        streamer.put(np.array([token]))
    streamer.end()
    cached = (prompt + answer)[: chat.length]
    messages.append({"role": "assistant", "content": tokenizer.decode(answer)})
