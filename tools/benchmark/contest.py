"""Prepares the engines, then times them in turns, since hosts and clocks drift."""

import os
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from .cases import Case, find_cases
from .engines import Delegate, Kiln, Peer, PyTorch
from .process import Figures, log, module_command, run
from .results import Row

CORES = len(os.sched_getaffinity(0))


@dataclass
class Contest:
    """The engines that run one model."""

    kilns: list[tuple[Row, Kiln]] = field(default_factory=list)
    peers: list[tuple[Row, Peer]] = field(default_factory=list)

    @property
    def entrants(self) -> list[tuple[Row, Kiln | Peer]]:
        return [*self.peers, *self.kilns]

    def time_runs(self, rounds: int) -> None:
        for _ in range(rounds):
            for row, engine in self.entrants:
                row.time_round(engine.measure)
        for row, _engine in self.entrants:
            if row.sound:
                gains = "".join(f", {gain:.2f}× {peer}" for peer, gain in row.speedups.items())
                log(f"{row.model}, {row.engine}: {row.figures['latency_us']:,.0f} µs{gains}")

    def time_starts(self, rounds: int) -> None:
        for row, engine in self.entrants:
            if isinstance(engine, Kiln | Delegate):
                row.attempt(partial(starts, engine, rounds))

    def close(self) -> None:
        for _, peer in self.peers:
            peer.close()


def starts(engine: Kiln | Delegate, restarts: int) -> Figures:
    cold = engine.cold_start_ms()
    engine.restart_ms()  # Puts the saved binaries in the driver's cache.
    restart = statistics.median(engine.restart_ms() for _ in range(restarts))
    return {"cold_start_ms": cold, "restart_ms": restart}


def attempt_together(steps: Sequence[tuple[Row, Callable[[], Figures]]]) -> None:
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(lambda step: step[0].attempt(step[1]), steps))


def warm_up(contests: Sequence[Contest]) -> None:
    """Compiles and checks every plan and waits for PyTorch, so that timings run alone."""
    entrants = [entrant for contest in contests for entrant in contest.entrants]
    attempt_together([(row, each.check) for row, each in entrants if isinstance(each, Kiln)])
    attempt_together([(row, each.wait) for row, each in entrants if isinstance(each, PyTorch)])


def export_networks(names: Sequence[str], folder: Path) -> tuple[list[Case], list[Row]]:
    """Exports those that the folder lacks. Returns the cases, and a row for each failure."""
    folder.mkdir(parents=True, exist_ok=True)
    missing = [Row(name, "Export") for name in names if not (folder / name).exists()]

    def export(name: str) -> Figures:
        log(f"Exporting {name}")
        threads = {"OMP_NUM_THREADS": str(max(1, CORES // len(missing)))}
        run(module_command("networks", folder / name), None, threads)
        return {}

    attempt_together([(row, partial(export, row.model)) for row in missing])
    cases = [case for name in names for case in find_cases(folder / name)]
    return cases, [row for row in missing if row.failures]
