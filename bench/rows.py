"""The rows of the table: what each one measures, and its target."""

from __future__ import annotations

import functools
import math
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from programs import ROOT, BenchError, Program, Programs, cached_setting, execute

KIB = 1024
MIB = 1024 * KIB


@dataclass(frozen=True)
class Context:
    programs: Programs
    threads: int
    rounds: int


@dataclass(frozen=True)
class Line:
    ours: str
    peer: str
    ratio: str = ""
    target: str = ""
    met: bool | None = None
    beside: str = "libtorch"


def duration(nanoseconds: float, /) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if nanoseconds >= size:
            return f"{nanoseconds / size:.2f} {unit}"
    return f"{nanoseconds:.1f} ns"


def byte_count(size: float, /) -> str:
    return f"{size:.0f} B"


def speed_line(ours: float, peer: float, target: float | None, beside: str = "libtorch") -> Line:
    ratio = peer / ours
    goal, met = ("", None) if target is None else (f"{target:g}x", ratio >= target)
    # Rounded down, so that a miss never reads as a hit.
    shown = f"{math.floor(ratio * 100) / 100:.2f}x"
    return Line(duration(ours), duration(peer), shown, goal, met, beside)


def warm_step(program: Program, threads: int, workload: str) -> float:
    runs = program.measure("time", threads, workload)["benchmarks"]
    return float(min(run["real_time"] for run in runs if run["run_type"] == "iteration"))


