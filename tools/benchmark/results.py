"""A row of results: one engine on one model."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

from .process import Failure, Figures, log

# The figures of which a row reports the median over the rounds.
TIMES = ("latency_us", "launch_floor_us")


@dataclass
class Row:
    model: str
    engine: str
    peer: "Row | None" = None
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

    def gain(self, key: str) -> float | None:
        """The peer's figure over this one."""
        if not (self.peer and self.sound and self.peer.sound):
            return None
        ours, theirs = self.figures.get(key), self.peer.figures.get(key)
        return theirs / ours if ours and theirs else None

    def to_json(self) -> Figures:
        return self.figures | {
            "model": self.model,
            "engine": self.engine,
            "peer": self.peer and self.peer.engine,
            "speedup": self.gain("latency_us"),
            "round_latencies_us": [each["latency_us"] for each in self.rounds],
            "failures": self.failures,
        }
