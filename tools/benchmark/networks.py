"""Builds large networks with seeded random weights and exports each as a case folder."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import torchvision

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "conformance"))
import exported_models  # noqa: E402

MINILM = "minilm"
TOKENS = 128
VOCABULARY = 30522
WEIGHTS = "weights.pt"


class MiniLm(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """all-MiniLM-L6-v2 from token ids to token embeddings.

    No token is padding, so there is no mask, and PyTorch may take its fastest attention.
    """

    def __init__(self) -> None:
        import transformers  # Slow to import, and needed by no other network.

        super().__init__()
        config = transformers.BertConfig(
            vocab_size=VOCABULARY,
            hidden_size=384,
            num_hidden_layers=6,
            num_attention_heads=12,
            intermediate_size=1536,
            attn_implementation="sdpa",
        )
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, input_ids: torch.Tensor) -> torch.Tensor:
        encoded = self.bert.encoder(self.bert.embeddings(input_ids=input_ids))
        hidden: torch.Tensor = encoded.last_hidden_state
        return hidden


def architecture(name: str) -> torch.nn.Module:
    model = MiniLm() if name == MINILM else torchvision.models.get_model(name, weights=None)
    return model.eval()


def draw_input(name: str) -> torch.Tensor:
    if name == MINILM:
        return torch.randint(1, VOCABULARY, (1, TOKENS))
    return exported_models.draw_images(1)


def damp(model: torch.nn.Module) -> None:
    """Raises each batch normalisation's mean to one standard deviation.

    Where half of the activations are clipped, each layer of a random network amplifies rounding
    errors by a fifth, and f16 in any engine comes near its bound. Here about a sixth are clipped.
    """
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.bias.add_(module.weight)


def prepare(name: str) -> torch.nn.Module:
    model = architecture(name)
    with torch.no_grad():
        exported_models.randomize(model)
        if name != MINILM:
            damp(model)
            exported_models.calibrate(model)
    return model


def export(name: str, folder: Path) -> None:
    """Writes the model, PyTorch's weights, an input and ONNX Runtime's output for it."""
    torch.manual_seed(0)
    model = prepare(name)
    torch.save(model.state_dict(), folder / WEIGHTS)
    example = draw_input(name)
    path = str(folder / "model.onnx")
    torch.onnx.export(model, (example,), path, input_names=["x"], opset_version=17, dynamo=False)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    np.save(folder / "input_0.npy", example.numpy())
    np.save(folder / "output_0.npy", session.run(None, {"x": example.numpy()})[0])


def main() -> None:
    """Takes a folder named after a network. It appears only once it is complete."""
    folder = Path(sys.argv[1])
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch) / folder.name
        draft.mkdir()
        export(folder.name, draft)
        draft.rename(folder)
