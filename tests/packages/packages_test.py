"""Runs in the folder that check.sh prepares. `kiln run` gives the expected values."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import threading
import unittest
from pathlib import Path

import kiln
import numpy as np
from PIL import Image

SERVER = os.environ["KILN_SERVER"]
MODEL = Path(os.environ["KILN_SAMPLES"], "selfie_segmentation.tflite")
PHOTO = MODEL.with_name("astronaut.png")
LIB = Path("root/usr/lib").resolve()


def run(command, stdin=b""):
    return subprocess.run(
        command, shell=True, input=stdin, stdout=subprocess.PIPE, check=True
    ).stdout


def quoted(path):
    return shlex.quote(str(path))


class PackagesTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.pixels = np.asarray(Image.open(PHOTO).convert("RGB").resize((256, 256)))[np.newaxis]
        cls.picture = cls.pixels / np.float32(255)
        np.save("picture.npy", cls.picture)
        run(f"kiln-admin --server {SERVER} publish {quoted(MODEL)} selfie:v1")
        run(f"kiln compile {quoted(MODEL)} --backend cl -o selfie.kplan")
        run("kiln run selfie.kplan --input picture.npy --output-dir out")
        cls.mask = np.load("out/output_0.npy")
        assert 0.2 < cls.mask.mean() < 0.8, "the photograph shows a person"

    def assert_is_mask(self, values, scale=1):
        atol = 1e-4 if scale == 1 else 0.6
        np.testing.assert_allclose(values.ravel(), self.mask.ravel() * scale, atol=atol)

    def test_python_loads_a_model_file(self):
        self.assert_is_mask(kiln.load(MODEL, kiln.Device("cl")).run(self.picture)[0])
        Path("empty.onnx").touch()
        with self.assertRaisesRegex(kiln.Error, "empty"):
            kiln.load("empty.onnx")

    def test_the_executor_is_small_and_stands_alone(self):
        self.assertLess((LIB / "libkiln_executor.so.1").stat().st_size, 1_000_000)
        needed = run(f"ldd {quoted(LIB)}/libkiln_executor.so.1").decode()
        self.assertNotRegex(needed, "grpc|protobuf|crypto|OpenCL|EGL|kiln_client")

    def test_the_libraries_show_the_functions_of_their_headers_and_nothing_else(self):
        for part in ("executor", "client"):
            header = Path(f"root/usr/include/kiln/{part}.h").read_text()
            symbols = run(f"nm -D --defined-only -j {quoted(LIB)}/libkiln_{part}.so").decode()
            shown = {symbol.split("@")[0] for symbol in symbols.split()} - {"KILN_1"}
            self.assertEqual(shown, set(re.findall(r"\b(kiln_\w+)\(", header)))

    def test_c(self):
        output = run("build/run_plan selfie.kplan", self.picture.tobytes())
        self.assert_is_mask(np.frombuffer(output, np.float32))

    def test_pkg_config(self):
        flags = f"$(PKG_CONFIG_PATH={quoted(LIB)}/pkgconfig pkg-config --cflags --libs kiln-client)"
        run(
            f"cc -std=c99 -pedantic -Werror -include kiln/client.h examples/describe_plan.c {flags}"
        )
        listing = run(f"LD_LIBRARY_PATH={quoted(LIB)} ./a.out selfie.kplan").decode()
        self.assertIn(": 1 256 256 3, 786432 bytes", listing)

    def test_cpp_by_name(self):
        output = run(
            f"build/load_by_name {SERVER} app selfie:v1 2>/dev/null", self.picture.tobytes()
        )
        self.assert_is_mask(np.frombuffer(output, np.float32))

    def test_texture_pipeline(self):
        run(
            f"kiln compile {quoted(MODEL)} --backend gl -o mask.kplan"
            " --input-format gl-texture,uint8,hwdc4,scale=0.003921569"
            " --output-format gl-texture,uint8,hwdc4,scale=255"
        )
        frame = np.pad(self.pixels, [(0, 0), (0, 0), (0, 0), (0, 1)], constant_values=255)
        masks = run("build/texture_pipeline mask.kplan", bytes(frame.size) + frame.tobytes())
        self.assert_is_mask(np.frombuffer(masks, np.uint8).reshape(2, -1, 4)[1, :, 0], 255)

    def test_python_example(self):
        run(
            f"{quoted(sys.executable)} examples/segment.py {SERVER} selfie:v1 {quoted(PHOTO)} m.png"
        )
        self.assert_is_mask(np.asarray(Image.open("m.png")), 255)

    def test_python_runs_a_plan_on_arrays_of_any_order_and_float(self):
        model = kiln.load("selfie.kplan", kiln.Device("cl"))
        self.assertEqual(model.inputs[0].shape, (1, 256, 256, 3))
        (first,) = model.run(np.asfortranarray(self.picture, np.float64), timeout=60)
        model.run(np.zeros_like(self.picture))
        self.assert_is_mask(first)
        self.assertGreater(model.memory.constant_bytes, 100_000)
        self.assertTrue(all(each.duration_us > 0 and each.nodes for each in model.profile(1)[:3]))
        self.assertRaisesRegex(ValueError, "has shape", model.run, self.picture[0])
        self.assertRaisesRegex(TypeError, "is float32, not uint8", model.run, self.pixels)

    def test_python_opens_an_entry_point_that_outlives_its_model(self) -> None:
        model = kiln.load("selfie.kplan", kiln.Device("cl"))
        (signature,) = model.signatures
        self.assertEqual(signature.refusal, "")
        self.assertRaisesRegex(kiln.Error, "no signature 'other'", model.open_signature, "other")
        opened = model.open_signature(signature.name)
        del model
        self.assert_is_mask(opened.run(self.picture)[0])

    def test_python_takes_and_gives_tensors_by_name(self) -> None:
        model = kiln.Client(cache_dir="python-by-name").load("selfie:v1")
        results = model.run_by_name({model.inputs[0].name: self.picture})
        self.assert_is_mask(results[model.outputs[0].name])
        self.assertRaisesRegex(kiln.Error, "no input 'x'", model.run_by_name, {"x": self.picture})
        self.assertRaisesRegex(ValueError, "missing", model.run_by_name, {})
        self.assertRegex(kiln.__version__, r"^\d+\.\d+\.\d+$")

    def test_python_takes_a_camera_frame(self):
        grey = self.pixels[0, :, :, 1]
        client = kiln.Client(SERVER, "frames")
        (expected,) = client.load("selfie:v1").run(np.dstack([grey] * 3)[np.newaxis] / 255)
        model = client.load("selfie:v1", inputs={0: kiln.Format(frame=(256, 256), scale=1 / 255)})
        data = np.rot90(grey).tobytes() + bytes([128]) * (grey.size // 2)
        (mask,) = model.run(kiln.Frame(data, 256, 256, "i420", rotation=90))
        np.testing.assert_allclose(mask, expected, atol=1e-4)
        np.testing.assert_allclose(model.to_frame[0] @ (0, 0, 1), (0, 256), atol=1e-3)

    def test_python_client(self):
        client = kiln.Client(SERVER, "python")
        progress = []
        model = client.load("selfie:v1", on_progress=lambda *seen: progress.append(seen))
        self.assert_is_mask(model.run(self.picture)[0])
        self.assertEqual(progress[-1][0], progress[-1][1])
        client.load("selfie:v1")
        self.assertFalse(client.await_refresh())

    def test_python_load_raises_what_its_callback_does(self) -> None:
        def interrupt(done: int, total: int) -> None:
            self.assertIs(threading.current_thread(), threading.main_thread())
            raise KeyboardInterrupt

        client = kiln.Client(SERVER, "callback")
        self.assertRaises(KeyboardInterrupt, client.load, "selfie:v1", on_progress=interrupt)
        self.assert_is_mask(client.load("selfie:v1").run(self.picture)[0])

    def test_python_load_ends_at_ctrl_c_while_the_server_is_silent(self) -> None:
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        self.addCleanup(signal.signal, signal.SIGINT, previous)
        with socket.create_server(("127.0.0.1", 0)) as silent:

            def press_ctrl_c() -> None:
                self.addCleanup(silent.accept()[0].close)
                os.kill(os.getpid(), signal.SIGINT)

            client = kiln.Client(f"127.0.0.1:{silent.getsockname()[1]}", "silent")
            with self.assertRaises(KeyboardInterrupt):
                threading.Thread(target=press_ctrl_c).start()
                client.load("selfie:v1", attempts=1_000_000)

    def test_python_raises_in_a_forked_child_which_can_still_free(self) -> None:
        script = """if True:
            import kiln, numpy, os, signal, sys
            client = kiln.Client(sys.argv[1], "fork")
            model = client.load("selfie:v1", kiln.Device(sys.argv[2]))
            picture = numpy.load("picture.npy")
            model.run(picture)
            if os.fork() == 0:
                signal.alarm(60)
                for action in (lambda: model.run(picture), lambda: client.load("selfie:v1")):
                    try:
                        action()
                    except kiln.Error as error:
                        print(error.code.name, flush=True)
                del model, client
                # As multiprocessing does. Mesa's exit handler would join the parent's threads.
                os._exit(0)
            print(os.wait()[1], len(model.run(picture)))
        """
        for backend in ("cl", "gl", "vk"):
            said = subprocess.check_output([sys.executable, "-c", script, SERVER, backend])
            self.assertEqual(said.split(), [*[b"FAILED_PRECONDITION"] * 2, b"0", b"1"])

    def test_python_errors_have_codes(self):
        client = kiln.Client(SERVER, "errors")
        cancelled = kiln.Cancellation()
        cancelled.cancel()
        for code, action in (
            (kiln.Code.NOT_FOUND, lambda: client.load("nobody")),
            (kiln.Code.NOT_FOUND, lambda: kiln.load("missing.kplan")),
            (kiln.Code.INVALID_ARGUMENT, lambda: kiln.load("picture.npy")),
            (
                kiln.Code.INVALID_ARGUMENT,
                lambda: client.load("selfie:v1", priorities="auto,memory"),
            ),
            (kiln.Code.CANCELLED, lambda: client.load("selfie:v1", cancellation=cancelled)),
            (kiln.Code.DEADLINE_EXCEEDED, lambda: client.load("selfie:v1", timeout=0)),
            (kiln.Code.FAILED_PRECONDITION, lambda: kiln.load("selfie.kplan", kiln.Device("gl"))),
        ):
            with self.assertRaises(kiln.Error) as raised:
                action()
            self.assertEqual(raised.exception.code, code, raised.exception)


if __name__ == "__main__":
    unittest.main()
