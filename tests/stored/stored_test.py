"""Opens what store.py wrote with the programs of an earlier release, and runs a model from each."""

import json
import os
import re
import shutil
import tempfile
import unittest
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from processes import Argument, Postgres, Server, attempt, run
from stored_device import ADDRESS, DEVICE_ENVIRONMENT

RELEASE = Path(__file__).with_name("6f0b302")
FACTS = json.loads((RELEASE / "facts.json").read_text())
VERSIONS = {"net:stable": 1, "net": 2}


class StoredTest(unittest.TestCase):
    def setUp(self) -> None:
        self.enterContext(mock.patch.dict(os.environ, DEVICE_ENVIRONMENT))
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.stored = shutil.copytree(RELEASE, self.folder / "stored")
        self.device = ["--backend=gl", "--device", FACTS["device"]]

    def serve(self, data: str, *flags: Argument, address: str = "") -> Server:
        server = Server(*flags, address=address)
        shutil.copytree(self.stored / data, server.data)
        return self.enterContext(server)

    def kiln(self, *arguments: Argument, cache: Path | None = None) -> Any:
        """The report of a device, which is new unless it is given a cache."""
        cache = cache or Path(tempfile.mkdtemp(dir=self.folder))
        return json.loads(run("kiln", *arguments, *self.device, "--cache-dir", cache, "--json"))

    def infer(self, model: Argument, version: int, *flags: Argument, **options: Any) -> Any:
        out = Path(tempfile.mkdtemp(dir=self.folder))
        files: list[Argument] = ["-i", self.stored / "input.npy", "--output-dir", out]
        report = self.kiln("run", model, *files, *flags, **options)
        expected = np.load(self.stored / f"output-{version}.npy")
        np.testing.assert_allclose(np.load(out / "output_0.npy"), expected, rtol=1e-4, atol=1e-6)
        return report

    def plan_that_runs(self, name: str, *flags: Argument, **options: Any) -> str:
        report = self.infer(name, VERSIONS[name], *flags, **options)
        self.assertEqual(
            (report["version"], report["plan_choice"], report["proven"]),
            (VERSIONS[name], "offered", True),
        )
        return str(report["plan"])

    def assert_is_whole(self, server: Server, facts: Any) -> None:
        admin = server.admin
        self.assertEqual(admin("ls")["models"], facts["models"])
        self.assertEqual(
            [(tag["name"], tag["version"]) for tag in admin("ls")["tags"]],
            [(tag["name"], tag["version"]) for tag in facts["tags"]],
        )
        audit = admin("audit", "--limit=1000")["entries"]
        self.assertEqual([entry for entry in audit if entry in facts["audit"]], facts["audit"])
        records = run("kiln-admin", "--server", server.address, "records", "export")
        self.assertEqual(records, facts["records"])
        self.assertEqual(admin("verify")["damaged"], [])
        self.assertEqual(admin("orphans", "ls")["orphans"], [])

        def holder(name: str) -> list[Argument]:
            token = self.folder / name
            token.write_text(facts["tokens"][name])
            return ["--server", server.address, "--pin", facts["key"], "--token-file", token]

        refused = ["compile", "net", "--gpu=minimum", "-o", os.devnull, "--cache-dir", self.folder]
        self.assertIn("revoked", attempt("kiln", *refused, *holder("revoked")).stderr)
        # A pinned plan stays. The other is compiled again, from the stored model and records.
        pinned = self.plan_that_runs("net:stable", *holder("kept"))
        self.assertEqual(pinned, facts["plans"]["net:stable"])
        cache = self.folder / "new"
        renewed = self.plan_that_runs("net", *holder("kept"), cache=cache)
        self.assertNotEqual(renewed, facts["plans"]["net"])
        self.assertGreater(admin("plans", "show", renewed)["requests"][0]["tuned_kernels"], 0)
        (publishers_check,) = set(re.findall(r"self_check: \W*(\w+)", str(facts["audit"])))
        self.assertIn(publishers_check, [file.stem for file in cache.glob("remote/files/*")])
        self.assertEqual(admin("rollback", "net")["version"], 1)

    def test_a_servers_folder(self) -> None:
        server = self.serve("server")
        self.assert_is_whole(server, FACTS["server"])
        server.admin("export", self.stored / "export")

    def test_a_postgresql_catalog(self) -> None:
        postgres = self.enterContext(Postgres())
        run("psql", postgres.url, "--set=ON_ERROR_STOP=1", "-f", self.stored / "postgresql.sql")
        server = self.serve("postgresql", "--catalog", postgres.url)
        self.assert_is_whole(server, FACTS["postgresql"])

    def test_an_export(self) -> None:
        server = self.enterContext(Server())
        report = server.admin("import", self.stored / "export")
        self.assertEqual((report["damaged"], report["lost"]), ([], []))
        server.admin("tokens", "resume", *report["suspended_tokens"])
        self.assert_is_whole(server, FACTS["server"])

    def test_a_devices_cache_with_the_server_down_and_then_upgraded(self) -> None:
        server = self.serve("server", address=ADDRESS)
        server.stop()
        cache, before = self.stored / "cache", FACTS["server"]["plans"]
        for name in VERSIONS:
            plan = self.plan_that_runs(name, "--server", ADDRESS, cache=cache)
            self.assertEqual(plan, before[name])
        server.start()
        renewed = self.plan_that_runs("net", "--server", ADDRESS, cache=cache)
        self.assertNotEqual(renewed, before["net"])
        server.stop()
        self.assertEqual(self.plan_that_runs("net", "--server", ADDRESS, cache=cache), renewed)

    def test_a_bundle(self) -> None:
        facts = FACTS["server"]
        for name in VERSIONS:
            flags = ["--bundle", self.stored / "fleet.bundle", "--pin", facts["key"]]
            self.assertEqual(self.plan_that_runs(name, *flags), facts["plans"][name])

    def test_the_records_of_a_cache_and_of_a_file(self) -> None:
        imported = self.folder / "imported"
        run("kiln", "records", "import", self.stored / "records.txt", "--cache-dir", imported)
        model = self.stored / "export/files" / FACTS["server"]["models"][0]["model"]
        self.assertEqual(self.kiln("compile", model, "-o", os.devnull)["tuned_kernels"], 0)
        for cache in self.stored / "cache", imported:
            self.assertEqual(
                run("kiln", "records", "export", "--cache-dir", cache),
                (self.stored / "records.txt").read_text(),
            )
            report = self.kiln("compile", model, "-o", os.devnull, cache=cache)
            self.assertEqual((report["plan_source"], report["storage"]), ("compiled", "texture"))
            self.assertGreater(report["tuned_kernels"], 0)
            report = self.infer(model, 1, cache=cache)
            self.assertEqual((report["plan_choice"], report["proven"]), ("offered", True))

    def test_a_plan(self) -> None:
        self.infer(self.stored / "net-1.kplan", 1)
