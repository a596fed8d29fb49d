"""Times Kiln, alone or in turns with its peers, and prints Markdown tables.

A PATH is a model, a case folder (model.*, input_N.npy, output_N.npy) or a folder of those. A case's
outputs are checked, which needs numpy. A .tflite model has two peers. The TFLite GPU delegate needs
a harness, which tools/benchmark/engines.py describes. ML Drift needs ai-edge-litert and Vulkan.

--networks exports large networks with seeded random weights, checks them against ONNX Runtime and
times them against PyTorch. It needs torch, torchvision, transformers, onnx and onnxruntime.

A NAME is minilm, bert_base, whisper_base_encoder, upscaler, productN_half, or torchvision's with
_batchN if wanted. With _int8 at its end, ONNX Runtime quantises the network, whose peer is then
Kiln's f16 plan of the same without that, if it is named earlier. Those and _half run only in f16.

Latency is the median over the rounds of each round's median. A failure costs only its own row and
makes the exit status 1. After SIGINT or SIGTERM, what has been measured is printed.
"""

import argparse
import importlib.util
import json
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmark.cases import HALF, QUANTIZED, Case, find_cases
from benchmark.contest import Contest, export_networks, warm_up
from benchmark.engines import Delegate, Kiln, KilnCache, MlDrift, Peer, PyTorch, Settings, Side
from benchmark.process import Failure, log
from benchmark.results import Row
from benchmark.tables import print_tables

NETWORKS = ["mobilenet_v2", "resnet50", "minilm"]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="PATH")
    add("--kiln", default="kiln", help="the program")
    add("--device", help="passed to kiln")
    add(
        "--side",
        action="append",
        type=Side.parse,
        help=f"{Side.SYNTAX}; repeatable (default: cl; networks also cl,f16)",
    )
    add("--rounds", type=positive, default=3, help="turns that each engine takes (default: 3)")
    add("--runs", type=positive, help="timed runs in a turn (default: 500, fewer if Kiln is slow)")
    add("--startup", action="store_true", help="also time a start from source and a restart")
    add("--timeout", type=positive, default=300, help="seconds for each step but tuning and export")
    add("--json", type=Path, metavar="FILE", help="also write the rows here, after each model")
    add("--delegate", type=Path, metavar="HARNESS", help="compare with the TFLite GPU delegate")
    add("--ml-drift", action="store_true", help="compare with LiteRT's WebGPU accelerator")

    add = parser.add_argument_group("tuning").add_argument
    add("--tune", action="store_true", help="tune the default sides")
    add("--budget", help="seconds of tuning for each model")
    add("--tuners", type=positive, default=1, help="processes that tune each model (default: 1)")
    add("--save-records", type=Path, metavar="DIR", help="keep the records of tuned sides")

    add = parser.add_argument_group("large networks").add_argument
    add("--networks", nargs="*", metavar="NAME", help=f"see above (default: {NETWORKS})")
    add("--inductor", action="store_true", help="compare f16 with PyTorch's compiler instead")
    add("--exports", type=Path, default="out/networks", metavar="DIR", help="keeps the exports")
    add("--export-only", action="store_true", help="stop after exporting")
    add("--torch-device", choices=["cuda", "cpu"], default="cuda", help="cpu is for a dry run")

    args = parser.parse_args()
    if args.networks == [] or (args.networks is None and args.export_only):
        args.networks = NETWORKS
    if not args.paths and not args.networks:
        parser.error("give a PATH or --networks")
    if args.tune and args.side:
        parser.error("with --side, write `tuned` in each side instead of --tune")
    if args.ml_drift and not importlib.util.find_spec("ai_edge_litert"):
        parser.error(f"--ml-drift needs ai-edge-litert in {sys.executable}")
    for path in args.paths:
        cases = find_cases(path)
        if not cases:
            parser.error(f"there is no model at {path}")
        if any(case.outputs for case in cases) and not importlib.util.find_spec("numpy"):
            parser.error(f"checking the outputs at {path} needs numpy in {sys.executable}")
    programs = [] if args.export_only else [args.kiln, args.delegate and args.delegate.resolve()]
    for program in filter(None, programs):
        if not shutil.which(program):
            parser.error(f"cannot run {program}")
    return args


