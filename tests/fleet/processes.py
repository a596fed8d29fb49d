"""The servers of a fleet, each a real process on loopback."""

import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

Argument = str | int | Path
Found = TypeVar("Found")
# For what happens within seconds on an idle machine.
PATIENCE = 240
# Below those that the kernel hands out, so that one is still free at a restart.
PORTS = iter(random.SystemRandom().sample(range(15000, 32000), 17000))
S3_KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret"}


def attempt(*command: Argument, **options: Any) -> "subprocess.CompletedProcess[str]":
    words = list(map(str, command))
    options["env"] = os.environ | options.get("env", {})
    options.setdefault("timeout", PATIENCE)
    return subprocess.run(words, capture_output=True, text=True, **options)


def run(*command: Argument, **options: Any) -> str:
    result = attempt(*command, **options)
    assert result.returncode == 0, f"{result.args} failed: {result.stdout}{result.stderr}"
    return result.stdout


def wait_for(find: Callable[[], Found | None], pause: float = 0.05) -> Found:
    deadline = time.monotonic() + PATIENCE
    while not (found := find()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(pause)
    return found


def free_port() -> int:
    """Never the same one twice, since its taker may not be listening yet."""
    for port in PORTS:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no port is left")


class Daemon:
    """Keeps its folder and its ports across restarts."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="kiln-fleet-"))
        self.log = self.folder / "log"

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGKILL)
        shutil.rmtree(self.folder)

    def start(self) -> None:
        raise NotImplementedError

    def launch(self, command: Sequence[Argument], **options: Any) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdout=log,
                stderr=log,
                cwd=self.folder,
                start_new_session=True,
                **options,
            )

    def spawn(
        self, command: Sequence[Argument], is_ready: Callable[[], bool], **options: Any
    ) -> None:
        self.launch(command, **options)
        wait_for(lambda: self.process.poll() is not None or is_ready(), 0.01)
        assert self.process.poll() is None, self.log.read_text()

    def children(self) -> list[int]:
        children: list[int] = []
        for thread in Path(f"/proc/{self.process.pid}/task").iterdir():
            with suppress(OSError):
                children += map(int, (thread / "children").read_text().split())
        return children

    def signal(self, number: int) -> None:
        """To its children too."""
        if self.process.poll() is None:
            for pid in (self.process.pid, *self.children()):
                with suppress(ProcessLookupError):
                    os.kill(pid, number)

    def stop(self, number: int = 9) -> int:
        self.signal(number)
        return self.process.wait(PATIENCE)


class Postgres(Daemon):
    def __init__(self) -> None:
        super().__init__()
        self.port = free_port()
        self.flags: list[Argument] = []
        self.url = f"postgres://kiln@127.0.0.1:{self.port}/postgres"
        self._programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        # It refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        shutil.chown(self.folder, self._user or os.geteuid())
        run(
            self._programs / "initdb",
            "--no-sync",
            "-Ukiln",
            "-EUTF8",
            "data",
            cwd=self.folder,
            user=self._user,
        )

    def start(self) -> None:
        command: list[Argument] = [
            self._programs / "postgres",
            "-Ddata",
            "-h127.0.0.1",
            "-p",
            self.port,
            "-k",
            "",
            *self.flags,
        ]
        self.spawn(
            command, lambda: attempt("pg_isready", "-d", self.url).returncode == 0, user=self._user
        )

    def stop(self, number: int = signal.SIGQUIT) -> int:
        """A crash, but one that leaves no shared memory behind."""
        self.signal(signal.SIGCONT)
        return super().stop(signal.SIGQUIT)

    def use_tls(self, certificate: Path, key: Path) -> None:
        """From the next start."""
        for source, name in (certificate, "server.crt"), (key, "server.key"):
            copy = shutil.copy(source, self.folder / "data" / name)
            shutil.chown(copy, self._user or os.geteuid())
        self.flags = ["-l"]

    def new_catalog(self, name: str) -> str:
        run("psql", self.url, "-c", f"CREATE DATABASE {name}")
        return self.url.removesuffix("postgres") + name


class S3(Daemon):
    """SeaweedFS, with the bucket `kiln`."""

    def __init__(self) -> None:
        super().__init__()
        parts = ("master", "volume", "filer", "s3")
        self._ports = {
            f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")
        }
        self.endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"

    def start(self) -> None:
        command = ["weed", "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-volume.max=100"]
        command += ["-master.volumeSizeLimitMB=1000", "-volume.minFreeSpace=0"]
        command += [f"-{part}.localSocket={self.folder / part}.sock" for part in ("filer", "s3")]
        command += [f"-{flag}={port}" for flag, port in self._ports.items()]
        self.spawn(command, self._takes_an_object, env=os.environ | S3_KEYS)
        # Just after its first write, its master pauses for some 15 s.
        time.sleep(1)
        wait_for(self._takes_an_object)

    def _takes_an_object(self) -> bool:
        put = [
            "curl",
            "--fail",
            "--max-time",
            "5",
            "--noproxy",
            "*",
            "-XPUT",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
        ]
        put += [
            "--user",
            ":".join(S3_KEYS.values()),
            "-H",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
        ]
        attempt(*put, f"{self.endpoint}/kiln")
        return attempt(*put, "--data", "." * 5000, f"{self.endpoint}/kiln/probe").returncode == 0


class Nginx(Daemon):
    """`server` is the rest of its server's block, and `http` what comes before that."""

    def __init__(self, server: str, http: str = "") -> None:
        super().__init__()
        self.folder.chmod(0o755)
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        spools = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        http += "".join(f"{spool}_temp_path {spool};" for spool in spools)
        (self.folder / "conf").write_text(
            "daemon off; worker_processes auto; pid pid; events {} "
            f"http {{ access_log off; {http} server {{ listen 127.0.0.1:{port}; {server} }} }}"
        )

    def start(self) -> None:
        self.spawn(
            ["/usr/sbin/nginx", "-p", self.folder, "-c", "conf", "-e", "stderr"],
            lambda: attempt("curl", "--noproxy", "*", "-I", self.url).returncode == 0,
        )


class Server(Daemon):
    def __init__(
        self, *flags: Argument, wrapper: Sequence[Argument] = (), address: str = ""
    ) -> None:
        super().__init__()
        self.address = address or f"127.0.0.1:{free_port()}"
        self.monitor = f"127.0.0.1:{free_port()}"
        self.data = self.folder / "data"
        self._command: list[Argument] = [
            *wrapper,
            "kiln-server",
            "--listen",
            self.address,
            "--metrics",
            self.monitor,
            "--data",
            self.data,
            *flags,
        ]
        self._starts = 0

    def __exit__(self, *details: object) -> None:
        log = self.log.read_text()
        super().__exit__(*details)
        assert "Sanitizer" not in log, log

    def start(self) -> None:
        self._starts += 1
        self.spawn(
            self._command,
            lambda: self.log.read_text().count("listening on") == self._starts,
            env=os.environ | S3_KEYS,
        )

    def admin(self, *arguments: Argument) -> Any:
        return json.loads(run("kiln-admin", "--server", self.address, "--json", *arguments))

    def get(self, path: str) -> str:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.monitor}{path}") as response:
            return str(response.read().decode())

    def metric(self, name: str) -> float:
        found = re.search(rf"^kiln_{re.escape(name)} (\S+)$", self.get("/metrics"), re.MULTILINE)
        return float(found[1]) if found else 0


def shared_storage(postgres: Postgres, s3: S3) -> list[str]:
    """The flags of replicas that share a new, empty store."""
    name = "store" + os.urandom(4).hex()
    return [
        "--catalog",
        postgres.new_catalog(name),
        "--blobs",
        f"s3://kiln/{name}",
        "--s3-endpoint",
        s3.endpoint,
    ]


def certify(folder: Path, name: str, subject: str, *flags: str) -> tuple[Path, Path]:
    """A certificate and its key."""
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    command += ["-subj", f"/CN={subject}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
    run(*command, *flags, cwd=folder)
    return folder / f"{name}.pem", folder / f"{name}.key"


def built(path: str) -> Path:
    return Path(os.environ["KILN_BUILT"], path)


def write_model(folder: Path, seed: int = 0, channels: int = 8, pairs: int = 1) -> Path:
    """Its input is [1, 9, 9, channels]."""
    path = folder / f"model-{seed}-{channels}-{pairs}.tflite"
    command = [built("tests/fleet/write_model"), seed, channels, pairs]
    path.write_bytes(subprocess.check_output(list(map(str, command))))
    return path
