"""Runs the commands of deploy/service, read from its files, with their users and folders.

Neither systemd nor a container engine runs, so this does for each command what they would. It
changes the machine, so only in_copy.sh may start it.
"""

import json
import os
import re
import shlex
import shutil
import signal
import tempfile
import unittest
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from processes import Argument, Daemon, attempt, certify, run, wait_for

GIVEN = Path("/run/given")
TOKEN = os.urandom(32).hex()


class Service(Daemon):
    def __init__(self, command: Sequence[Argument], environment: dict[str, str]) -> None:
        super().__init__()
        self.folder.chmod(0o755)
        self._command, self._environment = command, environment

    def start(self) -> None:
        self.launch(self._command, env={"PATH": os.environ["PATH"]} | self._environment)

    def restart_if_failed(self) -> None:
        if self.process.poll() not in (None, 0):
            self.start()

    def terminate(self, seconds: float) -> int:
        """Only the main process gets the signal."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(seconds)


def as_user(user: Argument, group: Argument) -> list[Argument]:
    return ["setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups", "--no-new-privs"]


def is_healthy(host: str) -> bool:
    return attempt("curl", "--fail", f"http://{host}:9090/healthz").returncode == 0


def admin(flags: Sequence[Argument], *arguments: Argument) -> Any:
    return json.loads(run("kiln-admin", *flags, "--json", *arguments, env={"KILN_TOKEN": TOKEN}))


def fetch(flags: Sequence[Argument], token: str) -> bytes:
    """The plan that a new device gets."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["kiln", "compile", "net", "--gpu=mali-g610", "-o", "plan", "--cache-dir=cache"]
        run(*command, *flags, cwd=folder, env={"KILN_TOKEN": token})
        return Path(folder, "plan").read_bytes()


class DeployTest(unittest.TestCase):
    def publish_and_fetch(self, flags: Sequence[Argument]) -> tuple[str, bytes]:
        """A device's token, and its plan."""
        self.assertIn("needs a token", attempt("kiln-admin", *flags, "stats").stderr)
        admin(flags, "publish", GIVEN / "model.tflite", "net")
        token = admin(flags, "tokens", "create", "board", "--role", "device")["token"]
        plan = fetch(flags, token)
        self.assertEqual(plan[4:8], b"KPLN")
        # The server makes its snapshot in a temporary folder.
        with tempfile.TemporaryDirectory() as folder:
            self.assertEqual(admin(flags, "export", folder)["lost"], [])
        return token, plan

    def assert_kept(self, flags: Sequence[Argument], token: str, plan: bytes) -> None:
        self.assertEqual(fetch(flags, token), plan)
        self.assertEqual(admin(flags, "stats")["compiles"], 1)
        self.assertEqual(admin(flags, "verify")["damaged"], [])


class UnitTest(DeployTest):
    # One of those that systemd gives to a DynamicUser.
    USER = 61184
    CREDENTIALS = Path("/run/credentials/kiln.service")

    def setUp(self) -> None:
        text = (GIVEN / "kiln.service").read_text().replace("\\\n", " ")
        section = text.split("[Service]")[1].split("[Install]")[0]
        lines = re.findall(r"^(\w+)=(.*)$", section, re.MULTILINE)
        self.credentials = [value.split(":") for key, value in lines if key == "LoadCredential"]
        self.settings = dict(lines)

        configuration = Path("/etc/kiln")
        configuration.mkdir(mode=0o700)
        name = ("-addext", "subjectAltName=IP:127.0.0.1")
        self.certificate, _ = certify(configuration, "server", "kiln", *name)
        (configuration / "admin-token").write_text(TOKEN + "\n")

    def command(self) -> list[Argument]:
        """With a read-only system and a /tmp of its own, as DynamicUser has it."""
        self.assertEqual(self.settings["DynamicUser"], "yes")
        owned = ["-o", str(self.USER), "-g", str(self.USER)]
        for name, source in self.credentials:
            run("install", "-D", "-m400", *owned, source, self.CREDENTIALS / name)
        state = Path("/var/lib/private", self.settings["StateDirectory"])
        run("install", "-d", *owned, state)
        state.parent.chmod(0o755)
        Path("/var/lib", state.name).symlink_to(state)
        confine = (
            f"mount --bind {state} {state} && mount -t tmpfs none /tmp && "
            'mount -o remount,bind,ro / && mount -o remount,bind,ro /run && cd / && exec "$@"'
        )
        start = self.settings["ExecStart"].replace("%S", "/var/lib")
        words = shlex.split(start.replace("%d", str(self.CREDENTIALS)))
        user = as_user(self.USER, self.USER)
        return ["unshare", "--mount", "sh", "-c", confine, "sh", *user, *words]

    def test_it_serves_over_tls_stops_in_time_and_keeps_its_state(self) -> None:
        verdict = attempt("systemd-analyze", "verify", GIVEN / "kiln.service")
        self.assertEqual((verdict.returncode, verdict.stderr), (0, ""))
        server = self.enterContext(Service(self.command(), {}))

        def await_start() -> None:
            wait_for(lambda: server.process.poll() is not None or is_healthy("127.0.0.1"))
            self.assertIsNone(server.process.poll(), server.log.read_text())

        await_start()
        flags: list[Argument] = ["--server", "127.0.0.1:7070", "--ca", self.certificate]
        token, plan = self.publish_and_fetch(flags)
        self.assertEqual(server.terminate(float(self.settings["TimeoutStopSec"])), 0)
        server.start()
        await_start()
        self.assert_kept(flags, token, plan)
        catalog = Path("/var/lib/kiln/catalog.sqlite").stat()
        self.assertEqual((catalog.st_uid, catalog.st_mode & 0o777), (self.USER, 0o600))