def paired(context: Context, first: str, second: str) -> tuple[float, float]:
    """The times of two of our workloads with equal arguments, from the turn of median ratio."""
    both = f"{first.split()[0]} {second}"
    runs = [
        context.programs.ours.measure("paired", context.threads, both)
        for _ in range(context.rounds)
    ]
    middle = sorted(runs, key=lambda run: run["first"] / run["second"])[len(runs) // 2]
    return middle["first"], middle["second"]


@dataclass(frozen=True)
class Row:
    name: str
    threaded: ClassVar[bool] = False
    needs_example: ClassVar[bool] = False

    def measure(self, context: Context) -> Iterator[Line]:
        raise NotImplementedError


@dataclass(frozen=True)
class Speed(Row):
    """The time of a warm step, divided by `units`, once the results are known to agree."""

    workload: str
    target: float | None = None
    units: int = 1
    tolerance: float = 1e-4
    hand_written: str | None = None
    threaded: ClassVar[bool] = True

    def measure(self, context: Context) -> Iterator[Line]:
        programs = context.programs
        entrants = [(programs.peer, self.workload), (programs.ours, self.workload)]
        by_hand = [(programs.ours, self.hand_written)] if self.hand_written else []
        self.check_agreement(entrants + by_hand, context.threads)

        best = dict.fromkeys(entrants, math.inf)
        for turn in range(context.rounds):
            # Alternate, so that a drift in the machine's speed favours nobody.
            for program, workload in entrants[:: 1 if turn % 2 == 0 else -1]:
                fastest = warm_step(program, context.threads, workload)
                best[program, workload] = min(best[program, workload], fastest / self.units)

        peer, ours = best.values()
        yield speed_line(ours, peer, self.target)
        if self.hand_written:
            times = paired(context, self.workload, self.hand_written)
            yield speed_line(*times, 0.95, "vector loop")

    def check_agreement(self, entrants: list[tuple[Program, str]], threads: int) -> None:
        reference, *others = (
            program.measure("sketch", threads, workload)["sketches"]
            for program, workload in entrants
        )
        for sketches in others:
            for index, texts in enumerate(zip(reference, sketches, strict=True)):
                expected, found = ([float(word) for word in text.split()] for text in texts)
                size, distance = math.hypot(*expected), math.dist(expected, found)
                if not distance < self.tolerance * size:  # NaN and all-zero results fail too
                    raise BenchError(
                        f"{self.name}: result {index} differs from libtorch's by {distance:.3g}, "
                        f"on a norm of {size:.3g}; nothing was timed"
                    )


@dataclass(frozen=True)
class Allocations(Row):
    """Calls to the malloc family in a warm step."""

    workload: str
    threaded: ClassVar[bool] = True

    def measure(self, context: Context) -> Iterator[Line]:
        ours, peer = (
            program.measure("allocations", context.threads, self.workload)["allocations"]
            for program in (context.programs.ours, context.programs.peer)
        )
        yield Line(f"{ours:g}", f"{peer:g}", target="0", met=ours == 0)


@functools.cache
def cost_per_node(program: Program, nodes: int, rounds: int) -> tuple[float, float]:
    """Nanoseconds and bytes, each in a new process."""
    runs = [program.measure("first-step", 1, f"mul_leaf_chain {nodes}") for _ in range(rounds)]
    return min(run["ns"] for run in runs) / nodes, min(run["bytes"] for run in runs) / nodes


@dataclass(frozen=True)
class Scaling(Row):
    """Time and memory per node of one long chain. Linear means within twice the shortest's."""

    nodes: int
    SHORTEST: ClassVar[int] = 10**4
    LONGEST_FOR_PEER: ClassVar[int] = 10**6  # ten times this takes it about 10 GB

    def measure(self, context: Context) -> Iterator[Line]:
        programs, rounds = context.programs, min(context.rounds, 3)
        ours = cost_per_node(programs.ours, self.nodes, rounds)
        base = cost_per_node(programs.ours, self.SHORTEST, rounds)
        run_peer = self.nodes <= self.LONGEST_FOR_PEER
        peer = cost_per_node(programs.peer, self.nodes, rounds) if run_peer else None
        for i, show in enumerate((duration, byte_count)):
            line = Line(show(ours[i]), "not run")
            if peer:
                line = replace(line, peer=show(peer[i]), ratio=f"{peer[i] / ours[i]:.2f}x")
            if self.nodes > self.SHORTEST:
                line = replace(line, target=f"< {show(2 * base[i])}", met=ours[i] < 2 * base[i])
            yield line


@dataclass(frozen=True)
class Growth(Row):
    """Resident memory gained over 10,000 warm steps."""

    workload: str

    def measure(self, context: Context) -> Iterator[Line]:
        ours, peer = (
            program.measure("growth", 1, self.workload)["bytes"] // KIB
            for program in (context.programs.ours, context.programs.peer)
        )
        # One block of malloc's smallest size, lost in every step, would add 312 KiB.
        yield Line(f"{ours} KiB", f"{peer} KiB", target="< 128 KiB", met=ours < 128)


@dataclass(frozen=True)
class Overhead(Row):
    """A step through Accumulator, beside one that scales each loss by hand."""

    arguments: str

    def measure(self, context: Context) -> Iterator[Line]:
        ours = context.programs.ours
        workloads = [f"{family} {self.arguments}" for family in ("mlp_accumulator", "mlp")]
        entrants = [(ours, workload) for workload in workloads]
        Speed(self.name, "", tolerance=0.02).check_agreement(entrants, 1)
        with_it, by_hand = paired(context, *workloads)
        extra = with_it / by_hand - 1
        times = duration(with_it), duration(by_hand)
        yield Line(*times, f"{extra:+.1%}", "< 2%", extra < 0.02, "by hand")


@dataclass(frozen=True)
class SumError(Row):
    """Error against a float64 mean of 4,096 bfloat16 gradients, beside that of a bfloat16 sum."""

    mode: int
    target: float | None = None

    def measure(self, context: Context) -> Iterator[Line]:
        def sketch(mode: int) -> list[float]:
            found = context.programs.ours.measure("sketch", 1, f"precision {mode} 4096")
            return [float(word) for word in found["sketches"][0].split()]

        exact = sketch(5)
        ours, native = (
            math.dist(sketch(mode), exact) / math.hypot(*exact) for mode in (self.mode, 2)
        )
        line = Line(f"{ours:.1e}", f"{native:.1e}", f"{native / ours:.0f}x", beside="Native")
        if self.target:
            line = replace(line, target=f"{self.target:g}x", met=native >= self.target * ours)
        yield line


class CrossStream(Row):
    """Host time for each gradient that reaches a slot, made on another stream or on the same."""

    def measure(self, context: Context) -> Iterator[Line]:
        branches, ours = 256, context.programs.ours
        turns = [
            [warm_step(ours, 1, f"fan_in {branches} {streams}") / branches for streams in (2, 1)]
            for _ in range(context.rounds)
        ]
        across, within = map(min, zip(*turns, strict=True))
        extra = f"+{duration(across - within)}"
        yield Line(duration(across), duration(within), extra, beside="one stream")


@dataclass(frozen=True)
class Checker(Row):
    """Time per operation and memory of a million simulated operations, beside 10,000."""

    family: str

    def measure(self, context: Context) -> Iterator[Line]:
        def cost(count: int) -> tuple[float, int]:
            program, rounds = context.programs.ours, min(context.rounds, 2)
            runs = [
                program.measure("first-step", 1, f"{self.family} {count}") for _ in range(rounds)
            ]
            return min(run["ns"] for run in runs) / count, min(run["bytes"] for run in runs) // KIB

        (time, size), (base_time, base_size) = cost(10**6), cost(10**4)
        line = Line("", "", target="< 2x", beside="1e4 ops")
        yield replace(line, ours=duration(time), peer=duration(base_time), met=time < 2 * base_time)
        yield replace(line, ours=f"{size} KiB", peer=f"{base_size} KiB", met=size < 2 * base_size)


class BinarySize(Row):
    """The stripped Fashion-MNIST example, beside the libraries that it would need otherwise."""

    needs_example = True

    def measure(self, context: Context) -> Iterator[Line]:
        build_dir, libtorch = context.programs.build_dir, context.programs.libtorch
        ours = 0
        with tempfile.TemporaryDirectory() as scratch:
            stripped = Path(scratch, "stripped")
            for file in (build_dir / "examples/fashion_mnist", *build_dir.glob("*/libaccrue.so")):
                execute("strip", "-o", stripped, file)
                ours += stripped.stat().st_size
        peer = sum((libtorch / f"lib/lib{name}.so").stat().st_size for name in ("torch_cpu", "c10"))
        sizes = f"{ours / 1e6:.2f} MB", f"{peer / 1e6:.0f} MB"
        yield Line(*sizes, f"{peer / ours:.0f}x", "< 5 MB", ours < 5e6)


class CompileTime(Row):
    """CPU time to compile one_file.cpp at -O2."""

    def measure(self, context: Context) -> Iterator[Line]:
        build_dir, libtorch = context.programs.build_dir, context.programs.libtorch
        compiler = cached_setting(build_dir, "CMAKE_CXX_COMPILER")

        def compile_with(*flags: str) -> float:
            before = os.times()
            with tempfile.TemporaryDirectory() as scratch:
                files = "-c", str(ROOT / "bench/one_file.cpp"), "-o", f"{scratch}/one_file.o"
                command = compiler, "-std=c++20", "-O2", f"-I{ROOT}", *flags, *files
                execute("env", "CCACHE_DISABLE=1", *command)
            after = os.times()
            user = after.children_user - before.children_user
            return 1e9 * (user + after.children_system - before.children_system)

        our_flags = [f"-I{folder}/runtime/include" for folder in (ROOT, build_dir)]
        peer_flags = [f"-I{libtorch}/include{part}" for part in ("", "/torch/csrc/api/include")]
        turns = [
            (compile_with(*our_flags), compile_with("-DBENCH_LIBTORCH", *peer_flags))
            for _ in range(min(context.rounds, 2))
        ]
        yield speed_line(min(ours for ours, _ in turns), min(peer for _, peer in turns), 10)


def accumulate(name: str, size: int) -> Speed:
    floats = size // 4
    return Speed(f"accumulate/{name}", f"add_ {floats}", 1, hand_written=f"add_by_hand {floats}")


def mlp(widths: str, micro_batch: int, target: float | None = None, family: str = "mlp") -> Speed:
    workload = f"{family} {micro_batch} {widths.replace('-', ' ')}"
    # Rounding can put a ReLU's input on either side of 0, which moves a gradient by up to 1%.
    return Speed(f"{family}/{widths}/micro-{micro_batch}", workload, target, tolerance=0.02)


CHAINS = ("add", "mul", "add_leaf", "mul_leaf")
ROWS: list[Row] = [
    *(Speed(f"node/{chain}", f"{chain}_chain 1000", 10, units=1000) for chain in CHAINS),
    Speed("graph-of-3-nodes", "mul_leaf_chain 3"),
    Allocations("mallocs/1000-nodes", "mul_leaf_chain 1000"),
    Allocations("mallocs/mlp", "mlp 32 784 256 128 10"),
    Speed("add_/256", "add_ 256", 8),
    accumulate("256KiB", 256 * KIB),
    *(accumulate(f"{size}MiB", size * MIB) for size in (1, 8, 64, 256)),
    mlp("784-256-128-10", 8, 2.5),
    mlp("784-256-128-10", 32, 1.5),
    mlp("784-256-128-10", 256, 1.1),
    mlp("784-256-128-10", 32, family="mlp_adamw"),
    mlp("1024-1024-1024-100", 64),
    mlp("300-201-77-13", 20),
    mlp("32-64-64-4", 4),
    Speed("embedding/50257x768", "embedding 50257 768 8 128", 5),
    *(Scaling(f"scaling/1e{power}-nodes", 10**power) for power in range(4, 8)),
    Growth("resident/10000-steps", "mlp_adamw 64 32 64 10"),
    Overhead("accumulator/micro-8", "8 784 256 128 10"),
    Overhead("accumulator/micro-32", "32 784 256 128 10"),
    SumError("error/Float32", 1, 100),
    SumError("error/Kahan", 3),
    SumError("error/Stochastic", 4),
    CrossStream("sim/cross-stream-sum"),
    Checker("sim/checker-1e6-ops", "checked_operations"),
    Checker("sim/checker-with-locations", "located_operations"),
    BinarySize("binary-size"),
    CompileTime("compile-time"),
]
