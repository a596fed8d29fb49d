"""A row of results: one engine on one model."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

from .process import Failure, Figures, log

# The figures of which a row reports the median over the rounds.
TIMES = ("latency_us", "submit_us", "launch_floor_us")


@dataclass
class Row:
    model: str
    engine: str
    peers: dict[str, "Row"] = field(default_factory=dict)  # By engine.
    figures: Figures = field(default_factory=dict)
    rounds: list[Figures] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    stopped: bool = False
    wrong: bool = False

    @property
    def sound(self) -> bool:
        """Whether its times may count: it ran, and its outputs are not known to be wrong."""
        return bool(self.rounds) and not self.wrong

    def fail(self, reason: str) -> None:
        self.failures.append(reason)
        log(f"FAILED {self.model}, {self.engine}: {reason}")

    def attempt(self, step: Callable[[], Figures]) -> Figures:
        """Keeps and returns the step's figures. Once a step has failed, later ones are skipped."""
        if self.stopped:
            return {}
        try:
            figures = step()
        except (Failure, OSError) as failure:
            self.stopped = True
            self.fail(str(failure))
            return {}
        self.figures |= figures
        if not figures.get("outputs_ok", True) and not self.wrong:
            self.wrong = True
            error = f", relative error {figures['error']:.1e}" if "error" in figures else ""
            self.fail(f"wrong outputs{error}")
        return figures

    def time_round(self, measure: Callable[[], Figures]) -> None:
        if figures := self.attempt(measure):
            self.rounds.append(figures)
            for key in figures.keys() & TIMES:
                self.figures[key] = statistics.median(each[key] for each in self.rounds)

    def peer_figure(self, peer: str, key: str) -> float | None:
        return self.peers[peer].figures.get(key) if peer in self.peers else None

    def gain(self, peer: str, key: str) -> float | None:
        """The peer's figure over this one."""
        ours, theirs = self.figures.get(key), self.peer_figure(peer, key)
        return theirs / ours if ours and theirs and self.sound and self.peers[peer].sound else None

    @property
    def speedups(self) -> dict[str, float]:
        """The gain in latency over each peer that it can be compared with."""
        return {peer: gain for peer in self.peers if (gain := self.gain(peer, "latency_us"))}

    def to_json(self) -> Figures:
        return self.figures | {
            "model": self.model,
            "engine": self.engine,
            "speedups": self.speedups,
            "round_latencies_us": [each["latency_us"] for each in self.rounds],
            "failures": self.failures,
        }
