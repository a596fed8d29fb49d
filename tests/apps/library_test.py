"""libkiln.so and kiln.aar, as the stand-in for the NDK builds them."""

import json
import os
import re
import tempfile
import unittest
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from processes import Server, attempt, certify, free_port, run, write_model

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
APP = Path(os.environ["KILN_APP"])
SYSROOT = os.environ["KILN_SYSROOT"]
LIBRARY = APP / "libkiln.so"


def symbols(flag):
    listed = run("llvm-nm-19", "--dynamic", "--format=just-symbols", flag, LIBRARY)
    return {name.split("@")[0] for name in listed.split()}


class LibraryTest(unittest.TestCase):
    def test_it_is_small_and_needs_only_the_c_library(self):
        self.assertLessEqual(LIBRARY.stat().st_size, 1_500_000)
        needed = re.findall(r"NEEDED.*\[(\w+)", run("llvm-readelf-19", "--dynamic", LIBRARY))
        self.assertEqual(set(needed), {"libc", "libm", "ld"})

    def test_it_imports_only_what_api_26_has(self):
        text = re.sub("#.*", "", (HERE / "imports.txt").read_text())
        bionic, toolchain = (set(part.split()) for part in text.strip().split("\n\n", 1))
        self.assertEqual(symbols("--undefined-only") - bionic - toolchain, set())
        sources = [
            source
            for folder in ("plan_format", "executor", "client")
            for pattern in ("*.cc", "*.h")
            for source in (ROOT / folder).rglob(pattern)
        ]
        words = {word for source in sources for word in re.findall(r"\w+", source.read_text())}
        self.assertEqual(words & toolchain, set())

    def test_it_shows_the_c_api_and_every_native_method(self):
        headers = "".join(path.read_text() for path in ROOT.glob("*/api/include/kiln/*.h"))
        natives = (ROOT / "client/java/kiln/sdk/Native.java").read_text()
        expected = set(re.findall(r"\b(kiln_\w+)\(", headers)) | {
            f"Java_kiln_sdk_Native_{name}" for name in re.findall(r"native \S+ (\w+)\(", natives)
        }
        self.assertEqual(symbols("--defined-only"), expected)

    def test_its_segments_suit_pages_of_16_kb(self):
        segments = run("llvm-readelf-19", "--program-headers", LIBRARY)
        self.assertEqual(set(re.findall(r"LOAD .* (0x\w+)$", segments, re.MULTILINE)), {"0x4000"})

    def test_the_aar_declares_every_opencl_library_and_has_a_prefab_module(self):
        with zipfile.ZipFile(APP / "kiln.aar") as aar:
            manifest = ElementTree.fromstring(aar.read("AndroidManifest.xml"))
            module = "prefab/modules/kiln"
            abi = json.loads(aar.read(f"{module}/libs/android.arm64-v8a/abi.json"))
            for folder in "jni/arm64-v8a", f"{module}/libs/android.arm64-v8a":
                self.assertEqual(aar.read(f"{folder}/libkiln.so"), LIBRARY.read_bytes())
            self.assertLess({"classes.jar", f"{module}/include/kiln/client.h"}, set(aar.namelist()))
        self.assertEqual((abi["abi"], abi["api"]), ("arm64-v8a", 26))
        name = "{http://schemas.android.com/apk/res/android}name"
        opened = re.findall(r'"(lib[\w-]+\.so)"', (ROOT / "executor/cl/api.cc").read_text())
        declared = [each.get(name) for each in manifest.iter("uses-native-library")]
        self.assertEqual(declared, opened)

    def test_it_fetches_proves_and_runs_a_model_over_https(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        names = ("-addext", "subjectAltName=IP:127.0.0.1")
        certificate, key = certify(folder, "server", "server", *names)
        stranger, _ = certify(folder, "stranger", "server", *names)
        port = free_port()
        flags = ("--tls-cert", certificate, "--tls-key", key, "--http", f"127.0.0.1:{port}")
        server = self.enterContext(Server(*flags))
        admin = ("--ca", certificate)
        server.admin(*admin, "publish", write_model(folder), "net")
        token = server.admin(*admin, "tokens", "create", "phone", "--role", "device")["token"]
        run(
            *("clang-19", "--target=aarch64-linux-gnu", f"--sysroot={SYSROOT}", "-fuse-ld=lld"),
            *(f"-I{APP}/aar/prefab/modules/kiln/include", HERE / "load_and_run.c", LIBRARY),
            *("-o", folder / "app"),
        )

        def start(authority):
            emulator = ("qemu-aarch64", "-L", SYSROOT, "-E", f"LD_LIBRARY_PATH={APP}")
            options = (f"https://127.0.0.1:{port}", token, authority, folder / "cache")
            return attempt(*emulator, folder / "app", *options, "net")

        self.assertIn("certificate", start(stranger).stderr)
        result = start(certificate)
        self.assertEqual(result.returncode, 0, result.stderr)
        np.save(folder / "ones.npy", np.ones((1, 9, 9, 8), np.float32))
        (model,) = folder.glob("*.tflite")
        local = ("--output-dir", folder, "--cache-dir", folder / "local")
        run("kiln", "run", model, "-i", folder / "ones.npy", *local)
        expected = np.load(folder / "output_0.npy").ravel()
        self.assertGreater(expected.max(), 0)
        np.testing.assert_allclose(np.array(result.stdout.split(), float), expected, 1e-4, 1e-5)
