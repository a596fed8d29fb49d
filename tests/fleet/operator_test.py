"""What an operator types, and what docs/ tells others to type."""

import hashlib
import json
import os
import re
import signal
import socket
from pathlib import Path

from fixture import FleetTest, backing_services
from processes import Daemon, attempt, free_port, run, shared_storage, wait_for

ROOT = Path(__file__).resolve().parents[2]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class OperatorTest(FleetTest):
    def test_the_health_port_opens_after_all_others(self):
        ports = {flag: free_port() for flag in ("listen", "http", "dashboard", "metrics")}

        class Starting(Daemon):
            def start(self):
                flags = [f"--{flag}=127.0.0.1:{port}" for flag, port in ports.items()]
                self.launch(["kiln-server", "--data", self.folder / "data", *flags])

        with Starting():
            wait_for(lambda: is_listening(ports["metrics"]), pause=0)
            self.assertEqual([flag for flag in ports if not is_listening(ports[flag])], [])

    def test_reports_and_the_commands_of_a_rollout(self):
        admin = self.serve().admin
        for seed in range(4):
            admin("publish", self.model(seed), "net" if seed < 3 else "net:next")
        run(*self.kiln("board", "bench", "net", "--report", "--runs", 20))
        cell = admin("grid", "net")["cells"][0]
        sums = admin("reports", "net", 3, cell["driver"][:8])
        self.assertEqual((sums["runs"], sums["loads"], sums["failing"]), (1, 1, 0))
        self.assertGreater(sums["first_result_us"], sums["latency_us"])
        self.assertAlmostEqual(sum(each["percent"] for each in sums["latencies"]), 100, 1)

        rollout = ["kiln-admin", "--server", self.server.address, "rollout", "net", 4]
        for flags in [], ["--auto", "--percent=5"], ["--percent=5", "--liars=1"]:
            self.assertEqual(attempt(*rollout, *flags).returncode, 2)
        run(*rollout, "--stages", "5,50", "--auto", "--max-slowdown", "1.5")
        shown = admin("halt", "net", "--driver", cell["driver"][:8])
        self.assertEqual((shown["stages"], shown["max_slowdown"], shown["held"]), ([5, 50], 1.5, 1))
        self.assertEqual(admin("rollback", "net", "--steps", 2)["version"], 2)
        self.assertEqual(admin("rollback", "net", "--to", 1)["version"], 1)

    def test_grpcurl_fetches_a_plan_by_following_the_docs(self):
        model = self.model(channels=200)
        self.serve().admin("publish", model, "mine:v1")
        (script,) = re.findall(
            r"```sh\n(.*?)```", (ROOT / "docs/protocol.md").read_text(), re.DOTALL
        )
        run("cp", ROOT / "deploy/profiles/mali-g610.json", self.folder / "gpu.json")
        run(
            "bash",
            "-euo",
            "pipefail",
            "-c",
            script.replace("127.0.0.1:7070", self.server.address),
            cwd=self.folder,
        )
        self.assertEqual((self.folder / "mine.kplan").read_bytes(), self.stored_plan(model))

    def test_tls_with_tokens_and_client_certificates(self):
        authority, _ = self.certify("ca", "authority")
        signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        certificate, key = self.certify(
            "server", "server", *signed, "-addext", "subjectAltName=IP:127.0.0.1"
        )
        token = self.folder / "token"
        token.write_bytes(b"\xef\xbb\xbf" + os.urandom(16).hex().encode() + b"\r\n")
        self.serve(
            "--tls-cert",
            certificate,
            "--tls-key",
            key,
            "--client-ca",
            authority,
            "--admin-token-file",
            token,
        )
        root = ["--ca", authority, "--token-file", token]
        self.server.admin(*root, "publish", self.model(), "net")
        secret = self.server.admin(*root, "tokens", "create", "board", "--role=device")["token"]

        def errors(*flags, **environment):
            return attempt(*self.fetch(os.urandom(4).hex(), "net"), *flags, env=environment).stderr

        def showing(*files):
            return ["--ca", authority, "--cert", files[0], "--key", files[1]]

        device = showing(*self.certify("device", "device:board", *signed))
        self.assertEqual(errors(*device), "")
        self.assertEqual(errors("--ca", authority, KILN_TOKEN=secret), "")
        self.assertIn("needs a token", errors("--ca", authority))
        self.assertIn("uses TLS", errors(KILN_TOKEN=secret))
        self.assertIn("not accepted", errors("--tls", KILN_TOKEN=secret))
        self.assertNotEqual(errors(*showing(*self.certify("forged", "admin:me"))), "")
        self.assertIn(
            "needs the role admin", attempt("kiln-admin", *self.flags, *device, "ls").stderr
        )
        self.server.admin(*root, "tokens", "revoke", "board")
        self.assertIn("revoked", errors("--ca", authority, KILN_TOKEN=secret))
        stored = [path.read_bytes() for path in self.server.folder.rglob("*") if path.is_file()]
        self.assertFalse(any(secret.encode() in contents for contents in stored))

    def test_a_store_moves_to_postgresql_and_s3_and_back(self):
        first, second = self.model(0), self.model(1)
        self.serve().admin("release", "pair", f"a={first}", f"b={second}")
        self.assert_serves("pair/a", first)
        (key,) = self.server.admin("keys", "ls")["keys"]
        tags = self.server.admin("ls")["tags"]
        for storage in shared_storage(*backing_services()), []:
            self.server.admin("export", self.folder / "export")
            self.serve(*storage).admin("import", "--up-to-date", self.folder / "export")
            self.flags += ["--pin", key["key"]]
            self.assertEqual(self.server.admin("ls")["tags"], tags)
            self.assert_serves("pair/a", first)
            self.assertEqual(self.server.metric("compiles_total"), 0)
        self.assert_serves("pair/b", second)

    def test_an_older_catalog_loses_no_model(self) -> None:
        first, second = self.model(0), self.model(1)
        admin = self.serve().admin
        admin("publish", first, "net")
        self.server.stop(signal.SIGTERM)
        older = (self.server.data / "catalog.sqlite").read_bytes()
        self.server.start()
        admin("publish", second, "net")
        self.server.stop(signal.SIGTERM)
        (self.server.data / "catalog.sqlite").write_bytes(older)
        digest = hashlib.sha256(second.read_bytes()).hexdigest()
        # A blob's name says when it was written.
        (blob,) = self.server.data.glob(f"blobs/{digest}.*")
        parts = blob.name.split(".")
        blob = blob.rename(blob.with_name(".".join([*parts[:2], "1000", *parts[3:]])))

        self.server.start()
        wait_for(lambda: blob.name in self.server.log.read_text() or not blob.exists())
        self.assertEqual(blob.read_bytes(), second.read_bytes())
        models = [row for row in admin("orphans", "ls")["orphans"] if row["kind"] == "model"]
        self.assertEqual([row["digest"] for row in models], [digest])
        admin("orphans", "restore", digest[:8], "net")
        admin("orphans", "purge", "--all")
        self.assertEqual(admin("orphans", "ls")["orphans"], [])
        self.assert_serves("net", second)

    def test_warm_list_and_remove(self):
        admin = self.serve().admin
        admin("publish", self.model(0), "net")
        for gpu in "mali-g610", "adreno-650":
            run(*self.fetch(gpu, "net", gpu))
        admin("publish", self.model(1), "net")
        self.assertEqual([row["state"] for row in admin("warm")["plans"]], ["compiled"] * 3)
        self.assertEqual(
            json.loads(run(*self.fetch("board", "net")))["plan_source"], "server_cache"
        )
        self.assertEqual(len(admin("plans", "ls", "--device", "adreno")["plans"]), 2)
        page = admin("plans", "ls", "--limit", 3)
        rest = admin("plans", "ls", "--page", page["next_page"])
        self.assertEqual(
            page["plans"] + rest["plans"], admin("plans", "ls", "--all", "--limit", 2)["plans"]
        )

        plan = hashlib.sha256(self.stored_plan(self.model(1))).hexdigest()
        for command in (
            ["plans", "rm", plan],
            ["rm", "net@1"],
            ["gc", "--cache-size=1", "--spare=0"],
            ["rm", "net"],
        ):
            before = admin("stats")["plans"]
            foretold = admin(*command, "--dry-run")
            self.assertEqual(admin("stats")["plans"], before)
            self.assertEqual(admin(*command)["removed"], foretold["removed"])
        self.assertEqual(admin("stats")["plans"], 0)
        lines = self.server.log.read_text().splitlines()
        self.assertIn(
            "compiled", [json.loads(line)["event"] for line in lines if "listening on" not in line]
        )
