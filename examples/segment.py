"""Draws where the person is in a photograph, with a published segmentation model."""

import sys

import kiln
import numpy as np
from PIL import Image

server, name, photograph, drawing = sys.argv[1:]
model = kiln.Client(server).load(
    name,
    inputs={0: kiln.Format(np.uint8, scale=1 / 255)},
    outputs={0: kiln.Format(np.uint8, scale=255)},
)
_, height, width, _ = model.inputs[0].shape
picture = Image.open(photograph).convert("RGB").resize((width, height))
(mask,) = model.run(np.asarray(picture)[np.newaxis])
Image.fromarray(mask[0, :, :, 0]).save(drawing)
