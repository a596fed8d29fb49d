"""Times a device's revalidations over HTTP, in turns with nginx and a static file of that size.

The request is the one that `kiln` sends for a plan that it has, with a device's token.
"""

import re
import statistics
import tempfile
import urllib.request
from pathlib import Path

from processes import Argument, Nginx, Server, free_port, run, write_model

METHOD = "/kiln.v1.Plans/GetPlan"
SUCCESSES = 'calls_total{method="GetPlan",code="OK"}'
ROUNDS = 7
SECONDS = 2


def capture_revalidation(url: str, token: str, folder: Path) -> bytes:
    """nginx stands between the two for once, and keeps the bodies that it passes on."""
    keeping = f"location {METHOD} {{ proxy_pass {url}; client_body_in_file_only on; }}"
    with Nginx(f"location / {{ proxy_pass {url}; }} {keeping}") as proxy:
        fetch: list[Argument] = ["kiln", "compile", "net", "--gpu=mali-g610", "-o", "plan"]
        fetch += ["--server", proxy.url, "--cache-dir=cache"]
        for _ in range(2):
            run(*fetch, cwd=folder, env={"KILN_TOKEN": token})
        return max((proxy.folder / "client_body").iterdir()).read_bytes()


def load(connections: int, url: str, *flags: Argument) -> tuple[float, int]:
    """Requests a second, and how many there were."""
    report = run("wrk", "-t1", f"-c{connections}", f"-d{SECONDS}", *flags, url)
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    (rate,) = re.findall(r"Requests/sec:\s+(\S+)", report)
    (count,) = re.findall(r"(\d+) requests in", report)
    return float(rate), int(count)


def compare(server: Server, url: str, script: Path, static: str, connections: int) -> str:
    own, peer = [], []
    for _ in range(ROUNDS):
        before = server.metric(SUCCESSES)
        rate, count = load(connections, url, "--script", script)
        assert server.metric(SUCCESSES) - before >= count, "calls failed"
        own.append(rate)
        peer.append(load(connections, static)[0])
    ratios = sorted(a / b for a, b in zip(own, peer, strict=True))
    return (
        f"{connections} connections: {statistics.median(own):.0f} requests/s, "
        f"nginx {statistics.median(peer):.0f}: {statistics.median(ratios):.2f} "
        f"({ratios[0]:.2f} to {ratios[-1]:.2f})"
    )


def main() -> None:
    address = f"127.0.0.1:{free_port()}"
    url = f"http://{address}{METHOD}"
    with (
        tempfile.TemporaryDirectory() as name,
        Server("--http", address) as server,
        Nginx("root .; keepalive_requests 100000000;") as nginx,
    ):
        folder = Path(name)
        server.admin("publish", write_model(folder), "net")
        token = server.admin("tokens", "create", "board", "--role", "device")["token"]
        body = capture_revalidation(f"http://{address}", token, folder)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.addheaders = [("Authorization", f"Bearer {token}")]
        with direct.open(url, body) as response:
            answer = response.read()
        assert len(answer) < 100, "the answer has an offer, so this is no revalidation"
        (nginx.folder / "answer").write_bytes(answer)
        script = folder / "post.lua"
        escaped = "".join(f"\\{byte}" for byte in body)
        script.write_text(
            f'wrk.method = "POST"\nwrk.body = "{escaped}"\n'
            f'wrk.headers["Authorization"] = "Bearer {token}"\n'
        )
        print(f"A request of {len(body)} bytes, and an answer of {len(answer)}")
        for connections in 16, 256:
            print(compare(server, url, script, nginx.url + "/answer", connections), flush=True)


if __name__ == "__main__":
    main()
