"""The Java API on this machine's JVM, with the AAR's classes and the same JNI code."""

import json
import os
import tempfile
import unittest
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from benchmark.llama_onnx import write_onnx
from benchmark.llamas import LLAMAS
from processes import Nginx, Server, built, free_port, run

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CLASSES = Path(os.environ["KILN_APP"], "aar/classes.jar")
MODEL = Path(os.environ["KILN_SAMPLES"], "face_detection_short_range.tflite")
JDK = "/usr/lib/jvm/default-java/include"


def halved(luma, chroma):
    """The RGB of a frame of 256x192, at half its size."""
    u, v = (chroma[..., i].astype(float) - 128 for i in (0, 1))
    grey = luma.reshape(96, 2, 128, 2).mean(axis=(1, 3))
    return np.stack([grey + 1.402 * v, grey - 0.344136 * u - 0.714136 * v, grey + 1.772 * u], -1)


def reference(rgb):
    """For a picture of 128x96 that lies on its side, and becomes 96x128 between black bars."""
    picture = np.pad(np.rot90(rgb.clip(0, 255), -1), ((0, 0), (16, 16), (0, 0)))
    interpreter = Interpreter(str(MODEL))
    interpreter.allocate_tensors()
    tensor = (picture[None] / 127.5 - 1).astype(np.float32)
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], tensor)
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


class JavaTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.built = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        libraries = [built(f"{part}/api/libkiln_{part}.so.1") for part in ("executor", "client")]
        includes = [ROOT, JDK, f"{JDK}/linux", *ROOT.glob("*/api/include")]
        compiler = ("g++", "-std=c++20", "-shared", "-fPIC", *(f"-I{each}" for each in includes))
        run(
            *compiler,
            *ROOT.glob("client/java/jni/*.cc"),
            *(*libraries, *(f"-Wl,-rpath,{each.parent}" for each in libraries)),
            *("-o", cls.built / "libkiln.so"),
        )
        run(
            "javac", "-Xlint:all", "-Werror", "-cp", CLASSES, "-d", cls.built, *HERE.rglob("*.java")
        )
        cls.mocks = cls.built / "mocks"
        cls.mocks.mkdir()
        for name, source in (
            ("libEGL.so.1", "library/mock_egl"),
            ("libandroid.so", "apps/mock_android"),
        ):
            run(*compiler, ROOT / f"tests/{source}.cc", "-o", cls.mocks / name)

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        origin = f"127.0.0.1:{free_port()}"
        self.server = self.enterContext(Server("--http", origin))
        self.server.admin("publish", MODEL, "faces")
        self.token = self.server.admin("tokens", "create", "phones", "--role", "device")["token"]
        caching = f"location / {{ proxy_pass http://{origin}; proxy_cache plans; }}"
        self.cache = self.enterContext(Nginx(caching, "proxy_cache_path plans keys_zone=plans:1m;"))

    def phone(self, device, *arguments, **env):
        java = ("java", "-ea", "-Xcheck:jni", f"-Djava.library.path={self.built}")
        options = (self.cache.url, self.token, self.folder / device)
        said = run(*java, "-cp", f"{CLASSES}:{self.built}", "Phone", *options, *arguments, env=env)
        self.assertNotIn("WARNING", said)

    def assert_gives_reference(self, device, rgb):
        for index, expected in enumerate(reference(rgb)):
            actual = np.fromfile(self.folder / device / f"output{index}", np.float32)
            error = np.linalg.norm(actual - expected.ravel()) / np.linalg.norm(expected)
            self.assertLess(error, 1e-4)

    def test_a_frame_gives_the_reference_and_a_second_download_stops_at_the_cache(self):
        random = np.random.default_rng(0)
        luma = random.integers(0, 256, (192, 256), np.uint8)
        chroma = random.integers(0, 256, (96, 128, 2), np.uint8)
        (self.folder / "frame").write_bytes(luma.tobytes() + chroma.tobytes())
        downloads = []
        for device in "first", "second":
            self.phone(device, "run", self.folder / "frame")
            downloads.append(self.server.admin("stats")["sent_bytes"])
            self.assert_gives_reference(device, halved(luma, chroma))
        self.assertGreater(int(downloads[0]), MODEL.stat().st_size)
        self.assertEqual(downloads[1], downloads[0])

    def test_a_hardware_buffer_gives_the_reference_through_a_mock_of_android(self):
        rgba = np.random.default_rng(0).integers(0, 256, (192, 256, 4), np.uint8)
        (self.folder / "image").write_bytes(rgba.tobytes())
        self.phone("phone", "image", self.folder / "image", LD_LIBRARY_PATH=str(self.mocks))
        self.assert_gives_reference("phone", rgba.reshape(96, 2, 128, 2, 4).mean((1, 3))[..., :3])

    def test_a_conversation_gives_the_tokens_of_the_command_line(self):
        model = self.folder / "model.onnx"
        write_onnx(LLAMAS["tiny"], model)
        self.server.admin("publish", model, "llama")
        self.phone("phone", "chat")
        options = ("--tokens=1,2,3", "--count=8", "--context=16", "--cache=f32", "--json")
        expected = json.loads(run(built("client/cli/kiln"), "generate", model, *options))
        self.assertEqual(json.loads((self.folder / "phone/tokens").read_text()), expected["tokens"])

    def test_misuse_and_cancellation_are_exceptions(self):
        self.phone("phone", "misuse")