class ComposeTest(DeployTest):
    """Each service has its own address, and Debian's or conda-forge's program for an image."""

    def setUp(self) -> None:
        variables = {"POSTGRES_PASSWORD": os.urandom(8).hex(), "S3_SECRET": os.urandom(8).hex()}
        text = (GIVEN / "compose.yaml").read_text()
        compose = yaml.safe_load(re.sub(r"\$\{(\w+):\?}", lambda name: variables[name[1]], text))
        self.services = compose["services"]
        self.hosts = {name: f"10.0.0.{i + 2}" for i, name in enumerate(self.services)}
        with Path("/etc/hosts").open("a") as hosts:
            for name, address in self.hosts.items():
                run("ip", "address", "add", address, "dev", "lo")
                print(address, name, file=hosts)
        Path("/run/secrets").mkdir()
        for name, secret in compose["secrets"].items():
            Path("/run/secrets", name).write_text({"KILN_TOKEN": TOKEN}[secret["environment"]])

    def command_of(self, name: str) -> list[Argument]:
        service = self.services[name]
        volumes = [Path(volume.split(":")[1]) for volume in service.get("volumes", [])]
        for volume in volumes:
            volume.mkdir(parents=True)
        image = service["image"].split(":")[0]
        if image == "postgres":
            return self.postgres(name, *volumes)
        if image == "chrislusf/seaweedfs":
            return [*service.get("entrypoint", ["weed"]), *service.get("command", [])]
        recipe = dict(re.findall(r"^([A-Z]+) (.*)$", (GIVEN / "Containerfile").read_text(), re.M))
        # In a container, that is all the addresses there are.
        entrypoint = json.loads(recipe["ENTRYPOINT"].replace("0.0.0.0", self.hosts[name]))
        return [*as_user(*recipe["USER"].split(":")), *entrypoint, *service["command"]]

    def postgres(self, name: str, data: Path) -> list[Argument]:
        """As its image does: a user with a password, and a database of the user's name."""
        environment = self.services[name]["environment"]
        user = environment["POSTGRES_USER"]
        programs = Path("/usr/lib/postgresql", self.services[name]["image"].split(":")[1], "bin")
        shutil.chown(data, "postgres")
        password = Path("/run/password")
        password.write_text(environment["POSTGRES_PASSWORD"])
        owner = as_user("postgres", "postgres")
        run(*owner, programs / "initdb", "-N", "-U", user, "--pwfile", password, data)
        with (data / "pg_hba.conf").open("a") as rules:
            print("host all all all scram-sha-256", file=rules)
        server = [*owner, programs / "postgres"]
        run(*server, "--single", "-D", data, "postgres", input=f"CREATE DATABASE {user}\n")
        return [*server, "-D", data, "-h", self.hosts[name], "-k", ""]

    def test_two_replicas_share_one_store(self) -> None:
        commands = {name: self.command_of(name) for name in self.services}
        # All at once, since depends_on waits for no service to be ready.
        running = {
            name: self.enterContext(Service(commands[name], service.get("environment", {})))
            for name, service in self.services.items()
        }

        def is_up() -> bool:
            for name, service in running.items():
                if "restart" in self.services[name]:
                    service.restart_if_failed()
            has_bucket = running["bucket"].process.poll() == 0
            return has_bucket and is_healthy("first") and is_healthy("second")

        try:
            wait_for(is_up, pause=1)
            token, plan = self.publish_and_fetch(["--server", "first:7070", "--insecure"])
            grace = self.services["first"]["stop_grace_period"].removesuffix("s")
            self.assertEqual(running["first"].terminate(float(grace)), 0)
            self.assert_kept(["--server", "first:7070,second:7070", "--insecure"], token, plan)
        except AssertionError as failure:
            for name, service in running.items():
                failure.add_note(f"{name}: {service.log.read_text()[-1000:]}")
            raise


if __name__ == "__main__":
    unittest.main()
