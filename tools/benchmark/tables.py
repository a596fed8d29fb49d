"""Prints rows as Markdown: a table for each engine, without the columns that it lacks."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .results import Row

Value = Callable[[Row], float | None]
MEAN, TOTAL = "Geometric mean", "Total"
SUMMARIES: dict[str, Callable[[list[float]], float]] = {MEAN: statistics.geometric_mean, TOTAL: sum}


@dataclass(frozen=True)
class Column:
    heading: str
    value: Value
    form: str = "{:,.0f}"
    summary: str | None = MEAN

    def cell(self, row: Row) -> str:
        value = self.value(row)
        return "-" if value is None else self.form.format(value)

    def summary_cell(self, kind: str, rows: Sequence[Row]) -> str:
        """Says so if it covers only some of the rows."""
        values = [value for row in rows if row.sound and (value := self.value(row)) is not None]
        if kind != self.summary or not values:
            return ""
        share = "" if len(values) == len(rows) else f" ({len(values)} of {len(rows)})"
        return self.form.format(SUMMARIES[kind](values)) + share


def own(key: str) -> Value:
    return lambda row: row.figures.get(key)


def peers(key: str) -> Value:
    return lambda row: row.peer.figures.get(key) if row.peer else None


def gain(key: str) -> Value:
    return lambda row: row.gain(key)


RATIO, ERROR, TENTHS = "{:.2f}×", "{:.1e}", "{:,.1f}"
SPEED = [
    Column("Kernels", own("kernels"), summary=TOTAL),
    Column("Tuned", own("tuned_kernels"), summary=TOTAL),
    Column("Latency, µs", own("latency_us")),
    Column("Launch floor, µs", own("launch_floor_us")),
    Column("Peer, µs", peers("latency_us")),
    Column("Speed-up", gain("latency_us"), RATIO),
    Column("Error", own("error"), ERROR, None),
    Column("Peer's error", peers("error"), ERROR, None),
    Column("Arena bytes", own("arena_bytes"), summary=TOTAL),
    Column("I/O bytes", own("io_bytes"), summary=TOTAL),
    Column("Plan bytes", own("plan_bytes"), summary=TOTAL),
    Column("Serialized bytes", own("serialized_bytes"), summary=TOTAL),
    Column("Tuning, s", own("tuning_s"), summary=TOTAL),
]
STARTS = [
    Column("From source, ms", own("cold_start_ms")),
    Column("Peer, ms", peers("cold_start_ms")),
    Column("Speed-up", gain("cold_start_ms"), RATIO),
    Column("Restart, ms", own("restart_ms"), TENTHS),
    Column("Peer, ms", peers("restart_ms"), TENTHS),
    Column("Speed-up", gain("restart_ms"), RATIO),
]
# Sums of Kiln's figures, and the peer's figure that each is a share of.
SHARES = {
    "kernels": (["kernels"], "kernels"),
    "arena": (["arena_bytes"], "arena_bytes"),
    "arena with I/O": (["arena_bytes", "io_bytes"], "arena_bytes"),
    "plan": (["plan_bytes"], "serialized_bytes"),
}


def table(rows: Sequence[Row], columns: Sequence[Column]) -> str:
    columns = [c for c in columns if any(c.value(row) is not None for row in rows)]
    lines = [["Model", *(column.heading for column in columns)]]
    lines += [[row.model, *(column.cell(row) for column in columns)] for row in rows]
    for kind in SUMMARIES:
        cells = [column.summary_cell(kind, rows) for column in columns]
        if any(cells) and len(rows) > 1:
            lines.append([kind, *cells])
    first, *widths = [max(3, *map(len, cells)) for cells in zip(*lines, strict=True)]
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    padded = [[name.ljust(first), *map(str.rjust, cells, widths)] for name, *cells in lines]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def shares(rows: Sequence[Row]) -> str:
    pairs = [(row.figures, row.peer.figures) for row in rows if row.peer and row.gain("kernels")]
    parts = []
    for name, (keys, peer_key) in SHARES.items():
        if whole := sum(theirs[peer_key] for _, theirs in pairs):
            parts.append(f"{name} {sum(ours[k] for ours, _ in pairs for k in keys) / whole:.0%}")
    return (
        f"As a share of the peer's, over {len(pairs)} models: {', '.join(parts)}." if parts else ""
    )


def section(rows: Sequence[Row]) -> str:
    device = next((f" on {row.figures['device']}" for row in rows if "device" in row.figures), "")
    peer = next((f", against {row.peer.engine}" for row in rows if row.peer), "")
    parts = [f"### {rows[0].engine}{device}{peer}", table(rows, SPEED), shares(rows)]
    if any("cold_start_ms" in row.figures for row in rows):
        parts.append(table(rows, STARTS))
    parts.append("\n".join(f"- FAILED {r.model}: {why}" for r in rows for why in r.failures))
    return "\n\n".join(filter(None, parts))


def print_tables(rows: Sequence[Row]) -> None:
    for engine in dict.fromkeys(row.engine for row in rows):
        print(section([row for row in rows if row.engine == engine]), end="\n\n", flush=True)
