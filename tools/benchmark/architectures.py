"""The large networks of the benchmark, with seeded weights and an input for each."""

import re
import sys
from pathlib import Path

import torch
import torchvision

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "conformance"))
import exported_models  # noqa: E402

VOCABULARY = 30522


class Bert(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """From token ids to token embeddings.

    No token is padding, so there is no mask, and PyTorch may take its fastest attention.
    """

    def __init__(self, width: int, layers: int) -> None:
        import transformers  # Slow to import, and needed by few networks.

        super().__init__()
        config = transformers.BertConfig(
            vocab_size=VOCABULARY,
            hidden_size=width,
            num_hidden_layers=layers,
            num_attention_heads=12,
            intermediate_size=4 * width,
            attn_implementation="sdpa",
        )
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, input_ids: torch.Tensor) -> torch.Tensor:
        encoded = self.bert.encoder(self.bert.embeddings(input_ids=input_ids))
        hidden: torch.Tensor = encoded.last_hidden_state
        return hidden


class WhisperBaseEncoder(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        import transformers

        super().__init__()
        config = transformers.WhisperConfig(
            d_model=512,
            encoder_layers=6,
            encoder_attention_heads=8,
            encoder_ffn_dim=2048,
            decoder_layers=0,
            attn_implementation="sdpa",
        )
        self.encoder = transformers.WhisperModel(config).encoder

    def forward(self, spectrogram: torch.Tensor) -> torch.Tensor:
        hidden: torch.Tensor = self.encoder(spectrogram).last_hidden_state
        return hidden


def upscaler() -> torch.nn.Module:
    layers: list[torch.nn.Module] = []
    for inputs in [3] + [64] * 15:
        layers += [torch.nn.Conv2d(inputs, 64, 3, padding=1), torch.nn.PReLU(64)]
        torch.nn.init.kaiming_normal_(layers[-2].weight, a=0.25)
    last = torch.nn.Conv2d(64, 12, 3, padding=1)
    return torch.nn.Sequential(*layers, last, torch.nn.PixelShuffle(2))


def build(name: str) -> tuple[torch.nn.Module, torch.Tensor]:
    """The network with PyTorch's initial weights, and a random input."""
    if name == "minilm":
        return Bert(384, 6), torch.randint(1, VOCABULARY, (1, 128))
    if name == "bert_base":
        return Bert(768, 12), torch.randint(1, VOCABULARY, (1, 384))
    if name == "whisper_base_encoder":
        return WhisperBaseEncoder(), torch.randn(1, 80, 3000)
    if name == "upscaler":
        return upscaler(), torch.rand(1, 3, 360, 640)
    if product := re.fullmatch(r"product(\d+)_half", name):
        side = int(product[1])
        return torch.nn.Linear(side, side, bias=False).half(), torch.randn(side, side).half()
    base, _, batch = name.partition("_batch")
    images = exported_models.draw_images(int(batch or 1))
    return torchvision.models.get_model(base, weights=None), images


def damp(model: torch.nn.Module) -> None:
    """Raises each batch normalisation's mean to one standard deviation.

    Where half of the activations are clipped, each layer of a random network amplifies rounding
    errors by a fifth, and f16 in any engine comes near its bound. Here about a sixth are clipped.
    """
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.bias.add_(module.weight)


def prepare(model: torch.nn.Module) -> None:
    with torch.no_grad():
        exported_models.randomize(model.eval())
        if any(isinstance(module, torch.nn.BatchNorm2d) for module in model.modules()):
            damp(model)
            exported_models.calibrate(model)
