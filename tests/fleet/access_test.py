"""Who is let in: other users of the machine, holders of certificates, and PostgreSQL."""

import os
import shutil
import subprocess
import unittest

from fixture import FleetTest
from processes import Argument, Postgres, Server, attempt, run, wait_for

SIGNED = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]

# Sends HTTP/2's empty settings as a server does, and prints what it gets for them.
SQUATTER = """
import socket, sys
listener = socket.socket(socket.AF_UNIX)
listener.bind("\\0kiln/" + sys.argv[1])
listener.listen()
print("ready", flush=True)
client, _ = listener.accept()
try:
    client.send(bytes([0, 0, 0, 4, 0, 0, 0, 0, 0]))
    print(len(client.recv(1000)), flush=True)
except ConnectionError:
    print(0, flush=True)
sys.stdin.read()
"""


@unittest.skipUnless(os.geteuid() == 0, "only root can act as another user")
class OtherUserTest(FleetTest):
    def as_nobody(
        self, program: Argument, *arguments: Argument
    ) -> "subprocess.CompletedProcess[str]":
        self.folder.chmod(0o777)
        shutil.copy(shutil.which(program) or program, self.folder)
        return attempt(self.folder / program, *arguments, user="nobody", cwd=self.folder)

    def test_another_user_needs_a_token(self) -> None:
        admin = self.serve().admin
        admin("publish", self.model(), "net")
        for command in ["kiln-admin", *self.flags, "rm", "net"], self.fetch("other", "net"):
            self.assertIn("needs a token", self.as_nobody(*command).stderr)
        token = self.folder / "token"
        token.write_text(admin("tokens", "create", "other", "--role=device")["token"])
        fetched = self.as_nobody(*self.fetch("other", "net"), "--token-file", token)
        self.assertEqual(fetched.stderr, "")
        elsewhere = {"XDG_CACHE_HOME": str(self.folder / "cache"), "HOME": str(self.folder)}
        self.assertIn("net@1", run("kiln-admin", *self.flags, "ls", env=elsewhere))

    def test_the_local_socket_answers_no_other_user(self) -> None:
        self.serve()
        script = (
            "import socket, sys; s = socket.socket(socket.AF_UNIX);"
            "s.connect('\\0kiln/' + sys.argv[1]); print(len(s.recv(9)))"
        )
        command = ["/usr/bin/python3", "-c", script, self.server.address]
        self.assertEqual(run(*command), "9\n")
        self.assertEqual(run(*command, user="nobody", cwd="/"), "0\n")

    def test_a_client_tells_another_users_process_nothing(self) -> None:
        self.serve().stop()
        command = ["/usr/bin/python3", "-c", SQUATTER, self.server.address]
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            user="nobody",
            cwd="/",
        ) as squatter:
            assert squatter.stdout
            self.assertEqual(squatter.stdout.readline(), "ready\n")
            self.assertIn("cannot connect", attempt("kiln-admin", *self.flags, "ls").stderr)
            self.assertEqual(squatter.stdout.readline(), "0\n")
            second = attempt("kiln-server", "--listen", self.server.address, "--data", self.folder)
            self.assertIn("cannot listen on the Unix socket", second.stderr)


class CertificateTest(FleetTest):
    def setUp(self) -> None:
        super().setUp()
        self.authority, _ = self.certify("ca", "authority")
        certificate, key = self.certify(
            "server", "server", *SIGNED, "-addext", "subjectAltName=IP:127.0.0.1"
        )
        self.tls = ["--tls-cert", certificate, "--tls-key", key, "--client-ca", self.authority]
        self.root = self.holder("root", "admin:root")

    def holder(self, name: str, subject: str) -> list[Argument]:
        certificate, key = self.certify(name, subject, *SIGNED)
        return ["--ca", self.authority, "--cert", certificate, "--key", key]

    def refusal(self, server: Server, holder: list[Argument]) -> str:
        return attempt("kiln-admin", "--server", server.address, *holder, "keys", "ls").stderr

    def test_a_revocation_reaches_every_replica(self) -> None:
        postgres = self.enterContext(Postgres())
        first, second = (self.serve(*self.tls, "--catalog", postgres.url) for _ in range(2))
        stolen, renewed = self.holder("stolen", "admin:ann"), self.holder("renewed", "admin:ann")
        self.assertEqual(self.refusal(second, stolen), "")
        first.admin(*self.root, "certificates", "revoke", "admin:ann", "--dry-run")
        self.assertEqual(self.refusal(first, stolen), "")

        both = self.folder / "both.pem"
        both.write_text(
            "".join((self.folder / f"stolen.{end}").read_text() for end in ("key", "pem"))
        )
        first.admin(*self.root, "certificates", "revoke", "--file", both)
        self.assertIn("revoked", self.refusal(first, stolen))
        self.assertIn("revoked", wait_for(lambda: self.refusal(second, stolen)))
        self.assertEqual(self.refusal(second, renewed), "")
        self.assertNotIn("PRIVATE", str(first.admin(*self.root, "audit")))

        first.admin(*self.root, "certificates", "revoke", "admin:ann")
        self.assertIn("revoked", wait_for(lambda: self.refusal(second, renewed)))
        self.assertEqual(len(second.admin(*self.root, "certificates", "ls")["revoked"]), 2)

    def test_a_restore_suspends_all_but_the_importers(self) -> None:
        early, late, kept = (
            self.holder(name, f"admin:{name}") for name in ("early", "late", "kept")
        )
        old = self.serve(*self.tls)
        old.admin(*self.root, "certificates", "revoke", "admin:early")
        old.admin(*self.root, "export", self.folder / "export")
        new = self.serve(*self.tls)
        self.assertTrue(
            new.admin(*self.root, "import", self.folder / "export")["certificates_suspended"]
        )
        self.assertIn("suspended", self.refusal(new, late))
        new.admin(*self.root, "certificates", "revoke", "admin:late")
        new.admin(*self.root, "certificates", "resume")
        self.assertIn("revoked", self.refusal(new, early))
        self.assertIn("revoked", self.refusal(new, late))
        self.assertEqual(self.refusal(new, kept), "")


class CatalogTlsTest(FleetTest):
    def test_a_database_with_another_machines_name_needs_verified_tls(self) -> None:
        postgres = self.enterContext(Postgres())
        authority, _ = self.certify("ca", "authority")
        stranger, _ = self.certify("stranger", "stranger")

        def url(host: str, more: str = "") -> str:
            """With hostaddr, no name is looked up and the connection stays on loopback."""
            return f"postgres://kiln@{host}:{postgres.port}/postgres?hostaddr=127.0.0.1{more}"

        def refusal(catalog: str) -> str:
            flags = ["--listen", "127.0.0.1:0", "--data", self.folder / "data"]
            return attempt("kiln-server", *flags, "--catalog", catalog, timeout=60).stderr

        def accept(catalog: str) -> None:
            with Server("--catalog", catalog) as server:
                self.assertEqual(server.admin("verify")["catalog_faults"], [])

        self.assertIn("does not support SSL", refusal(url("db.test")))
        accept(url("localhost"))
        accept(url("db.test", "&sslmode=disable"))

        postgres.stop()
        postgres.use_tls(*self.certify("db", "db.test", *SIGNED))
        postgres.start()
        self.assertIn("sslrootcert", refusal(url("db.test")))
        self.assertIn("verify failed", refusal(url("db.test", f"&sslrootcert={stranger}")))
        self.assertIn("does not match", refusal(url("other.test", f"&sslrootcert={authority}")))
        accept(url("db.test", f"&sslrootcert={authority}"))
