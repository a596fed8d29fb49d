"""Prints rows as Markdown: a table for each engine, without the columns that it lacks."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .results import Row

Value = Callable[[Row], float | None]
WHOLE, TENTHS, RATIO, ERROR = "{:,.0f}", "{:,.1f}", "{:.2f}×", "{:.1e}"
MEAN, TOTAL = "Geometric mean", "Total"
SUMMARIES: dict[str, Callable[[list[float]], float]] = {MEAN: statistics.geometric_mean, TOTAL: sum}


@dataclass(frozen=True)
class Column:
    heading: str
    value: Value
    form: str = WHOLE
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


def against(peers: Sequence[str], key: str, unit: str, form: str) -> list[Column]:
    """Each peer's figure, and the speed-up over it."""

    def pair(peer: str) -> list[Column]:
        return [
            Column(f"{peer}, {unit}", lambda row: row.peer_figure(peer, key), form),
            Column("Speed-up", lambda row: row.gain(peer, key), RATIO),
        ]

    return [column for peer in peers for column in pair(peer)]


def speed_columns(peers: Sequence[str]) -> list[Column]:
    return [
        Column("Kernels", own("kernels"), summary=TOTAL),
        Column("Tuned", own("tuned_kernels"), summary=TOTAL),
        Column("Latency, µs", own("latency_us")),
        Column("Submit, µs", own("submit_us"), TENTHS),
        Column("Launch floor, µs", own("launch_floor_us")),
        *against(peers, "latency_us", "µs", WHOLE),
        Column("Error", own("error"), ERROR, None),
        Column("Arena bytes", own("arena_bytes"), summary=TOTAL),
        Column("I/O bytes", own("io_bytes"), summary=TOTAL),
        Column("Plan bytes", own("plan_bytes"), summary=TOTAL),
        Column("Serialized bytes", own("serialized_bytes"), summary=TOTAL),
        Column("Tuning, s", own("tuning_s"), summary=TOTAL),
    ]


def start_columns(peers: Sequence[str]) -> list[Column]:
    return [
        Column("From source, ms", own("cold_start_ms")),
        *against(peers, "cold_start_ms", "ms", WHOLE),
        Column("Restart, ms", own("restart_ms"), TENTHS),
        *against(peers, "restart_ms", "ms", TENTHS),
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


def shares(rows: Sequence[Row], peer: str) -> str:
    pairs = [(row.figures, row.peers[peer].figures) for row in rows if row.gain(peer, "kernels")]
    parts = []
    for name, (keys, peer_key) in SHARES.items():
        if whole := sum(theirs.get(peer_key, 0) for _, theirs in pairs):
            parts.append(f"{name} {sum(ours[k] for ours, _ in pairs for k in keys) / whole:.0%}")
    return f"As a share of {peer}, over {len(pairs)} models: {', '.join(parts)}." if parts else ""


def section(rows: Sequence[Row]) -> str:
    device = next((f" on {row.figures['device']}" for row in rows if "device" in row.figures), "")
    peers = list(dict.fromkeys(peer for row in rows for peer in row.peers))
    parts = [f"### {rows[0].engine}{device}", table(rows, speed_columns(peers))]
    parts += [shares(rows, peer) for peer in peers]
    if any("cold_start_ms" in row.figures for row in rows):
        parts.append(table(rows, start_columns(peers)))
    parts.append("\n".join(f"- FAILED {r.model}: {why}" for r in rows for why in r.failures))
    return "\n\n".join(filter(None, parts))


def print_tables(rows: Sequence[Row]) -> None:
    for engine in dict.fromkeys(row.engine for row in rows):
        print(section([row for row in rows if row.engine == engine]), end="\n\n", flush=True)
