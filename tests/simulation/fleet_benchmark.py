"""Rolls releases out to a large simulated fleet, and meanwhile times the dashboard's views."""

import argparse
import json
import re
import statistics
import subprocess
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from processes import wait_for
from watched_server import WatchedServer

Times = dict[str, list[float]]


def views(server: WatchedServer, token: str) -> dict[str, dict[str, Any]]:
    """The request of each method that a view calls."""
    cell = wait_for(
        lambda: [cell for cell in server.call(token, "ShowGrid")["cells"] if cell["plan"]], 1
    )[0]
    return {
        **{name: {} for name in ("ListRollouts", "ListModels", "ShowGrid", "ListPlans")},
        **{name: {} for name in ("ListQueue", "GetStats", "ReadAuditLog")},
        "ShowRollout": {"name": cell["name"]},
        "ShowReports": {key: cell[key] for key in ("name", "version", "driver")},
        "ShowPlan": {"plan": cell["plan"]},
        "ListKernels": {"plan": cell["plan"]},
    }


def describe(times: list[float]) -> str:
    percentile = sorted(times)[len(times) * 99 // 100]
    return f"median {statistics.median(times):.0f}, p99 {percentile:.0f}, most {max(times):.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=100_000)
    parser.add_argument("--classes", type=int, default=200)
    parser.add_argument("--good-releases", type=int, default=100)
    args = parser.parse_args()
    with WatchedServer() as server:
        token = server.new_token("admin")
        command = server.simulation("trial", args.devices, args.classes, args.good_releases)
        output = server.folder / "releases"
        busy: Times = defaultdict(list)
        idle: Times = defaultdict(list)

        def time_views(times: Times) -> None:
            for method, request in requests.items():
                start = time.perf_counter()
                server.call(token, method, **request)
                times[method].append(1000 * (time.perf_counter() - start))

        with (
            output.open("w") as file,
            subprocess.Popen(list(map(str, command)), stdout=file) as fleet,
        ):
            requests = views(server, token)
            while fleet.poll() is None:
                time_views(busy)
                time.sleep(5)
        assert fleet.returncode == 0, output.read_text()
        for _ in range(21):
            time_views(idle)
        status = Path(f"/proc/{server.process.pid}/status").read_text()

        fails, slow, *good = map(json.loads, output.read_text().splitlines())
        print(fails, slow, sep="\n")
        halted = sum(each["held"] > 0 or not each["finished"] for each in good)
        print(f"good releases held on any driver: {halted} of {len(good)}")
        reports = server.metric('calls_total{method="SendReport",code="OK"}')
        print(f"reports: {reports:.0f}")
        print("peak memory:", int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) >> 10, "MiB")
        for method in requests:
            print(f"{method}: under load {describe(busy[method])}; after {describe(idle[method])}")


if __name__ == "__main__":
    main()