class Benchmark:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self._args = args
        self._settings = Settings(args.kiln, args.device, args.runs, args.timeout, scratch)
        self._caches: dict[Side, KilnCache] = {}
        self.rows: list[Row] = []

    def compare(self, cases: Sequence[Case], networks: bool) -> None:
        """Measures the cases and prints their tables."""
        args = self._args
        precisions = ["f32", "f16"] if networks else ["f32"]
        sides = args.side or [Side(precision=each, tune=args.tune) for each in precisions]
        first_row = len(self.rows)
        with ExitStack() as stack:
            stack.callback(lambda: print_tables(self.rows[first_row:]))
            stack.callback(self.write_json)
            contests = [Contest() for _ in cases]
            for contest, case in zip(contests, cases, strict=True):
                stack.callback(contest.close)
                for side in dict.fromkeys(sides):
                    is_narrow = networks and case.name.endswith((QUANTIZED, HALF))
                    if side.precision == "f16" or not is_narrow:
                        self._enter(contest, case, side, networks)
            log(f"Compiling {len(cases)} models")
            warm_up(contests)
            for contest in contests:
                contest.time_runs(args.rounds)
                if args.startup:
                    contest.time_starts(args.rounds)
                self.write_json()

    def write_json(self) -> None:
        if self._args.json:
            self._args.json.parent.mkdir(parents=True, exist_ok=True)
            self._args.json.write_text(json.dumps([row.to_json() for row in self.rows], indent=2))

    def _enter(self, contest: Contest, case: Case, side: Side, network: bool) -> None:
        makers = self._peer_makers(case, side, network)
        peers = [self._peer(contest, case, label, make) for label, make in makers.items()]
        row = Row(case.name, side.label, {peer.engine: peer for peer in peers})
        if network and case.name.endswith(QUANTIZED):
            twin = (case.name.removesuffix(QUANTIZED), side.label)
            for earlier in self.rows:
                if (earlier.model, earlier.engine) == twin:
                    row.peers["Unquantised"] = earlier
        self.rows.append(row)
        try:
            if side not in self._caches:
                self._caches[side] = KilnCache(self._settings, side.records)
        except Failure as failure:
            row.fail(str(failure))
            return
        kiln = Kiln(self._settings, side, self._caches[side], case)
        contest.kilns.append((row, kiln))
        if side.tune:
            log(f"Tuning {case.name}, {side.label}")
            row.attempt(partial(self._tune, kiln, side))

    def _tune(self, kiln: Kiln, side: Side) -> dict[str, float]:
        figures = kiln.tune(self._args.tuners, self._args.budget)
        if folder := self._args.save_records:
            folder.mkdir(parents=True, exist_ok=True)
            self._caches[side].export_records(folder / f"{side.backend}-{side.precision}.txt")
        return figures

    def _peer_makers(self, case: Case, side: Side, network: bool) -> dict[str, Callable[[], Peer]]:
        """The engines that the side is compared with, by label."""
        args, settings = self._args, self._settings
        makers: dict[str, Callable[[], Peer]] = {}
        if network and not case.name.endswith(QUANTIZED):
            # A lone product is cuBLAS's either way.
            compiles = args.inductor and side.precision == "f16" and not case.name.endswith(HALF)
            label = "Inductor f16" if compiles else f"PyTorch {side.precision}"
            mode = "inductor" if compiles else side.precision
            makers[label] = partial(PyTorch, settings, args.torch_device, mode, case)
        if args.delegate and case.model.suffix == ".tflite":
            makers["TFLite GPU delegate f32"] = partial(Delegate, settings, args.delegate, case)
        if args.ml_drift and case.model.suffix == ".tflite":
            makers["ML Drift f32"] = partial(MlDrift, settings, case)
        return makers

    def _peer(self, contest: Contest, case: Case, label: str, make: Callable[[], Peer]) -> Row:
        """The peer's row. Sides share their peers."""
        for row, _ in contest.peers:
            if row.engine == label:
                return row
        row = Row(case.name, label)
        self.rows.append(row)
        contest.peers.append((row, make()))
        return row


def main() -> int:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    networks: list[Case] = []
    failed: list[Row] = []
    if args.networks:
        networks, failed = export_networks(list(dict.fromkeys(args.networks)), args.exports)
        print_tables(failed)
    if args.export_only:
        return 1 if failed else 0
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(args, Path(scratch))
        benchmark.rows += failed
        if args.paths:
            benchmark.compare([case for path in args.paths for case in find_cases(path)], False)
        if networks:
            benchmark.compare(networks, True)
    return 1 if any(row.failures for row in benchmark.rows) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("Interrupted")
