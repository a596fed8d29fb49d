"""Runs neural networks on the GPU, with NumPy arrays in and out.

model = kiln.load("model.tflite")  # or kiln.Client("127.0.0.1:7070").load("name:tag")
(mask,) = model.run(picture)
"""

from kiln._cancellation import Cancellation
from kiln._client import Client, Format, Release, up_to
from kiln._conversation import Conversation, Sampling
from kiln._executor import Device, Memory, Model, Operation, Signature, Tensor
from kiln._executor import version as _version
from kiln._files import load
from kiln._frame import Frame
from kiln._library import Code, Error

__version__ = _version()

__all__ = [
    "Cancellation",
    "Client",
    "Code",
    "Conversation",
    "Device",
    "Error",
    "Format",
    "Frame",
    "Memory",
    "Model",
    "Operation",
    "Release",
    "Sampling",
    "Signature",
    "Tensor",
    "load",
    "up_to",
]
