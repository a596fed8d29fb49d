"""Times a peer that runs in Python."""

import statistics
import time
from collections.abc import Callable

WARMUP_SHARE = 0.1


def median_us(run_to_end: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(int(runs * WARMUP_SHARE) + runs):
        start = time.perf_counter()
        run_to_end()
        times.append(time.perf_counter() - start)
    return statistics.median(times[-runs:]) * 1e6
