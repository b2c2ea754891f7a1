#!/usr/bin/env python3
"""Measures the GPT-2 example's optimizer step and peak memory beside PyTorch's, in one run."""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PEER = Path(__file__).with_name("benchmark_peer.py")
TOKENS = 64
WINDOW = 8
LONG_WINDOW = 32
TOLERANCE = 1e-4
MIB = 1024  # Linux counts resident memory in KiB.


class BenchError(Exception):
    """A failure that is reported without a traceback."""


@dataclass(frozen=True)
class Run:
    output: str
    peak: int

    @property
    def losses(self) -> list[float]:
        return [float(loss) for loss in re.findall(r"^step .* loss (\S+)", self.output, re.M)]

    @property
    def seconds(self) -> float:
        """The best step. The first is left out, since it touches new memory."""
        return min(map(float, re.findall(r"^step .* (\S+) s$", self.output, re.M)[1:]))


def measure(*command: object) -> Run:
    words = [str(word) for word in command]
    try:
        child = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    except OSError as error:
        raise BenchError(
            f"cannot run {words[0]}: {error.strerror}. Build the target gpt2, or pass --program."
        ) from error
    assert child.stdout
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != 0:
        remedy = "Run: pip install torch transformers" if "ModuleNotFoundError" in output else ""
        raise BenchError(
            f"{' '.join(words)} ended with status {child.returncode}:\n{output}{remedy}"
        )
    return Run(output, usage.ru_maxrss)


def write_even_sequences(source: Path, target: Path) -> None:
    try:
        ids = source.read_text().split()
    except OSError as error:
        raise BenchError(
            f"cannot read {source}: {error.strerror}. Run examples/gpt2/prepare.py on its folder."
        ) from error
    if len(ids) <= LONG_WINDOW * TOKENS:
        raise BenchError(f"{source} needs over {LONG_WINDOW * TOKENS} ids. Use a longer text.")
    rows = (ids[i * TOKENS : (i + 1) * TOKENS + 1] for i in range(LONG_WINDOW))
    target.write_text("".join(" ".join(row) + "\n" for row in rows))


def check_agreement(ours: Run, peer: Run) -> None:
    pairs = zip(ours.losses, peer.losses, strict=True)
    if not all(abs(a - b) <= TOLERANCE * b for a, b in pairs):
        raise BenchError(f"the losses differ: accrue has {ours.losses}, and PyTorch {peer.losses}")


def print_cells(*cells: str) -> None:
    widths = (36, 9, 9, 7, 12, 6)
    print("|", " | ".join(c.ljust(width) for c, width in zip(cells, widths, strict=True)), "|")


def report(ours: list[Run], peer: list[Run], long: Run) -> bool:
    """Returns whether every target was met."""
    our_time, peer_time = (min(run.seconds for run in runs) for runs in (ours, peer))
    our_peak, peer_peak = (min(run.peak for run in runs) / MIB for runs in (ours, peer))
    imports = int(re.findall(r"^imports (\d+)", peer[0].output, re.M)[0]) / MIB
    speed, growth = peer_time / our_time, long.peak / MIB / our_peak - 1
    saving, net_saving = 1 - our_peak / peer_peak, 1 - our_peak / (peer_peak - imports)
    met = (speed >= 1.5, saving >= 0.25, growth <= 0.01)
    verdicts = ["met" if each else "MISSED" for each in met]

    def mib(*values: float) -> list[str]:
        return [f"{value:.0f} MiB" for value in values]

    print_cells("row", "accrue", "PyTorch", "ratio", "target", "")
    print_cells(*["---"] * 6)
    times = (f"{our_time:.2f} s", f"{peer_time:.2f} s")
    print_cells(f"step of {WINDOW} x {TOKENS} tokens", *times, f"{speed:.2f}x", "1.5x", verdicts[0])
    print_cells("peak memory", *mib(our_peak, peer_peak), f"{-saving:+.0%}", "-25%", verdicts[1])
    net = mib(our_peak, peer_peak - imports)
    print_cells("the same, less Python and imports", *net, f"{-net_saving:+.0%}", "", "")
    name = f"peak memory, window of {LONG_WINDOW}"
    print_cells(name, *mib(long.peak / MIB), "", f"{growth:+.1%}", "at most +1%", verdicts[2])
    return all(met)


def run(arguments: argparse.Namespace, tokens: Path) -> bool:
    write_even_sequences(arguments.model / "tokens.txt", tokens)
    flags = ("--model", arguments.model, "--tokens", tokens, "--threads", arguments.threads)

    def train(*program: object, window: int = WINDOW, steps: int = arguments.steps) -> Run:
        return measure(*program, *flags, "--lr", 5e-5, "--window", window, "--steps", steps)

    ours: list[Run] = []
    peer: list[Run] = []
    turns = [(ours, [arguments.program]), (peer, [sys.executable, PEER])]
    for _ in range(arguments.rounds):
        for runs, program in turns:
            runs.append(train(*program))
        check_agreement(ours[-1], peer[-1])
        turns.reverse()
    # Only the second window has the optimizer's state beside it.
    long = train(arguments.program, window=LONG_WINDOW, steps=2)

    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    versions = re.findall(r"^.*, transformers .*$", peer[0].output, re.M)[0]
    print(f"{cpu[1] if cpu else os.uname().machine}; threads: {arguments.threads}")
    print(f"PyTorch {versions}; the losses of {arguments.steps} steps agree\n")
    return report(ours, peer, long)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("model", type=Path, help="the folder that examples/gpt2/prepare.py filled")
    add("--program", type=Path, default=ROOT / "build/release/examples/gpt2/gpt2", help="ours")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for both libraries")
    add("--rounds", type=int, default=2, help="turns that each library gets")
    add("--steps", type=int, default=4, help="optimizer steps in a turn")
    add("--strict", action="store_true", help="exit with status 1 if a target is missed")
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.rounds, arguments.steps - 1) < 1:
        parser.error("--threads and --rounds must be at least 1, and --steps at least 2")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            all_met = run(arguments, Path(scratch) / "tokens.txt")
    except BenchError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 1 if arguments.strict and not all_met else 0


if __name__ == "__main__":
    sys.exit(main())
