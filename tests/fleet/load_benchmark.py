"""Loads a server on loopback. h2load makes the calls, and the server's metrics confirm them."""

import hashlib
import importlib
import json
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import grpc
from processes import (
    S3,
    Argument,
    Nginx,
    Postgres,
    Server,
    run,
    shared_storage,
    wait_for,
    write_model,
)

ROOT = Path(__file__).resolve().parents[2]
GPU = json.loads((ROOT / "deploy/profiles/mali-g610.json").read_text())
ROUNDS = 3


class Bench:
    """A server with one published model, whose plan of 10 MB it has cached."""

    def __init__(self, server: Server, protocol: Any) -> None:
        self.server, self.protocol = server, protocol
        server.admin("publish", write_model(server.folder, channels=500), "net")
        self.channel = grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)])
        self.revalidation = self.request_of("1")
        offer = wait_for(self.final_offer)
        self.revalidation.known_offer = hashlib.sha256(offer.SerializeToString()).hexdigest()
        self.download = protocol.ReadFileRequest(file=self.get_plan(self.revalidation).plan)
        chunks = self.channel.unary_stream("/kiln.v1.Plans/ReadFile")(
            self.download.SerializeToString()
        )
        self.plan = b"".join(protocol.Chunk.FromString(chunk).plain for chunk in chunks)

    def request_of(self, driver: str) -> Any:
        query = {"gpu_json": json.dumps(GPU | {"driver": [driver]}), "plan_formats": [1]}
        return self.protocol.GetPlanRequest(name="net", query=query)

    def get_plan(self, request: Any) -> Any:
        answer = self.channel.unary_unary("/kiln.v1.Plans/GetPlan")(request.SerializeToString())
        return self.protocol.GetPlanResponse.FromString(answer)

    def final_offer(self) -> Any:
        sealed = self.get_plan(self.revalidation).offer
        return None if self.protocol.Offer.FromString(sealed.statement).check_pending else sealed

    def h2load(self, method: str, request: Any, *flags: Argument) -> list[str]:
        body = self.server.folder / method
        body.write_bytes(b"\0" + request.ByteSize().to_bytes(4) + request.SerializeToString())
        headers = ["-H", "content-type: application/grpc", "-H", "te: trailers"]
        url = f"http://{self.server.address}/kiln.v1.Plans/{method}"
        return list(map(str, ["h2load", "-d", body, *headers, *flags, url]))

    def successes(self, method: str) -> float:
        return self.server.metric(f'calls_total{{method="{method}",code="OK"}}')

    def rate(self, method: str, request: Any, count: int, *flags: Argument) -> float:
        before = self.successes(method)
        rate = rate_of(run(*self.h2load(method, request, "-n", count, *flags)))
        assert self.successes(method) - before == count, "calls failed"
        return rate

    def revalidate(self) -> str:
        found = []
        for turn in range(ROUNDS):
            log = self.server.folder / f"times{turn}"
            rate = self.rate("GetPlan", self.revalidation, 50_000, "-c16", "--log-file", log)
            times = sorted(int(line.split()[2]) for line in log.read_text().splitlines())
            found.append((rate, times[len(times) * 99 // 100] / 1000))
        return "{:.0f} requests/s, p99 {:.1f} ms".format(*sorted(found)[ROUNDS // 2])

    def compare_downloads(self) -> str:
        own, peer = [], []
        with Nginx("sendfile on; root .;") as nginx:
            (nginx.folder / "plan").write_bytes(self.plan)
            for _ in range(ROUNDS):
                own.append(self.rate("ReadFile", self.download, 400, "-c4"))
                peer.append(rate_of(run("h2load", "--h1", "-n400", "-c4", nginx.url + "/plan")))
        kiln, other = (statistics.median(rates) * len(self.plan) / 1e6 for rates in (own, peer))
        return (
            f"{len(self.plan)} bytes at {kiln:.0f} MB/s, nginx {other:.0f} MB/s: {kiln / other:.2f}"
        )

    def crowd(self) -> str:
        """900 devices download while 100 slow ones, which take 1 kB at a time, are halted."""
        before = self.successes("ReadFile")
        command = self.h2load("ReadFile", self.download, "-n100", "-c100", "--window-bits=10")
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as slow:
            wait_for(lambda: self.server.metric("downloads") == 100)
            slow.send_signal(signal.SIGSTOP)
            self.rate("ReadFile", self.download, 900, "-c900")
            slow.send_signal(signal.SIGCONT)
        assert self.successes("ReadFile") - before == 1000, "calls failed"
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        return f"peak memory {int(re.findall(r'VmHWM:.(.+) kB', status)[0]) * 1024 / 1e6:.0f} MB"

    def time_catalog(self, plans: int) -> str:
        """Each driver is new, so every GetPlan goes to the catalog."""
        drivers = (f"{plans} {number}" for number in range(10**6))
        actions: dict[str, Callable[[], object]] = {
            "GetPlan": lambda: self.get_plan(self.request_of(next(drivers))),
            "plans ls": lambda: self.server.admin("plans", "ls", "--page", "8"),
            "plans ls --model": lambda: self.server.admin("plans", "ls", "--model", "net"),
            "plans show": lambda: self.server.admin("plans", "show", self.download.file),
            "stats": lambda: self.server.admin("stats"),
        }
        return ", ".join(f"{name} {median_ms(action):.2f} ms" for name, action in actions.items())


def median_ms(action: Callable[[], object]) -> float:
    times = []
    for _ in range(51):
        start = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def rate_of(report: str) -> float:
    assert " 0 failed, 0 errored" in report, report
    return float(re.findall(r"([\d.]+) req/s", report)[0])


def rows_of_plans(numbers: range) -> str:
    """SQL for plans that have no blobs."""
    statements = ["BEGIN"]
    for number in numbers:
        key, plan, model, kind = (
            hashlib.sha256(seed.encode()).hexdigest()
            for seed in (
                f"key{number}",
                f"plan{number}",
                f"model{number // 50}",
                f"class{number % 50}",
            )
        )
        statements += [
            f"INSERT INTO files VALUES ('{plan}', 'plan', 1000, {number + 1}, 0, '{plan}')",
            f"INSERT INTO file_parts VALUES ('{plan}', '{key * 2}', '{key * 8}')",
            f"INSERT INTO requests VALUES ('{key}', '{plan}', '{model}', '{kind}', 'cl GPU', '', "
            f"'{key * 5}', '{model}', '{plan}', '1', 0, 1, 0, 0, 0, '', '', NULL, '')",
        ]
    return ";\n".join([*statements, "COMMIT;"])


def await_plans(server: Server, plans: int) -> None:
    """A large catalog is counted in the background."""
    wait_for(lambda: server.admin("stats")["plans"] == plans, 0.5)


def report(title: str, server: Server, sql: list[Argument], protocol: Any) -> None:
    bench = Bench(server, protocol)
    print(title)
    print("  revalidation:", bench.revalidate(), flush=True)
    print("  download:", bench.compare_downloads(), flush=True)
    print("  1,000 devices:", bench.crowd(), flush=True)
    for numbers in range(10_000), range(10_000, 100_000):
        run(*sql, input=rows_of_plans(numbers))
        await_plans(server, numbers.stop + 1)
        print(f"  {numbers.stop} plans:", bench.time_catalog(numbers.stop), flush=True)


def main() -> None:
    with ExitStack() as stack:
        stubs = stack.enter_context(tempfile.TemporaryDirectory())
        run("protoc", f"--python_out={stubs}", "service.proto", cwd=ROOT / "plan_format/service")
        sys.path.append(stubs)
        protocol = importlib.import_module("service_pb2")
        with Server("--insecure") as server:
            report(
                "SQLite and a folder",
                server,
                ["sqlite3", "-cmd", ".timeout 9000", server.data / "catalog.sqlite"],
                protocol,
            )
        storage = shared_storage(stack.enter_context(Postgres()), stack.enter_context(S3()))
        with Server("--insecure", *storage) as server:
            report("PostgreSQL and S3", server, ["psql", "--quiet", storage[1]], protocol)


if __name__ == "__main__":
    main()
