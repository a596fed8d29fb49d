"""Finds the ONNX files of a Hugging Face model for chat.py and transcribe.py."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path


def onnx_folder(model: str, task: str) -> Path:
    """`model` if it is a folder. Otherwise Optimum's export of that hub model, which is kept."""
    if Path(model).is_dir():
        return Path(model)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kiln-examples")
    folder = cache / model.replace("/", "--")
    if not folder.exists():
        print(f"Exporting {model} to {folder}", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        # An interrupted export must not pass for a whole one.
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            export = Path(scratch, "export")
            command = [sys.executable, "-m", "optimum.commands.optimum_cli", "export", "onnx"]
            command += ["--model", model, "--task", f"{task}-with-past", str(export)]
            if task == "text-generation":
                command.append("--no-post-process")
            result = subprocess.run(command, check=False, capture_output=True, text=True)
            if result.returncode != 0:
                sys.exit(f"{result.stderr}\nOptimum could not export {model}")
            export.rename(folder)
    return folder
